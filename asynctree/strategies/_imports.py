"""Load what a config's `import` key names. It never changes `sys.path`."""

import importlib.util
import re
import sys
import threading
import traceback
from pathlib import Path
from types import ModuleType

from .._settings import digest
from ..errors import ConfigError

_PLACE = re.compile(r"(?P<source>.+\.py|\w+(?:\.\w+)*):(?P<name>\w+)")
_lock = threading.RLock()  # `solve` reads its config in a thread


def imported(place: object, folder: Path) -> object:
    """What `FILE.py:name` or `installed.module:name` stands for."""
    if not (found := isinstance(place, str) and _PLACE.fullmatch(place.strip())):
        raise ConfigError(f'Write `import` as "FILE.py:name" or "module:name", not {place!r}.')
    source, name = found["source"], found["name"]
    file = (folder / Path(source).expanduser()).resolve() if source.endswith(".py") else None
    if file and not file.is_file():
        raise ConfigError(f"Cannot import {place}: there is no file {file}.")
    try:
        module = _from_file(file) if file else importlib.import_module(source)
    except (Exception, SystemExit) as error:
        raise ConfigError(f"Cannot import {place}: {_cause(error, source, file)}") from error
    if not hasattr(module, name):
        raise ConfigError(f"Cannot import {place}: {source} defines no `{name}`.")
    return getattr(module, name)


def _from_file(file: Path) -> ModuleType:
    """A file runs once, like any module, so that equal configs hold the same objects."""
    name = f"_asynctree_own_{digest(file)}"
    with _lock:
        if name not in sys.modules:
            spec = importlib.util.spec_from_file_location(name, file)
            assert spec and spec.loader
            sys.modules[name] = importlib.util.module_from_spec(spec)  # pydantic looks it up
            try:
                spec.loader.exec_module(sys.modules[name])
            except BaseException:
                del sys.modules[name]
                raise
        return sys.modules[name]


def _cause(error: BaseException, source: str, file: Path | None) -> str:
    absent = isinstance(error, ModuleNotFoundError) and f"{source}.".startswith(f"{error.name}.")
    if absent and not file:
        return f"no such module is installed. For a file, write {source}.py."
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == str(file)]
    return f"{f'line {lines[-1]}' if lines else 'it'} raised {type(error).__name__}: {error}"
