"""What happens around a strategy's search: the clock, the journal, a last resort and the result."""

import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from typing import Any, Protocol, get_args

import anyio

from .._calls.call import Call
from .._calls.client import ModelClient
from .._calls.meter import Budget
from .._concurrency import task_group
from .._events import LeaderEvent, ResultEvent
from .._result import Result
from .._settings import digest
from .._usage import Limit
from ..errors import ConfigError, NoAnswerError
from ._session import Session
from .reading import read_answers
from .run import Ask, Run, Tally
from .strategy import Strategy
from .team import Team
from .voting import tally

_LAST_RESORT_TOKENS = 96
_CONFIDENT = 0.65


class Stop(Protocol):
    async def wait(self) -> object: ...


class Runner:
    """Takes one task through one strategy to a result."""

    def __init__(self, session: Session, strategy: Strategy, team: Team) -> None:
        self._session = session
        self._strategy = strategy
        self._run = Run(session, team, self._before_round)
        self._leader: tuple[str, float] | None = None
        self._last_resort: tuple[str, ModelClient, str] | None = None

    @asynccontextmanager
    async def running(self, deadline: float, stop: Stop | None) -> AsyncIterator[Run]:
        """Search inside this block, and then take the `result`."""
        session, run = self._session, self._run
        await self._check_prices()
        async with session.recording or nullcontext():
            await session.load_journal(key := self._journal_key())
            async with task_group() as watchers:
                if deadline < math.inf and not session.replaying:
                    watchers.start_soon(self._watch_clock, deadline)
                if stop and not session.replaying:
                    watchers.start_soon(self._watch_stop, stop)
                # A budget could end a deep search before any chain does, so secure an answer.
                if session.meter.budget != Budget() and not self._strategy.answers_first:
                    await self._ask_directly()
                yield run
                if run.stop_reason in get_args(Limit) and not self._strategy.decide(run):
                    await self._ask_directly()  # what is left may still buy a short reply
                watchers.cancel_scope.cancel()
            await session.save_journal(key)

    def result(self, chosen: Tally | None, seconds: float) -> Result[Any]:
        run, session = self._run, self._session
        session.full.seconds = run._ledger.seconds
        usage = session.usage()
        usage.seconds = seconds
        chosen = chosen or self._strategy.decide(run) or self._fall_back()
        if not chosen or chosen.winner.answer is None:
            reason = run.stop_reason or "finished"
            raise NoAnswerError(self._why_no_answer(), usage, run.tree, reason)
        if run.stop_reason == "confident" and chosen.confidence < _CONFIDENT:
            run.stop_reason = "finished"  # the leader will hold, but only among many rivals
        result: Result[Any] = Result(
            question=run.task.question,
            strategy=self._strategy.name,
            answer=chosen.winner.answer,
            value=run.task.reader.value(chosen.winner.answer),
            confidence=chosen.confidence,
            steps=run.tree.chain(chosen.winner),
            votes=chosen.votes,
            stop_reason=run.stop_reason or "finished",
            notes=run.notes(),
            tree=run.tree,
            usage=usage,
        )
        result._images, result._drawings = run.task.pictures, session.drawings
        if session.on_event:
            self._announce(chosen)
            session.on_event(ResultEvent(result, usage))
        return result

    def _journal_key(self) -> str:
        session, members = self._session, self._run.team.members
        if not session.recording:
            return ""
        models = [(member.role, member.identity) for member in members]
        limits = session.meter.budget.model_dump(exclude_none=True)
        name = digest(
            session.task.identity(), self._strategy.identity(), models, session.seed, limits
        )
        return f"{name}@{digest([member.endpoint for member in members])}"

    async def _ask_directly(self) -> None:
        """Get an answer that counts only if the strategy reaches none."""
        run = self._run
        if run.task.environment:
            return  # only the environment can say that a puzzle is solved
        call = Call(run.task.prompt(run.task.prompts.direct), _LAST_RESORT_TOKENS)
        (drawn,) = await run.draw([Ask(call, run.team.agents[0])])
        for sample in drawn.samples:
            (answer,) = await read_answers(run, [(sample.text, drawn.agent)])
            if answer is not None:
                self._last_resort = sample.text, drawn.agent, answer

    def _fall_back(self) -> Tally | None:
        if not self._last_resort:
            return None
        run, (text, agent, answer) = self._run, self._last_resort
        run.note("the search reached no answer, so this one comes from a single direct call")
        return tally(run, [(run.grow(run.tree.root, "chain", text, agent, answer=answer), 1)])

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

    async def _check_prices(self) -> None:
        for member in self._run.team.members if self._session.meter.needs_price else ():
            if not await member.price():
                raise ConfigError(
                    f"A budget in dollars needs a price, and none is known for {member.name}. Give "
                    "the agent `price = {input = ..., output = ...}`, in dollars a million tokens."
                )

    async def _watch_clock(self, deadline: float) -> None:
        await anyio.sleep(max(deadline - time.monotonic(), 0))
        self._session.meter.halt("seconds")

    async def _watch_stop(self, stop: Stop) -> None:
        await stop.wait()
        self._session.meter.halt("stopped")

    def _before_round(self, run: Run) -> None:
        """A branch sees only part of the tree, so its leader is announced when it has joined."""
        if self._session.on_event and run is self._run:
            self._announce(self._strategy.decide(run))

    def _announce(self, chosen: Tally | None) -> None:
        if self._session.on_event and chosen and chosen.winner.answer is not None:
            leader = chosen.winner.answer, chosen.confidence
            if leader != self._leader:
                self._leader = leader
                self._session.on_event(LeaderEvent(*leader, self._session.usage()))
