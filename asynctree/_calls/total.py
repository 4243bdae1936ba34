"""The budget of a batch, which starts only the questions that it expects to finish."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace

from .._usage import Limit, Usage
from ..errors import ProviderError
from .meter import COUNTED, Amounts, Budget, Meter, Reservation


@dataclass(frozen=True)
class Kind:
    """Questions that should cost about the same.

    Attributes:
        strategy: What tells their strategy from others.
        samples: The most replies that it asks for.
        budget: The limits of each question.
    """

    strategy: Hashable
    samples: int
    budget: Budget


@dataclass
class _History:
    """What the finished questions of one kind took."""

    most: Amounts = field(default_factory=lambda: defaultdict(float))
    count: int = 0
    seconds: float = 0


class Share(Meter):
    """What a total has set aside for one question. Others cannot spend it until `with` ends."""

    def __init__(self, total: "Total", kind: Kind, promised: Amounts) -> None:
        super().__init__(Budget(), total)
        self.total = total
        self.kind = kind
        self.promised = promised
        self.started = time.monotonic()
        self.uncached: Amounts = {}

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self.total.close(self)

    def expect(self, usage: Usage) -> None:
        """Note what the question would have taken uncached, as the next one may."""
        if usage.full and usage.samples:
            self.uncached = {
                "requests": usage.full.requests,
                "samples": usage.samples,
                "tokens": usage.full.input_tokens + usage.full.output_tokens,
                "usd": usage.full.cost or 0,
            }

    def ran_out_of(self, limit: str) -> bool:
        """Whether the total, and not the question's own budget, may have stopped it there."""
        late = time.monotonic() >= self.total.deadline
        return late if limit == "seconds" else limit in self.short_of


class Total(Meter):
    """A meter for many questions, each of which spends through a `Share`.

    A share is the most that a question of its kind has taken. Until one has finished, it is the
    strategy's worst case.

    Args:
        budget: The limits.
        spent: What earlier parts of the batch took.
        keep: Called before and after each request with the most that may have been spent.
    """

    def __init__(
        self,
        budget: Budget,
        spent: Amounts | None = None,
        keep: Callable[[Amounts], None] | None = None,
    ) -> None:
        super().__init__(budget)
        self.spent.update(spent or {})
        self.deadline = time.monotonic() + (budget.seconds or math.inf)
        self._keep = keep
        self._shares: set[Share] = set()
        self._history: dict[Kind, _History] = defaultdict(_History)
        self._dearest: Amounts = {}  # the largest reservation for one sample
        self._ahead: dict[Reservation, Amounts] = {}
        self._last_was_free = False

    async def has_room(self, kind: Kind) -> bool:
        """Wait until a question fits beside those under way. False if it does not even alone."""
        while not (fits := self._fits(kind)) and self._shares:
            await self._change()
        history = self._history[kind]
        if time.monotonic() + history.seconds / (history.count or 1) >= self.deadline:
            return False
        return fits or (self._last_was_free and not self.short_of)  # the cache may hold it too

    def open(self, kind: Kind) -> Share:
        share = Share(self, kind, {limit: self._need(kind, limit) for limit in self.caps})
        self._shares.add(share)
        return share

    def close(self, share: Share) -> None:
        self._shares.remove(share)
        self._last_was_free = not share.usage.requests
        if share.uncached:  # a question that got no reply says nothing about the next
            history = self._history[share.kind]
            history.count += 1
            history.seconds += time.monotonic() - share.started
            for limit, amount in share.uncached.items():
                history.most[limit] = max(history.most[limit], amount, share.spent[limit])
        self._announce_change()

    def _fits(self, kind: Kind) -> bool:
        for share in self._shares:  # a share never grows, as the rest may be promised already
            for limit, promised in share.promised.items():
                share.promised[limit] = min(promised, self._need(share.kind, limit))
        caps = self.caps.items()
        return all(self._taken(limit) + self._need(kind, limit) <= cap for limit, cap in caps)

    def _need(self, kind: Kind, limit: Limit) -> float:
        history = self._history[kind]
        if limit in ("requests", "samples"):
            need = history.most[limit] if history.count else kind.samples
        else:  # its last request must find room for its worst case
            one = self._dearest.get(limit, math.inf)
            need = history.most[limit] + one if history.count else kind.samples * one
        return min(need, getattr(kind.budget, limit) or math.inf)

    def _taken(self, limit: Limit, asking: Reservation | None = None) -> float:
        taken = self.spent[limit]
        for share in self._shares:
            held = sum(one.worst_case(limit) for one in share._held & self._held)
            unspent = 0 if asking in share._held else share.promised[limit] - share.spent[limit]
            taken += max(held, unspent)
        return taken

    def _ran_short(self, reservation: Reservation, limit: Limit) -> None:
        super()._ran_short(reservation, limit)
        for share in self._shares:
            if reservation in share._held:
                share.short_of.add(limit)

    def _hold(self, reservation: Reservation) -> None:
        super()._hold(reservation)
        self._ahead[reservation] = {one: reservation.worst_case(one) for one in COUNTED}
        single = replace(reservation, samples=1)
        for limit in self.caps:
            self._dearest[limit] = max(self._dearest.get(limit, 0), single.worst_case(limit))
        self._report()

    def _settle(self, reservation: Reservation, failure: ProviderError | None) -> None:
        super()._settle(reservation, failure)
        del self._ahead[reservation]
        self._report()

    def _report(self) -> None:
        if self._keep:
            ahead = self._ahead.values()
            self._keep(
                {name: self.spent[name] + sum(one[name] for one in ahead) for name in COUNTED}
            )
