"""The top layer: each sample comes from the recording, from an equal call, or from below."""

import asyncio
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import anyio

from .._concurrency import PerLoop
from ..errors import ProviderError
from ..prompts import VERSION as PROMPTS_VERSION
from .call import Call, Failure, Outcome, Sample, SampleUsage
from .job import Job, Layer, as_failure
from .limits import Backlog
from .meter import Exhausted
from .stores import Entry


@dataclass(eq=False)
class _InFlight:
    """One request's worth of a job. Any run may wait for it, but the one that began it pays.

    It ends when that run leaves, so that nothing is sent outside a budget or after a usage is
    reported. A run that still wants it then sends its own.
    """

    job: Job
    task: asyncio.Task[None] = field(init=False)
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    paid: set[str] = field(default_factory=set)
    payers: int = 0

    @property
    def is_over(self) -> bool:
        return self.task.done() or self.scope.cancel_called


_Flights = dict[Hashable, _InFlight]


class SampleCache:
    """Gives every key an outcome. Where the meter halts, those that have arrived are kept.

    If it is `private`, two questions never share a call.
    """

    def __init__(
        self, inner: Layer, per_request: Callable[[Call], int], width: int, private: bool = False
    ) -> None:
        self._inner = inner
        self._private = private
        self._per_request = per_request
        self._state = PerLoop[tuple[_Flights, Backlog]](lambda: ({}, Backlog(width)))

    async def sample(self, job: Job) -> list[Outcome]:
        flights, backlog = await self._state.get()
        outcomes: dict[str, Outcome] = {}
        with job.meter.until_halted():
            while not job.meter.halted and (keys := [k for k in job.keys if k not in outcomes]):
                if len(batches := self._batches(job, keys, flights)) > 1:
                    await backlog.wait()
                    batches = self._batches(job, keys, flights)  # others may have begun some
                for batch in batches:
                    self._launch(job.only(batch), flights, backlog)
                joined = list(dict.fromkeys(flights[self._place(job, key)] for key in keys))
                await _wait(joined, job, outcomes)
        return [outcomes.get(key) or Failure(job.meter.halted or "stopped") for key in job.keys]

    def _place(self, job: Job, key: str) -> Hashable:
        """Equal for the samples that one call may serve."""
        return key, job.recording, self._private and job.meter

    def _batches(self, job: Job, keys: list[str], flights: _Flights) -> list[list[str]]:
        """The keys that no call in progress covers, by request."""
        covered = {key: flights.get(self._place(job, key)) for key in keys}
        fresh = [key for key, flight in covered.items() if not flight or flight.is_over]
        size = self._per_request(job.call)
        return [fresh[start : start + size] for start in range(0, len(fresh), size)]

    def _launch(self, job: Job, flights: _Flights, backlog: Backlog) -> None:
        flight, places = _InFlight(job), [self._place(job, key) for key in job.keys]

        def land(task: asyncio.Task[None]) -> None:
            backlog.remove()
            for place in places:
                if flights.get(place) is flight:
                    del flights[place]
            if not task.cancelled():
                task.exception()  # waiters raise only the first, and asyncio would log the rest

        flights.update(dict.fromkeys(places, flight))
        backlog.add()
        flight.task = asyncio.create_task(self._fill(flight))
        flight.task.add_done_callback(land)

    async def _fill(self, flight: _InFlight) -> None:
        job, recording = flight.job, flight.job.recording
        with flight.scope:
            if recording:
                flight.outcomes |= _samples(await recording.get(job.keys))
                job = job.only([key for key in job.keys if key not in flight.outcomes])
                if not job.keys:
                    return
                if recording.replaying:
                    raise await recording.miss(job.describe(job.keys[0]))
            try:
                drawn = await self._inner.sample(job)
            except (ProviderError, Exhausted) as error:
                drawn = [as_failure(error)] * len(job.keys)
            # A server may give fewer than were asked for. `sample` then asks for the rest.
            outcomes = dict(zip(job.keys, drawn, strict=False))
            if recording:
                outcomes |= _samples(await recording.add(_entries(job, outcomes)))
            flight.outcomes |= outcomes
            flight.paid |= outcomes.keys()


async def _wait(flights: list[_InFlight], job: Job, outcomes: dict[str, Outcome]) -> None:
    """Add what the flights bring. If cancelled, add what they have, and abort the deserted."""
    ours = [flight for flight in flights if flight.job.meter is job.meter]
    for flight in ours:
        flight.payers += 1
    try:
        for flight in flights:
            await asyncio.shield(flight.task)
    finally:
        for flight in ours:
            flight.payers -= 1
        if deserted := [one for one in ours if not one.payers and not one.task.done()]:
            for flight in deserted:
                flight.scope.cancel()
            with anyio.CancelScope(shield=True):
                await asyncio.wait([flight.task for flight in deserted])
        for flight in flights:
            _collect(flight, job, outcomes)


def _collect(flight: _InFlight, job: Job, outcomes: dict[str, Outcome]) -> None:
    ours = flight.job.meter is job.meter
    for key in (flight.outcomes.keys() & job.keys) - outcomes.keys():
        outcome = flight.outcomes[key]
        if isinstance(outcome, Sample):
            job.meter.usage.cached += not (ours and key in flight.paid)
        elif outcome.reason != "error" and not ours:
            continue  # another run's budget is no reason for this one to stop
        outcomes[key] = outcome


def _entries(job: Job, outcomes: dict[str, Outcome]) -> dict[str, Entry]:
    entries = {}
    for key, sample in outcomes.items():
        if isinstance(sample, Sample):
            fields = _given(sample) | {"bill": _given(sample.bill)}
            entries[key] = {
                "prompts": PROMPTS_VERSION,
                "sample": fields,
                "request": job.describe(key),
            }
    return entries


def _given(record: Sample | SampleUsage) -> dict[str, Any]:
    return {name: value for name, value in vars(record).items() if value is not None}


def _samples(entries: dict[str, Entry]) -> dict[str, Sample]:
    stored = {key: entry["sample"] for key, entry in entries.items()}
    return {
        key: Sample(**{**one, "bill": SampleUsage(**one["bill"])}) for key, one in stored.items()
    }
