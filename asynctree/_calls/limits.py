"""When a request may go. No slot is held while waiting for another."""

import asyncio
import math
import threading
import time
from collections import Counter, OrderedDict, deque
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field

import anyio

from .._provider import Request
from ..errors import ProviderError
from .agent import Agent
from .meter import Reservation
from .pace import Pace
from .retry import Wait, recast

MINUTE = 60.0

blocked_loops = ContextVar("blocked_loops", default=0)
"""How many event loops stand still until this search ends, since they called `solve_sync`.

Their requests cannot leave the queue or give up a slot. So this search's go first, and its loop
may always have one out.
"""

_SETTING_SECONDS = 60.0
_LEAST_BACKLOG = 256
_PREFIXES_REMEMBERED = 1024
_PREFIX_SECONDS = 240.0  # a little less than the shortest life of a service's cache


@dataclass(eq=False, slots=True)
class _Ticket:
    """One request's place in the queue, and then in the last minute's count."""

    loop: asyncio.AbstractEventLoop
    tokens: int
    slots: int
    sent: float = 0
    called: asyncio.Event = field(init=False)


class Limits:
    """Requests at once, and requests and tokens a minute, in one queue for all event loops."""

    def __init__(self) -> None:
        self._settings: dict[tuple[float, ...], float] = {}  # and when each was last used
        self._concurrency = self._requests = self._tokens = math.inf
        self._pace = Pace()
        self._active: Counter[asyncio.AbstractEventLoop] = Counter()
        self._window: deque[_Ticket] = deque()
        self._queue: deque[_Ticket] = deque()
        self._lock = threading.RLock()  # the garbage collector may end a request at any point

    def obey(self, agent: Agent) -> None:
        """Count this agent's settings among those in use, of which the strictest win."""
        rates = agent.requests_per_minute or math.inf, agent.tokens_per_minute or math.inf
        now, settings = time.monotonic(), self._settings
        with self._lock:
            settings[agent.max_concurrency, *rates] = now
            for lapsed in [one for one in settings if settings[one] < now - _SETTING_SECONDS]:
                del settings[lapsed]
            strictest = map(min, zip(*settings, strict=True))
            self._concurrency, self._requests, self._tokens = strictest

    @asynccontextmanager
    async def slot(
        self, agent: Agent, held: Reservation, check: Callable[[], None], urgent: bool, slots: int
    ) -> AsyncIterator[None]:
        """Admit one request, and note how it went. `check` may end the wait."""
        self.obey(agent)
        prompt = held.input_tokens if self._tokens < math.inf else 0
        ticket = _Ticket(asyncio.get_running_loop(), prompt + held.samples * held.max_tokens, slots)
        check()
        if self._queue or self._admit(ticket):
            await self._wait(ticket, agent, check, urgent or blocked_loops.get() > 0)
        try:
            yield
            self._pace.succeeded()
        except ProviderError as error:
            if error.status != 429 or not error.retry:
                raise
            with self._lock:
                passes = self._pace.refused(
                    ticket.sent, ticket.loop.time(), error.retry_after, agent
                )
            raise recast(error, Wait if passes else ProviderError, retry=passes) from None
        finally:
            with self._lock:
                ticket.tokens = held.reply.tokens if held.reply else prompt
                self._active -= Counter({ticket.loop: slots})
                self._call_next(ticket.loop)

    async def _wait(
        self, ticket: _Ticket, agent: Agent, check: Callable[[], None], urgent: bool
    ) -> None:
        """Only the head of the queue watches the clock."""
        ticket.called = asyncio.Event()
        with self._lock:
            self._queue.insert(0 if urgent else len(self._queue), ticket)
        try:
            while delay := self._admit(ticket) if self._queue[0] is ticket else math.inf:
                with anyio.move_on_after(delay):
                    await ticket.called.wait()
                ticket.called.clear()
                self.obey(agent)
                check()
        finally:
            with self._lock:
                if ticket in self._queue:
                    self._queue.remove(ticket)
                self._call_next(ticket.loop)

    def _call_next(self, current: asyncio.AbstractEventLoop) -> None:
        while self._queue and self._queue[0].loop.is_closed():
            self._queue.popleft()
        if self._queue and (head := self._queue[0]).loop is current:
            head.called.set()
        elif self._queue:
            head.loop.call_soon_threadsafe(head.called.set)

    def _admit(self, ticket: _Ticket) -> float:
        """Count the request and give 0 if it may go now, or else the longest it need wait."""
        with self._lock:
            spare = blocked_loops.get() and not self._active[ticket.loop]
            if ticket.slots and self._active.total() >= self._concurrency and not spare:
                return math.inf
            now = ticket.loop.time()
            if (delay := max(self._pace.next_at, self._room_at(ticket, now)) - now) > 1e-6:
                return delay
            self._active[ticket.loop] += ticket.slots
            self._pace.sent(now)
            ticket.sent = now
            if min(self._requests, self._tokens) < math.inf:
                self._window.append(ticket)
            return 0

    def _room_at(self, ticket: _Ticket, now: float) -> float:
        window = self._window
        while window and window[0].sent + MINUTE <= now + 1e-6:
            window.popleft()
        used = sum(one.tokens for one in window) if self._tokens < math.inf else 0
        full = window and (len(window) >= self._requests or used + ticket.tokens > self._tokens)
        return window[0].sent + MINUTE if full else now


class Backlog:
    """Counts one agent's unfinished calls. Each takes memory, so a fan-out waits for room."""

    def __init__(self, concurrency: int) -> None:
        self._room = max(4 * concurrency, _LEAST_BACKLOG)
        self._queue = anyio.Lock(fast_acquire=True)
        self._freed = anyio.Event()

    async def wait(self) -> None:
        async with self._queue:
            while self._room <= 0:
                self._freed = anyio.Event()
                await self._freed.wait()

    def add(self) -> None:
        self._room -= 1

    def remove(self) -> None:
        self._room += 1
        self._freed.set()


class Turns:
    """The order of the calls for each prefix, on one event loop."""

    def __init__(self) -> None:
        self._prefixes: OrderedDict[Hashable, tuple[anyio.CapacityLimiter, float]] = OrderedDict()

    def take(self, request: Request) -> AbstractAsyncContextManager[None]:
        """Calls take turns by image where the server's cache is per slot, else by marked prefix."""
        width = request.profile.per_image
        if width and (subject := request.messages[0].subject):
            return self._turn(subject[0].key, width)
        if request.shared is None:
            return nullcontext()
        parts = request.messages[0].parts[: request.shared]
        return self._turn(hash(tuple(getattr(part, "key", part) for part in parts)), None)

    @asynccontextmanager
    async def _turn(self, prefix: Hashable, width: int | None) -> AsyncIterator[None]:
        """Let one call fill the server's cache for a prefix, and then `width` at once read it."""
        limiter, used = self._prefixes.pop(prefix, (None, 0.0))
        now = anyio.current_time()
        if limiter is None or (now - used > _PREFIX_SECONDS and not limiter.borrowed_tokens):
            limiter = anyio.CapacityLimiter(1)
        self._prefixes[prefix] = limiter, now
        if len(self._prefixes) > _PREFIXES_REMEMBERED:
            self._prefixes.popitem(last=False)
        async with limiter:
            try:
                yield
            except ProviderError:
                limiter.total_tokens = width or math.inf  # or a dead server's timeouts would add up
                raise
            limiter.total_tokens = width or math.inf
