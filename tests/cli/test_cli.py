import io
import json
import logging
import os
import re
import signal
import subprocess
import sys
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from asynctree import Result
from asynctree._cli import app, main
from tests.support.charts import one_bar
from tests.support.programs import Stall, until, write_config
from tests.support.server import Raw, Server, error, helpful

QUESTION = "How many bicycles were sold in 2022?"
HOSTILE = "[/red][bold]x \x1b[2J\x1b]0;title\x07 \x9b1m \u202e 日本語"


@dataclass
class Ran:
    code: int
    out: str
    err: str


@pytest.fixture
def server(tmp_path, monkeypatch, chart):
    (tmp_path / "chart.png").write_bytes(chart)
    monkeypatch.chdir(tmp_path)
    for name in ("FORCE_COLOR", "NO_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"):
        monkeypatch.delenv(name, raising=False)
    with Server() as server:
        monkeypatch.setenv("ASYNCTREE_CONFIG", write_config(tmp_path, server))
        yield server


@pytest.fixture
def solve(server, monkeypatch, capsys):
    def solve(*flags, image="chart.png", question=QUESTION, strategy="vote"):
        arguments = ["solve", *image.split(), question, "--strategy", strategy, *flags]
        monkeypatch.setattr(sys, "argv", ["asynctree", *arguments])
        monkeypatch.setattr(sys, "excepthook", sys.excepthook)  # typer replaces it
        with pytest.raises(SystemExit) as exited:
            main()
        return Ran(exited.value.code, *capsys.readouterr())

    return solve


def test_the_commands():
    commands = {"solve", "serve", "check", "eval", "compare", "merge", "show", "tune", "cache"}
    assert set(get_command(app).commands) == commands


def test_the_version():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert CliRunner().invoke(app, ["--version"]).output == f"asynctree {project['version']}\n"


def test_a_crash_shows_no_locals():
    crash = "import asynctree._cli as c; c.app.command('x')(lambda: [k := 'sk' + '-key', 1 / 0])"
    command = [sys.executable, "-c", f"{crash}; c.main()", "x"]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert "ZeroDivisionError" in ran.stderr
    assert "sk-key" not in ran.stderr


def test_piped_output_is_plain_and_unwrapped(solve, server):
    server.script = f"{'Look at the bar. ' * 30}\nThe answer is 42."
    ran = solve(strategy="cot")
    assert (ran.code, ran.err) == (0, "")
    assert ran.out.splitlines()[:5] == [
        "Answer: 42",
        "Confidence: 50%",
        "Votes: 42 (1)",
        f"Step 1: {'Look at the bar. ' * 30}",
        "  The answer is 42.",
    ]
    assert "Spent: 1 request, 305 tokens" in ran.out
    assert QUESTION in server.requests[0].text


def test_json_is_all_that_stdout_holds(solve):
    ran = solve("--json", "--verbose", "--report", "report.html")
    result = Result.model_validate_json(ran.out)
    assert (result.answer, result.question, result.strategy) == ("42", QUESTION, "vote")
    assert "Report: report.html" in ran.err
    assert "data:image/png;base64," in Path("report.html").read_text("utf-8")


def test_choices(solve, server):
    server.script = "The answer is (B)."
    assert solve("--choice", "31", "--choice", "42").out.startswith("Answer: 42\n")


@pytest.mark.parametrize(
    ("name", "said", "value"),
    [("int", "1,200", 1200), ("bool", "Yes", True), ("date", "2021-03-04", "2021-03-04")],
)
def test_a_built_in_type(solve, server, name, said, value):
    server.script = f"The answer is {said}."
    assert json.loads(solve("--type", name, "--json").out)["value"] == value


def test_free_text_is_printed_once_and_whole(solve, server):
    server.script = "Sales rose until 2021.\n\nThen they fell."
    out = solve("--type", "text").out
    assert out.startswith("Answer: Sales rose until 2021.\n  \n  Then they fell.\nConfidence")
    assert out.count("Sales rose") == 1


