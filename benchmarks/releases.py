"""`direct` on the local model, in this checkout and in an earlier commit, chart by chart in turn.

python -m benchmarks.releases DATA COMMIT
"""

import argparse
import os
import subprocess
import sys
import tempfile
from itertools import islice
from pathlib import Path
from statistics import fmean

from asynctree._evaluation.catalog import load

ROOT = Path(__file__).parents[1]
WORKER = """
import asyncio, sys, time, torch
from asynctree import NoAnswerError, solve

torch.set_num_threads(1)
for line in sys.stdin:
    started = time.process_time()
    try:
        asyncio.run(solve(*line.strip().split("\\t"), model="local", strategy="direct"))
    except NoAnswerError:
        pass
    print(time.process_time() - started, flush=True)
"""


def worker(commit, folder):
    """A process that runs the package as it was at a commit."""
    folder.mkdir()
    files = subprocess.check_output(["git", "archive", commit, "asynctree", "providers"], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=files, cwd=folder, check=True)
    (folder / "providers").rename(folder / "asynctree/providers")
    return subprocess.Popen(
        [sys.executable, "-c", WORKER],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(folder)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def seconds(process, image, question):
    print(Path(image).absolute(), question, sep="\t", file=process.stdin, flush=True)
    return float(process.stdout.readline())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("commit")
    parser.add_argument("--charts", type=int, default=12)
    args = parser.parse_args()
    charts = {item.images[0]: item.question for item in load("chartqa", args.data)[1]}
    with (
        tempfile.TemporaryDirectory() as work,
        worker(args.commit, Path(work, "then")) as then,
        worker("HEAD", Path(work, "now")) as now,
    ):
        questions = islice(charts.items(), 1 + args.charts)
        _, *times = [(seconds(then, *one), seconds(now, *one)) for one in questions]  # one warms up
    before, after = map(fmean, zip(*times, strict=True))
    saved = 1 - after / before
    print(f"{before:.2f} CPU seconds at {args.commit}, {after:.2f} now: {saved:.0%} less")


if __name__ == "__main__":
    main()
