"""A full disk loses the recording of an answer, and not the answer."""

import subprocess
import sys

import pytest

PROGRAM = """
import asyncio, resource, sys
from asynctree import solve
from asynctree.testing import FakeProvider

def ask(question):
    model = FakeProvider("42")
    asking = solve(sys.argv[1], question, model=model, strategy="cot", cache=sys.argv[2])
    result = asyncio.run(asking)
    print(result.answer, len(model.requests))

if sys.argv[3] == "used":
    ask("Old?")
resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
ask("Old?")
ask("New?")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
@pytest.mark.parametrize("name", ["cache", "calls.jsonl"])
@pytest.mark.parametrize(("state", "calls"), [("new", "11"), ("used", "101")])
def test_bare_solve_carries_on(tmp_path, chart, name, state, calls):
    (image := tmp_path / "chart.png").write_bytes(chart)
    command = [sys.executable, "-c", PROGRAM, image, tmp_path / name, state]

    done = subprocess.run(command, capture_output=True, text=True, check=False)

    assert done.stdout.splitlines() == [f"42 {count}" for count in calls], done.stderr
    assert "may not be recorded" in done.stderr
