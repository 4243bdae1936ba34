"""Peak memory of `asynctree eval` as the questions grow. The model is a loopback simulation.

python benchmarks/eval_memory.py [SIZE ...]
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support.charts import bar_chart
from tests.support.server import Server

COMMAND = [sys.executable, "-c", "from asynctree._cli import main; main()", "eval"]


def peak_megabytes(folder, size, url):
    (folder / "chart.png").write_bytes(bar_chart())
    (folder / "team.toml").write_text(f'[[agents]]\nmodel = "vllm:test"\nbase_url = "{url}"\n')
    with (folder / "questions.jsonl").open("w") as file:
        for number in range(size):
            row = {"image": "chart.png", "question": f"How many in {number}?", "answer": 42}
            print(json.dumps(row), file=file)
    arguments = ["questions.jsonl", "--config", "team.toml", "--strategy", "direct", "--out", "run"]
    with subprocess.Popen([*COMMAND, *arguments], cwd=folder, stdout=subprocess.DEVNULL) as run:
        _, _, usage = os.wait4(run.pid, 0)
    summary = json.loads((folder / "run/summary.json").read_text())["direct"]
    assert (summary["n"], summary["accuracy"]) == (size, 1)
    return usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def main():
    for size in map(int, sys.argv[1:] or (1_000, 10_000)):
        with Server(keep=False) as server, tempfile.TemporaryDirectory() as folder:
            peak = peak_megabytes(Path(folder), size, server.url)
        print(f"{size:,} questions: {peak:.0f} MiB at the peak")


if __name__ == "__main__":
    main()
