"""CPU for a request through the user's own SDK client, beside one on asynctree's own connection.

python -m benchmarks.own_client
"""

import asyncio
import tempfile
import time
from pathlib import Path
from statistics import median

from asynctree import Agent, Solver
from asynctree.strategies import Vote
from tests.support import clients

from .client import SAMPLES, draw
from .mock import mock


async def cpu_ms(solver, image):
    started = time.process_time()
    result = await solver.solve(image, "How many?")
    return 1000 * (time.process_time() - started) / result.usage.requests


async def compare(name, root, images):
    async with getattr(clients, name)(root) as client:
        ways = {"base_url": str(client.base_url), "api_key": "made-up"}, {"client": client}
        agents = [Agent(model=f"{name}:mock", profile={"n": 1}, **way) for way in ways]
        solvers = [Solver(model=agent, strategy=Vote(samples=SAMPLES)) for agent in agents]
        _, *turns = [[await cpu_ms(one, image) for one in solvers] for image in images]
    ours, theirs = map(median, zip(*turns, strict=True))
    print(f"{name}: {ours:.1f} CPU ms a request, {theirs:.1f} with a client: {theirs / ours:.1f}x")


def main():
    with tempfile.TemporaryDirectory() as work, mock(n=False) as url:
        images = list(draw(Path(work, "charts"), 20).iterdir())
        for name in ("openai", "anthropic"):
            asyncio.run(compare(name, url.removesuffix("/v1"), images))


if __name__ == "__main__":
    main()
