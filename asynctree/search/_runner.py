"""Take one task through one strategy to a result."""

import math
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import Any, Protocol, get_args

import anyio

from .._calls.cache import Fetcher
from .._calls.call import Call
from .._calls.meter import Budget, Meter
from .._events import Event, LeaderEvent, ResultEvent
from .._result import Result
from .._settings import digest
from .._usage import Limit, Usage
from ..errors import ConfigError, NoAnswerError
from ._journal import Journal
from .reading import read_answers
from .rounds import Rounds
from .run import Ask, Run
from .task import Task
from .team import Member, Team
from .voting import Tally, tally

_LAST_RESORT_TOKENS = 96
_CONFIDENT = 0.7


class Search(Protocol):
    """What the runner needs of a strategy."""

    @property
    def name(self) -> str: ...

    @property
    def answers_first(self) -> bool: ...

    def identity(self) -> Any: ...

    def max_samples(self, agents: int) -> int: ...

    async def search(self, run: Run) -> None: ...

    def decide(self, run: Run) -> Tally | None: ...


class Stop(Protocol):
    async def wait(self) -> object: ...


class Runner:
    """Owns the clock, the journal and the events, which a strategy never sees."""

    def __init__(
        self,
        task: Task,
        strategy: Search,
        team: Team,
        *,
        fetcher: Fetcher,
        meter: Meter,
        seed: int,
        on_event: Callable[[Event], None] | None,
    ) -> None:
        self._strategy = strategy
        self._meter = meter
        self._replaying = bool(fetcher.recording and fetcher.recording.replaying)
        self._on_event = on_event
        self._leader: tuple[str, float] | None = None
        self._last_resort: tuple[str, Member, str] | None = None
        models = [(member.role, member.backend.identity) for member in team.members]
        limits = meter.budget.model_dump(exclude_none=True)
        name = digest(task.identity(), strategy.identity(), models, seed, limits)
        endpoints = digest([member.backend.endpoint for member in team.members])
        self._journal = Journal(fetcher.recording, f"{name}@{endpoints}")
        self._rounds = Rounds(fetcher, meter, self._journal)
        repeated = strategy.max_samples(len(team.agents)) > 1
        self._run = Run(task, team, self._rounds, seed=seed, repeated=repeated, on_event=on_event)
        if on_event:
            self._run.before_round = lambda: self._announce(strategy.decide(self._run))

    async def result(self, started: float, deadline: float, stop: Stop | None) -> Result[Any]:
        await self._check_prices()
        await self._journal.load()
        try:
            async with AsyncExitStack() as stack:
                if (deadline < math.inf or stop) and not self._replaying:
                    watchers = await stack.enter_async_context(anyio.create_task_group())
                    stack.callback(watchers.cancel_scope.cancel)
                    watchers.start_soon(self._watch_clock, deadline)
                    if stop:
                        watchers.start_soon(self._watch_stop, stop)
                await self._search()
        except ExceptionGroup as group:
            raise group.exceptions[0] from group.exceptions[0].__cause__
        await self._journal.save(self._rounds.outcomes)
        usage = self._rounds.usage()
        usage.seconds = time.monotonic() - started
        return self._conclude(usage)

    async def _search(self) -> None:
        run = self._run
        # A budget could end a deep search before any chain does, so secure one answer first.
        if self._meter.budget != Budget() and not self._strategy.answers_first:
            await self._ask_directly()
        await self._strategy.search(run)
        if run.stop_reason in get_args(Limit) and not self._strategy.decide(run):
            await self._ask_directly()  # what is left may still buy a short reply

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

    def _conclude(self, usage: Usage) -> Result[Any]:
        run = self._run
        chosen = self._strategy.decide(run)
        if not chosen and self._last_resort:
            text, agent, answer = self._last_resort
            run.note("the search reached no answer, so this one comes from a single direct call")
            chosen = tally(run, [(run.grow(run.tree.root, "chain", text, agent, answer=answer), 1)])
        if not chosen or chosen.winner.answer is None:
            raise NoAnswerError(
                self._why_no_answer(), usage, run.tree, run.stop_reason or "finished"
            )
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
        result._images, result._drawings = run.task.pictures, run.drawings
        if self._on_event:
            self._announce(chosen)
            self._on_event(ResultEvent(result, usage))
        return result

    def _why_no_answer(self) -> str:
        run = self._run
        causes = run.notes()[:5]
        if run.stop_reason in get_args(Limit):
            causes.append(f"the budget's `{run.stop_reason}` ran out")
        elif run.stop_reason == "stopped":
            causes.append("the search was stopped")
        urls = [url for one in run.team.members if one.dropped for url in one.backend.urls]
        causes = causes or ["no reply held an answer that fits the question"]
        return f"No answer: {'; '.join(causes)}" + (f" (at {', '.join(urls)})" if urls else "")

    async def _check_prices(self) -> None:
        for member in self._run.team.members if self._meter.needs_price else ():
            if not await member.backend.model.sender.price():
                raise ConfigError(
                    f"A budget in dollars needs a price, and none is known for {member.name}. Give "
                    "the agent `price = {input = ..., output = ...}`, in dollars a million tokens."
                )

    async def _watch_clock(self, deadline: float) -> None:
        await anyio.sleep(max(deadline - time.monotonic(), 0))
        self._rounds.halt("seconds")

    async def _watch_stop(self, stop: Stop) -> None:
        await stop.wait()
        self._rounds.halt("stopped")

    def _announce(self, chosen: Tally | None) -> None:
        if self._on_event and chosen and chosen.winner.answer is not None:
            leader = chosen.winner.answer, chosen.confidence
            if leader != self._leader:
                self._leader = leader
                self._on_event(LeaderEvent(*leader, self._rounds.usage()))
