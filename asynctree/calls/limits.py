"""Limits that all of a solver's questions share. No slot is held while waiting for another."""

import time
from collections import OrderedDict, deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

from .agent import Agent

MINUTE = 60.0


class Pace:
    """Requests and tokens a minute, and the pause that a 429 imposes on everyone."""

    def __init__(self, agent: Agent) -> None:
        self._requests = agent.requests_per_minute
        self._tokens = agent.tokens_per_minute
        self._window: deque[list[float]] = deque()  # [when, tokens], oldest first
        self._resume_at = 0.0

    def pause(self, seconds: float) -> None:
        self._resume_at = max(self._resume_at, time.monotonic() + seconds)

    def delay(self, tokens: int) -> float:
        """How long until a request of this size may be sent."""
        now = time.monotonic()
        while self._window and self._window[0][0] <= now - MINUTE:
            self._window.popleft()
        full = self._window and (
            (self._requests and len(self._window) >= self._requests)
            or (self._tokens and sum(used for _, used in self._window) + tokens > self._tokens)
        )
        # Replies free the tokens that they reserved and did not use, so look again soon.
        wait = min(self._window[0][0] + MINUTE - now, 0.25) if full else 0
        return max(wait, self._resume_at - now)

    def count(self, tokens: int) -> list[float]:
        """Count a request. Correct the entry's tokens once they are known."""
        entry = [time.monotonic(), tokens]
        if self._requests or self._tokens:
            self._window.append(entry)
        return entry


class Slots:
    """The concurrency limit on one event loop, and the order of the calls for each image."""

    _REMEMBERED = 1024
    _CACHE_SECONDS = 240.0

    def __init__(self, agent: Agent, pace: Pace) -> None:
        self._pace = pace
        self._slots = anyio.Semaphore(agent.max_concurrency, fast_acquire=True)
        self._images: OrderedDict[str, tuple[anyio.CapacityLimiter, float]] = OrderedDict()

    @asynccontextmanager
    async def slot(self, tokens: int) -> AsyncIterator[list[float]]:
        while True:
            async with self._slots:
                if (delay := self._pace.delay(tokens)) <= 0:
                    yield self._pace.count(tokens)
                    return
            await anyio.sleep(delay)

    @asynccontextmanager
    async def turn(self, image: str, width: int | None) -> AsyncIterator[None]:
        """Let one call fill the server's cache for an image, and then `width` at once read it."""
        limiter, used = self._images.pop(image, (None, 0.0))
        now = time.monotonic()
        if limiter is None or (now - used > self._CACHE_SECONDS and not limiter.borrowed_tokens):
            limiter = anyio.CapacityLimiter(1)
        self._images[image] = limiter, now
        if len(self._images) > self._REMEMBERED:
            self._images.popitem(last=False)
        async with limiter:
            try:
                yield
            finally:  # after a failure too, or a dead server's timeouts would add up
                limiter.total_tokens = width or float("inf")
