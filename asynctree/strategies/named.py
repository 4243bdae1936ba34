"""Strategies by the names that a config gives them, and the user's own that it imports."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from ..errors import ConfigError
from . import BY_NAME, Auto, Strategy
from ._imports import imported

StrategyLike: TypeAlias = str | Strategy | Mapping[str, Any]

_HOW = 'A config names your own as {{ import = "FILE.py:{}" }}.'


def as_strategy(value: StrategyLike) -> Strategy:
    """A strategy from its name, or from a table of its name and options.

    This imports nothing, since a service may pass on what a stranger sent.
    """
    if isinstance(value, Strategy):
        return value
    if not isinstance(value, str | Mapping):
        raise ConfigError("A strategy is a name, a table with a name, or a Strategy object.")
    options = {"name": value} if isinstance(value, str) else dict(value)
    if _imports(options) or _imports(options.get("reward")):
        raise ConfigError("Only a config can `import` code. Make this one of its [variants].")
    name = options.pop("name", Auto.name)
    if not isinstance(name, str) or name not in BY_NAME:
        hint = _HOW.format("Class")
        raise ConfigError(f"Unknown strategy {name!r}. Choose from {', '.join(BY_NAME)}. {hint}")
    if isinstance(options.get("reward"), str):
        raise ConfigError(f"`reward` must be a function. {_HOW.format('function')}")
    return BY_NAME[name](**options)


def configured_strategy(value: StrategyLike, folder: Path = Path()) -> Strategy:
    """A config's strategy. Its `import` keys run the user's code, from files in `folder`."""
    if not isinstance(value, Mapping):
        return as_strategy(value)
    options = dict(value)
    if _imports(options.get("reward")):
        options["reward"] = _own_reward(options["reward"], folder)
    if not _imports(options):
        return as_strategy(options)
    if "name" in options:
        raise ConfigError("Give a strategy's `name` or its `import`, not both.")
    return _own_strategy(options.pop("import"), folder)(**options)


def with_imports(table: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """A config file's table, with the strategies that import code built from the file's folder."""

    def built(value: Any) -> Any:
        imports = isinstance(value, Mapping) and (_imports(value) or _imports(value.get("reward")))
        return configured_strategy(value, folder) if imports else value

    table = dict(table)
    if "strategy" in table:
        table["strategy"] = built(table["strategy"])
    if isinstance(variants := table.get("variants"), Mapping):
        table["variants"] = {name: built(value) for name, value in variants.items()}
    return table


def _imports(value: object) -> bool:
    return isinstance(value, Mapping) and "import" in value


def _own_strategy(place: object, folder: Path) -> type[Strategy]:
    found = imported(place, folder)
    if not (isinstance(found, type) and issubclass(found, Strategy)):
        raise ConfigError(f"{place} is not a subclass of asynctree.strategies.Strategy.")
    if missing := sorted(found.__abstractmethods__) + ["name"] * (not hasattr(found, "name")):
        raise ConfigError(f"{place} must define {' and '.join(f'`{one}`' for one in missing)}.")
    return found


def _own_reward(table: Mapping[str, Any], folder: Path) -> object:
    if len(table) > 1:
        raise ConfigError("A `reward` table has one key, `import`.")
    found = imported(table["import"], folder)
    if not any(map(inspect.iscoroutinefunction, (found, type(found).__call__))):
        raise ConfigError(f"{table['import']} must be an `async def` that takes (task, chain).")
    return found
