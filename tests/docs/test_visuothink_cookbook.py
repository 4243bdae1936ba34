import runpy
from pathlib import Path

import pytest

from asynctree.tools import Navigation
from tests.support.programs import write_config
from tests.support.server import Server
from tests.tools.test_sandbox import block
from tests.tools.test_sandbox import pytestmark as needs_sandbox

COOKBOOK = Path(__file__).parents[2] / "cookbook"


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Run a program against a model that gives these replies in turn, and give what it printed."""

    def run(program, *replies):
        with Server(lambda seen: replies[len(seen.body["messages"]) // 2]) as server:
            monkeypatch.setenv("ASYNCTREE_CONFIG", write_config(tmp_path, server))
            monkeypatch.chdir(tmp_path)
            runpy.run_path(str(COOKBOOK / program), run_name="__main__")
        return capsys.readouterr().out.splitlines()

    return run


def test_navigation(run):
    assert run("navigation.py", *Navigation.generate(3, 0).solution)[-1].startswith("solved: [")
    assert run("navigation.py", *["I give up."] * 10)[0].startswith("Not solved")


def test_own_tool(run):
    calls = ['{"tool": "ruler", "x": 13}', '{"tool": "ruler", "x": 56}']
    _, heights, answer = run("own_tool.py", *calls, "The answer is 2.4.")
    first, tallest = map(int, heights.partition("[")[2].strip("]").split(","))
    assert tallest / first == pytest.approx(58 / 24, rel=0.03)
    assert answer == "2.4"


@needs_sandbox
def test_geometry(run, tmp_path):
    replies = [block("perpendicular(A, B, C)"), "AUX-END", block("5 * 12"), "The answer is 60."]
    assert run("geometry.py", *replies) == ["'60', after 4 steps"]
    assert (tmp_path / "geometry.html").read_text(encoding="utf-8").count("data:image/") >= 2
