"""A budget, and the meter that holds it as a hard cap on what is sent."""

from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass

import anyio
from pydantic import PositiveFloat, PositiveInt

from .._provider import Reply
from .._settings import Settings
from .._usage import Limit, Usage
from ..errors import ProviderError
from .prices import Price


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
class Ticket:
    """Permission for one request, and the record of what became of it."""

    kind: Hashable
    """The estimates of requests of one kind are wrong by about as much."""
    price: Price | None
    samples: int
    input_tokens: int
    """An estimate."""
    max_tokens: int
    """For each sample. The meter may lower it, but not below `min_tokens`."""
    min_tokens: int
    cut_by: Limit | None = None
    """The limit that lowered it."""
    sent: bool = False
    reply: Reply | None = None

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
        self.hopeless: dict[Hashable, ProviderError] = {}
        """Each agent's last error, such as a bad key, that also ends the requests then waiting."""
        limits: tuple[Limit, ...] = ("requests", "samples", "tokens", "usd")
        self._caps = {limit: cap for limit in limits if (cap := getattr(budget, limit))}
        self._spent = dict.fromkeys(limits, 0.0)
        self._held: set[Ticket] = set()
        self._settled: anyio.Event | None = None
        self._surplus: dict[Hashable, int] = {}  # how far input has exceeded each kind's estimate

    @property
    def needs_price(self) -> bool:
        return "usd" in self._caps or bool(self.parent and self.parent.needs_price)

    @asynccontextmanager
    async def reserve(self, ticket: Ticket) -> AsyncIterator[None]:
        if self._caps:
            await self._admit(ticket)
        self._held.add(ticket)
        try:
            async with self.parent.reserve(ticket) if self.parent else nullcontext():
                yield
        finally:
            self._settle(ticket)

    async def _admit(self, ticket: Ticket) -> None:
        while self._held and (self._over(ticket) or self._guessing(ticket)):
            self._settled = self._settled or anyio.Event()
            await self._settled.wait()
        while limit := self._over(ticket):
            if not ticket.shrink(limit):
                self.refused = limit
                raise Exhausted(limit)

    def _guessing(self, ticket: Ticket) -> bool:
        """Models count an image very differently, so the first request goes alone to find out."""
        return ticket.kind not in self._surplus and bool(self._caps.keys() & {"tokens", "usd"})

    def _over(self, ticket: Ticket) -> Limit | None:
        for limit, cap in self._caps.items():
            claimed = sum(self._worst_case(one, limit) for one in (ticket, *self._held))
            if self._spent[limit] + claimed > cap:
                return limit
        return None

    def _worst_case(self, ticket: Ticket, limit: Limit) -> float:
        if limit in ("requests", "samples"):
            return 1 if limit == "requests" else ticket.samples
        input = ticket.input_tokens + self._surplus.get(ticket.kind, 0)
        output, price = ticket.samples * ticket.max_tokens, ticket.price
        if limit == "tokens":
            return input + output
        return max(price.of(input, output), price.of(input, output, written=input)) if price else 0

    def _settle(self, ticket: Ticket) -> None:
        self._held.remove(ticket)
        self.usage.requests += ticket.sent
        self._spent["requests"] += ticket.sent
        if reply := ticket.reply:
            surplus = (reply.input_tokens or 0) - ticket.input_tokens
            self._surplus[ticket.kind] = max(self._surplus.get(ticket.kind, 0), surplus)
            self._charge(reply, ticket.price)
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
