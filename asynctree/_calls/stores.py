"""Where recordings live: a diskcache folder, or a JSON Lines file.

An entry is a JSON object with a format `version`, a `key`, and one of `sample`, `observation` and
`journal`. A key is `id@endpoint`. A file drops the endpoint, so it replays wherever a server was.
Everything here blocks.
"""

import errno
import json
import os
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

import diskcache

from ..errors import ConfigError

VERSION = 1
KINDS = ("sample", "observation", "journal")

Entry = dict[str, Any]

_OPENING = '{"version": '
_CONFLICT_MARKERS = ("<<<<<<<", "|||||||", "=======", ">>>>>>>")
_file_lock = threading.Lock()  # several solvers may record to one file


class Store(Protocol):
    def get(self, key: str) -> Entry | None: ...

    def entries(self) -> Iterator[Entry]:
        """Oldest first."""
        ...

    def put(self, key: str, entry: Entry) -> None: ...

    def add(self, key: str, entry: Entry) -> Entry:
        """Store the entry unless another was first, and return the one that is kept."""
        ...

    def remove(self, keys: Iterable[str]) -> None: ...

    def close(self) -> None: ...


class _TextOnly(diskcache.Disk):  # type: ignore[misc]
    """Keeps all text in the database, where a write is atomic."""

    def store(self, value: str, read: bool, key: object = None) -> tuple[int, int, None, str]:
        return 0, diskcache.core.MODE_RAW, None, value

    def remove(self, file_path: str) -> None:
        """We write no files, so a row that names one must not get it deleted."""


class FolderStore:
    """Safe to share between processes. Nothing is ever evicted.

    diskcache does the writing. Reading is plain SQL, because diskcache unpickles any row that
    asks for it, and cannot open a folder without writing to it.
    """

    def __init__(self, folder: Path, *, writable: bool) -> None:
        self._folder = folder
        if writable:
            self._cache = diskcache.Cache(folder, disk=_TextOnly, eviction_policy="none")
        self._writable = writable
        self._database = _connect(folder / diskcache.core.DBNAME)

    def get(self, key: str) -> Entry | None:
        rows = self._database.execute("SELECT value FROM Cache WHERE key = ?", [key]).fetchall()
        return _parse(rows[0][0], self._folder) if rows else None

    def entries(self) -> Iterator[Entry]:
        rows = self._database.execute("SELECT value FROM Cache ORDER BY rowid")
        return (_parse(text, self._folder) for (text,) in rows)

    def put(self, key: str, entry: Entry) -> None:
        self._cache.set(key, _dump(key, entry))

    def add(self, key: str, entry: Entry) -> Entry:
        return entry if self._cache.add(key, _dump(key, entry)) else self.get(key) or entry

    def remove(self, keys: Iterable[str]) -> None:
        with self._cache.transact():
            for key in keys:
                self._cache.delete(key)

    def close(self) -> None:
        self._database.close()
        if self._writable:
            self._cache.close()


