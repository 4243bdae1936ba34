"""What tells a strategy from others in a run's folder, down to the user's own code."""

import inspect
from contextlib import suppress
from typing import Any

from .._settings import digest
from ..strategies import Strategy

_NOT_THE_USERS = ("asynctree", "pydantic", "builtins", "abc", "typing")
_PLAIN = (str, int, float)


def identity(strategy: Strategy) -> Any:
    """Its settings and, so that an edit is not taken for the same, its own or its reward's code."""
    reward = getattr(strategy, "reward", None)
    kinds = [*type(strategy).__mro__, *(type(reward).__mro__ if reward else ())]
    own = [kind for kind in kinds if kind.__module__.partition(".")[0] not in _NOT_THE_USERS]
    functions = [reward, *(value for kind in own for value in vars(kind).values())]
    sources = [_source(one) for one in functions if inspect.isfunction(one)]
    if not sources:
        return strategy.identity()
    fields = type(strategy).model_fields.items()
    defaults = {name: one.default for name, one in fields if isinstance(one.default, _PLAIN)}
    return strategy.identity() | {"code": digest(sources, defaults)}


def _source(function: Any) -> str:
    with suppress(OSError):  # it was typed at a prompt
        return inspect.getsource(function)
    return ""
