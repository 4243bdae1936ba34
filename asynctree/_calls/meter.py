"""A budget, and the meter that holds it as a hard cap on what is sent."""

from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Hashable, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import NamedTuple

import anyio
from pydantic import PositiveFloat, PositiveInt

from .._provider import Message, Reply
from .._settings import Settings
from .._usage import Limit, Spend, StopReason, Usage
from ..errors import ProviderError
from .prices import Price
from .tokens import TokenEstimator

Amounts = dict[Limit, float]

COUNTED: tuple[Limit, ...] = ("requests", "samples", "tokens", "usd")


class Budget(Settings):
    """Limits for one question. At any of them, the best answer so far is returned.

    Attributes:
        samples: Model replies, cached or not.
        tokens: Input and output, cached or not.
        requests: Requests sent, retries included.
        usd: Dollars. A request whose bill never came counts at the most that it could have cost.
        seconds: From the call to its return.
    """

    samples: PositiveInt | None = None
    tokens: PositiveInt | None = None
    requests: PositiveInt | None = None
    usd: PositiveFloat | None = None
    seconds: PositiveFloat | None = None


class Exhausted(Exception):
    """A request does not fit in what is left of a budget."""

    def __init__(self, limit: Limit) -> None:
        self.limit = limit


class Bill(NamedTuple):
    """What a request is charged. It is `estimated`, at its worst, if the service never said."""

    reply: Reply
    cost: float | None
    estimated: bool = False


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
    is_copy: bool = False
    """Whether it stands in for a slow request, and so must not wait for that one."""
    cut_by: Limit | None = None
    """The limit that lowered it."""
    sent: bool = False
    reply: Reply | None = None
    bill: Bill | None = None

    @property
    def input_tokens(self) -> int:
        """An estimate, which improves as the model's replies come in."""
        return self.estimator.estimate(self.messages)

    def worst_case(self, limit: Limit) -> float:
        if limit in ("requests", "samples"):
            return 1 if limit == "requests" else self.samples
        input, output = self.input_tokens, self.samples * self.max_tokens
        if limit == "tokens":
            return input + output
        if not self.price:
            return 0
        listed = max(self.price.of(input, output), self.price.of(input, output, written=input))
        return listed * self.estimator.markup

    def close(self, failure: ProviderError | None) -> None:
        """Work out the `bill` of a request that was sent. One that was turned away has none."""
        if reply := self.reply or _stated_tokens(failure):
            self.bill = Bill(reply, self._cost(reply))
        elif not (failure and _was_turned_away(failure)):
            worst = Reply([], self.input_tokens, self.samples * self.max_tokens)
            self.bill = Bill(worst, self.worst_case("usd") if self.price else None, estimated=True)

    def shrink(self, limit: Limit) -> bool:
        """Ask for less, if that can help. One whole reply is worth more than several cut short."""
        if limit != "requests" and self.samples > 1:
            self.samples -= 1
        elif limit in ("tokens", "usd") and self.max_tokens > self.min_tokens:
            self.max_tokens, self.cut_by = max(self.min_tokens, self.max_tokens * 7 // 8), limit
        else:
            return False
        return True

    def _cost(self, reply: Reply) -> float | None:
        """The service's own figure, or else the listed one. A dearer route is remembered."""
        if not self.price:
            return reply.cost
        tokens = reply.input_tokens or 0, reply.output_tokens or 0
        listed = self.price.of(*tokens, reply.cached_tokens, reply.cache_write_tokens)
        if reply.cost is None:
            return listed
        if listed:
            self.estimator.markup = max(self.estimator.markup, reply.cost / listed)
        return reply.cost


class Meter:
    """Counts what goes over the wire, and reserves each request's worst case before it is sent.

    A request that does not fit waits for those in flight, which usually cost less than they
    reserved. It is refused only when nothing is left to wait for. One that was sent is charged
    its bill, or its reservation if no bill came.

    Attributes:
        caps: The budget's limits, but for `seconds`.
        spent: What counts against them.
        short_of: The limits that have refused a request or lowered its length.
        met_faults: Whether a request has failed for a reason that may be gone another time.
    """

    def __init__(self, budget: Budget, parent: "Meter | None" = None) -> None:
        self.budget = budget
        self.parent = parent
        self.usage = Usage(cost=0)
        self.caps: Amounts = {one: cap for one in COUNTED if (cap := getattr(budget, one))}
        self.spent: Amounts = defaultdict(float)
        self.short_of: set[Limit] = set()
        self.met_faults = False
        self.halted: StopReason | None = None
        self._scopes: set[anyio.CancelScope] = set()
        self._fatal_errors: dict[Hashable, ProviderError] = {}
        self._held: set[Reservation] = set()
        self._changed: anyio.Event | None = None

    @property
    def limits(self) -> set[Limit]:
        """Those that this meter or one above it caps."""
        return {*self.caps, *(self.parent.limits if self.parent else ())}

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
        if self.caps:
            await self._admit(reservation)
        self._hold(reservation)
        failure = None
        try:
            async with self.parent.reserve(reservation) if self.parent else nullcontext():
                yield
        except ProviderError as error:
            failure = error
            self.met_faults |= error.retry or error.fatal
            raise
        finally:
            self._settle(reservation, failure)

    async def _admit(self, reservation: Reservation) -> None:
        while self._held and (self._over(reservation) or self._guessing(reservation)):
            await self._change()
        while limit := self._over(reservation):
            smaller = reservation.shrink(limit)
            if not smaller or reservation.cut_by == limit:
                self._ran_short(reservation, limit)
            if not smaller:
                raise Exhausted(limit)

    def _guessing(self, reservation: Reservation) -> bool:
        """Models count an image very differently, so one request at a time goes to find out."""
        estimator = reservation.estimator
        if not self.caps.keys() & {"tokens", "usd"} or estimator.has_seen(reservation.messages):
            return False
        if reservation.is_copy:
            return False
        peers = (one for one in self._held if one.estimator is estimator)
        return any(not estimator.has_seen(one.messages) for one in peers)

    def _over(self, reservation: Reservation) -> Limit | None:
        for limit, cap in self.caps.items():
            if self._taken(limit, reservation) + reservation.worst_case(limit) > cap:
                return limit
        return None

    def _taken(self, limit: Limit, asking: Reservation | None = None) -> float:
        """How much of a limit is out of reach for the request that is `asking`."""
        return self.spent[limit] + sum(one.worst_case(limit) for one in self._held)

    def _ran_short(self, reservation: Reservation, limit: Limit) -> None:
        self.short_of.add(limit)

    def _hold(self, reservation: Reservation) -> None:
        self._held.add(reservation)

    def _settle(self, reservation: Reservation, failure: ProviderError | None) -> None:
        self._held.remove(reservation)
        if reservation.sent:
            self.usage.requests += 1
            self.spent["requests"] += 1
            reservation.close(failure)
        if reservation.bill:
            self._charge(reservation.bill)
        self._announce_change()

    def _charge(self, bill: Bill) -> None:
        self.spent["samples"] += len(bill.reply.completions)
        self.spent["tokens"] += bill.reply.tokens
        self.spent["usd"] += bill.cost or 0
        self.usage.cached_input_tokens += bill.reply.cached_tokens
        _add(self.usage, bill)
        if bill.estimated:
            # A copy, since the usage that earlier events hold shares the old one.
            self.usage.estimated = (self.usage.estimated or Spend(cost=0)).model_copy()
            self.usage.estimated.requests += 1
            _add(self.usage.estimated, bill)

    async def _change(self) -> None:
        """Wait until there may be more room."""
        self._changed = self._changed or anyio.Event()
        await self._changed.wait()

    def _announce_change(self) -> None:
        if self._changed:
            self._changed.set()
            self._changed = None


def _add(spend: Spend, bill: Bill) -> None:
    spend.input_tokens += bill.reply.input_tokens or 0
    spend.output_tokens += bill.reply.output_tokens or 0
    spend.cost = None if bill.cost is None or spend.cost is None else spend.cost + bill.cost


def _stated_tokens(error: ProviderError | None) -> Reply | None:
    return Reply([], *error.tokens) if error and error.tokens and any(error.tokens) else None


def _was_turned_away(error: ProviderError) -> bool:
    """Whether no model can have worked on the request. After a timeout or a 500, one may have."""
    if error.status == 408:
        return False
    refused = error.status == 503 or 300 <= (error.status or 0) < 500
    return refused or error.fatal or error.tokens == (0, 0)