@pytest.mark.parametrize("name", ["table.json", "table.py:Table"])
def test_a_record_is_shown_with_its_doubtful_fields(solve, server, name):
    write_config(Path(), server, '[strategy]\nname = "vote"\nsamples = 6')
    code = "import pydantic\nclass Table(pydantic.BaseModel):\n    rows: list[dict[str, int]]"
    Path("table.py").write_text(code)
    schema = {"type": "object", "properties": {"rows": {"type": "array"}}}
    Path("table.json").write_text(json.dumps(schema, indent=1), "utf-8-sig", newline="\r\n")
    rows = [[{"year": 2020, "sold": 31}, {"year": 2021, "sold": n}] for n in (58, 58, 53) * 2]
    server.script = [json.dumps({"rows": one}) for one in rows]

    lines = solve("--type", name).out.splitlines()

    assert lines[:3] == ["Answer: {", '    "rows": [', '      {"year": 2020, "sold": 31},']
    assert [one for one in lines if "Doubtful" in one] == ["Doubtful: rows.1.sold = 58 (57%)"]
    assert solve("--type", name, "--json", "--report", "report.html").code == 0


def test_models_replace_the_agents_of_the_config(solve, server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "test")
    assert solve("--model", "openai:one", "--model", "openai:two").code == 0
    assert {seen.body["model"] for seen in server.requests} == {"one", "two"}


def test_a_cache_makes_the_second_run_free(solve):
    first, second = (json.loads(solve("--json", "--cache", "kept").out) for _ in range(2))
    assert (first.pop("usage")["requests"], second.pop("usage")["requests"]) == (1, 0)
    assert first == second


def test_budget_flags_add_to_the_configured_budget(solve, server, tmp_path):
    write_config(tmp_path, server, "[budget]\nsamples = 4")
    assert json.loads(solve("--json", "--max-seconds", "60").out)["usage"]["samples"] == 4
    assert "limit on samples" in solve("--max-samples", "2").out
    assert server.requests[-1].n == 1  # the other sample is the short call


def test_a_web_url_is_fetched(solve, server, chart):
    server.script = lambda seen: Raw(200, chart) if seen.path == "/c.png" else helpful(seen)
    assert solve(image=f"{server.root}/c.png").code == 0
    assert server.requests[-1].images == [chart]


def test_several_images_keep_their_order_and_one_may_be_piped(solve, server, chart, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(one_bar())))
    assert solve(image="chart.png -").code == 0
    assert server.requests[-1].images == [chart, one_bar()]


@pytest.mark.parametrize(("image", "message"), [("-", "none was piped"), ("- -", "only once")])
def test_standard_input_must_hold_one_image(solve, monkeypatch, image, message):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO()))
    ran = solve(image=image)
    assert ran.code == 2
    assert message in ran.err


@pytest.mark.parametrize(
    ("flags", "changes", "message"),
    [
        ([], {"image": "missing.png"}, "no such file"),
        ([], {"question": __file__}, "The question is missing"),
        ([], {"question": " "}, "The question must be text"),
        ([], {"strategy": "guess"}, "Unknown strategy 'guess'"),
        (["--config", "missing.toml"], {}, "Cannot read the config"),
        (["--type", "integer"], {}, "Unknown type 'integer'"),
        (["--type", "missing.json"], {}, "Cannot read the schema"),
        (["--type", "json:Missing"], {}, "defines no `Missing`"),
        (["--max-usd", "0"], {}, "`usd`"),
        (["--model", "nobody\x1b[2J"], {}, "Unknown provider"),
    ],
)
def test_bad_input_gets_a_plain_message(solve, server, flags, changes, message):
    ran = solve("--json", *flags, **changes)
    assert (ran.code, ran.out, server.count) == (2, "", 0)
    assert ran.err.startswith("Error: ")
    assert message in ran.err
    assert "\x1b" not in ran.err


def test_without_a_model_the_choices_are_shown(solve, monkeypatch):
    monkeypatch.delenv("ASYNCTREE_CONFIG")
    assert "asynctree[local]" in solve().err


def test_a_search_with_no_answer_still_gets_its_report(solve, server):
    server.script = "I cannot help with that."
    ran = solve("--json", "--report", "new/report.html")
    assert (ran.code, ran.out) == (1, "")
    assert ran.err.startswith("No answer: ")
    assert "No answer: " in Path("new/report.html").read_text("utf-8")


