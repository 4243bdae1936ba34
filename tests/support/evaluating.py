"""A folder to run `asynctree eval` in, against a loopback server."""

import csv
import json
import re
import sys

import pytest
from typer.testing import CliRunner

from asynctree._cli import app
from tests.support.server import Say, Server, verdict


def doubling(seen):
    """Right about everything when it thinks, and about even numbers only when it does not."""
    if seen.is_verdict:
        return verdict(0.9)
    number = int(re.search(r"twice (\d+)", seen.text)[1])
    careless = number % 2 and "step" not in seen.text
    return Say(f"The answer is {2 * number + careless}.")


class Project:
    """A folder with questions and a config, and the command line."""

    def __init__(self, path, server):
        self.path = path
        self.server = server
        self.configure()
        self.ask(6)

    def configure(self, before="", after=""):
        agent = f'model = "vllm:test"\nbase_url = "{self.server.url}"\nretries = 0\n'
        price = "price = { input = 1, output = 2 }\n"
        (self.path / "team.toml").write_text(f"{before}\n[[agents]]\n{agent}{price}{after}")

    def ask(self, count, **fields):
        rows = (
            {"id": n, "image": "chart.png", "question": f"What is twice {n}?", "answer": 2 * n}
            for n in range(count)
        )
        (self.path / "q.jsonl").write_text("".join(json.dumps(r | fields) + "\n" for r in rows))

    def command(self, line):
        return CliRunner().invoke(app, line.split(), catch_exceptions=False).stdout

    def eval(self, flags="--strategy direct", out="run", source="q.jsonl"):
        self.printed = self.command(f"eval {source} --config team.toml --out {out} {flags}")
        return self.summary(out)

    def summary(self, out="run"):
        return json.loads((self.path / out / "summary.json").read_text())

    def sheet(self):
        with (self.path / "run/answers.csv").open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))


@pytest.fixture
def bare_project(tmp_path, chart, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "chart.png").write_bytes(chart)
    with Server(doubling) as server:
        yield Project(tmp_path, server)


@pytest.fixture
def project(bare_project, monkeypatch):
    """Without matplotlib, as with no extra installed. Plots are slow, too."""
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    return bare_project
