"""The pytest plugin, as a user's own pytest run meets it."""

import base64
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from asynctree import Solver
from tests.calls.test_cache import DOT, VOTE, ask, read_only
from tests.cli.test_cache_cli import run as cache_command
from tests.support.server import RESET, Server

pytest_plugins = ["pytester"]

ROOT = Path(__file__).parents[2]
RECORD = "--asynctree-record"
ONLY_OURS = ["-p", "asynctree._pytest_plugin", "-p", "no:cacheprovider"]

APP = f"""
import asyncio, pytest
from asynctree import ReplayMiss, solve
from asynctree.testing import FakeProvider

pytestmark = pytest.mark.usefixtures("asynctree_replay")
model = FakeProvider("The answer is 42.")

def ask(question="How many?", **options):
    options = {{"model": model, "strategy": {VOTE}, **options}}
    return asyncio.run(solve({DOT}, question, **options))
"""


@pytest.fixture(autouse=True)
def no_other_plugins(monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")


@pytest.fixture
def run(pytester):
    """Write `test_app.py`, and run it in this process."""

    def run(tests, *flags):
        pytester.makepyfile(test_app=f"{APP}\n{tests}")
        return pytester.runpytest_inprocess(*ONLY_OURS, "--assert=plain", *flags)

    return run


@pytest.fixture
def recording(pytester):
    return pytester.path / "recordings" / "test_app" / "test_it.jsonl"


def pytest_process(folder, *flags, prefix=(), **environment):
    """The plugin comes from its entry point here."""
    command = [*prefix, sys.executable, "-m", "pytest", "-p", "asynctree", "-q", *flags]
    done = subprocess.run(
        command, cwd=folder, env=os.environ | environment, capture_output=True, text=True
    )
    assert "2 passed" in done.stdout, done.stdout + done.stderr


def test_the_documented_recipes_record_and_then_pass_with_the_server_gone(tmp_path):
    app = tmp_path / "app"
    app.mkdir()
    recipe = re.search(r"```python\n(.*?)```", (ROOT / "docs/testing.md").read_text(), re.DOTALL)
    (app / "test_app.py").write_text(recipe[1])
    for name in ("chart.png", "test_with_replay.py"):
        shutil.copy(ROOT / "cookbook" / name, app)

    model = {"ASYNCTREE_MODEL": "openai:test"}
    with Server("The answer is 2021.") as server:
        pytest_process(app, RECORD, **model, OPENAI_BASE_URL=server.url, OPENAI_API_KEY="sk-secret")
    assert server.requests

    text = (app / "recordings/test_app/test_best_year.jsonl").read_text()
    assert "Which year has the tallest bar?" in text and "The answer is 2021." in text
    image = base64.b64encode(server.requests[0].images[0]).decode()
    for private in ("sk-secret", "127.0.0.1", f":{server.port}", image[:24]):
        assert private not in text

    with read_only(app) as prefix:
        pytest_process(app, prefix=prefix, **model, OPENAI_BASE_URL=f"{server.root}/moved")


async def test_failures_are_recorded_without_their_host(tmp_path):
    with Server(lambda seen: RESET if seen.number else "42") as server:
        team = [server.agent(retries=0), server.agent(model="other", retries=0)]
        await ask(tmp_path / "calls.jsonl", model=team)
    text = (tmp_path / "calls.jsonl").read_text()
    assert "journal" in text
    assert "127.0.0.1" not in text and f":{server.port}" not in text


def test_a_miss_makes_no_call_and_says_how_to_record(run, recording):
    tests = """
@pytest.mark.parametrize("question", ["How many?"])
def test_it(question):
    ask(question, model=FakeProvider("42" if RECORDING else AssertionError("called")))
"""
    missed = run(f"RECORDING = False{tests}", "--tb=short")
    missed.assert_outcomes(failed=1)
    assert not recording.parent.exists()
    command = re.search(r"To record it, run: pytest (.*)", missed.stdout.str())[1]
    run(f"RECORDING = True{tests}", *shlex.split(command)).assert_outcomes(passed=1)
    run(f"RECORDING = False{tests}").assert_outcomes(passed=1)


def test_a_miss_that_the_app_swallows_still_fails(run):
    result = run("def test_it():\n    try: ask()\n    except Exception: pass")
    result.assert_outcomes(passed=1, errors=1)
    result.stdout.fnmatch_lines(["*has no record of this call*"])


def test_a_recording_that_cannot_be_written_fails(run):
    tests = """
def test_it(asynctree_replay):
    def block_the_file(request):
        asynctree_replay.unlink()
        asynctree_replay.mkdir()
        return "42"
    ask(model=FakeProvider(block_the_file), strategy="direct")
"""
    result = run(tests, RECORD)
    result.assert_outcomes(passed=1, errors=1)
    result.stdout.fnmatch_lines(["*The test passed, but: Cannot use the cache*"])


def test_recording_again_keeps_what_is_used_and_drops_the_rest(run, recording):
    run("def test_it(): ask('Kept?'); ask('Stale?')", RECORD).assert_outcomes(passed=1)
    before = recording.read_text().splitlines()
    assert len(before) == 6

    for ending in ("assert False", "pytest.skip()"):
        run(f"def test_it(): ask('Kept?'); {ending}", RECORD)
    run("def test_it(): ask('Kept?')").assert_outcomes(passed=1)
    assert recording.read_text().splitlines() == before

    run("def test_it(): ask('Kept?'); assert not model.requests", RECORD).assert_outcomes(passed=1)
    assert recording.read_text().splitlines() == [line for line in before if "Kept?" in line]


def test_recording_keeps_the_journal(run, recording):
    tests = """
from asynctree import ProviderError
def test_it():
    assert ask(model=FakeProvider(["42", "42", ProviderError("down")])).notes
"""
    run(tests, RECORD).assert_outcomes(passed=1)
    assert sum("journal" in json.loads(line) for line in recording.read_text().splitlines()) == 1
    run(tests).assert_outcomes(passed=1)


def test_every_test_gets_its_own_safely_named_file(run, recording):
    tests = """
@pytest.mark.parametrize("case", ["a", "A", "../../up", "a:b", "a?b", "é", "x" * 300, "x" * 301])
def test_it(case): ask()
class TestOne:
    def test_it(self): ask()
class TestTwo:
    def test_it(self): ask()
"""
    run(tests, RECORD).assert_outcomes(passed=10)
    names = {path.name.lower() for path in recording.parent.iterdir()}
    assert len(names) == 10 and "testone.test_it.jsonl" in names
    assert all(re.fullmatch(r"[a-z0-9_.-]{,100}", name) for name in names)
    run(tests).assert_outcomes(passed=10)


def test_the_apps_own_cache_is_set_aside_only_during_the_test(run, recording, pytester):
    run("def test_it(): ask(cache='own')", RECORD).assert_outcomes(passed=1)
    assert recording.exists() and not (pytester.path / "own").exists()
    assert Solver._override is None


def test_an_export_is_a_recording(run, recording):
    run("pytestmark = []\ndef test_it(): ask(cache='own')").assert_outcomes(passed=1)
    cache_command("export", "--cache", "own", "--out", recording)
    run("def test_it(): assert ask().usage.cached == 3").assert_outcomes(passed=1)
