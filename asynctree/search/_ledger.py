"""The logical ledger: it charges a sample alike whether it was sent, cached or merged."""

import math
from collections.abc import Sequence
from statistics import fmean

from .._calls.cache import Order
from .._calls.call import Bill
from .._calls.meter import Budget
from .._calls.prices import Price
from .._usage import Limit, Spend


class Ledger:
    """Hands out samples and tokens between rounds, so reply order cannot change who gets them."""

    def __init__(self, budget: Budget) -> None:
        self.samples = 0
        self.full = Spend(cost=0)
        self._budget = budget
        self._surplus: dict[str, int] = {}  # how far each model's input exceeded our estimate

    def grant(self, orders: Sequence[Order]) -> tuple[int, Limit]:
        """How many of these samples, one an entry, fit now, and the limit that stops the rest."""
        count = min(len(orders), (self._budget.samples or math.inf) - self.samples)
        if not self._budget.tokens or not count:
            return int(count), "samples"
        left = self._budget.tokens - self.full.input_tokens - self.full.output_tokens
        for index, order in enumerate(orders[: int(count)]):
            surplus = self._surplus.get(order.backend.model.name)
            left -= order.call.estimate_input() + (surplus or 0) + order.call.max_tokens
            if left < 0:
                return index, "tokens"
            if surplus is None:
                return index + 1, "tokens"  # first see how this model counts the image
        return int(count), "samples"

    def charge(self, order: Order, bills: Sequence[Bill], price: Price | None) -> None:
        requests = math.ceil(len(bills) / max(bill.per_request for bill in bills))
        prompt = max(bill.input_tokens for bill in bills)
        output = sum(bill.output_tokens for bill in bills)
        name = order.backend.model.name
        self._surplus[name] = max(self._surplus.get(name, 0), prompt - order.call.estimate_input())
        self.samples += len(bills)
        full = self.full
        full.requests += requests
        full.input_tokens += requests * prompt
        full.output_tokens += output
        if price and full.cost is not None:
            cached = requests * fmean(bill.cached_tokens for bill in bills)
            written = requests * fmean(bill.cache_write_tokens for bill in bills)
            full.cost += price.of(requests * prompt, output, cached, written)
        else:
            full.cost = None
