"""The pheromone paper's three agents, each on its own vLLM server.

The server commands are in README.md, beside this file.

    python cookbook/three_agents.py http://localhost:800{1,2,3}/v1
"""

import asyncio
import sys
from collections import Counter
from pathlib import Path

from asynctree import Solver

CHART = Path(__file__).with_name("chart.png")
MODELS = [
    "Qwen/Qwen2-VL-7B-Instruct",
    "meta-llama/Llama-3.2-11B-Vision-Instruct",
    "Qwen/Qwen2-VL-72B-Instruct-AWQ",
]


async def main(urls: list[str]) -> None:
    agents = [
        {"model": f"vllm:{model}", "base_url": url, "max_concurrency": 16}
        for model, url in zip(MODELS, urls, strict=True)
    ]
    # Every agent proposes steps. Without a judge, the first would score them all.
    async with Solver({"agents": agents, "judge": agents[-1]}, strategy="pheromone") as solver:
        result = await solver.solve(CHART, "In which year did sales grow fastest?")
    print(f"{result.answer!r}, with confidence {result.confidence:.2f}")
    for agent, count in Counter(node.agent for node in result.tree.nodes[1:]).items():
        print(f"  {agent} was first to propose {count} nodes")
    for note in result.notes:  # an agent whose server is down is dropped, and named here
        print(f"  {note!r}")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:] if len(sys.argv[1:]) == len(MODELS) else sys.exit(__doc__)))
