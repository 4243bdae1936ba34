"""The pytest plugin: record a test's model calls once, and replay them from then on.

A test's recording covers the test and its function-scoped fixtures. A fixture of a wider scope has
one of its own, since any of its tests may be the one that sets it up or tears it down.
"""

from __future__ import annotations

import inspect
import os
import shlex
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:  # every pytest run loads this module, so the engine is imported late
    from .testing.replay import RecordingForFixture, RecordingForTest

_FLAG = "--asynctree-record"
_FIXTURE = "asynctree_replay"
_PASSED = pytest.StashKey[bool]()
_RECORDING = pytest.StashKey["RecordingForTest"]()
_REPLAYED = pytest.StashKey[set[tuple[object, object]]]()
"""Each fixture that a replay test uses, paired with each node that holds that test."""


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("asynctree").addoption(
        _FLAG,
        action="store_true",
        help="make the model calls that asynctree_replay lacks, and drop those no longer made",
    )


@pytest.fixture
def asynctree_replay(request: pytest.FixtureRequest) -> Path:
    """Replay the model calls of this test and its fixtures. Gives the path of the test's file.

    Record them with --asynctree-record.
    """
    return _start_test(request.node).path


def pytest_collection_finish(session: pytest.Session) -> None:
    replayed = session.stash[_REPLAYED] = set()
    for test in session.items:
        if _FIXTURE in getattr(test, "fixturenames", ()):
            for fixture in _fixtures_of(test):
                replayed.update((fixture, node) for node in test.listchain())


@pytest.hookimpl(wrapper=True, tryfirst=True)  # before async plugins swap the fixture's function
def pytest_fixture_setup(
    fixturedef: pytest.FixtureDef[Any], request: pytest.FixtureRequest
) -> Generator[None, object, object]:
    in_replay_test = _FIXTURE in request.fixturenames
    if request.scope == "function":
        if in_replay_test:
            _start_test(request.node)
    elif in_replay_test or (fixturedef, request.node) in request.session.stash.get(_REPLAYED, ()):
        return (yield from _replay_fixture(_fixture_recording(fixturedef, request), request))
    return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.when == "call":
        item.stash[_PASSED] = report.passed
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item: pytest.Item) -> Generator[None, None, None]:
    recording = item.stash.get(_RECORDING, None)
    yield
    # A test that ended early, or whose teardown did, may need what it did not reach.
    if recording and item.stash.get(_PASSED, False):
        if recording.error:
            pytest.fail(f"The test passed, but: {recording.error}", pytrace=False)
        recording.drop_stale()


def _start_test(test: pytest.Item) -> RecordingForTest:
    """Its recording, which is in force from now until its last fixture is torn down."""
    from .testing.replay import RecordingForTest

    if _RECORDING in test.stash:
        return test.stash[_RECORDING]
    names = [*_classes(test), test.name]
    target = "::".join([os.path.relpath(test.path, test.config.invocation_params.dir), *names])
    recording = test.stash[_RECORDING] = RecordingForTest(
        test.path,
        ".".join(names),
        record=test.config.getoption(_FLAG),
        remedy=f"To record it, run: pytest {_FLAG} {shlex.quote(target)}",
    )
    ending = ExitStack()
    ending.enter_context(recording.in_force())
    ending.callback(test.stash.__delitem__, _RECORDING)  # a plugin may run the test again
    test.addfinalizer(ending.close)
    return recording


def _replay_fixture(
    recording: RecordingForFixture, request: pytest.FixtureRequest
) -> Generator[None, object, object]:
    """Put a recording in force for a fixture's setup, and again for its teardown."""
    add_finalizer, is_set_up = request.addfinalizer, False

    def tear_down(finalizer: Callable[[], object]) -> None:
        with recording.in_force():
            finalizer()

    def check() -> None:
        if is_set_up and recording.error:
            pytest.fail(f"In the fixture {request.fixturename}: {recording.error}", pytrace=False)

    add_finalizer(check)  # the first to be added runs last
    # No hook surrounds a fixture's teardown, and a factory can add to it at any time.
    vars(request)["addfinalizer"] = lambda finalizer: add_finalizer(partial(tear_down, finalizer))
    with recording.in_force():
        value = yield
    is_set_up = True
    return value


def _fixture_recording(
    fixture: pytest.FixtureDef[Any], request: pytest.FixtureRequest
) -> RecordingForFixture:
    from .testing.replay import RecordingForFixture

    in_one_module = request.scope in ("class", "module")
    return RecordingForFixture(
        request.node.path if in_one_module else _home(fixture, request.config.rootpath),
        ".".join(["fixture", *_classes(request.node), fixture.argname]),
        record=request.config.getoption(_FLAG),
        remedy=f"To record it, run the same tests with {_FLAG}",
    )


def _home(fixture: pytest.FixtureDef[Any], root: Path) -> Path:
    """The file that defines a fixture. One that was installed counts as the project's own."""
    names = getattr(inspect.unwrap(fixture.func), "__globals__", {})
    file = Path(names.get("__file__", ""))
    is_installed = not file.is_absolute() or {"site-packages", "dist-packages"} & set(file.parts)
    return root / "conftest.py" if is_installed else file


def _fixtures_of(test: Any) -> Iterator[pytest.FixtureDef[Any]]:
    for name, definitions in test._fixtureinfo.name2fixturedefs.items():
        for fixture in reversed(definitions):
            yield fixture
            if name not in fixture.argnames:  # it does not use the one that it overrides
                break


def _classes(node: pytest.Item | pytest.Collector) -> list[str]:
    return [one.name for one in node.listchain() if isinstance(one, pytest.Class)]
