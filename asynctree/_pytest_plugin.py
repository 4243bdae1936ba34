"""The pytest plugin: record a test's model calls once, and replay them from then on."""

import os
import shlex
from collections.abc import Generator, Iterator
from pathlib import Path

import pytest

_FLAG = "--asynctree-record"
_PASSED = pytest.StashKey[bool]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("asynctree").addoption(
        _FLAG,
        action="store_true",
        help="make the model calls that asynctree_replay lacks, and drop those no longer made",
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.when == "call":
        item.stash[_PASSED] = report.passed
    return report


@pytest.fixture
def asynctree_replay(request: pytest.FixtureRequest) -> Iterator[Path]:
    """Replay this test's model calls from a file, whose path it gives.

    Record them with --asynctree-record.
    """
    # Imported late, because every pytest run loads this module.
    from .testing.replay import RecordingForTest

    test = request.node
    names = [node.name for node in test.listchain() if isinstance(node, pytest.Class | pytest.Item)]
    target = "::".join([os.path.relpath(test.path, request.config.invocation_params.dir), *names])
    recording = RecordingForTest(
        test.path.parent / "recordings" / test.path.stem,
        ".".join(names),
        record=request.config.getoption(_FLAG),
        remedy=f"To record it, run: pytest {_FLAG} {shlex.quote(target)}",
    )
    with recording.in_every_solver():
        yield recording.path
    if test.stash.get(_PASSED, False):  # a test that ended early may need what it did not reach
        if recording.error:
            pytest.fail(f"The test passed, but: {recording.error}", pytrace=False)
        recording.drop_stale()
