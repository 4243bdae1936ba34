"""What the client itself costs beside its_hub: CPU, memory, and the time to start.

    pip install "its-hub[lm]==1.2.0"
    python -m benchmarks.client [cpu] [memory] [start] [profile]

Each figure is the median of fresh processes, and the libraries take turns.
"""

import argparse
import asyncio
import compileall
import cProfile
import io
import pstats
import random
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median

from PIL import Image

from tests.support.charts import bar_chart

from . import voter
from .mock import mock

SAMPLES = 16
FIRST_ANSWER = """
import asyncio
from asynctree import Agent, solve
agent = Agent(model="compatible:mock", base_url={url!r})
asyncio.run(solve({image!r}, "How many?", model=agent, strategy="direct"))
"""


def draw(folder, count):
    """Distinct charts of 300 KB. A strip of noise gives them that size."""
    folder.mkdir()
    chart = Image.open(io.BytesIO(bar_chart(size=(800, 600))))
    for number in range(count + 1):  # the first warms up
        chart.paste(Image.frombytes("RGB", (800, 118), random.Random(number).randbytes(283_200)))
        chart.save(folder / f"{number:04}.png", compress_level=1)
    return folder


def compare(label, figure, folder, repeats, *, latency, at_once):
    count = len(list(folder.iterdir())) - 1
    for n in (True, False):
        with mock(n=n, latency=latency) as url:
            runs = [
                voter.run(library, url, folder, samples=SAMPLES, at_once=at_once)
                for _ in range(repeats)
                for library in ("asynctree", "its_hub")
            ]
        assert all(run["samples"] == SAMPLES * count for run in runs), runs
        ours, theirs = (median(run[figure] for run in runs[side::2]) for side in (0, 1))
        case = f"{label}, n {'works' if n else 'ignored'}"
        print(f"{case:<48} asynctree {ours:6.1f}  its_hub {theirs:6.1f}  ratio {ours / theirs:.2f}")


def cpu(work, repeats):
    folder = draw(work / "cpu", 60)
    compare("CPU ms a vote", "cpu_ms", folder, repeats, latency=0, at_once=1)


def memory(work, _):
    folder = draw(work / "memory", 200)
    compare("Peak MB, 200 votes at once", "peak_mb", folder, 1, latency=0.1, at_once=200)


def start(work, repeats):
    image = str(draw(work / "start", 0) / "0000.png")
    with mock(n=True) as url:
        imports = ["import asynctree", "from asynctree import solve", "import its_hub"]
        programs = {line: line for line in ["pass", *imports, "import openai"]}
        programs["import through first answer"] = FIRST_ANSWER.format(url=url, image=image)
        runs = [{name: cpu_of(code) for name, code in programs.items()} for _ in range(repeats)]
    seconds = {name: median(run[name] for run in runs) for name in programs}
    bare = seconds.pop("pass")
    for name, taken in seconds.items():
        print(f"{f'CPU ms, {name}':<48} {1000 * (taken - bare):6.0f}")


def cpu_of(code):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def profile(work, _):
    """Where the event loop's time goes when each sample is a request."""
    first, *paths = draw(work / "profile", 20).iterdir()

    async def votes(url):
        async with voter.asynctree_voter(url, SAMPLES) as vote:
            await vote(first)
            with cProfile.Profile(time.thread_time) as profiler:
                for path in paths:
                    await vote(path)
        return pstats.Stats(profiler).stats

    with mock(n=False) as url:
        stats = asyncio.run(votes(url))
    seconds = Counter()
    for (file, _, _), (_, _, own, _, _) in stats.items():
        package = re.match(r".*/(asynctree|providers|openai|pydantic|http\w+2|h11|anyio)/", file)
        seconds[package[1] if package else "Python itself"] += own
    for package, taken in seconds.most_common():
        print(f"{f'Share of CPU, {package}':<48} {taken / seconds.total():6.0%}")


def main():
    parts = {part.__name__: part for part in (cpu, memory, start, profile)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    for package in ("asynctree", "providers"):  # as installing does, and did for its_hub
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)
    with tempfile.TemporaryDirectory() as work:
        for name in args.parts:
            parts[name](Path(work), args.repeats)


if __name__ == "__main__":
    main()
