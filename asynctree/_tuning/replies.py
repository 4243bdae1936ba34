"""Every reply that a plan could ask for, drawn once, and plans replayed on them."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, TypeVar

from .._calibration import Kind, kinds_of
from .._calls.call import Failure
from .._calls.meter import Budget, Meter
from .._usage import Spend
from ..search._session import Session
from ..search.run import Run, Tally
from ..search.strategy import Strategy
from ..strategies import Auto
from ..strategies.plans import Round, Turn, Vote, follow

T = TypeVar("T")


class Cost(NamedTuple):
    """With an empty cache. Dollars are NaN where a price is unknown."""

    dollars: float = 0
    tokens: float = 0
    calls: float = 0

    @classmethod
    def of(cls, spend: Spend, calls: int) -> "Cost":
        dollars = float("nan") if spend.cost is None else spend.cost
        return cls(dollars, spend.input_tokens + spend.output_tokens, calls)

    @classmethod
    def sum(cls, costs: Sequence["Cost"], over: int = 1) -> "Cost":
        return cls(*(sum(column) / over for column in zip(*costs, strict=True)))


class Trial(NamedTuple):
    """What a strategy made of one question. Without an answer it has no confidence."""

    right: bool
    confidence: float | None
    cost: Cost


@dataclass
class Replies:
    """All that was drawn for one question.

    Attributes:
        run: What plans are replayed in. It holds no images and sends nothing.
        votes: Each turn's reply, or None if it held no answer.
        costs: What each turn took.
        choices: What the config's own strategies chose, and what that took.
        right: The verdict on each answer.
        trust: That the right pages were read, or None if none had to be chosen.
        failure: Why a call failed, if one did.
    """

    run: Run
    votes: dict[Turn, Vote | None]
    costs: dict[Turn, Cost]
    choices: dict[str, tuple[Tally | None, Cost]] = field(default_factory=dict)
    right: dict[str | None, bool] = field(default_factory=dict)
    trust: float | None = None
    failure: Failure | None = None

    @property
    def kinds(self) -> set[Kind]:
        has_choices = bool(self.run.task.reader.choices)
        return kinds_of(has_choices=has_choices, has_pages=self.trust is not None)

    @property
    def all_costs(self) -> list[Cost]:
        return [*self.costs.values(), *(cost for _, cost in self.choices.values())]

    @property
    def answers(self) -> set[str]:
        answers = [vote.end.answer for vote in self.votes.values() if vote]
        answers += [chosen.answer for chosen, _ in self.choices.values() if chosen]
        return {answer for answer in answers if answer is not None}

    async def replay(self, plan: Sequence[Round]) -> Trial:
        asked: list[Turn] = []

        async def hear(turns: Sequence[Turn]) -> list[Vote | None]:
            asked.extend(turns)
            return [self.votes[turn] for turn in turns]

        self.run.stop_reason = None
        chosen = await follow(self.run, plan, hear)
        return self.trial(chosen, Cost.sum([self.costs[turn] for turn in asked]))

    def trial(self, chosen: Tally | None, cost: Cost) -> Trial:
        if not chosen or chosen.answer is None:
            return Trial(False, None, cost)
        trust = 1 if self.trust is None else self.trust
        return Trial(self.right[chosen.answer], trust * chosen.confidence, cost)


class Pool(Strategy):
    """Plays all the `turns` and the config's `own` strategies at once, and hands over the replies.

    Equal calls are sent once, and each part is charged as if it had run alone.
    """

    name: ClassVar[str] = "tune"
    answers_first: ClassVar[bool] = True

    auto: Auto
    turns: tuple[Turn, ...]
    own: dict[str, Strategy]
    keep: Callable[[Replies], None] = lambda _: None

    def max_samples(self, agents: int) -> int:
        asker = self.auto.asker
        turns = sum(1 if turn.attempt is None else 1 + asker.tool_calls for turn in self.turns)
        return turns + sum(strategy.max_samples(agents) for strategy in self.own.values())

    async def search(self, run: Run) -> Tally | None:
        turns = [partial(_charged, partial(self.auto.asker.ask, turn=one)) for one in self.turns]
        own = [partial(_charged, partial(_delegate, one)) for one in self.own.values()]
        jobs: list[Callable[[Run], Awaitable[Any]]] = [*turns, *own]
        parts = await run.fork(jobs, distinct=False)
        heard = dict(zip(self.turns, parts, strict=False))
        replies = Replies(
            _without_images(run),
            {turn: vote for turn, (vote, _) in heard.items()},
            {turn: cost for turn, (_, cost) in heard.items()},
            dict(zip(self.own, parts[len(turns) :], strict=True)),
        )
        failures = (one for one in run._charged.values() if isinstance(one, Failure))
        if failure := next(failures, None):
            note = next((one for one in run.notes() if failure.message in one), failure.message)
            replies.failure = replace(failure, message=note)  # which names the agent
        replies.trust = 0 if run.task.documents else None
        self.keep(replies)
        # Any answer, as if certain, so that the result's confidence is the trust in its pages.
        return next((Tally(end, {}, 1) for end in run.tree.answered()), None)


async def _delegate(strategy: Strategy, run: Run) -> Tally | None:
    return await run.delegate(strategy, distinct=False)


async def _charged(job: Callable[[Run], Awaitable[T]], branch: Run) -> tuple[T, Cost]:
    branch._session = replace(branch._session, full=Spend(cost=0))
    return await job(branch), Cost.of(branch._session.full, branch.samples)


def _without_images(run: Run) -> Run:
    task = replace(run.task, pictures=(), places={}, documents={})
    bare = Run(Session(task, Meter(Budget()), None, 0, False, None), run.team, lambda _: None)
    bare.tree = run.tree
    return bare
