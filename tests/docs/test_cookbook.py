import csv
import json
import re
import runpy
import socket
import sys
import threading
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import httpx2
import pytest
import uvicorn

from tests.support.charts import bar_chart
from tests.support.pdfs import pdf
from tests.support.programs import Stall, until, write_config
from tests.support.server import Server, error, verdict

COOKBOOK = Path(__file__).parents[2] / "cookbook"


def reasoner(seen):
    """Right about both of the cookbook's questions, but for every third sample."""
    if seen.is_verdict:
        return verdict(0.8)
    if "as a table" in seen.text:
        return "2019: 24, 2020: 31, 2021: 58, 2022: 42"
    replies = [
        "The answer is 2021.",
        "It is the tallest. The answer is 2021.",
        "The answer is 2020.",
    ]
    if "How many more" in seen.text:
        replies = ["The answer is 27.", "58 - 31 = 27. The answer is 27.", "The answer is 17."]
    return [replies[index % 3] for index in range(seen.n)]


@pytest.fixture
def server(tmp_path, monkeypatch):
    with Server(reasoner) as server:
        monkeypatch.setenv("ASYNCTREE_CONFIG", write_config(tmp_path, server))
        yield server


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Run a program as `python` would, from another folder, and give what it printed."""

    def run(program, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [program, *map(str, arguments)])
        runpy.run_path(str(COOKBOOK / program), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_first_answer(run, server):
    assert run("first_answer.py").startswith("'2021', with confidence ")
    assert server.requests[0].images


def test_swap_providers(run, monkeypatch):
    with Server() as server:
        for service, url in {"OPENAI": server.url, "ANTHROPIC": server.root}.items():
            monkeypatch.setenv(f"{service}_BASE_URL", url)
            monkeypatch.setenv(f"{service}_API_KEY", "test")
        lines = run("swap_providers.py", "openai:a", "anthropic:b", "nobody:c").splitlines()
    assert lines[0].startswith("openai:a says 42")
    assert lines[1].startswith("anthropic:b says 42")
    assert lines[2].startswith("nobody:c failed: Unknown provider")
    assert {seen.path for seen in server.requests} == {"/v1/chat/completions", "/v1/messages"}


def test_three_agents(run):
    with Server(reasoner) as small, Server(reasoner) as medium, Server(reasoner) as large:
        assert run("three_agents.py", small.url, medium.url, large.url).startswith("'2021'")
    commands = (COOKBOOK / "README.md").read_text(encoding="utf-8")
    for server in small, medium, large:
        (model,) = {seen.body["model"] for seen in server.requests}
        assert f"vllm serve {model} " in commands
        assert any(seen.is_verdict for seen in server.requests) == (server is large)


def test_own_reward_overrules_the_majority(run, server):
    wrong, right = "58 - 31 = 17. The answer is 17.", "58 - 31 = 27. The answer is 27."
    server.script = [wrong] * 5 + [right]
    assert run("own_reward.py") == "'27', with reward 1.0\n"
    assert not any(seen.is_verdict for seen in server.requests)


def test_own_strategy(run, server):
    assert run("own_strategy.py").startswith("'2021', with votes {'2021': 4")
    tables, chains = server.requests
    assert (tables.n, chains.n) == (2, 6)
    assert "2021: 58" in chains.text


def test_training_chains_all_reach_their_label(run, server):
    rows = [json.loads(line) for line in run("training_chains.py").splitlines()]
    endings = {(row["question"][:3], row["steps"][-1].split()[-1]) for row in rows}
    assert endings == {("In ", "2021."), ("How", "27.")}


def test_charts_to_csv(run, server, tmp_path):
    replies = {
        "clear.png": ["The answer is -5."],
        "=formula.png": ["The answer is =SUM(A1:A9)."],
        "split.png": ["The answer is 1.", "The answer is 2."],
        "unknown.png": ["I can't help with that."],
    }
    folder, by_image = tmp_path / "charts", {}
    folder.mkdir()
    for name, texts in replies.items():
        (folder / name).write_bytes(image := bar_chart(title=name))
        by_image[image] = texts
    (folder / "broken.png").write_bytes(b"no image")
    server.script = lambda seen: (by_image[seen.images[0]] * seen.n)[: seen.n]

    assert run("charts_to_csv.py", folder, "How many?", "out") == "2 answered, 3 for review\n"

    answers, review = (
        list(csv.reader((tmp_path / "out" / name).read_text("utf-8-sig").splitlines()))[1:]
        for name in ("answers.csv", "review.csv")
    )
    assert [row[:2] for row in answers] == [["'=formula.png", "'=SUM(A1:A9)"], ["clear.png", "-5"]]
    assert [row[0] for row in review] == ["broken.png", "split.png", "unknown.png"]
    assert "not a PNG" in review[0][3]
    assert "How many?" in (tmp_path / "out" / review[1][3]).read_text("utf-8")
    paid = server.count
    run("charts_to_csv.py", folder, "How many?", "out")
    assert server.count == paid


def test_pdf_to_csv(run, server, tmp_path):
    readings = count(40)

    def reader(seen):
        if seen.is_verdict:
            return verdict(0.9)
        if "?1" in seen.text:
            return [json.dumps({"?1": next(readings)}) for _ in range(seen.n)]
        rows = [("North", 12.5), ("=1+1", -3)]
        return [table([*rows, ("South", next(readings))]) for _ in range(seen.n)]

    def table(rows):
        return json.dumps([{"label": label, "value": value} for label, value in rows])

    server.script = reader
    (tmp_path / "report.pdf").write_bytes(pdf("Sales by region"))

    said = run("pdf_to_csv.py", "report.pdf", "Copy out the sales by region.", "sales.csv")

    *sure, doubtful = csv.reader((tmp_path / "sales.csv").read_text("utf-8-sig").splitlines())
    assert sure == [["label", "value", "check"], ["North", "12.5", ""], ["'=1+1", "-3", ""]]
    assert (doubtful[0], doubtful[2]) == ("South", "value")
    assert said.startswith("3 rows from page 1")


class TestWebService:
    @pytest.fixture
    def client(self, server):
        app = runpy.run_path(str(COOKBOOK / "web_service.py"))["app"]
        with (
            serving(app) as url,
            httpx2.Client(base_url=url, trust_env=False, timeout=30) as client,
        ):
            yield client

    @staticmethod
    def form(image, question="Which year?"):
        return {"files": {"image": image}, "data": {"question": question}}

    def test_streams_steps_and_then_the_answer(self, client, chart):
        response = client.post("/solve", **self.form(chart))
        lines = [json.loads(line) for line in response.iter_lines()]
        assert "step" in lines[0]
        assert any("leading" in line for line in lines)
        assert lines[-1]["answer"] == "2021"

    def test_turns_bad_input_away_before_any_request(self, client, server, chart):
        path = str(COOKBOOK / "chart.png")
        forms = [
            {"data": {"image": path, "question": "Which year?"}},
            self.form(path.encode()),
            self.form(chart, " "),
            self.form(chart + bytes(10 * 2**20)),
        ]
        assert [client.post("/solve", **form).status_code for form in forms] == [422, 422, 422, 413]
        assert not server.requests

    def test_a_failure_does_not_name_the_model_server(self, client, server, chart):
        server.script = error(401)
        response = client.post("/solve", **self.form(chart))
        assert response.json() == {"error": "No answer was reached."}

    def test_hanging_up_cancels_the_model_requests(self, client, server, chart):
        server.script = stall = Stall()
        with client.stream("POST", "/solve", **self.form(chart)):
            until(lambda: stall.waiting)
        until(lambda: not server.active)


@contextmanager
def serving(app):
    web = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as port:
        thread = threading.Thread(target=web.run, args=([port],), daemon=True)
        thread.start()
        try:
            until(lambda: web.started)
            yield f"http://127.0.0.1:{port.getsockname()[1]}"
        finally:
            web.should_exit = True
            thread.join(30)


@pytest.mark.parametrize("program", sorted(COOKBOOK.glob("*.py")), ids=lambda path: path.name)
def test_every_program_is_listed_and_has_a_test(program):
    assert f"]({program.name})" in (COOKBOOK / "README.md").read_text(encoding="utf-8")
    tests = [
        path.read_text(encoding="utf-8") for path in Path(__file__).parents[1].rglob("test_*.py")
    ]
    named = rf"""["'/]{program.stem}\.py["']|cookbook(\.| import ){program.stem}\b"""
    assert any(re.search(named, test) for test in tests), "no test runs it"
