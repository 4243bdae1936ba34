"""How well the local model's Yes tells right answers from wrong. Run it again to resume.

    python -m benchmarks.judge DATA

`best-of-n` answers the first 100 ChartQA questions, and each distinct chain counts once.
"""

import argparse
import asyncio
from itertools import islice
from pathlib import Path

from asynctree import Solver
from asynctree._evaluation.catalog import load
from asynctree.strategies import BestOfN

from .chartqa import MAX_TOKENS, auroc


async def measure(data, limit, cache):
    benchmark, items = load("chartqa", data)
    solver = Solver(model="local", strategy=BestOfN(samples=8, max_tokens=MAX_TOKENS), cache=cache)
    questions = []
    for item in islice(items, limit):
        result = await solver.solve(item.images, item.question)
        judged = [node for node in result.tree.answered() if node.reward is not None]
        questions.append([(one.reward, benchmark.rule(item, one.answer)) for one in judged])
    chains = [chain for question in questions for chain in question]
    split = [auroc(one) for one in questions if len({right for _, right in one}) == 2]
    print(f"AUROC over {len(chains)} chains: {auroc(chains):.2f}")
    print(f"Within the {len(split)} questions that have both kinds: {sum(split) / len(split):.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--limit", type=int, default=100)
    parser.add_argument("--cache", default="runs/judge")
    args = parser.parse_args()
    asyncio.run(measure(args.data, args.limit, args.cache))


if __name__ == "__main__":
    main()
