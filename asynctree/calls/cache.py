"""The cache's settings, and its store behind an async face."""

import asyncio
import difflib
import heapq
import sqlite3
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

import anyio
from pydantic import model_validator

from .. import prompts
from ..errors import ConfigError, ReplayMiss
from ..settings import Settings
from .stores import Entry, FileStore, FolderStore, Store

T = TypeVar("T")

_MAX_COMPARED = 20_000


class Cache(Settings):
    """Where calls are recorded: a folder, or a readable JSON Lines file."""

    dir: Path = Path(".asynctree")
    file: Path | None = None
    mode: Literal["record", "replay"] = "record"
    """`record` reads, else calls and stores. `replay` never calls."""

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, data: Any) -> Any:
        if isinstance(data, str | PathLike):
            return {"file" if Path(data).suffix == ".jsonl" else "dir": data}
        if isinstance(data, dict) and data.get("file") and data.get("dir"):
            raise ValueError("give `dir` or `file`, not both")
        return data

    def within(self, folder: Path) -> Self:
        """These settings with a relative path taken from `folder`."""
        name = "file" if self.file else "dir"
        return self.model_copy(update={name: folder / getattr(self, name).expanduser()})


class Recording:
    """A store that is open while anyone is inside `async with`. One thread does all its work."""

    def __init__(
        self, cache: Cache, remedy: str = 'Run with mode = "record" to record it.'
    ) -> None:
        self.replaying = cache.mode == "replay"
        self._cache = cache.within(Path.cwd())
        self._path = self._cache.file or self._cache.dir
        self._remedy = remedy
        self._thread = ThreadPoolExecutor(1, "asynctree-cache")
        self._store: Store | None = None
        self._users = 0
        self._lock = threading.Lock()

    async def __aenter__(self) -> Self:
        with self._lock:
            self._users += 1
        return self

    async def __aexit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            last = not self._users
        if last:
            with anyio.CancelScope(shield=True):
                await asyncio.shield(asyncio.wrap_future(self._thread.submit(self._close)))

    async def get(self, keys: Sequence[str]) -> dict[str, Entry]:
        return await self._use(lambda store: {k: entry for k in keys if (entry := store.get(k))})

    async def add(self, entries: dict[str, Entry]) -> dict[str, Entry]:
        """Store what was paid for, even if the caller is cancelled. Returns what is kept."""
        with anyio.CancelScope(shield=True):
            return await self._use(lambda store: {k: store.add(k, e) for k, e in entries.items()})

    async def put(self, key: str, entry: Entry) -> None:
        await self._use(lambda store: store.put(key, entry))

    async def miss(self, request: dict[str, Any]) -> ReplayMiss:
        """An error that shows the request, and how the nearest recorded one differs."""
        nearest = await self._use(lambda store: _nearest(store, request))
        shown = "\n".join(f"  {line}" for line in _lines(request))
        return ReplayMiss(
            f"{self._path} has no record of this call:\n{shown}\n{nearest}\n{self._remedy}"
        )

    async def _use(self, work: Callable[[Store], T]) -> T:
        return await asyncio.wrap_future(self._thread.submit(self._run, work))

    def _run(self, work: Callable[[Store], T]) -> T:
        try:
            self._store = self._store or self._open()
            return work(self._store)
        except (OSError, UnicodeError, sqlite3.Error) as error:
            raise ConfigError(f"Cannot use the cache at {self._path}: {error}") from None

    def _open(self) -> Store:
        if self._cache.file or (self.replaying and not self._path.exists()):
            return FileStore(self._path)  # which reads as empty, and creates nothing
        return FolderStore(self._path)

    def _close(self) -> None:
        if self._store:
            self._store.close()
            self._store = None


def _lines(request: dict[str, Any]) -> list[str]:
    settings = [f"{name}: {value}" for name, value in request.items() if name != "prompt"]
    return [*settings, *"\n".join(request.get("prompt", ())).splitlines()]


def _nearest(store: Store, request: dict[str, Any]) -> str:
    wanted = _lines(request)
    recorded = (entry for entry in islice(store.entries(), _MAX_COMPARED) if "request" in entry)
    nearest = heapq.nsmallest(1, recorded, lambda e: len({*wanted} ^ {*_lines(e["request"])}))
    if not nearest:
        return "Nothing is recorded there."
    diff = difflib.unified_diff(_lines(nearest[0]["request"]), wanted, n=0, lineterm="")
    changes = [f"  {line}" for line in list(diff)[2:] if not line.startswith("@@")]
    if (version := nearest[0].get("prompts")) != prompts.VERSION:
        changes.append(f"  It was recorded with prompts version {version}, not {prompts.VERSION}.")
    if not changes:
        return "The same call is recorded for another endpoint. Set `cache_id` if it moved."
    return "\n".join(["The nearest recorded call (-) differs from this one (+):", *changes])
