"""Put one question to several providers at once. Only the model's name changes.

python cookbook/swap_providers.py local openai:gpt-6-luna anthropic:claude-haiku-5-5
"""

import asyncio
import sys
from pathlib import Path

from asynctree import AsyncTreeError, solve

CHART = Path(__file__).with_name("chart.png")
QUESTION = "How many bicycles were sold in 2022?"


async def ask(model: str) -> str:
    try:
        result = await solve(CHART, QUESTION, model=model, strategy="cot", answer_type=int)
    except AsyncTreeError as error:  # a missing key, say, which should not stop the others
        return f"{model} failed: {error}"
    cost = "an unknown cost" if result.usage.cost is None else f"${result.usage.cost:.5f}"
    return f"{model} says {result.value}, in {result.usage.seconds:.1f} s and for {cost}"


async def main(models: list[str]) -> None:
    print(*await asyncio.gather(*map(ask, models)), sep="\n")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:] or sys.exit(__doc__)))
