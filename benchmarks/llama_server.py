"""A search on llama-server, whose cache is per slot: one call at a time against a free fan-out.

    python -m benchmarks.llama_server [--questions 2]

Each side gets a fresh server with four slots, and the same charts, questions and seed.
"""

import argparse
import asyncio
import random
import resource
import time

from asynctree import Agent, Solver
from asynctree.strategies import VReST
from tests.support.charts import SALES, bar_chart
from tests.support.real_servers import llama_server

SEARCH = VReST(rollouts=2, depth=2, max_tokens=48)
PROFILES = {"scheduled": {}, "unscheduled": {"per_image": None}}


async def search(url, profile, charts):
    agent = Agent(model="llamacpp:smolvlm", base_url=url, profile=profile, timeout=900)
    async with Solver(model=agent, strategy=SEARCH) as solver:
        return [
            (await solver.solve(one, "Which year has the highest bar?")).usage for one in charts
        ]


def server_cpu():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--questions", type=int, default=2)
    args = parser.parse_args()
    luck = random.Random(0)
    charts = [bar_chart({y: luck.randint(10, 99) for y in SALES}) for _ in range(args.questions)]
    cpu, wall = {}, {}
    for name, profile in PROFILES.items():
        before = server_cpu()
        with llama_server(slots=4) as url:
            started = time.perf_counter()
            used = asyncio.run(search(url, profile, charts))
            wall[name] = time.perf_counter() - started
        cpu[name] = server_cpu() - before
        cached = sum(one.cached_input_tokens for one in used) / sum(u.input_tokens for u in used)
        print(
            f"{name:<12} {cpu[name]:5.0f} s of server CPU, {wall[name]:5.0f} s in all, "
            f"{sum(one.requests for one in used)} requests, {cached:.0%} of input cached"
        )
    cpu_ratio, wall_ratio = (one["unscheduled"] / one["scheduled"] for one in (cpu, wall))
    print(f"Scheduling takes {cpu_ratio:.1f}x less CPU and {wall_ratio:.1f}x less time")


if __name__ == "__main__":
    main()