def test_a_report_that_cannot_be_written_loses_nothing(solve, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    ran = solve("--json", "--report", "chart.png/report.html")
    assert (ran.code, json.loads(ran.out)["answer"]) == (1, "42")
    assert "Cannot write chart.png" in ran.err
    assert QUESTION in Path(re.search("is in (.*) instead", ran.err)[1]).read_text("utf-8")


def test_verbose_logs_steps_and_retries_but_no_key_or_image(solve, server, monkeypatch):
    monkeypatch.setenv("VLLM_API_KEY", "sk-very-secret")
    server.script = lambda seen: helpful(seen) if seen.number else error(500, "Out of memory")
    log = solve("--verbose", strategy="best-of-n").err
    for line in ("Out of memory", "node 1 under 0", "node 1 scored 0.90", "leading: '42'"):
        assert line in log
    assert "very-secret" not in log
    assert "base64" not in log
    assert not logging.getLogger("asynctree").isEnabledFor(logging.DEBUG)


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_hostile_text_stays_text(solve, server, flags):
    server.script = f"{HOSTILE} \ud800\nThe answer is {HOSTILE}"
    ran = solve("--verbose", "--report", "report.html", *flags, question=HOSTILE)
    assert ran.code == 0
    assert "[/red][bold]x" in ran.out
    assert not re.search("[\x1b\x07\x9b\u202e]", ran.out + ran.err)


def test_an_answer_survives_a_narrow_encoding(server):
    server.script = "The answer is 東京."
    ran = subprocess.run(
        command("--strategy", "cot"),
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
        capture_output=True,
        check=True,
    )
    assert ran.stdout.startswith(rb"Answer: \u6771\u4eac")


def command(*flags):
    return [sys.executable, "-m", "asynctree", "solve", "chart.png", QUESTION, *flags]


class Terminal:
    """A command on a pseudo-terminal of 100 by 20."""

    def __init__(self, command):
        self._screen, device = os.openpty()
        os.set_blocking(self._screen, False)
        self._written = b""
        env = os.environ | {"TERM": "xterm", "COLUMNS": "100", "LINES": "20"}
        self.process = subprocess.Popen(command, stdout=device, stderr=device, env=env)
        os.close(device)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._screen)

    def raw(self):
        try:
            while chunk := os.read(self._screen, 65536):
                self._written += chunk
        except OSError:
            pass  # nothing more for now, or the command has ended
        return self._written.decode(errors="replace")

    def text(self):
        return re.sub(r"\x1b\[[\d;?]*[A-Za-z]|\r", "", self.raw())

    def wait(self):
        until(lambda: self.raw() and self.process.poll() is not None)
        return self.process.returncode

    def has_cursor(self):
        return self.raw().rfind("\x1b[?25h") > self.raw().rfind("\x1b[?25l") >= 0


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
class TestOnATerminal:
    def test_the_tree_grows_and_ctrl_c_gives_the_best_so_far(self, server, tmp_path):
        write_config(tmp_path, server, '[strategy]\nname = "best-of-n"\nsamples = 40')
        server.script = Stall([f"{n} {HOSTILE} {'w' * 200}. The answer is 42." for n in range(40)])
        with Terminal(command("--report", "report.html")) as terminal:
            until(lambda: re.search("(?s)Leading: 42.*so far", terminal.text()))
            frame = terminal.text().partition("Leading: 42")[0].rpartition(QUESTION)[2]
            terminal.process.send_signal(signal.SIGINT)
            assert terminal.wait() == 130
            rows = frame.splitlines()
            assert len(rows) < 20
            assert max(map(len, rows)) <= 100
            assert re.search(r"└ 39 \[/red\]\[bold\]x .* → 42", frame)
            assert "40 nodes" in terminal.text()
            assert re.search(r"Answer +42 *\nConfidence +98%", terminal.text())
            assert "was stopped early" in terminal.text()
            assert not re.search("\x1b\\[2J|[\x07\x9b\u202e]", terminal.raw())
            assert terminal.has_cursor()
        assert Path("report.html").exists()

    def test_a_second_ctrl_c_does_not_wait_for_threads(self, server):
        server.script = stall = Stall()
        busy = "import threading; threading.Thread(target=threading.Event().wait).start()"
        hasty = "import asynctree.search._runner as runner; runner._SECONDS_AFTER_A_STOP = 0.1"
        program = f"{busy}; {hasty}; from asynctree._cli import main; main()"
        with Terminal([sys.executable, "-c", program, "solve", "chart.png", QUESTION]) as terminal:
            until(lambda: terminal.raw() and stall.waiting)
            terminal.process.send_signal(signal.SIGINT)
            until(lambda: "the search was stopped" in terminal.text())
            assert terminal.process.poll() is None
            terminal.process.send_signal(signal.SIGINT)
            assert terminal.wait() == 130
            assert "Traceback" not in terminal.text()
            assert terminal.has_cursor()
