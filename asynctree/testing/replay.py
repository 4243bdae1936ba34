"""The recordings of a test and of a shared fixture, which stand in for every solver's cache."""

import re
import sqlite3
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from .._calls.recording import Cache, Recording, opened
from .._calls.stores import Entry, Store, explained, portable
from .._settings import digest
from .._solver import Solver
from ..errors import AsyncTreeError, ReplayMiss

_MAX_NAME = 80
_LOCK_SECONDS = 3600


class RecordingForTest(Recording):
    """Remembers which entries a test asked for, and whether any was missing.

    Args:
        source: The test's Python file, beside which its recordings are kept.
        name: The test's name, from which the file's is made.
        record: Whether to make the calls that are not yet recorded.
        remedy: What a `ReplayMiss` tells the user to do.
    """

    def __init__(self, source: Path, name: str, *, record: bool, remedy: str) -> None:
        self.path = source.parent / "recordings" / source.stem / f"{_file_name(name)}.jsonl"
        super().__init__(Cache(file=self.path, mode="record" if record else "replay"), remedy)
        self._asked: set[str] = set()
        self._miss: ReplayMiss | None = None
        self._outer: Recording | None = None

    @property
    def error(self) -> AsyncTreeError | None:
        """What went wrong, even if the app hid it from the test."""
        return self._miss or self.write_error

    @contextmanager
    def in_force(self) -> Iterator[None]:
        """Stand in for every solver's cache."""
        self._outer, Solver._override = Solver._override, self
        try:
            yield
        finally:
            Solver._override, self._outer = self._outer, None

    async def get(self, keys: Sequence[str]) -> dict[str, Entry]:
        self._asked.update(map(portable, keys))
        return await super().get(keys)

    async def miss(self, request: dict[str, Any]) -> ReplayMiss:
        self._miss = await super().miss(request)
        return self._miss

    def drop_stale(self) -> None:
        """After recording, remove the entries that the test no longer asks for."""
        if not self.replaying and self.path.exists():
            with opened(self._cache, writable=True) as store:
                store.remove({entry["key"] for entry in store.entries()} - self._asked)


class RecordingForFixture(RecordingForTest):
    """For a fixture that tests share. It only grows: tests that did not run may need the rest."""

    async def get(self, keys: Sequence[str]) -> dict[str, Entry]:
        found = await super().get(keys)
        # Version 0.1.0 kept these calls with the test, if that used `getfixturevalue`.
        if self.replaying and (outer := self._outer):
            async with outer:
                return await outer.get(keys) | found
        return found

    @contextmanager
    def _open(self) -> Iterator[Store]:
        """Parallel workers each set the fixture up. They take turns, to get the same replies."""
        with nullcontext() if self.replaying else _locked(self.path), super()._open() as store:
            yield store


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """SQLite's lock works on every system, and ends with its process."""
    lock = Path(tempfile.gettempdir(), f"asynctree-{digest(path)}.lock")
    with explained(lock), closing(sqlite3.connect(lock, timeout=_LOCK_SECONDS)) as database:
        database.execute("BEGIN EXCLUSIVE")
        yield


def _file_name(name: str) -> str:
    """A name that any file system takes, and keeps apart from every other test's."""
    safe = re.sub(r"[^A-Za-z0-9_.]+", "-", name)[:_MAX_NAME].rstrip("-.")
    return name if safe == name else f"{safe}-{digest(name)[:8]}"
