"""What all the branches of one search share: outcomes, the journal, the usage and the listener."""

import copy
import math
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from .._calls.call import Failure, SampleUsage
from .._calls.meter import Meter
from .._calls.prices import Price
from .._calls.recording import Recording
from .._events import Event
from .._tree import Node, Tree
from .._usage import Spend, Usage
from ..images import Picture
from .task import Task

Json = dict[str, Any]
Work = tuple[Json, Callable[[], Awaitable[Json]]]
"""A description that identifies some work, and a function that does it."""


@dataclass
class Session:
    """Gives every key one outcome for the whole search.

    A deadline does not interrupt the strategy. It fails the calls that are still out, and every
    later one. The journal keeps those failures, so a replay is cut at exactly the same calls.
    Recording tries them again, unless the journal is final: the question's own budget ran out and
    nothing else went wrong. Cached replies are free, so it would otherwise be spent anew each time.
    """

    task: Task
    meter: Meter
    recording: Recording | None
    seed: int
    repeated: bool
    on_event: Callable[[Event], None] | None
    drawings: dict[str, Picture] = field(default_factory=dict)
    outcomes: dict[str, Any] = field(default_factory=dict)
    full: Spend = field(default_factory=lambda: Spend(cost=0))
    _samples: int = 0
    _journal: Json = field(default_factory=dict)
    _final: bool = False
    _event_ids: dict[int, int] = field(default_factory=dict)

    @property
    def replaying(self) -> bool:
        return bool(self.recording and self.recording.replaying)

    async def load_journal(self, key: str, first_key: str) -> None:
        if self.recording and (found := await self.recording.journal(key, first_key)):
            self._journal, self._final = found["journal"], found.get("final", False)

    async def save_journal(self, key: str) -> None:
        failed = {key: one for key, one in self.outcomes.items() if isinstance(one, Failure)}
        journal = {key.partition("@")[0]: vars(failed[key]) for key in sorted(failed)}
        final = bool(failed) and self._only_the_budget_struck(failed.values())
        changed = (journal, final) != (self._journal, self._final)
        if self.recording and not self.replaying and changed:
            await self.recording.put(key, {"journal": journal} | ({"final": True} if final else {}))

    def is_open(self, key: str) -> bool:
        """Whether a key has no outcome yet, here or in a journal that holds."""
        holds = self._final or self.replaying
        if holds and (failure := self._journal.get(key.partition("@")[0])):
            self.outcomes.setdefault(key, Failure(**failure))
        return key not in self.outcomes

    async def observe(self, key: str, work: Work, record: bool) -> None:
        with self.meter.until_halted():
            if not self.meter.halted:
                self.outcomes.setdefault(key, await self._perform(key, work, record))
        self.outcomes.setdefault(key, Failure(self.meter.halted or "stopped"))

    def charge(self, bills: Sequence[SampleUsage], price: Price | None) -> int:
        """Add one call's samples to what an empty cache would have cost. Gives their tokens."""
        requests = math.ceil(len(bills) / max(bill.per_request for bill in bills))
        prompts = requests * max(bill.input_tokens for bill in bills)
        output = sum(bill.output_tokens for bill in bills)
        self._samples += len(bills)
        self.full.requests += requests
        self.full.input_tokens += prompts
        self.full.output_tokens += output
        cost = _cost(bills, requests, price)
        self.full.cost = None if cost is None or self.full.cost is None else self.full.cost + cost
        return prompts + output

    def usage(self) -> Usage:
        cost = None if self.full.cost is None else self.meter.usage.cost
        update = {"samples": self._samples, "full": self.full.model_copy(), "cost": cost}
        return self.meter.usage.model_copy(update=update)

    def snapshot(self, node: Node, tree: Tree) -> Node:
        """A copy for an event. A branch's ids change as it joins, so events have their own."""
        shown = copy.deepcopy(node)
        shown.id = self._event_id(node)
        shown.parent = None if node.parent is None else self._event_id(tree.nodes[node.parent])
        shown.children = [self._event_id(child) for child in tree.children(node)]
        return shown

    def _only_the_budget_struck(self, failures: Iterable[Failure]) -> bool:
        meter = self.meter
        if meter.met_faults or (meter.parent and meter.parent.short_of):
            return False
        return all(failure.reason in meter.caps for failure in failures)

    def _event_id(self, node: Node) -> int:
        if node.parent is None:
            return 0
        return self._event_ids.setdefault(id(node), len(self._event_ids) + 1)

    async def _perform(self, key: str, work: Work, record: bool) -> Any:
        request, perform = work
        if not (record and self.recording):
            return await perform()
        return await self.recording.observe(key, request, perform)


def _cost(bills: Sequence[SampleUsage], requests: int, price: Price | None) -> float | None:
    """The service's own figures, or else the listed price."""
    stated = [bill.cost for bill in bills if bill.cost is not None]
    if len(stated) == len(bills):
        return sum(stated)
    if not price:
        return None
    return price.of(
        input=requests * max(bill.input_tokens for bill in bills),
        output=sum(bill.output_tokens for bill in bills),
        cached=requests * fmean(bill.cached_tokens for bill in bills),
        written=requests * fmean(bill.cache_write_tokens for bill in bills),
    )
