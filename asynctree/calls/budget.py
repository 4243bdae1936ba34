"""A budget, and the meter that holds it as a hard cap on what is sent."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import anyio
from pydantic import PositiveFloat, PositiveInt

from ..result import Limit, Usage
from ..settings import Settings
from .prices import Price
from .provider import Reply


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


@dataclass
class Ticket:
    """Permission for one request, and the record of what became of it."""

    price: Price | None
    samples: int
    input_tokens: int
    """An estimate."""
    max_tokens: int
    """For each sample. The meter may lower it, but not below `min_tokens`."""
    min_tokens: int
    sent: bool = False
    reply: Reply | None = None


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
        limits: tuple[Limit, ...] = ("requests", "samples", "tokens", "usd")
        self._caps = {limit: cap for limit in limits if (cap := getattr(budget, limit))}
        self._spent = dict.fromkeys(limits, 0.0)
        self._held: dict[int, dict[Limit, float]] = {}
        self._settled: anyio.Event | None = None
        # How far each model's input has exceeded our estimate. None until its first reply.
        self._surplus: dict[str, int] = {}

    @property
    def needs_price(self) -> bool:
        return "usd" in self._caps or bool(self.parent and self.parent.needs_price)

    @asynccontextmanager
    async def reserve(self, model: str, ticket: Ticket) -> AsyncIterator[None]:
        await self._admit(model, ticket)
        try:
            if self.parent:
                async with self.parent.reserve(model, ticket):
                    yield
            else:
                yield
        finally:
            self._settle(model, ticket)

    async def _admit(self, model: str, ticket: Ticket) -> None:
        while self._held and (self._over(model, ticket) or self._guessing(model)):
            self._settled = self._settled or anyio.Event()
            await self._settled.wait()
        while limit := self._over(model, ticket):
            if limit in ("tokens", "usd") and ticket.max_tokens > ticket.min_tokens:
                ticket.max_tokens = max(ticket.min_tokens, ticket.max_tokens * 3 // 4)
            elif limit != "requests" and ticket.samples > 1:
                ticket.samples -= 1
            else:
                self.refused = limit
                raise Exhausted(limit)
        self._held[id(ticket)] = self._worst_case(model, ticket)

    def _guessing(self, model: str) -> bool:
        """Models count an image very differently, so the first request goes alone to find out."""
        return model not in self._surplus and ("tokens" in self._caps or "usd" in self._caps)

    def _worst_case(self, model: str, ticket: Ticket) -> dict[Limit, float]:
        input = ticket.input_tokens + self._surplus.get(model, 0)
        output = ticket.samples * ticket.max_tokens
        price = ticket.price
        usd = max(price.of(input, output), price.of(input, output, written=input)) if price else 0
        return {"requests": 1, "samples": ticket.samples, "tokens": input + output, "usd": usd}

    def _over(self, model: str, ticket: Ticket) -> Limit | None:
        if not self._caps:
            return None
        claims = [self._spent, self._worst_case(model, ticket), *self._held.values()]
        over = (name for name, cap in self._caps.items() if sum(c[name] for c in claims) > cap)
        return next(over, None)

    def _settle(self, model: str, ticket: Ticket) -> None:
        del self._held[id(ticket)]
        self.usage.requests += ticket.sent
        self._spent["requests"] += ticket.sent
        if reply := ticket.reply:
            surplus = (reply.input_tokens or 0) - ticket.input_tokens
            self._surplus[model] = max(self._surplus.get(model, 0), surplus)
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
