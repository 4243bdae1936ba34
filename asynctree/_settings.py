"""The base of every settings object, and the digest that names things in recordings."""

import hashlib
import json
import re
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any, get_args

from pydantic import BaseModel, ConfigDict, ValidationError

from .errors import ConfigError

_SECRET_NAME = re.compile(r"(?i)auth|credential|pass|secret|signature|key|token(?!s)")


class Settings(BaseModel):
    """Immutable, and strict about unknown keys. A mistake is a ConfigError that names the key."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        defer_build=True,
        allow_inf_nan=False,
        hide_input_in_errors=True,
    )

    if not TYPE_CHECKING:  # type checkers should see the signature that pydantic derives

        def __init__(self, /, **fields: Any) -> None:
            try:
                super().__init__(**fields)
            except ValidationError as error:
                problems = [_explain(type(self), problem) for problem in error.errors()]
                raise ConfigError("; ".join(problems)) from None

        __init__.__pydantic_base_init__ = True  # nested settings report through the outermost


def digest(*parts: Any) -> str:
    """Name JSON data in a way that holds across processes and machines."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:24]


def is_secret(name: str, value: object) -> bool:
    """Whether a setting's name suggests that its value must not be written out."""
    return not isinstance(value, bool) and bool(_SECRET_NAME.search(name))


def _explain(model: type[BaseModel], problem: Any) -> str:
    """One problem, without the value that caused it: that may be a key."""
    place = problem["loc"]
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "extra_forbidden":
        known = _keys_at(model, place[:-1])
        close = get_close_matches(str(place[-1]), known, 1)
        hint = f"did you mean `{close[0]}`?" if close else f"the keys are {', '.join(known)}"
        message = f"unknown key; {hint}"
    elif problem["type"] == "tuple_type":
        message = "must be a list" + (", written [[agents]] in TOML" * (place == ("agents",)))
    return f"`{'.'.join(map(str, place))}`: {message}" if place else str(message)


def _keys_at(model: type[BaseModel], place: tuple[str | int, ...]) -> list[str]:
    for name in place:
        if isinstance(name, str) and name in model.model_fields:
            kind = model.model_fields[name].annotation
            inner = (k for k in (kind, *get_args(kind)) if isinstance(k, type(BaseModel)))
            model = next(inner, model)
    return list(model.model_fields)
