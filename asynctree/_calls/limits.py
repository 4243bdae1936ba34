"""Limits that all of a solver's questions share. No slot is held while waiting for another."""

import math
import threading
import time
from collections import OrderedDict, deque
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass

import anyio

from .._provider import Request
from ..errors import ProviderError
from .agent import Agent
from .meter import Reservation
from .retry import backoff

MINUTE = 60.0

_POLL_SECONDS = 0.25
_LEAST_BACKLOG = 256
_PREFIXES_REMEMBERED = 1024
_PREFIX_SECONDS = 240.0  # a little less than the shortest life of a service's cache


@dataclass
class _Use:
    when: float
    tokens: int


class RateLimiter:
    """Requests and tokens a minute, and the pause that a 429 imposes on everyone, on any loop."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._requests = agent.requests_per_minute or math.inf
        self._tokens = agent.tokens_per_minute or math.inf
        self.counts_tokens = self._tokens < math.inf
        self._window: deque[_Use] = deque()
        self._resume_at = 0.0
        self._pauses = 0  # since the last success
        self._lock = threading.Lock()

    def delay(self, tokens: int) -> float:
        """How long to wait before asking again, or 0 if a request of this size may go now."""
        with self._lock:
            return self._delay(tokens)

    def admit(self, tokens: int) -> _Use | None:
        """Count a request if it may go now. Correct its tokens once they are known."""
        with self._lock:
            if self._delay(tokens):
                return None
            use = _Use(time.monotonic(), tokens)
            if min(self._requests, self._tokens) < math.inf:
                self._window.append(use)
            return use

    def succeeded(self) -> None:
        self._pauses = 0

    def throttled(self, retry_after: float | None) -> None:
        now = time.monotonic()
        self._pauses += now >= self._resume_at  # the 429s of one burst count once
        wait = backoff(self._agent, self._pauses) if retry_after is None else retry_after
        if wait <= self._agent.max_wait:  # past that, requests fail instead
            self._resume_at = max(self._resume_at, now + wait)

    def _delay(self, tokens: int) -> float:
        now, window = time.monotonic(), self._window
        while window and window[0].when <= now - MINUTE:
            window.popleft()
        used = sum(use.tokens for use in window) if self.counts_tokens else 0
        full = window and (len(window) >= self._requests or used + tokens > self._tokens)
        # Replies free the tokens that they reserved and did not use, so look again soon.
        wait = min(window[0].when + MINUTE - now, _POLL_SECONDS) if full else 0
        return max(wait, self._resume_at - now)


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


class ConcurrencyLimiter:
    """The concurrency limit on one event loop, and the order of the calls for each prefix."""

    def __init__(self, agent: Agent, rate: RateLimiter) -> None:
        self._rate = rate
        self._slots = anyio.Semaphore(agent.max_concurrency, fast_acquire=True)
        self._queue = anyio.Lock(fast_acquire=True)  # only its head watches the clock
        self._prefixes: OrderedDict[Hashable, tuple[anyio.CapacityLimiter, float]] = OrderedDict()

    @asynccontextmanager
    async def slot(
        self, request: Request, reservation: Reservation, check: Callable[[], None]
    ) -> AsyncIterator[None]:
        """Hold a slot for one request, and note how it went. `check` may end the wait."""
        async with self._order(request):
            prompt = reservation.input_tokens if self._rate.counts_tokens else 0
            use = await self._acquire(prompt + reservation.samples * reservation.max_tokens, check)
            try:
                yield
                self._rate.succeeded()
            except ProviderError as error:
                if error.status == 429 and error.retry:
                    self._rate.throttled(error.retry_after)
                raise
            finally:
                use.tokens = reservation.reply.tokens if reservation.reply else prompt
                self._slots.release()

    def _order(self, request: Request) -> AbstractAsyncContextManager[None]:
        """Calls take turns by image where the server's cache is per slot, else by marked prefix."""
        width = request.profile.per_image
        if width and request.pictures:
            return self._turn(request.pictures[0].key, width)
        if request.shared is None:
            return nullcontext()
        parts = request.messages[0].parts[: request.shared]
        return self._turn(hash(tuple(getattr(part, "key", part) for part in parts)), None)

    @asynccontextmanager
    async def _turn(self, prefix: Hashable, width: int | None) -> AsyncIterator[None]:
        """Let one call fill the server's cache for a prefix, and then `width` at once read it."""
        limiter, used = self._prefixes.pop(prefix, (None, 0.0))
        now = time.monotonic()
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

    async def _acquire(self, tokens: int, check: Callable[[], None]) -> _Use:
        while True:
            await self._slots.acquire()
            use = None
            try:
                check()
                if use := self._rate.admit(tokens):
                    return use
            finally:
                if not use:
                    self._slots.release()
            async with self._queue:
                while delay := self._rate.delay(tokens):
                    check()
                    await anyio.sleep(delay)
