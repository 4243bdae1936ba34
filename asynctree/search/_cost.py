"""How far a budget goes."""

import math

from .._calls.call import Call
from .._calls.client import ModelClient
from .._calls.meter import Budget
from .._calls.tokens import estimate


async def replies_within(budget: Budget, model: ModelClient, call: Call, output: int) -> float:
    """How many replies of `output` tokens to such a call it pays for, at a guess."""
    input = estimate(call.messages[0].parts)
    price = await model.price() if budget.usd else None
    caps_and_costs = [
        (budget.samples, 1),
        (budget.requests, 1),
        (budget.tokens, input + output),
        (budget.usd, price and price.of(input, output)),
    ]
    return min((cap // cost for cap, cost in caps_and_costs if cap and cost), default=math.inf)
