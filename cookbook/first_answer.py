"""Ask one question about a chart.

ASYNCTREE_MODEL=local python cookbook/first_answer.py
"""

import asyncio
from pathlib import Path

from asynctree import solve

CHART = Path(__file__).with_name("chart.png")


async def main() -> None:
    result = await solve(CHART, "In which year were the most bicycles sold?")
    print(f"{result.answer!r}, with confidence {result.confidence:.2f}")
    for step in result.steps:
        print(f"  {step.text!r}")


if __name__ == "__main__":
    asyncio.run(main())
