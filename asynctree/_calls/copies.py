"""Send a request once more when it is far slower than its peers. The first reply wins."""

import asyncio
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import TypeAlias

import anyio

from .._concurrency import now
from .._provider import Reply, Request
from ..errors import ProviderError
from .job import Job
from .meter import Exhausted
from .replicas import Replica, Replicas

Sender: TypeAlias = Callable[[Job, Request, "Race", Replica], Awaitable[tuple[Request, Reply]]]

_SHARE = 0.04  # copies earned by each request
_MOST_SAVED = 10
_FEWEST_PEERS = 5
_LEAST_SECONDS = 0.5
_LOOK_SECONDS = 0.1
_SILENT_SECONDS, _THINKING_SECONDS = 4.0, 30.0  # where there are no peers to go by
_PROBE_TOKENS = 16
_PROBE_GRACE = 0.02  # where all replies take equally long, a probe would otherwise always lose


class Peers:
    """How long an endpoint's recent requests took, by kind, and the copies that they earned."""

    def __init__(self) -> None:
        self.earned = 0.0
        self._seconds: dict[Hashable, deque[float]] = defaultdict(lambda: deque(maxlen=100))
        self._thought: set[Hashable] = set()

    def add(self, request: Request, reply: Reply, seconds: float) -> None:
        self.earned = min(self.earned + _SHARE, _MOST_SAVED)
        self._seconds[_kind(request)].append(seconds)
        if reply.completions[0].thought:
            self._thought.add(_kind(request))

    def overdue(self, request: Request) -> float | None:
        """Twice the time within which nine in ten of its peers came back, if that is known."""
        seconds = sorted(self._seconds[_kind(request)])
        if len(seconds) < _FEWEST_PEERS:
            return None
        return max(2 * seconds[(len(seconds) - 1) * 9 // 10], _LEAST_SECONDS)

    def thinks(self, request: Request) -> bool:
        return (request.profile.thinking and not request.body) or _kind(request) in self._thought


def _kind(request: Request) -> Hashable:
    return request.max_tokens, request.stop


class Race:
    """One request and its copies. The first runs in the caller's task: most need no other.

    Attributes:
        home: The replica that the first went to.
        results: Each request as it was sent and its reply, in order of arrival.
    """

    home: Replica

    def __init__(
        self, send: Sender, job: Job, request: Request, replicas: Replicas, peers: Peers
    ) -> None:
        self.results: list[tuple[Request, Reply]] = []
        self._send, self._job, self._request = send, job, request
        self._replicas, self._peers = replicas, peers
        self._first = anyio.CancelScope()
        self._over = False
        self._scopes: list[anyio.CancelScope] = []
        self._tasks: list[asyncio.Task[None]] = []
        self._copies: list[asyncio.Task[None]] = []
        self._probe: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._sent = self._latest = 0.0

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Send the first request in this block, which ends early if a copy wins."""
        try:
            with self._first:
                try:
                    yield
                except ProviderError:
                    self._stop_watching()
                    if self._copies:
                        await asyncio.wait(self._copies)
                    if not self.results:
                        raise
            self._stop_watching()
            if self._probe:
                await asyncio.wait([self._probe], timeout=_PROBE_GRACE)
        finally:
            self._stop_watching()
            if self._tasks:
                await self._abort()

    def begin(self, home: Replica) -> None:
        """The first request is on its way."""
        self.home = home
        self._sent = self._latest = now()
        self._look_in(_LEAST_SECONDS)
        if other := self._replicas.due_a_probe(home):
            self._probe = self._start(self._send_probe, other)

    def finish(self, result: tuple[Request, Reply]) -> None:
        """The first request has its reply."""
        self.results.append(result)
        self._peers.add(self._request, result[1], now() - self._sent)

    def _look_in(self, seconds: float) -> None:
        due = now() + seconds
        self._timer = asyncio.get_running_loop().call_at(due, self._look, due)

    def _look(self, due: float) -> None:
        stalled = now() - due > _LOOK_SECONDS  # then the reply may be here already, unread
        if not stalled and (to := self._claim_copy()):
            self._latest = now()
            self._copies.append(self._start(self._send_copy, to))
        if len(self._copies) < max(len(self._replicas.all) - 1, 1):
            self._look_in(max(_LOOK_SECONDS, (now() - self._sent) / 10))

    def _claim_copy(self) -> Replica | None:
        """Where to send a copy now, if one is called for and can be afforded."""
        home, peers, request = self.home, self._peers, self._request
        overdue, thinks = peers.overdue(request), peers.thinks(request)
        patience = overdue or (_THINKING_SECONDS if thinks else _SILENT_SECONDS)
        late, stranded = now() - self._latest > patience, not (home.in_use or self._copies)
        if not (late or stranded):
            return None
        to = self._replicas.pick(request, self._job.tried)
        elsewhere = to is not home and to.in_use
        if elsewhere and not home.in_use:
            return to  # this is failing over, and needs no allowance
        if elsewhere and self._home_is_silent and now() - home.suspected > patience:
            home.suspected = now()  # on credit: a replica that hangs earns nothing
        elif not (late and overdue) or thinks or self._copies or peers.earned < 1:
            return None
        peers.earned -= 1
        return to if elsewhere else home

    @property
    def _home_is_silent(self) -> bool:
        return self.home.answered <= self._sent

    async def _send_copy(self, to: Replica) -> None:
        self.results.append(await self._send(self._job, self._request, self, to))
        if self._home_is_silent:
            self.home.leave()
        self._first.cancel()

    async def _send_probe(self, to: Replica) -> None:
        """Short, so that a replica that is back answers before the real request ends."""
        short = replace(self._request, n=1, max_tokens=_PROBE_TOKENS)
        await self._send(self._job.only(self._job.keys), short, self, to)

    def _start(self, send: Callable[[Replica], Awaitable[None]], to: Replica) -> asyncio.Task[None]:
        async def run() -> None:
            with anyio.CancelScope() as scope, suppress(ProviderError, Exhausted):
                self._scopes.append(scope)
                if not self._over:
                    await send(to)

        self._tasks.append(asyncio.create_task(run()))
        return self._tasks[-1]

    def _stop_watching(self) -> None:
        if self._timer:
            self._timer.cancel()

    async def _abort(self) -> None:
        self._over = True
        for scope in self._scopes:
            scope.cancel()
        with anyio.CancelScope(shield=True):
            await asyncio.gather(*self._tasks)
