"""One library votes on each image in a folder, and prints what that took as JSON.

The other benchmarks run this in a fresh process. Both libraries start from a file's path and keep
their own defaults.
"""

import argparse
import asyncio
import base64
import json
import resource
import subprocess
import sys
import time
from contextlib import asynccontextmanager
from pathlib import Path

QUESTION = "How many bicycles were sold in 2022?"


@asynccontextmanager
async def asynctree_voter(url, samples):
    from asynctree import Agent, NoAnswerError, Solver
    from asynctree.strategies import Vote

    async def vote(path):
        try:
            return (await solver.solve(path, QUESTION)).votes["42"]
        except NoAnswerError:
            return 0

    agent = Agent(model="compatible:mock", base_url=url)
    async with Solver(model=agent, strategy=Vote(samples=samples)) as solver:
        yield vote


@asynccontextmanager
async def its_hub_voter(url, samples):
    from its_hub import OpenAICompatibleLanguageModel, SelfConsistency
    from its_hub.api import ChatMessage

    async def vote(path):
        image = {"url": "data:image/png;base64," + base64.b64encode(path.read_bytes()).decode()}
        parts = [{"type": "image_url", "image_url": image}, {"type": "text", "text": QUESTION}]
        prompt = [ChatMessage("user", parts)]
        result = await majority.ainfer(model, prompt, samples, return_response_only=False)
        return result.response_counts["42"]

    majority = SelfConsistency(lambda text: text.rpartition(" ")[2].rstrip("."))
    async with OpenAICompatibleLanguageModel(url, "unused", "mock", temperature=0.7) as model:
        yield vote


VOTERS = {"asynctree": asynctree_voter, "its_hub": its_hub_voter}


def run(library, url, folder, *, samples, at_once):
    """Run this program, and give its figures."""
    arguments = [library, url, str(folder), str(samples), str(at_once)]
    command = [sys.executable, "-m", "benchmarks.voter", *arguments]
    return json.loads(subprocess.check_output(command, timeout=1800))


async def measure(args):
    first, *paths = sorted(args.folder.iterdir())
    room = asyncio.Semaphore(args.at_once)

    async def in_turn(path):
        async with room:
            return await vote(path)

    async with VOTERS[args.library](args.url, args.samples) as vote:
        await vote(first)  # imports and connections are not part of the steady cost
        cpu, wall = time.process_time(), time.perf_counter()
        votes = await asyncio.gather(*map(in_turn, paths))
        cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    per_mb = 2**20 if sys.platform == "darwin" else 2**10
    return {
        "cpu_ms": 1000 * cpu / len(paths),
        "seconds": wall,
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / per_mb,
        "answered": sum(map(bool, votes)),
        "samples": round(sum(votes)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=VOTERS)
    parser.add_argument("url")
    parser.add_argument("folder", type=Path)
    parser.add_argument("samples", type=int)
    parser.add_argument("at_once", type=int)
    print(json.dumps(asyncio.run(measure(parser.parse_args()))))


if __name__ == "__main__":
    main()
