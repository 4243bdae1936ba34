"""What happens around a strategy's search: the clock, the journal, a last resort and the result."""

from __future__ import annotations

import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from dataclasses import replace
from typing import Any, Protocol, TypeVar, get_args

import anyio
from anyio.abc import TaskGroup

from .._calibration import Calibration, along, kinds_of
from .._calls.call import Failure
from .._concurrency import task_group
from .._events import LeaderEvent, ResultEvent
from .._result import Result
from .._settings import digest
from .._usage import Limit, Spend, StopReason
from ..errors import NoAnswerError
from ._pages import OpenPages, open_pages
from ._session import Session
from ._short import ShortAnswer, ask_directly, could_be_crowded_out, restore_sources
from .run import Run, Tally
from .strategy import Strategy
from .team import Team

CALL_FAILED = "a call failed"

_SECONDS_FOR_A_SHORT_CALL = 30.0
_SECONDS_AFTER_A_STOP = 10.0
_CONFIDENT = 0.65

_Outcome = TypeVar("_Outcome", "Result[Any]", NoAnswerError)


class Stop(Protocol):
    async def wait(self) -> object: ...


class Runner:
    """Takes one task through one strategy to a result.

    Attributes:
        chosen: What the strategy's `search` returned.
        is_as_tuned: Whether the question's background is only the config's instructions.
    """

    def __init__(
        self, session: Session, strategy: Strategy, team: Team, calibration: Calibration | None
    ) -> None:
        self.chosen: Tally | None = None
        self.is_as_tuned = True
        self._calibration = calibration
        self._session = session
        self._strategy = strategy
        # The bound method makes a cycle, which would keep the images until the collector runs.
        self._run = Run(session, team, self._before_round if session.on_event else lambda _: None)
        self._leader: tuple[str, float] | None = None
        self._short: ShortAnswer | None = None
        self._pages: OpenPages | None = None

    @asynccontextmanager
    async def running(self, deadline: float, stop: Stop | None) -> AsyncIterator[Run]:
        """Search inside this block, and then take the `result`."""
        session, run = self._session, self._run
        async with session.recording or nullcontext():
            key = self._journal_key()
            await session.load_journal(key, self._journal_key(first_version=True))
            async with task_group() as watchers:
                self._halt_at(deadline, "seconds", watchers)
                if stop and not session.replaying:
                    watchers.start_soon(self._watch_stop, stop)
                if run.task.documents:
                    self._pages = await open_pages(run)
                if run.task.pictures:  # there are none if no page could be chosen
                    await self._secure_an_answer(deadline, watchers)
                yield run
                self.chosen = self.chosen or self._strategy.decide(run)
                if run.task.pictures and not self.chosen:
                    await self._last_resort(deadline, watchers)
                watchers.cancel_scope.cancel()
            await session.save_journal(key)

    def result(self, seconds: float) -> Result[Any]:
        run, session = self._run, self._session
        session.full.seconds = run._ledger.seconds
        usage = session.usage()
        usage.seconds = seconds
        restore_sources(run)
        chosen = self.chosen or (self._short and self._short.adopt(run))
        if self._pages:
            self._pages.attach(run)
        if not chosen or (answer := chosen.answer) is None:
            reason = run.stop_reason or "finished"
            error = NoAnswerError(self._why_no_answer(), usage, run.tree, reason)
            error._failures = [one for one in run._charged.values() if isinstance(one, Failure)]
            raise self._with_pictures(error)
        chosen, accepted = self._calibrated(self._discounted(chosen))
        if run.stop_reason == "confident" and chosen.confidence < _CONFIDENT:
            run.stop_reason = "finished"  # the leader will hold, but only among many rivals
        result: Result[Any] = Result(
            question=run.task.question,
            strategy=self._strategy.name,
            answer=answer,
            value=run.task.reader.value(answer),
            confidence=chosen.confidence,
            fields=chosen.fields,
            accepted=accepted,
            steps=run.tree.chain(chosen.winner),
            votes=chosen.votes,
            stop_reason=run.stop_reason or "finished",
            notes=run.notes(),
            tree=run.tree,
            usage=usage,
        )
        self._with_pictures(result)
        if session.on_event:
            self._announce(chosen)
            session.on_event(ResultEvent(result, usage))
        return result

    def _calibrated(self, chosen: Tally) -> tuple[Tally, bool | None]:
        """The choice with a probability as its confidence, and whether it is accepted."""
        if not (calibration := self._calibration):
            return chosen, None
        if cause := self._why_untested(calibration):
            self._run.note(f"the confidence is not calibrated, since {cause}")
            return chosen, calibration.accepts(None)
        probability = along(calibration.curve, chosen.confidence)
        return replace(chosen, confidence=probability), calibration.accepts(probability)

    def _discounted(self, chosen: Tally) -> Tally:
        return self._pages.discount(chosen) if self._pages else chosen

    def _why_untested(self, calibration: Calibration) -> str | None:
        """How this answer differs from those that a calibration was fitted on, if it does."""
        run = self._run
        if run.task.reader.is_long:
            return "it was fitted on short answers"
        kinds = kinds_of(has_choices=bool(run.task.reader.choices), has_pages=bool(self._pages))
        if new := kinds.difference(calibration.kinds):
            return f"it was not fitted on {min(new)}"
        if not self.is_as_tuned or run.task.environment or run.task.figure_source:
            return "the question has instructions, examples or other context of its own"
        if run.task.sizes:
            return "the images were shrunk"
        if not self.chosen or run.stop_reason in (*get_args(Limit), "stopped"):
            return "the search was cut short"
        if any(isinstance(outcome, Failure) for outcome in run._charged.values()):
            return CALL_FAILED
        return None

    def _with_pictures(self, outcome: _Outcome) -> _Outcome:
        outcome._images, outcome._drawings = self._run.task.pictures, self._session.drawings
        return outcome

    def _journal_key(self, *, first_version: bool = False) -> str:
        session, members = self._session, self._run.team.members
        if not session.recording:
            return ""
        models = [(member.role, member.identity) for member in members]
        limits = session.meter.budget.model_dump(exclude_none=True)
        task = session.task.identity(first_version=first_version)
        name = digest(task, self._strategy.identity(), models, session.seed, limits)
        return f"{name}@{digest([member.endpoint for member in members])}"

    async def _secure_an_answer(self, deadline: float, watchers: TaskGroup) -> None:
        """Make the short call early where a limit could end the search and leave no room for it."""
        meter, strategy = self._session.meter, self._strategy
        if meter.caps and await could_be_crowded_out(self._run, strategy, meter.budget):
            self._short = await ask_directly(self._run)  # first, so the ledger is free of timing
            return
        if meter.limits and not strategy.answers_first:
            wait = 0.0  # a total must not change what a search that it leaves alone gives
        elif deadline < math.inf and not strategy.starts_short:
            left = deadline - time.monotonic()
            wait = min(left / 2, left - _SECONDS_FOR_A_SHORT_CALL)
        else:
            return
        if not self._session.replaying:
            watchers.start_soon(self._ask_ahead, wait)
            await anyio.lowlevel.checkpoint()  # let it be first in every queue

    async def _ask_ahead(self, wait: float) -> None:
        """Fetch the short call's outcomes beside the search, which they do not affect."""
        if wait > 0:
            await anyio.sleep(wait)
        if not self._run.tree.answered():
            aside = replace(self._session, full=Spend(), on_event=None)
            await ask_directly(Run(aside, self._run.team.branch(), lambda _: None))

    async def _last_resort(self, deadline: float, watchers: TaskGroup) -> None:
        """Take the short call that was made ahead, or make it with what is left."""
        run = self._run
        if not self._short and run.stop_reason in (*get_args(Limit), "stopped"):
            self._short = await ask_directly(run)
        if not self._short and run.stop_reason == "stopped":
            self._session.meter.halted = None
            until = min(deadline, time.monotonic() + _SECONDS_AFTER_A_STOP)
            self._halt_at(until, "stopped", watchers)
            self._short = await ask_directly(run, "after the stop")

    def _why_no_answer(self) -> str:
        run = self._run
        causes = run.notes()[:5]
        if run.stop_reason in get_args(Limit):
            causes.append(f"the budget's `{run.stop_reason}` ran out")
        elif run.stop_reason == "stopped":
            causes.append("the search was stopped")
        urls = [url for member in run.team.dropped for url in member.urls]
        causes = causes or ["no reply held an answer that fits the question"]
        return f"No answer: {'; '.join(causes)}" + (f" (at {', '.join(urls)})" if urls else "")

    def _halt_at(self, when: float, reason: StopReason, watchers: TaskGroup) -> None:
        async def watch() -> None:
            await anyio.sleep(max(when - time.monotonic(), 0))
            self._session.meter.halt(reason)

        if self._session.replaying or when == math.inf:
            return
        if when > time.monotonic():
            watchers.start_soon(watch)
        else:
            self._session.meter.halt(reason)

    async def _watch_stop(self, stop: Stop) -> None:
        await stop.wait()
        self._session.meter.halt("stopped")

    def _before_round(self, run: Run) -> None:
        """A branch sees only part of the tree, so its leader is announced when it has joined."""
        if run is self._run:
            chosen = self._strategy.decide(run)
            self._announce(chosen and self._discounted(chosen))

    def _announce(self, chosen: Tally | None) -> None:
        if self._session.on_event and chosen and chosen.answer is not None:
            leader = chosen.answer, chosen.confidence
            if leader != self._leader:
                self._leader = leader
                self._session.on_event(LeaderEvent(*leader, self._session.usage()))