class _FullFolder(FolderStore):
    """A folder on a disk with no room even for SQLite's locks. It gives what it can still read."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._writable = folder, False
        database = folder.absolute() / diskcache.core.DBNAME
        place = f"{database.as_uri()}?immutable=1" if database.exists() else ":memory:"
        self._database = sqlite3.connect(place, uri=True)

    def get(self, key: str) -> Entry | None:
        with suppress(sqlite3.Error):
            return super().get(key)
        return None

    @property
    def _cache(self) -> diskcache.Cache:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


class FileStore:
    """One entry a line: appended as calls finish, and sorted on closing so that it diffs well."""

    def __init__(self, path: Path, *, writable: bool) -> None:
        self._path = path
        self._entries = _read_lines(path)
        self._appending = False
        if writable:  # fail now, before a call is paid for
            with _unless_full():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.open("ab").close()

    def get(self, key: str) -> Entry | None:
        return self._entries.get(portable(key))

    def entries(self) -> Iterator[Entry]:
        return iter(self._entries.values())

    def put(self, key: str, entry: Entry) -> None:
        if not self._appending:
            self._rewrite()  # mend a half-written line, or an editor's encoding
        self._appending = False  # until this line is whole
        with _file_lock, self._path.open("ab") as file:
            file.write(f"{_dump(portable(key), entry)}\n".encode())
        self._appending = True
        self._entries[portable(key)] = entry

    def add(self, key: str, entry: Entry) -> Entry:
        if (kept := self.get(key)) is None:
            self.put(key, entry)
        return kept or entry

    def remove(self, keys: Iterable[str]) -> None:
        self._rewrite(without=keys)

    def close(self) -> None:
        if self._appending:
            self._rewrite()

    def _rewrite(self, without: Iterable[str] = ()) -> None:
        with _file_lock:
            self._entries = _read_lines(self._path)
            for key in without:
                self._entries.pop(key, None)
            target = self._path.resolve()
            draft = target.with_name(f"{target.name}.{os.getpid()}.tmp")
            try:
                draft.write_bytes(as_lines(self._entries.values()))
                draft.replace(target)
            finally:
                draft.unlink(missing_ok=True)


def open_folder(folder: Path, *, writable: bool) -> Store:
    """To a reader, a folder with no database is empty, and it stays so."""
    database = folder / diskcache.core.DBNAME
    if writable:
        with _unless_full():
            return FolderStore(folder, writable=True)
        return _FullFolder(folder)
    if database.exists():
        return FolderStore(folder, writable=False)
    return FileStore(database, writable=False)


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn trouble with the disk into an error that names the cache."""
    try:
        yield
    except (OSError, UnicodeError, sqlite3.Error, diskcache.Timeout) as error:
        cause = "another process keeps it locked" if isinstance(error, diskcache.Timeout) else error
        raise ConfigError(f"Cannot use the cache at {path}: {cause}") from None


@contextmanager
def _unless_full() -> Iterator[None]:
    """A full disk is no reason to give no answer. Each write then fails by itself."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
    except sqlite3.OperationalError as error:
        if not error.sqlite_errorname.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
            raise


def portable(key: str) -> str:
    """A key without its endpoint."""
    return key.partition("@")[0]


def as_lines(entries: Iterable[Entry]) -> bytes:
    """Entries as a file holds them."""
    lines = (f"{_dump(portable(entry['key']), entry)}\n" for entry in entries)
    return "".join(sorted(lines)).encode()


def _connect(database: Path) -> sqlite3.Connection:
    # Even a reader keeps its locks in files beside the database. Where there are none and it
    # cannot make them, SQLite must be told that nothing is being written.
    can_lock = os.access(database.parent, os.W_OK) or Path(f"{database}-shm").exists()
    mode = "mode=rw" if can_lock else "immutable=1"
    return sqlite3.connect(f"{database.absolute().as_uri()}?{mode}", timeout=60, uri=True)


def _read_lines(path: Path) -> dict[str, Entry]:
    data = path.read_bytes() if path.exists() else b""
    lines = data.decode(json.detect_encoding(data)).split("\n")  # PowerShell's `>` writes UTF-16
    if _cut_short(lines[-1]):
        lines.pop()
    entries = (_parse(x, f"{path}, line {n},") for n, x in enumerate(lines, 1) if x.strip())
    return {entry["key"]: entry for entry in entries}


def _cut_short(line: str) -> bool:
    """Whether this is the start of an entry whose writer was killed."""
    try:
        json.loads(line)
    except ValueError:
        return _OPENING.startswith(line[: len(_OPENING)])
    return False


def _dump(key: str, entry: Entry) -> str:
    rest = {name: value for name, value in entry.items() if name != "key"}
    return json.dumps({"version": VERSION, "key": key, **rest})


def _parse(text: object, place: object) -> Entry:
    if str(text).startswith(_CONFLICT_MARKERS):
        raise ConfigError(
            f"{place} is a merge conflict marker. Keep one side, or delete the file and record it."
        )
    try:
        entry: Entry = json.loads(str(text))
    except ValueError:
        entry = {}
    match entry:
        case {"version": int(version), "key": str()} if version > VERSION:
            raise ConfigError(f"{place} is in format {version}. Upgrade asynctree to read it.")
        case {"version": int(), "key": str()} if entry.keys() & KINDS:
            return entry
    raise ConfigError(f"{place} holds something that asynctree did not write, and will not load.")
