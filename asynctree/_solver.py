"""The Solver: connections, limits and a cache that all of its questions share."""

from __future__ import annotations

import asyncio
import math
import os
import time
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterable, Iterable
from contextlib import aclosing, nullcontext
from typing import Any, ClassVar, Self, TypeAlias, TypeVar, Unpack, overload

import anyio

from ._batch import admitted
from ._calls.meter import Budget, Meter
from ._calls.recording import Recording
from ._calls.total import Kind, Share, Total
from ._calls.tracing import question_span
from ._concurrency import as_completed, cancel
from ._config import CacheLike, ConfigLike, ModelLike, build_clients, check_strategy, resolve
from ._events import Event
from ._preparing import LateStart, check_prices
from ._question import Options, Question
from ._result import Result
from ._settings import digest
from .errors import AsyncTreeError, ConfigError, ImageError, NoAnswerError, ReplayMiss
from .images import ImageSource
from .search._runner import Runner
from .search._session import Session
from .search._short import affordable
from .search.background import Background
from .search.rewards import BadReward
from .search.task import Task
from .search.team import Team
from .strategies import BY_NAME, Auto, Strategy, VisuoThink
from .strategies.named import StrategyLike

T = TypeVar("T")

Outcome: TypeAlias = "Result[Any] | AsyncTreeError"  # subscripting it would build a schema


