"""Model calls in fixtures, of every scope, whichever tests run."""

import asyncio
import shutil
import subprocess
import sys

import pytest

from asynctree import Solver, solve
from tests.calls.test_cache import DOT
from tests.support.server import Server
from tests.testing.test_plugin import ONLY_OURS, RECORD

pytest_plugins = ["pytester"]

ASK = """
import asyncio, pytest
from asynctree import Agent, solve

async def aask(question):
    model = Agent(model="compatible:test", base_url={url!r})
    return (await solve({image}, question, model=model, strategy="direct")).answer

def ask(question):
    return asyncio.run(aask(question))
"""

CONFTEST = """
@pytest.fixture(scope="session", autouse=True)
def for_session():
    yield ask("Session?")
    ask("Session over?")
"""

EVERY_SCOPE = """
import pytest_asyncio

def setup_module(): ask("Set up?")

@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def for_module():
    yield await aask("Module?")
    await aask("Module over?")

@pytest.fixture(scope="module", params=["a", "b"])
def case(request): return request.param

@pytest.fixture(scope="class")
def for_class(request, case):
    request.addfinalizer(lambda: ask(f"Class {case} over?"))
    return ask(f"Class {case}?")

@pytest.fixture(autouse=True)
def everywhere(): ask("Autouse?")

@pytest.fixture
def earlier():
    yield ask("Earlier?")
    ask("Earlier over?")

def test_first(earlier, for_module, for_session, asynctree_replay):
    ask(f"{earlier} {for_module} {for_session}?")

class TestBoth:
    def test_one(self, for_class, for_module, asynctree_replay): ask(f"{for_class} {for_module}?")
    def test_two(self, for_class, asynctree_replay): ask(f"{for_class}?")
"""

SHARED = """
@pytest.fixture(scope="module")
def shared(): return ask("Shared?")
"""


@pytest.fixture
def server(monkeypatch):
    """No two of its replies are the same."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    with Server(lambda seen: f"The answer is {seen.number}.") as server:
        yield server


@pytest.fixture
def write(pytester, server):
    def write(**files):
        prelude = ASK.format(url=server.url, image=DOT)
        pytester.makepyfile(**{name: prelude + text for name, text in files.items()})

    return write


@pytest.fixture
def run(pytester, server):
    """Run pytest, check its outcomes, and give the questions that reached the server."""
    # pytester unloads whatever a run imports, so load the adapter first.
    asyncio.run(solve(DOT, "Warm?", model=server.agent(), strategy="direct"))

    def run(*flags, **outcomes):
        before = len(server.requests)
        plugins = [*ONLY_OURS, "-p", "pytest_asyncio.plugin"]
        scope = "asyncio_default_fixture_loop_scope=function"
        result = pytester.runpytest_inprocess(*plugins, "-o", scope, "--assert=plain", *flags)
        result.assert_outcomes(**outcomes)
        assert Solver._override is None
        return [one.text.split("Question: ")[1].split("?")[0] for one in server.requests[before:]]

    return run


def test_every_fixture_replays_in_any_subset_and_order(write, run):
    write(conftest=CONFTEST, test_app=EVERY_SCOPE)
    assert not run(errors=5)
    assert {"Session over", "Module over", "Class b over", "Earlier over", "Set up"} < set(
        run(RECORD, passed=5)
    )
    assert not run(RECORD, "-k", "test_two and b]", passed=1)  # and it drops nothing
    assert not run(passed=5)
    assert not run("test_app.py::TestBoth::test_one[a]", "test_app.py::test_first", passed=2)


def test_a_shared_fixture_has_a_file_only_if_it_asks(write, run, pytester):
    write(conftest=CONFTEST, test_app=EVERY_SCOPE)
    run(RECORD, passed=5)
    files = pytester.path.glob("recordings/*/fixture.[fTc]*")
    assert sorted(f"{file.parent.name}/{file.name}" for file in files) == [
        "conftest/fixture.for_session.jsonl",
        "test_app/fixture.TestBoth.for_class.jsonl",
        "test_app/fixture.for_module.jsonl",
    ]


def test_other_tests_and_their_own_fixtures_stay_live(write, run):
    tests = """
