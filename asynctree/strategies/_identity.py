"""What tells a strategy from others in a stored run or a calibration, down to its own code."""

import inspect
from contextlib import suppress
from typing import Any

from .._settings import digest, is_secret
from ..search.strategy import Strategy

_NOT_THE_USERS = ("asynctree", "pydantic", "builtins", "abc", "typing")
_PLAIN = (str, int, float)


def identity(strategy: Strategy) -> Any:
    """Its settings and, so that an edit is not taken for the same, its own or its reward's code."""
    reward = getattr(strategy, "reward", None)
    kinds = [*type(strategy).__mro__, *(type(reward).__mro__ if reward else ())]
    own = [kind for kind in kinds if kind.__module__.partition(".")[0] not in _NOT_THE_USERS]
    functions = [reward, *(value for kind in own for value in vars(kind).values())]
    sources = [_source(one) for one in functions if inspect.isfunction(one)]
    options = strategy.identity().items()
    settings = {name: digest(one) if is_secret(name, one) else one for name, one in options}
    if not sources:
        return settings
    fields = type(strategy).model_fields.items()
    defaults = {name: one.default for name, one in fields if isinstance(one.default, _PLAIN)}
    return settings | {"code": digest(sources, defaults)}


def _source(function: Any) -> str:
    with suppress(OSError):  # it was typed at a prompt
        return inspect.getsource(function)
    return ""
