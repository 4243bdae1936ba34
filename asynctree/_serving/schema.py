"""Make a client's JSON Schema safe to check replies against, on the loop that all clients share."""

from typing import Any

from .._answers.shapes import linear_pattern
from ..errors import ConfigError

MAX_PARTS = 2000
MAX_PATTERNS = 20

_MAX_DEPTH = 40
_NAMED = ("properties", "dependentSchemas")
_DATA = ("const", "default", "enum", "examples")
_NOTES = ("title", "description", "default", "examples")
_DROPPED = ("$defs", "definitions", "$id", "$schema")
# Each can take exponential time.
_REFUSED = ("$dynamicRef", "patternProperties", "unevaluatedItems", "unevaluatedProperties")


def bounded(schema: dict[str, Any]) -> Any:
    """The schema with its references written out, so that its size bounds the work."""
    return _Inliner(schema).inline(schema, 0)


class _Inliner:
    def __init__(self, root: dict[str, Any]) -> None:
        groups = [name for name in ("$defs", "definitions") if isinstance(root.get(name), dict)]
        self._targets = {f"#/{g}/{name}": part for g in groups for name, part in root[g].items()}
        self._parts = 0
        self._patterns: set[str] = set()

    def inline(self, part: Any, depth: int) -> Any:
        self._parts += 1
        if self._parts > MAX_PARTS or depth > _MAX_DEPTH:
            raise _refusal(f"is recursive, or has over {MAX_PARTS:,} parts")
        if isinstance(part, list):
            return [self.inline(one, depth + 1) for one in part]
        if not isinstance(part, dict):
            return part
        if "$ref" in part:
            if not isinstance(target := self._targets.get(str(part["$ref"])), dict):
                raise _refusal("has a `$ref` that names no entry of its own `$defs`")
            beside = {key: value for key, value in part.items() if key != "$ref"}
            if any(key in target and key not in _NOTES for key in beside):
                return self.inline({"allOf": [target, beside]}, depth + 1)
            return self.inline(target | beside, depth + 1)
        kept = [key for key in part if key not in _DROPPED]
        return {key: self._keyword(key, part[key], depth + 1) for key in kept}

    def _keyword(self, key: str, value: Any, depth: int) -> Any:
        if key in _REFUSED:
            raise _refusal(f"uses `{key}`, which is not supported")
        if key == "pattern":
            self._patterns.add(str(value))
            if len(self._patterns) > MAX_PATTERNS or not linear_pattern(str(value)):
                raise _refusal(f"may have {MAX_PATTERNS} patterns, small and with no look-around")
        if key in _NAMED and isinstance(value, dict):
            return {name: self.inline(part, depth) for name, part in value.items()}
        return value if key in _DATA else self.inline(value, depth)


def _refusal(cause: str) -> ConfigError:
    return ConfigError(f"The schema in `response_format` {cause}.")
