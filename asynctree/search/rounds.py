"""Run a round of calls at once, in a way that the order of the replies cannot affect."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

import anyio

from .._calls.cache import Fetcher, Order
from .._calls.call import Failure, Outcome, Sample
from .._calls.meter import Meter
from .._calls.recording import Recording
from .._concurrency import each
from .._settings import digest
from .._usage import StopReason, Usage
from ..prompts import VERSION as PROMPTS_VERSION
from ._journal import Journal
from ._ledger import Ledger

Json = dict[str, Any]
Job = tuple[Json, Callable[[], Awaitable[Json]]]
"""A description that identifies some work, and a function that does it."""


class Rounds:
    """Gives every key one outcome for the whole run.

    A deadline does not interrupt the strategy. It fails the calls that are still out, and every
    later one. The journal keeps those failures, so a replay is cut at exactly the same calls.
    """

    def __init__(self, fetcher: Fetcher, meter: Meter, journal: Journal) -> None:
        self.outcomes: dict[str, Any] = {}
        self._fetcher = fetcher
        self._meter = meter
        self._journal = journal
        self._ledger = Ledger(meter.budget)
        self._halted: StopReason | None = None
        self._scope: anyio.CancelScope | None = None

    @property
    def samples(self) -> int:
        return self._ledger.samples

    def halt(self, reason: StopReason) -> None:
        self._halted = self._halted or reason
        if self._scope:
            self._scope.cancel()

    def usage(self) -> Usage:
        full, sent = self._ledger.full, self._meter.usage
        cost = None if full.cost is None else sent.cost
        update = {"samples": self._ledger.samples, "full": full.model_copy(), "cost": cost}
        return sent.model_copy(update=update)

    async def sample(self, orders: Sequence[Order]) -> list[list[Outcome]]:
        """Equal orders are drawn once. Where the ledger runs short, earlier orders come first."""
        wanted = {key: order for order in orders for key in order.keys}
        refused = Failure("samples")
        while keys := [key for key in wanted if key not in self.outcomes]:
            count, limit = self._ledger.grant([wanted[key] for key in keys])
            if not count:
                refused = Failure(limit)
                break
            granted = defaultdict(list)
            for key in keys[:count]:
                granted[wanted[key]].append(key)
            await self._run(keys[:count], [partial(self._fetch, *one) for one in granted.items()])
            await self._charge(granted)
        return [[self.outcomes.get(key, refused) for key in order.keys] for order in orders]

    async def observe(self, jobs: Sequence[Job], *, record: bool) -> list[Json | Failure]:
        recording = self._fetcher.recording if record else None
        keys = [digest(request) for request, _ in jobs]
        new = {key: job for key, job in zip(keys, jobs, strict=True) if key not in self.outcomes}
        await self._run(list(new), [partial(self._observe, *one, recording) for one in new.items()])
        return [self.outcomes[key] for key in keys]

    async def _run(self, keys: list[str], jobs: Sequence[Callable[[], Awaitable[None]]]) -> None:
        if self._scope:
            raise RuntimeError("A run takes one round at a time. Put concurrent calls in one list.")
        self.outcomes |= {key: failure for key in keys if (failure := self._journal.replayed(key))}
        try:
            with anyio.CancelScope() as self._scope:
                if not self._halted:
                    await each(lambda job: job(), jobs)
        finally:
            self._scope = None
        if self._halted:
            self.outcomes |= {k: Failure(self._halted) for k in keys if k not in self.outcomes}

    async def _fetch(self, order: Order, keys: list[str]) -> None:
        await self._fetcher.fetch(order, keys, self._meter, self.outcomes)

    async def _observe(self, key: str, job: Job, recording: Recording | None) -> None:
        request, act = job
        if key in self.outcomes:
            return
        if not recording:
            self.outcomes[key] = await act()
            return
        if not (found := await recording.get([key])):
            if recording.replaying:
                raise await recording.miss(request)
            entry = {"prompts": PROMPTS_VERSION, "observation": await act(), "request": request}
            found = await recording.add({key: entry})
        self.outcomes[key] = found[key]["observation"]

    async def _charge(self, granted: dict[Order, list[str]]) -> None:
        slowest = 0.0
        for order, keys in granted.items():
            outcomes = (self.outcomes[key] for key in keys)
            if bills := [one.bill for one in outcomes if isinstance(one, Sample)]:
                self._ledger.charge(order, bills, await order.backend.model.sender.price())
                slowest = max(slowest, *(bill.seconds for bill in bills))
        self._ledger.full.seconds += slowest
