"""From a fresh process to the first answer from a mock, at this commit and at an earlier one.

    python -m benchmarks.first_answer COMMIT

Each is installed from its git URL, without extras, in an environment of its own.
"""

import argparse
import resource
import subprocess
import tempfile
import time
import venv
from pathlib import Path
from statistics import median

from benchmarks.mock import mock

ROOT = Path(__file__).parents[1]
CHART, QUESTION = str(ROOT / "cookbook/chart.png"), "Which year sold most?"
PROGRAM = f"""
import asyncio
from asynctree import solve
assert asyncio.run(solve({CHART!r}, {QUESTION!r}, config="mock.toml")).answer == "42"
"""
WAYS = {
    "library": ["-c", PROGRAM],
    "command": ["-m", "asynctree", "solve", CHART, QUESTION, "--config=mock.toml"],
}


def install(commit, folder):
    """Gives the environment's Python."""
    venv.create(folder, with_pip=True)
    name = subprocess.check_output(["git", "rev-parse", commit], cwd=ROOT, text=True).strip()
    python = folder / "bin/python"
    subprocess.run([python, "-m", "pip", "install", "-q", f"git+file://{ROOT}@{name}"], check=True)
    return python


def clocks():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime, time.perf_counter()


def seconds(command, folder):
    """Of CPU, and on the clock."""
    before = clocks()
    subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=True)
    return [end - start for start, end in zip(before, clocks(), strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("--repeats", type=int, default=21)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as work, mock(n=True) as url:
        agent = f'[[agents]]\nmodel = "compatible:mock"\nbase_url = "{url}"\n'
        Path(work, "mock.toml").write_text(agent)
        pythons = install(args.commit, Path(work, "then")), install("HEAD", Path(work, "now"))
        for way, flags in WAYS.items():
            pairs = [[seconds([one, *flags], work) for one in pythons] for _ in range(args.repeats)]
            for index, clock in enumerate(["CPU", "clock"]):
                then, now = (median(pair[side][index] for pair in pairs) for side in (0, 1))
                ratio = median(new[index] / old[index] for old, new in pairs)
                print(f"{way}, {clock}: {then:.3f} s then, {now:.3f} s now, ratio {ratio:.2f}")


if __name__ == "__main__":
    main()
