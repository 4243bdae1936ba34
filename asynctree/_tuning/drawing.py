"""Put labelled questions to the models, within a total, and score what comes back."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, Self, TypeVar, get_args

from .._batch import admitted
from .._calls.meter import Budget, Exhausted
from .._calls.total import Share, Total
from .._concurrency import as_completed
from .._evaluation.folder import Folder
from .._evaluation.items import Item
from .._evaluation.runs import Evaluation
from .._evaluation.spending import spending
from .._preparing import check_prices
from .._question import Options, Question
from .._result import Result
from .._solver import Solver
from .._usage import Limit, Spend, Usage
from ..errors import AsyncTreeError, NoAnswerError, ProviderError
from ..search._runner import CALL_FAILED
from .replies import Cost, Pool, Replies, Trial

T = TypeVar("T")

_MAX_FAILURES_IN_A_ROW = 20
_MAX_FAILED_SHARE = 0.1
_NO_LIMITS = Budget(**dict.fromkeys(Budget.model_fields))

Progress = Callable[[Total], None]
"""Called as each question ends."""


class Answered(NamedTuple):
    item: Item
    trial: Trial
    is_calibrated: bool


class _Failed(Exception):
    """A question says nothing about the models, since a call failed or its image is bad."""


@dataclass
class Drawer:
    """Every reply goes to the solver's cache, so asking again resumes.

    Attributes:
        failures: For each question that was left out, its id and the cause.
    """

    evaluation: Evaluation
    folder: Folder
    total: Total
    concurrency: int
    progress: Progress
    failures: list[str] = field(default_factory=list)

    @classmethod
    @asynccontextmanager
    async def open(
        cls,
        evaluation: Evaluation,
        folder: Folder,
        total: Budget | None,
        concurrency: int,
        progress: Progress,
    ) -> AsyncIterator[Self]:
        """`total` covers the grader, and all that earlier commands spent on this folder."""
        async with AsyncExitStack() as stack:
            whole = Total(total or Budget(), *stack.enter_context(spending(folder)))
            if grader := evaluation._grader:
                await check_prices([grader.client], whole)
                stack.push_async_callback(grader.client.aclose)
            await stack.enter_async_context(evaluation._solver)
            yield cls(evaluation, folder, whole, concurrency, progress)

    async def replies(self, solver: Solver, pool: Pool, items: Sequence[Item]) -> list[Replies]:
        async def draw(question: Question, share: Share) -> Replies:
            kept: list[Replies] = []
            question.options["strategy"] = pool.model_copy(update={"keep": kept.append})
            outcome = await solver._attempt(question, share)
            if not kept:
                _raise_for(outcome)
            (replies,) = kept
            if replies.failure:
                _raise_for_reason(replies.failure.reason, replies.failure.message)
            _raise_for_reason(getattr(outcome, "stop_reason", ""), "")
            if replies.trust is not None and isinstance(outcome, Result):
                replies.trust = outcome.confidence
            share.expect(_usage(replies.all_costs))
            for answer in sorted(replies.answers):
                replies.right[answer] = await self.evaluation._score(question.id, answer, share)
            return replies

        return await self._each(solver, items, Options(strategy=pool, budget=_NO_LIMITS), draw)

    async def answers(self, solver: Solver, items: Sequence[Item]) -> list[Answered]:
        """What `solve` gives. The solver's calibration must accept all that it applies to."""

        async def answer(question: Question, share: Share) -> Answered:
            outcome = await solver._attempt(question, share)
            if not isinstance(outcome, Result | NoAnswerError):
                raise _Failed(outcome)
            if share.ran_out_of(outcome.stop_reason):
                _raise_for_reason(outcome.stop_reason, "")
            usage = outcome.usage
            cost = Cost.of(usage.full or Spend(), usage.samples)
            if isinstance(outcome, NoAnswerError):
                if outcome.stop_reason == "error" or not usage.samples:
                    raise _Failed(outcome)
                return Answered(question.id, Trial(False, None, cost), False)
            if any(note.endswith(CALL_FAILED) for note in outcome.notes):
                raise _Failed(outcome.notes[0])
            right = await self.evaluation._score(question.id, outcome.answer, share)
            trial = Trial(right, outcome.confidence, cost)
            return Answered(question.id, trial, bool(outcome.accepted))

        return await self._each(solver, items, Options(), answer)

    async def _each(
        self,
        solver: Solver,
        items: Sequence[Item],
        options: Options,
        work: Callable[[Question, Share], Awaitable[T]],
    ) -> list[T]:
        """In the order of the items, less those that failed."""

        async def attempt(pair: tuple[Question, Share | None]) -> tuple[Item, T | Exception]:
            question, share = pair
            assert share
            with share:
                try:
                    return question.id, await work(question, share)
                except (_Failed, ProviderError, Exhausted) as error:
                    return question.id, error

        done: dict[str, T] = {}
        failed: list[str] = []
        in_a_row = 0
        questions = (question_of(self.evaluation, self.folder, item, options) for item in items)
        async with (
            aclosing(admitted(questions, self.total, solver._kind, None)) as pairs,
            aclosing(as_completed(attempt, pairs, self.concurrency, lambda: True)) as outcomes,
        ):
            async for item, outcome in outcomes:
                self.progress(self.total)
                if not isinstance(outcome, Exception):
                    done[item.key], in_a_row = outcome, 0
                elif not isinstance(outcome, Exhausted):
                    failed.append(f"{item.id}: {outcome}")
                    in_a_row += 1
                too_many = len(failed) > max(_MAX_FAILED_SHARE * len(items), 1)
                if too_many or in_a_row >= _MAX_FAILURES_IN_A_ROW:
                    raise ProviderError(
                        f"{len(failed)} questions failed, too many to tune on the rest. The same "
                        f"command resumes. The first was {failed[0]}"
                    )
        if len(done) + len(failed) < len(items):
            raise AsyncTreeError(
                "The total ran out before all the replies were drawn, so nothing was written. "
                "The same command resumes, with a higher --total."
            )
        self.failures += failed
        return [done[item.key] for item in items if item.key in done]


def question_of(evaluation: Evaluation, folder: Folder, item: Item, options: Options) -> Question:
    own = Options(**options)
    own["choices"] = item.choices or None
    answer_type = evaluation._benchmark.answer_type
    return Question(folder.images(item), item.question, own, answer_type, item)


def _raise_for(outcome: object) -> None:
    _raise_for_reason(getattr(outcome, "stop_reason", ""), "")
    raise _Failed(outcome)


def _raise_for_reason(reason: str, message: str) -> None:
    if reason in get_args(Limit):
        raise Exhausted(reason)  # type: ignore[arg-type]
    if reason == "error":
        raise _Failed(message)


def _usage(costs: Sequence[Cost]) -> Usage:
    dollars, tokens, calls = Cost.sum(costs)
    full = Spend(requests=int(calls), input_tokens=int(tokens), cost=dollars if dollars > 0 else 0)
    return Usage(samples=int(calls), full=full)
