"""One test's recording: what it is called, and what becomes of it when the test has passed."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .._calls.recording import Cache, Recording, opened
from .._calls.stores import Entry, portable
from .._settings import digest
from .._solver import Solver
from ..errors import AsyncTreeError, ReplayMiss

_MAX_NAME = 80


class RecordingForTest(Recording):
    """Remembers which entries a test asked for, and whether any was missing.

    Args:
        folder: Where the recordings of the test's file are kept.
        name: The test's name, from which the file's is made.
        record: Whether to make the calls that are not yet recorded.
        remedy: What a `ReplayMiss` tells the user to do.
    """

    def __init__(self, folder: Path, name: str, *, record: bool, remedy: str) -> None:
        self.path = folder / f"{_file_name(name)}.jsonl"
        super().__init__(Cache(file=self.path, mode="record" if record else "replay"), remedy)
        self._asked: set[str] = set()
        self._miss: ReplayMiss | None = None

    @property
    def error(self) -> AsyncTreeError | None:
        """What went wrong, even if the app hid it from the test."""
        return self._miss or self.write_error

    @contextmanager
    def in_every_solver(self) -> Iterator[None]:
        before, Solver._override = Solver._override, self
        try:
            yield
        finally:
            Solver._override = before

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


def _file_name(name: str) -> str:
    """A name that any file system takes, and keeps apart from every other test's."""
    safe = re.sub(r"[^A-Za-z0-9_.]+", "-", name)[:_MAX_NAME].rstrip("-.")
    return name if safe == name else f"{safe}-{digest(name)[:8]}"
