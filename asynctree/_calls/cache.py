"""The top of the call stack: each sample comes from the cache, an equal call, or the model."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import anyio

from .._settings import digest
from ..errors import ProviderError
from ..prompts import VERSION as PROMPTS_VERSION
from .adapt import Model
from .call import Bill, Call, Failure, Outcome, Sample
from .client import Backend
from .limits import Backlog
from .meter import Exhausted, Meter
from .recording import Recording
from .stores import Entry


@dataclass(eq=False)
class Order:
    """Samples of one call from one agent."""

    backend: Backend
    call: Call
    draw: list[Any]
    """The seed and the place in the search. With a sample's index, it tells draws apart."""
    n: int
    repeated: bool

    @cached_property
    def request(self) -> dict[str, Any]:
        return {**self.backend.identity, "draw": self.draw, **self.call.describe()}

    @cached_property
    def keys(self) -> list[str]:
        stem = digest(self.request)
        return [f"{stem}.{index}@{self.backend.endpoint}" for index in range(self.n)]

    def describe(self, key: str) -> dict[str, Any]:
        return {**self.request, "draw": [*self.draw, self.keys.index(key)]}

    def seed(self, key: str) -> int:
        return int(key[:7], 16) + self.keys.index(key)


class _Flight:
    """A call in progress. It belongs to no one waiter, and ends when the last has left."""

    def __init__(self, work: Callable[["_Flight"], Awaitable[None]], meter: Meter) -> None:
        self.meter = meter
        self.outcomes: dict[str, Outcome] = {}
        self.paid: set[str] = set()
        self.waiters = 0
        self.scope = anyio.CancelScope()
        self.task = asyncio.create_task(self._run(work))

    async def _run(self, work: Callable[["_Flight"], Awaitable[None]]) -> None:
        with self.scope:
            await work(self)


class Fetcher:
    """Serves all the runs on one event loop."""

    def __init__(self, recording: Recording | None) -> None:
        self.recording = recording
        self._flights: dict[str, _Flight] = {}
        self._backlogs: dict[Model, Backlog] = {}

    async def fetch(
        self, order: Order, keys: Sequence[str], meter: Meter, outcomes: dict[str, Any]
    ) -> None:
        """Add an outcome for each key. If cancelled, still add those that have arrived."""
        while missing := [key for key in keys if key not in outcomes]:
            if len(self._batches(order, missing)) > 1:
                await self._backlog(order.backend).wait()
            flights = self._join(order, missing, meter)
            try:
                for flight in flights:
                    await asyncio.shield(flight.task)
            finally:
                await self._leave(flights)
                for flight in flights:
                    _collect(flight, missing, meter, outcomes)

    def _backlog(self, backend: Backend) -> Backlog:
        if backend.model not in self._backlogs:
            self._backlogs[backend.model] = Backlog(backend.concurrency)
        return self._backlogs[backend.model]

    def _batches(self, order: Order, keys: list[str]) -> list[list[str]]:
        """The keys that no call in progress covers, by request."""
        fresh = [key for key in keys if key not in self._flights or _over(self._flights[key])]
        size = order.backend.model.per_request(order.call)
        return [fresh[start : start + size] for start in range(0, len(fresh), size)]

    def _join(self, order: Order, keys: list[str], meter: Meter) -> list[_Flight]:
        for batch in self._batches(order, keys):
            self._launch(order, batch, meter)
        flights = list(dict.fromkeys(self._flights[key] for key in keys))
        for flight in flights:
            flight.waiters += 1
        return flights

    def _launch(self, order: Order, keys: list[str], meter: Meter) -> None:
        flight = _Flight(lambda flight: self._fly(order, keys, flight), meter)
        self._flights.update(dict.fromkeys(keys, flight))
        backlog = self._backlog(order.backend)
        backlog.add()

        def land(task: asyncio.Task[None]) -> None:
            backlog.remove()
            for key in keys:
                if self._flights.get(key) is flight:
                    del self._flights[key]
            if not task.cancelled():
                task.exception()  # waiters raise the first of several; the rest are not news

        flight.task.add_done_callback(land)

    async def _leave(self, flights: list[_Flight]) -> None:
        for flight in flights:
            flight.waiters -= 1
        if deserted := [one for one in flights if not one.waiters and not one.task.done()]:
            for flight in deserted:
                flight.scope.cancel()
            with anyio.CancelScope(shield=True):
                await asyncio.wait([flight.task for flight in deserted])

    async def _fly(self, order: Order, keys: list[str], flight: _Flight) -> None:
        if self.recording:
            flight.outcomes |= _samples(await self.recording.get(keys))
        keys = [key for key in keys if key not in flight.outcomes]
        if not keys:
            return
        if self.recording and self.recording.replaying:
            raise await self.recording.miss(order.describe(keys[0]))
        try:
            samples = await order.backend.model.sample(
                order.call, len(keys), order.seed(keys[0]), flight.meter, repeated=order.repeated
            )
        except ProviderError as error:
            flight.outcomes |= dict.fromkeys(keys, Failure("error", str(error), error.fatal))
        except Exhausted as stop:
            flight.outcomes |= dict.fromkeys(keys, Failure(stop.limit))
        else:
            # A server may give fewer than were asked for. `fetch` then asks for the rest.
            outcomes = dict(zip(keys, samples, strict=False))
            fresh = {key: one for key, one in outcomes.items() if isinstance(one, Sample)}
            if self.recording:
                entries = {key: _entry(order.describe(key), one) for key, one in fresh.items()}
                fresh = _samples(await self.recording.add(entries))
            flight.outcomes |= outcomes | fresh
            flight.paid |= fresh.keys()


def _over(flight: _Flight) -> bool:
    return flight.task.done() or flight.scope.cancel_called


def _collect(flight: _Flight, keys: list[str], meter: Meter, outcomes: dict[str, Any]) -> None:
    ours = flight.meter is meter
    for key in flight.outcomes.keys() & keys:
        outcome = flight.outcomes[key]
        if isinstance(outcome, Sample):
            meter.usage.cached += not (ours and key in flight.paid)
        elif outcome.reason != "error" and not ours:
            continue  # another run's budget is no reason for this one to stop
        outcomes[key] = outcome


def _entry(request: dict[str, Any], sample: Sample) -> Entry:
    fields = {name: value for name, value in vars(sample).items() if value is not None}
    fields["bill"] = vars(sample.bill)
    return {"prompts": PROMPTS_VERSION, "sample": fields, "request": request}


def _samples(entries: dict[str, Entry]) -> dict[str, Sample]:
    return {
        key: Sample(**{**entry["sample"], "bill": Bill(**entry["sample"]["bill"])})
        for key, entry in entries.items()
    }
