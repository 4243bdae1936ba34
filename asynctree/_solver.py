"""The Solver: connections, limits and a cache that all of its questions share."""

import asyncio
import math
import os
import time
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterable, Iterable
from contextlib import aclosing, nullcontext
from typing import Any, ClassVar, Self, TypeVar, Unpack, overload

import anyio

from ._calls.agent import Agent
from ._calls.client import ModelClient
from ._calls.meter import Budget, Meter
from ._calls.recording import Recording
from ._concurrency import as_completed, cancel
from ._config import CacheLike, Config, ConfigLike, ModelLike, StrategyLike, resolve
from ._events import Event
from ._question import Options, Question
from ._result import Result
from .errors import AsyncTreeError, ConfigError, ImageError, NoAnswerError
from .images import ImageSource
from .search._runner import Runner
from .search._session import Session
from .search.team import Team
from .strategies import BY_NAME, Auto, Strategy, VisuoThink

T = TypeVar("T")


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
        self._clients = _build_clients(self.config)
        self._users: Counter[asyncio.AbstractEventLoop] = Counter()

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
            answer_type: `float`, `int`, `bool`, an enum or a `Literal`, for `result.value`.
            strategy: A name such as "vrest", a table of a name and options, or a `Strategy`.
            budget: Limits for this question.
            choices: Texts, of which the answer is then one.
            environment: A puzzle for `visuothink` to act in.
            figure_source: The matplotlib code that drew a geometry figure, for `visuothink`.
            on_event: Called with each event as it happens.
            stop: An `asyncio.Event`. Set it to end with the best answer so far.

        Raises:
            NoAnswerError: The search reached no answer.
            ConfigError: A setting or an argument is wrong.
            ImageError: An image cannot be read.
        """
        return await self._solve(Question(image, question, options, answer_type))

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

        A bad question or image, or a search with no answer, comes as its error. When the
        `total` budget runs out, those under way end with what they have and no more start.
        """
        if concurrency < 1:
            raise ConfigError("`concurrency` must be at least 1.")
        meter = Meter(total) if total else None
        deadline = time.monotonic() + total.seconds if total and total.seconds else math.inf

        async def attempt(one: Question) -> tuple[Question, Result[Any] | AsyncTreeError]:
            try:
                one.check()
            except ConfigError as error:  # a mistake in the solver's own config ends the loop
                return one, error
            try:
                return one, await self._solve(one, meter, deadline)
            except (NoAnswerError, ImageError) as error:
                return one, error

        def has_room() -> bool:
            return not (meter and meter.refused) and time.monotonic() < deadline

        async with (
            self.recording or nullcontext(),
            aclosing(as_completed(attempt, questions, concurrency, has_room)) as outcomes,
        ):
            async for outcome in outcomes:
                yield outcome

    def team(self) -> Team:
        """The configured models, as a new run sees them."""
        agents = len(self.config.agents)
        return Team(self._clients[:agents], self._clients[agents:])

    async def _solve(
        self, question: Question, total: Meter | None = None, deadline: float = math.inf
    ) -> Result[Any]:
        started, options = time.monotonic(), question.options
        strategy = self._strategy(options)
        budget = _budget(options.get("budget"), self.config.budget)
        task = await question.prepare(self.config.prompts)
        session = Session(
            task,
            Meter(budget, total),
            Solver._override or self.recording,
            self.config.seed,
            repeated=strategy.max_samples(len(self.config.agents)) > 1,
            on_event=options.get("on_event"),
        )
        runner = Runner(session, strategy, self.team())
        deadline = min(deadline, started + (budget.seconds or math.inf))
        async with runner.running(deadline, options.get("stop")) as run:
            chosen = await strategy.search(run)
        return runner.result(chosen, time.monotonic() - started)

    def _strategy(self, options: Options) -> Strategy:
        """An environment or a figure's source needs `visuothink`, and `auto` gives way to it."""
        strategy = self.config.strategy_for(options.get("strategy"))
        acts = options.get("environment") is not None or options.get("figure_source") is not None
        if acts and isinstance(strategy, Auto):
            return VisuoThink()
        if acts and type(strategy) in BY_NAME.values() and not isinstance(strategy, VisuoThink):
            raise ConfigError(f"`{strategy.name}` takes no `environment` or `figure_source`.")
        return strategy


def _build_clients(config: Config) -> list[ModelClient]:
    """One for each role, agents first. Equal agents share a call stack, and so its limits."""
    roles: dict[str, Agent | None] = {f"agent{i}": one for i, one in enumerate(config.agents)}
    roles |= {"judge": config.judge, "text_model": config.text_model}
    built: list[tuple[Agent, ModelClient]] = []
    clients: list[ModelClient] = []
    for role, agent in roles.items():
        if agent:
            client = next((one for other, one in built if other == agent), None) or ModelClient(
                agent
            )
            built.append((agent, client))
            taken = any(client.name == other.name for other in clients)
            name = f"{client.name}#{len(clients) + 1}" if taken else client.name
            clients.append(client.in_role(role, name))
    return clients


def _budget(given: Budget | None, configured: Budget) -> Budget:
    """Limits that are set replace the configured ones. The others still hold."""
    if given is None:
        return configured
    given = given if isinstance(given, Budget) else Budget(**given)
    return configured.model_copy(update=given.model_dump(exclude_unset=True))
