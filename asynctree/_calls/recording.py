"""The cache's settings, and its store behind an async face."""

import asyncio
import difflib
import logging
import threading
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

import anyio
from pydantic import model_validator

from .._settings import Settings
from ..errors import ConfigError, ReplayMiss
from ..prompts import VERSION as PROMPTS_VERSION
from .stores import Entry, FileStore, Store, explained, open_folder

T = TypeVar("T")

log = logging.getLogger("asynctree")

_MAX_COMPARED = 20_000


class Cache(Settings):
    """Where calls are recorded: a folder, or a readable JSON Lines file.

    Attributes:
        dir: A folder, which processes can share.
        file: A JSON Lines file, in place of `dir`.
        mode: `record` reads, else calls and stores. `replay` never calls.
    """

    dir: Path = Path(".asynctree")
    file: Path | None = None
    mode: Literal["record", "replay"] = "record"

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, data: Any) -> Any:
        if isinstance(data, str | PathLike):
            return {"file" if Path(data).suffix == ".jsonl" else "dir": data}
        if isinstance(data, dict) and data.get("file") and data.get("dir"):
            raise ValueError("give `dir` or `file`, not both")
        return data

    @property
    def path(self) -> Path:
        return self.file or self.dir

    def within(self, folder: Path) -> Self:
        """These settings with a relative path taken from `folder`."""
        name = "file" if self.file else "dir"
        return self.model_copy(update={name: folder / self.path.expanduser()})


@contextmanager
def opened(cache: Cache, *, writable: bool = False) -> Iterator[Store]:
    """The store behind these settings. This blocks. Unless `writable`, it creates nothing."""
    open_store = FileStore if cache.file else open_folder
    with explained(cache.path), closing(open_store(cache.path, writable=writable)) as store:
        yield store


class _Session:
    """A store that opens on first use, and the one thread that does all its work."""

    def __init__(self, path: Path, open_store: Callable[[], AbstractContextManager[Store]]) -> None:
        self._path = path
        self._open_store = open_store
        self._thread = ThreadPoolExecutor(1, "asynctree-cache")
        self._stack = ExitStack()
        self._store: Store | None = None

    def submit(self, work: Callable[[Store], T]) -> Future[T]:
        return self._thread.submit(self._run, work)

    def close(self) -> Future[None]:
        closed = self._thread.submit(self._stack.close)
        self._thread.shutdown(wait=False)
        return closed

    def _run(self, work: Callable[[Store], T]) -> T:
        if not self._store:
            self._store = self._stack.enter_context(self._open_store())
        with explained(self._path):
            return work(self._store)


class Recording:
    """A store that is open while anyone is inside `async with`."""

    def __init__(
        self, cache: Cache, remedy: str = 'Run with mode = "record" to record it.'
    ) -> None:
        self.replaying = cache.mode == "replay"
        self.write_error: ConfigError | None = None
        """Why something was not stored. A reply that was paid for is used all the same."""
        self._cache = cache.within(Path.cwd())
        self._remedy = remedy
        self._session: _Session | None = None
        self._users = 0
        self._lock = threading.Lock()

    async def __aenter__(self) -> Self:
        with self._lock:
            self._users += 1
        return self

    async def __aexit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users or not self._session:
                return
            session, self._session = self._session, None
        await self._written(session.close())

    async def get(self, keys: Sequence[str]) -> dict[str, Entry]:
        found = self._submit(lambda store: {k: entry for k in keys if (entry := store.get(k))})
        return await asyncio.wrap_future(found)

    async def add(self, entries: dict[str, Entry]) -> dict[str, Entry]:
        """Store what was paid for. Returns what is kept, since another process may be first."""
        kept = self._submit(lambda store: {k: store.add(k, e) for k, e in entries.items()})
        return await self._written(kept) or entries

    async def put(self, key: str, entry: Entry) -> None:
        entry = {"prompts": PROMPTS_VERSION, **entry}
        await self._written(self._submit(lambda store: store.put(key, entry)))

    async def observe(
        self, key: str, request: dict[str, Any], perform: Callable[[], Awaitable[Any]]
    ) -> Any:
        """The JSON that some work gives, which is performed only if it is not yet recorded."""
        if not (found := await self.get([key])):
            if self.replaying:
                raise await self.miss(request)
            entry = {"prompts": PROMPTS_VERSION, "observation": await perform(), "request": request}
            found = await self.add({key: entry})
        return found[key]["observation"]

    async def journal(self, key: str, first_key: str) -> Entry | None:
        """A run's journal, or else the one that it had under version 1 of the prompts."""
        found = await self.get([key, first_key])
        if key in found:
            return found[key]
        # Those name no version. One that does is of another run, with today's prompts.
        return None if "prompts" in found.get(first_key, {}) else found.get(first_key)

    async def miss(self, request: dict[str, Any]) -> ReplayMiss:
        """An error that shows the request, and how the nearest recorded one differs."""
        nearest = await asyncio.wrap_future(self._submit(lambda store: _nearest(store, request)))
        shown = "\n".join(f"  {line}" for line in _lines(request))
        return ReplayMiss(
            f"{self._cache.path} has no record of this call:\n{shown}\n{nearest}\n{self._remedy}"
        )

    def _open(self) -> AbstractContextManager[Store]:
        return opened(self._cache, writable=not self.replaying)

    def _submit(self, work: Callable[[Store], T]) -> Future[T]:
        with self._lock:
            self._session = self._session or _Session(self._cache.path, self._open)
            return self._session.submit(work)

    async def _written(self, write: Future[T]) -> T | None:
        """Wait for a write, which goes ahead even if the caller is cancelled."""
        try:
            with anyio.CancelScope(shield=True):
                return await asyncio.shield(asyncio.wrap_future(write))
        except ConfigError as error:
            if not self.write_error:
                log.warning("%s. Replies are still used, but may not be recorded.", error)
            self.write_error = error
        return None


def _lines(request: dict[str, Any]) -> list[str]:
    settings = [f"{name}: {value}" for name, value in request.items() if name != "prompt"]
    return [*settings, *"\n".join(request.get("prompt", ())).splitlines()]


def _nearest(store: Store, request: dict[str, Any]) -> str:
    wanted = _lines(request)
    recorded = (entry for entry in islice(store.entries(), _MAX_COMPARED) if "request" in entry)
    nearest = min(recorded, key=lambda e: len({*wanted} ^ {*_lines(e["request"])}), default=None)
    if not nearest:
        return "Nothing is recorded there."
    diff = difflib.unified_diff(_lines(nearest["request"]), wanted, n=0, lineterm="")
    changes = [f"  {line}" for line in list(diff)[2:] if not line.startswith("@@")]
    if (version := nearest.get("prompts")) != PROMPTS_VERSION:
        changes.append(f"  It was recorded with prompts version {version}, not {PROMPTS_VERSION}.")
    if not changes:
        return "The same call is recorded for another endpoint. Set `cache_id` if it moved."
    return "\n".join(["The nearest recorded call (-) differs from this one (+):", *changes])
