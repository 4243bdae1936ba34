"""A budget, and the meter that holds it as a hard cap on what is sent."""

from collections.abc import AsyncIterator, Callable, Hashable, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext
from dataclasses import dataclass

import anyio
from pydantic import PositiveFloat, PositiveInt

from .._provider import Message, Reply
from .._settings import Settings
from .._usage import Limit, StopReason, Usage
from ..errors import ProviderError
from .prices import Price
from .tokens import TokenEstimator


class Budget(Settings):
    """Limits for one question. At any of them, the best answer so far is returned."""

    samples: PositiveInt | None = None
    """Model replies, cached or not."""
    tokens: PositiveInt | None = None
    """Input and output, cached or not."""
    requests: PositiveInt | None = None
    """Requests sent, retries included."""
    usd: PositiveFloat | None = None
    seconds: PositiveFloat | None = None


class Exhausted(Exception):
    """A request does not fit in what is left of a budget."""

    def __init__(self, limit: Limit) -> None:
        self.limit = limit


@dataclass(eq=False)
class Reservation:
    """Permission for one request, and the record of what became of it."""

    messages: tuple[Message, ...]
    estimator: TokenEstimator
    price: Price | None
    samples: int
    max_tokens: int
    """For each sample. The meter may lower it, but not below `min_tokens`."""
    min_tokens: int
    cut_by: Limit | None = None
    """The limit that lowered it."""
    sent: bool = False
    reply: Reply | None = None

    @property
    def input_tokens(self) -> int:
        """An estimate, which improves as the model's replies come in."""
        return self.estimator.estimate(self.messages)

    def shrink(self, limit: Limit) -> bool:
        """Ask for less, if that can help. One whole reply is worth more than several cut short."""
        if limit != "requests" and self.samples > 1:
            self.samples -= 1
        elif limit in ("tokens", "usd") and self.max_tokens > self.min_tokens:
            self.max_tokens, self.cut_by = max(self.min_tokens, self.max_tokens * 7 // 8), limit
        else:
            return False
        return True


class Meter:
    """Counts what goes over the wire, and reserves each request's worst case before it is sent.

    A request that does not fit waits for those in flight, which usually cost less than they
    reserved. It is refused only when nothing is left to wait for.
    """

    def __init__(self, budget: Budget, parent: "Meter | None" = None) -> None:
        self.budget = budget
        self.parent = parent
        self.usage = Usage(cost=0)
        self.refused: Limit | None = None
        self.halted: StopReason | None = None
        self._scopes: set[anyio.CancelScope] = set()
        self._fatal_errors: dict[Hashable, ProviderError] = {}
        limits: tuple[Limit, ...] = ("requests", "samples", "tokens", "usd")
        self._caps = {limit: cap for limit in limits if (cap := getattr(budget, limit))}
        self._spent = dict.fromkeys(limits, 0.0)
        self._held: set[Reservation] = set()
        self._settled: anyio.Event | None = None

    @property
    def needs_price(self) -> bool:
        return "usd" in self._caps or bool(self.parent and self.parent.needs_price)

    def halt(self, reason: StopReason) -> None:
        """End all the work that is inside `until_halted`."""
        self.halted = self.halted or reason
        for scope in self._scopes:
            scope.cancel()

    @contextmanager
    def until_halted(self) -> Iterator[None]:
        with anyio.CancelScope() as scope:
            self._scopes.add(scope)
            try:
                yield
            finally:
                self._scopes.remove(scope)

    @contextmanager
    def failing_together(self, group: Hashable) -> Iterator[Callable[[], None]]:
        """Gives a check that raises once a request of the group has met an error like a bad key."""
        earlier = self._fatal_errors.get(group)

        def check() -> None:
            if (error := self._fatal_errors.get(group)) and error is not earlier:
                raise error.with_traceback(None)

        try:
            yield check
        except ProviderError as error:
            if error.fatal and not error.retry:
                self._fatal_errors[group] = error
            raise

    @asynccontextmanager
    async def reserve(self, reservation: Reservation) -> AsyncIterator[None]:
        if self._caps:
            await self._admit(reservation)
        self._held.add(reservation)
        try:
            async with self.parent.reserve(reservation) if self.parent else nullcontext():
                yield
        finally:
            self._settle(reservation)

    async def _admit(self, reservation: Reservation) -> None:
        while self._held and (self._over(reservation) or self._guessing(reservation)):
            self._settled = self._settled or anyio.Event()
            await self._settled.wait()
        while limit := self._over(reservation):
            if not reservation.shrink(limit):
                self.refused = limit
                raise Exhausted(limit)

    def _guessing(self, reservation: Reservation) -> bool:
        """Models count an image very differently, so the first request goes alone to find out."""
        counts_tokens = "tokens" in self._caps or "usd" in self._caps
        return counts_tokens and not reservation.estimator.has_seen(reservation.messages)

    def _over(self, reservation: Reservation) -> Limit | None:
        for limit, cap in self._caps.items():
            claimed = sum(self._worst_case(one, limit) for one in (reservation, *self._held))
            if self._spent[limit] + claimed > cap:
                return limit
        return None

    def _worst_case(self, reservation: Reservation, limit: Limit) -> float:
        if limit in ("requests", "samples"):
            return 1 if limit == "requests" else reservation.samples
        input = reservation.input_tokens
        output, price = reservation.samples * reservation.max_tokens, reservation.price
        if limit == "tokens":
            return input + output
        return max(price.of(input, output), price.of(input, output, written=input)) if price else 0

    def _settle(self, reservation: Reservation) -> None:
        self._held.remove(reservation)
        self.usage.requests += reservation.sent
        self._spent["requests"] += reservation.sent
        if reply := reservation.reply:
            self._charge(reply, reservation.price)
        if self._settled:
            self._settled.set()
            self._settled = None

    def _charge(self, reply: Reply, price: Price | None) -> None:
        input, output = reply.input_tokens or 0, reply.output_tokens or 0
        usd = price.of(input, output, reply.cached_tokens, reply.cache_write_tokens) if price else 0
        self._spent["samples"] += len(reply.completions)
        self._spent["tokens"] += input + output
        self._spent["usd"] += usd
        usage = self.usage
        usage.input_tokens += input
        usage.output_tokens += output
        usage.cached_input_tokens += reply.cached_tokens
        usage.cost = usage.cost + usd if price and usage.cost is not None else None
