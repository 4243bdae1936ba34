"""Rank chains with your own reward: here, whether their arithmetic is right.

ASYNCTREE_MODEL=local python cookbook/own_reward.py
"""

import asyncio
import operator
import re
from collections.abc import Sequence
from pathlib import Path

from asynctree import Node, solve
from asynctree.search import Task
from asynctree.strategies import BestOfN

CHART = Path(__file__).with_name("chart.png")
OPERATIONS = {"+": operator.add, "-": operator.sub}
SUM = re.compile(r"\b(\d{1,9}) ?([-+]) ?(\d{1,9}) ?= ?(-?\d{1,9})\b")


async def arithmetic(task: Task, chain: Sequence[Node]) -> float:
    """From 0 to 1: the share of the chain's sums that hold, or 0.5 if it shows none."""
    sums = SUM.findall("\n".join(node.text for node in chain))
    right = [OPERATIONS[sign](int(a), int(b)) == int(total) for a, sign, b, total in sums]
    return sum(right) / len(right) if right else 0.5


async def main() -> None:
    question = "How many more bicycles were sold in 2021 than in 2020?"
    # VReST and Pheromone take `reward` too.
    result = await solve(CHART, question, strategy=BestOfN(samples=6, reward=arithmetic))
    print(f"{result.answer!r}, with reward {result.steps[-1].reward}")


if __name__ == "__main__":
    asyncio.run(main())
