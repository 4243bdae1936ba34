"""Where recordings live: a diskcache folder, or a JSON Lines file.

An entry is a JSON object with a format `version`, a `key`, and one of `sample`, `observation` and
`journal`. A key is `id@endpoint`. A file drops the endpoint, so it replays wherever a server was.
All methods block.
"""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Protocol

import diskcache

from ..errors import ConfigError

VERSION = 1

Entry = dict[str, Any]


class Store(Protocol):
    def get(self, key: str) -> Entry | None: ...

    def put(self, key: str, entry: Entry) -> None: ...

    def add(self, key: str, entry: Entry) -> Entry:
        """Store the entry unless another process was first, and return the one that is kept."""
        ...

    def entries(self) -> Iterator[Entry]: ...

    def close(self) -> None: ...


class _TextOnly(diskcache.Disk):  # type: ignore[misc]
    """Keeps text in the database, and never unpickles a row or follows it to a file."""

    def get(self, key: object, raw: bool) -> object:
        return _only_text(key, raw)

    def store(self, value: str, read: bool, key: object = None) -> tuple[int, int, None, str]:
        return 0, diskcache.core.MODE_RAW, None, value

    def fetch(self, mode: int, filename: object, value: object, read: bool) -> object:
        return _only_text(value, mode == diskcache.core.MODE_RAW)

    def remove(self, file_path: str) -> None:
        """We write no files, so a row that names one must not get it deleted."""


class FolderStore:
    """Safe to share between processes. Nothing is ever evicted."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._cache = diskcache.Cache(str(folder), disk=_TextOnly, eviction_policy="none")

    def get(self, key: str) -> Entry | None:
        text = self._cache.get(key, retry=True)
        return None if text is None else _parse(text, self._folder)

    def put(self, key: str, entry: Entry) -> None:
        self._cache.set(key, _dump(key, entry), retry=True)

    def add(self, key: str, entry: Entry) -> Entry:
        added = self._cache.add(key, _dump(key, entry), retry=True)
        return entry if added else self.get(key) or entry

    def entries(self) -> Iterator[Entry]:
        return filter(None, map(self.get, self._cache))

    def clear(self) -> None:
        self._cache.clear(retry=True)

    def close(self) -> None:
        self._cache.close()


class FileStore:
    """One entry a line: appended as calls finish, and sorted on closing so that it diffs well."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._entries = _read_lines(path)
        self._changed = False

    def get(self, key: str) -> Entry | None:
        return self._entries.get(_portable(key))

    def put(self, key: str, entry: Entry) -> None:
        if not self._changed and self._path.exists():
            write_lines(self._path, _read_lines(self._path).values())  # mend a half-written line
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("a", encoding="utf-8", newline="\n") as file:
            file.write(_dump(_portable(key), entry) + "\n")
        self._entries[_portable(key)] = entry
        self._changed = True

    def add(self, key: str, entry: Entry) -> Entry:
        if (kept := self.get(key)) is None:
            self.put(key, entry)
        return kept or entry

    def entries(self) -> Iterator[Entry]:
        return iter(self._entries.values())

    def close(self) -> None:
        if self._changed:
            write_lines(self._path, _read_lines(self._path).values())


def as_lines(entries: Iterable[Entry]) -> list[str]:
    """Entries as a file holds them."""
    return sorted(_dump(_portable(entry["key"]), entry) + "\n" for entry in entries)


def write_lines(path: Path, entries: Iterable[Entry]) -> None:
    draft = path.with_name(f"{path.name}.tmp")
    draft.write_text("".join(as_lines(entries)), encoding="utf-8", newline="\n")
    draft.replace(path)


def _read_lines(path: Path) -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    lines = path.read_text(encoding="utf-8-sig").split("\n") if path.exists() else []
    for number, line in enumerate(lines, 1):
        cut_short = number == len(lines) and line.startswith("{") and not _is_json(line)
        if line.strip() and not cut_short:
            entry = _parse(line, f"{path}, line {number},")
            entries[entry["key"]] = entry
    return entries


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


def _portable(key: str) -> str:
    return key.partition("@")[0]


def _dump(key: str, entry: Entry) -> str:
    rest = {name: value for name, value in entry.items() if name != "key"}
    return json.dumps({"version": VERSION, "key": key, **rest})


def _parse(text: str, place: object) -> Entry:
    try:
        entry: Entry = json.loads(text)
        version, _ = entry["version"], entry["key"]
    except (ValueError, LookupError, TypeError):
        raise ConfigError(f"{place} holds something that is not an asynctree recording.") from None
    if version != VERSION:
        raise ConfigError(f"{place} is in format {version}. Upgrade asynctree to read it.")
    return entry


def _only_text(value: object, raw: bool) -> object:
    if not raw or not isinstance(value, str):
        raise ConfigError("The cache holds a row that asynctree did not write, and will not load.")
    return value
