"""Mine chains of reasoning that reach known answers, as JSON lines to train on.

The search reads each label, so this says nothing about accuracy. A chain can also reach the right
answer by a wrong route: read some before you train.

    ASYNCTREE_MODEL=local python cookbook/training_chains.py > chains.jsonl
"""

import asyncio
import json
from pathlib import Path

from asynctree import Budget, mine_chains

CHART = Path(__file__).with_name("chart.png")
LABELLED = [
    (CHART, "In which year did sales grow fastest?", "2021"),
    (CHART, "How many more bicycles were sold in 2021 than in 2020?", "27"),
]


async def mine(image: Path, question: str, label: str) -> None:
    for chain in await mine_chains(image, question, label, budget=Budget(samples=100)):
        steps = [node.text for node in chain]
        print(json.dumps({"image": str(image), "question": question, "steps": steps}))


async def main() -> None:
    await asyncio.gather(*(mine(*item) for item in LABELLED))


if __name__ == "__main__":
    asyncio.run(main())