@pytest.fixture(scope="module")
def own():
    yield ask("Own?")
    ask("Own over?")

def test_live(shared, own): ask("Live?")
def test_replayed(shared, asynctree_replay): ask(f"{shared}?")
"""
    write(test_app=SHARED + tests)
    run(RECORD, passed=2)
    assert run(passed=2) == ["Own", "Live", "Own over"]
    assert run("-k", "test_live", passed=1) == ["Shared", "Own", "Live", "Own over"]


def test_a_teardown_that_a_factory_adds_later_replays(write, run):
    tests = """
@pytest.fixture(scope="module")
def make(request): return lambda: request.addfinalizer(lambda: ask("Over?"))
def test_it(make, asynctree_replay): make()
"""
    write(test_app=tests)
    assert run(RECORD, passed=1) == ["Over"]
    assert not run(passed=1)


def test_a_fixture_that_the_replay_test_overrides_stays_live(write, run):
    override = "@pytest.fixture\ndef shared(): pass\ndef test_it(shared, asynctree_replay): pass"
    session = SHARED.replace("module", "session")
    write(conftest=session, test_a="def test_it(shared): pass", test_b=override)
    assert run(passed=2) == ["Shared"]


@pytest.mark.parametrize("body", ["swallow(); yield", "yield; swallow()"])
def test_a_miss_that_a_fixture_swallows_still_fails(write, run, body):
    tests = f"""
def swallow():
    try: ask("Hidden?")
    except Exception: pass

@pytest.fixture(scope="module")
def shared(): {body}

def test_it(shared, asynctree_replay): pass
"""
    write(test_app=tests)
    assert not run(passed=1, errors=1)


def test_a_fixture_that_was_recorded_with_its_test_still_replays(write, run, pytester):
    tests = "def test_it(asynctree_replay, request): request.getfixturevalue('shared')"
    write(test_app=SHARED + tests)
    assert run(RECORD, passed=1) == ["Shared"]
    folder = pytester.path / "recordings/test_app"
    shutil.move(folder / "fixture.shared.jsonl", folder / "test_it.jsonl")
    assert not run(passed=1)


def test_a_test_may_ask_for_replay_as_it_runs(write, run):
    write(test_app="def test_it(request): request.getfixturevalue('asynctree_replay'); ask('A?')")
    assert run(RECORD, passed=1) == ["A"]
    assert not run(passed=1)


def test_parallel_workers_record_the_same_replies_for_a_fixture(write, run, pytester, server):
    tests = """
import pathlib, time

@pytest.fixture(scope="module")
def together(worker_id):
    ask(f"Is {worker_id} warm?")
    pathlib.Path(f"{worker_id}.ready").touch()
    while len(list(pathlib.Path().glob("*.ready"))) < 2: time.sleep(0.01)

@pytest.fixture(scope="module")
def shared(together): return ask("Shared?")

@pytest.mark.parametrize("case", [1, 2])
def test_it(case, shared, asynctree_replay): pass
"""
    write(test_app=tests)
    server.latency = 0.3
    flags = [*ONLY_OURS, "-p", "xdist.plugin", "-n2", RECORD]
    pytester.runpytest_subprocess(*flags, timeout=60).assert_outcomes(passed=2)
    assert sum("Shared?" in one.text for one in server.requests) == 1


def test_a_run_without_the_fixture_loads_no_engine(tmp_path):
    tests = """
import sys, pytest
@pytest.fixture(scope="module")
def shared(): pass
def test_it(shared):
    assert "asynctree._pytest_plugin" in sys.modules and "asynctree._solver" not in sys.modules
"""
    (tmp_path / "test_app.py").write_text(tests)
    done = subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stdout
