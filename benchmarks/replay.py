"""CPU time to replay a VReST search of 500 calls, and one ten times the size.

python -m benchmarks.replay
"""

import asyncio
import random
import re
import tempfile
import time
from pathlib import Path
from statistics import median

from asynctree import Budget, Cache, Solver
from asynctree.strategies import VReST
from asynctree.testing import FakeProvider
from tests.support.charts import bar_chart

REPEATS = 5


def step(request):
    """Every step differs, so that none is merged, and chains end at the sixth."""
    number, bar = (
        int(re.search(r"Write step (\d+)", request.text + "Write step 6")[1]),
        request.seed,
    )
    if number >= 6:
        return f"Now we can answer the question.\nAnswer {number}: The answer is {bar % 3}."
    return f"Sub-question {number}: What is {bar} less {bar % 97}?\nAnswer {number}: {bar // 7}"


async def search(chart, calls, cache):
    model = FakeProvider(step, verdicts=lambda request: random.Random(request.seed).random())
    async with Solver(model=model, strategy=VReST(rollouts=1000), cache=cache) as solver:
        started = time.process_time()
        result = await solver.solve(chart, "How many?", budget=Budget(samples=calls))
        return result, time.process_time() - started


async def main(work):
    chart = bar_chart()
    for kind, name in (("dir", "folder"), ("file", "calls.jsonl")):
        for calls in (500, 5000):
            place = {kind: work / f"{calls}-{name}"}
            recorded, _ = await search(chart, calls, Cache(**place))
            replay = Cache(**place, mode="replay")
            runs = [await search(chart, calls, replay) for _ in range(REPEATS)]
            assert all(one.tree == recorded.tree and one.usage.cached == calls for one, _ in runs)
            each = 1000 * median(seconds for _, seconds in runs) / calls
            print(f"cache {kind:<5}{calls:>5} calls  {each:.3f} ms of CPU a call")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        asyncio.run(main(Path(work)))