class Solver:
    """Answers questions with one config. It works on any event loop, one after another.

    Args:
        config: A TOML file, a dict or a `Config`.
        model: "provider:name", an `Agent` or your own adapter, or a list, in place of its agents.
        strategy: A name, a table or a `Strategy`, in place of the config's.
        cache: A folder, a `.jsonl` file or a `Cache`, where calls are recorded.
        budget: Limits for each question. They replace only those of the config that they set.
    """

    _override: ClassVar[Recording | None] = None
    """A recording that stands in for every solver's cache. The pytest fixture sets it."""

    def __init__(
        self,
        config: ConfigLike | None = None,
        *,
        model: ModelLike | None = None,
        strategy: StrategyLike | None = None,
        cache: CacheLike | None = None,
        budget: Budget | None = None,
    ) -> None:
        found = resolve(config, model=model, cache=cache)
        chosen = {"strategy": found.strategy_for(strategy), "budget": _budget(budget, found.budget)}
        self.config = found.model_copy(update=chosen)
        self.recording = Recording(self.config.cache) if self.config.cache else None
        self._clients = build_clients(self.config)
        self._users: Counter[asyncio.AbstractEventLoop] = Counter()
        check_strategy(self.config, self.config.strategy, self._clients)

    @classmethod
    def from_config(cls, path: str | os.PathLike[str]) -> Self:
        """A solver with the settings in the TOML file at `path`."""
        return cls(path)

    async def __aenter__(self) -> Self:
        self._users[asyncio.get_running_loop()] += 1
        if self.recording:
            await self.recording.__aenter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        with anyio.CancelScope(shield=True):
            if self.recording:
                await self.recording.__aexit__()
            self._users -= Counter([loop := asyncio.get_running_loop()])
            if loop not in self._users:
                await self.aclose()

    async def aclose(self) -> None:
        """Close this loop's connections. The loop does so too as it ends."""
        for client in self._clients:
            await client.aclose()

    @overload
    async def solve(
        self,
        image: ImageSource,
        question: str,
        *,
        answer_type: None = None,
        **options: Unpack[Options],
    ) -> Result[str]: ...

    @overload
    async def solve(
        self, image: ImageSource, question: str, *, answer_type: type[T], **options: Unpack[Options]
    ) -> Result[T]: ...

    @overload
    async def solve(
        self, image: ImageSource, question: str, *, answer_type: Any, **options: Unpack[Options]
    ) -> Result[Any]: ...

    async def solve(
        self,
        image: ImageSource,
        question: str,
        *,
        answer_type: Any = None,
        **options: Unpack[Options],
    ) -> Result[Any]:
        """Answer one question.

        Args:
            image: A path, bytes, a data URL, a file or a Pillow image, or a list of them.
            question: What to find out.
            answer_type: Any type that pydantic validates, a JSON Schema, or `FreeText`.
            strategy: A name such as "vrest", a table of a name and options, or a `Strategy`.
            budget: Limits for this question.
            choices: Texts, of which the answer is then one.
            pages: The pages of a PDF or a multi-page TIFF to search, counted from 1.
            instructions: What every call is told first, after the config's own.
            examples: `Example`s, each an image, a question and its right answer.
            history: Earlier results, or pairs of a question and its answer, for a follow-up.
            environment: A puzzle for `visuothink` to act in.
            figure_source: The matplotlib code that drew a geometry figure, for `visuothink`.
            on_event: Called with each event as it happens.
            stop: An `asyncio.Event`. Set it to end with the best answer so far.

        Raises:
            NoAnswerError: The search reached no answer.
            ConfigError: A setting or an argument is wrong.
            ImageError: An image cannot be read.
        """
        return await self._solve(Question(image, question, options, answer_type), time.monotonic())

    async def stream(
        self,
        image: ImageSource,
        question: str,
        *,
        answer_type: Any = None,
        **options: Unpack[Options],
    ) -> AsyncGenerator[Event, None]:
        """Yield a search's events, ending with its result. Leaving the loop cancels the search.

        It takes the `image`, `question`, `answer_type` and options of `solve`.
        """
        events: asyncio.Queue[Event | None] = asyncio.Queue()
        listener = options.get("on_event")
        options["on_event"] = events.put_nowait
        # A task group would cancel the consumer's own code whenever this generator is suspended.
        search = asyncio.create_task(
            self.solve(image, question, answer_type=answer_type, **options)
        )
        search.add_done_callback(lambda _: events.put_nowait(None))
        try:
            while event := await events.get():
                if listener:
                    listener(event)
                yield event
            search.result()
        finally:
            await cancel([search])

    async def solve_many(
        self,
        questions: Iterable[Question] | AsyncIterable[Question],
        *,
        concurrency: int = 16,
        total: Budget | None = None,
    ) -> AsyncGenerator[tuple[Question, Result[Any] | AsyncTreeError], None]:
        """Yield each question with its result as it finishes, holding only `concurrency` at once.

        A bad question or image, a search with no answer, or an exception in your own reward,
        tool or listener comes as that question's error.

        Args:
            questions: Any iterable, sync or async.
            concurrency: How many are under way at once.
            total: A budget for all of them. A question is taken only if what is left should
                finish it, so the iterable keeps those that were not.
        """
        if concurrency < 1:
            raise ConfigError("`concurrency` must be at least 1.")
        whole, recording = Total(total) if total else None, self._recording_in_use

        async def attempt(pair: tuple[Question, Share | None]) -> tuple[Question, Outcome]:
            question, share = pair
            with share or nullcontext():
                return question, await self._attempt(question, share)

        async with (
            recording or nullcontext(),
            aclosing(admitted(questions, whole, self._kind, recording)) as pairs,
            aclosing(as_completed(attempt, pairs, concurrency, lambda: True)) as outcomes,
        ):
            async for outcome in outcomes:
                yield outcome

    @property
    def _recording_in_use(self) -> Recording | None:
        return Solver._override or self.recording

    def team(self) -> Team:
        """The configured models, as a new run sees them."""
        agents = len(self.config.agents)
        return Team(self._clients[:agents], self._clients[agents:])

    async def _attempt(self, question: Question, share: Share | None) -> Outcome:
        """One question of a batch. Only what would fail every other one too is raised."""
        try:
            question.check()
        except ConfigError as error:
            return error
        outcome: Outcome
        try:
            outcome = await self._solve(question, time.monotonic(), share)
        except (NoAnswerError, ImageError, BadReward) as error:
            outcome = error
        except AsyncTreeError:
            raise
        except Exception as error:
            outcome = AsyncTreeError(f"The search raised {error!r}")
            outcome.__cause__ = error
        if share and isinstance(outcome, Result | NoAnswerError):
            share.expect(outcome.usage)
        return outcome

    async def _solve(
        self, question: Question, started: float, share: Share | None = None
    ) -> Result[Any]:
        options, strategy = question.options, self._strategy(question.options)
        with question_span(strategy.name, question.text) as report:
            meter = Meter(_budget(options.get("budget"), self.config.budget), share)
            deadline = started + (meter.budget.seconds or math.inf)
            deadline = min(deadline, share.total.deadline if share else math.inf)
            recording = self._recording_in_use
            late = LateStart(question.text, meter, recording)
            task, replaying = None, recording and recording.replaying
            with anyio.move_on_after(None if replaying else deadline - time.monotonic()):
                task, notes = await self._prepare(question, meter)
            if not task:
                await late.record()
                raise late.error(started)
            runner = self._runner(task, strategy, meter, options)
            try:
                async with runner.running(deadline, options.get("stop")) as run:
                    for note in notes:
                        run.note(note)
                    if run.task.pictures:
                        runner.chosen = await strategy.search(run)
            except ReplayMiss:
                if await late.was_recorded():
                    raise late.error(started) from None
                raise
            report(result := runner.result(time.monotonic() - started))
        return result

    def _runner(self, task: Task, strategy: Strategy, meter: Meter, options: Options) -> Runner:
        config, listener = self.config, options.get("on_event")
        repeated = strategy.max_samples(len(config.agents)) > 1
        session = Session(task, meter, self._recording_in_use, config.seed, repeated, listener)
        runner = Runner(session, strategy, self.team(), config.calibration)
        runner.is_as_tuned = task.background == Background(config.instructions.strip())
        return runner

    async def _prepare(self, question: Question, meter: Meter) -> tuple[Task, list[str]]:
        """The task, and notes on what was done to it."""
        task = await question.prepare(self.config)
        await check_prices(self._clients, meter)
        if not meter.caps:
            return task, []
        price = await self._clients[0].price() if meter.budget.usd else None
        fitted = await affordable(task, meter.budget, price)
        shrunk = fitted.pictures != task.pictures
        return fitted, ["the images were shrunk to fit the budget"] if shrunk else []

    def _kind(self, question: Question) -> Kind:
        strategy = self._strategy(question.options)
        samples = strategy.max_samples(len(self.config.agents))
        budget = _budget(question.options.get("budget"), self.config.budget)
        return Kind(digest(strategy.identity()), samples, budget)

    def _strategy(self, options: Options) -> Strategy:
        """An environment or a figure's source needs `visuothink`, and `auto` gives way to it."""
        strategy = self.config.strategy_for(options.get("strategy"))
        acts = options.get("environment") is not None or options.get("figure_source") is not None
        if acts and isinstance(strategy, Auto):
            strategy = VisuoThink()
        if acts and type(strategy) in BY_NAME.values() and not isinstance(strategy, VisuoThink):
            raise ConfigError(f"`{strategy.name}` takes no `environment` or `figure_source`.")
        if strategy is not self.config.strategy:
            check_strategy(self.config, strategy, self._clients)
        return strategy


def _budget(given: Budget | None, configured: Budget) -> Budget:
    """Limits that are set replace the configured ones. The others still hold."""
    if given is None:
        return configured
    given = given if isinstance(given, Budget) else Budget(**given)
    return configured.model_copy(update=given.model_dump(exclude_unset=True))
