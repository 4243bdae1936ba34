"""Strategies by the names that a config gives them."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from ..errors import ConfigError
from . import BY_NAME, Auto, Strategy

StrategyLike: TypeAlias = str | Strategy | Mapping[str, Any]


def as_strategy(value: StrategyLike) -> Strategy:
    """A strategy from its name, or from a table of its name and options."""
    if isinstance(value, Strategy):
        return value
    if not isinstance(value, str | Mapping):
        raise ConfigError("A strategy is a name, a table with a name, or a Strategy object.")
    options = {"name": value} if isinstance(value, str) else dict(value)
    name = options.pop("name", Auto.name)
    if not isinstance(name, str) or name not in BY_NAME:
        raise ConfigError(f"Unknown strategy {name!r}. Choose from {', '.join(BY_NAME)}.")
    return BY_NAME[name](**options)
