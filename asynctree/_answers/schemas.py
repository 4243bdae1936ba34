"""What a JSON Schema allows, and the part of it that every service can enforce."""

from collections.abc import Iterator
from typing import Any

from .cells import Json, Series, parts, written
from .shapes import Schema

_MAX_DEPTH = 8
_MAX_PARTS = 500
_SCALARS = {"string", "number", "integer", "boolean", "null"}
_TYPE_NAMES = {str: "string", float: "number", int: "integer", bool: "boolean", type(None): "null"}


class _Unsupported(Exception):
    pass


class _Walk:
    """One pass over a schema. It is bounded, since references may loop or multiply."""

    def __init__(self, root: Schema) -> None:
        self._root = root
        self._left = _MAX_PARTS

    def alternatives(self, schema: Any) -> Iterator[Schema]:
        """Each thing that `schema` allows, with one `type`."""
        self._left -= 1
        if not isinstance(schema, dict) or self._left < 0:
            raise _Unsupported
        if options := schema.get("anyOf") or schema.get("oneOf"):
            for option in options:
                yield from self.alternatives(option)
        elif "$ref" in schema:
            group, _, name = schema["$ref"].removeprefix("#/").partition("/")
            yield from self.alternatives(parts(self._root.get(group)).get(name))
        elif listed := ([schema["const"]] if "const" in schema else schema.get("enum")):
            for kind in dict.fromkeys(map(type, listed)):
                values = [value for value in listed if type(value) is kind]
                yield {"type": _TYPE_NAMES.get(kind), "enum": values}
        else:
            kinds = schema.get("type")
            for name in kinds if isinstance(kinds, list) else [kinds]:
                yield schema | {"type": name}

    def strict(self, schema: Any, depth: int = 0) -> Schema:
        options = [self._strict_one(one, depth) for one in self.alternatives(schema)]
        return options[0] if len(options) == 1 else {"anyOf": options}

    def _strict_one(self, schema: Schema, depth: int) -> Schema:
        kind = schema["type"]
        if kind in _SCALARS:
            return {key: schema[key] for key in ("type", "enum") if key in schema}
        if depth < _MAX_DEPTH and kind == "array":
            return {"type": kind, "items": self.strict(schema.get("items"), depth + 1)}
        is_closed = schema.get("properties") and not schema.get("additionalProperties")
        if depth < _MAX_DEPTH and kind == "object" and is_closed:
            fields = schema["properties"].items()
            return closed({name: self.strict(part, depth + 1) for name, part in fields})
        raise _Unsupported


def scalars(schema: Schema) -> list[Schema] | None:
    """The single values that a schema allows, or None if it also allows a structure."""
    options = _options(schema, schema)
    return options if options and all(one["type"] in _SCALARS for one in options) else None


def with_series(data: Json, schemas: list[Any], root: Schema) -> Json:
    """The data, in which each list that one of `schemas` makes a tuple is a `Series`."""
    if not parts(data):
        return data
    options = [one for schema in schemas for one in _options(schema, root)][:_MAX_PARTS]
    inside = {
        name: with_series(part, [_of_part(one, name) for one in options], root)
        for name, part in parts(data).items()
    }
    if isinstance(data, dict):
        return inside
    return (Series if any("prefixItems" in one for one in options) else list)(inside.values())


def _of_part(schema: Schema, name: str | int) -> Any:
    if isinstance(name, str):
        return schema.get("properties", {}).get(name, schema.get("additionalProperties"))
    return parts(schema.get("prefixItems")).get(name, schema.get("items"))


def _options(schema: Any, root: Schema) -> list[Schema]:
    """Each thing that `schema` allows, or none if it cannot be followed."""
    try:
        return list(_Walk(root).alternatives(schema))
    except (_Unsupported, RecursionError):
        return []


def enforceable(schema: Schema) -> Schema | None:
    """Its structure alone, as structured output takes it. A mapping or a tree has no such form."""
    try:
        return _Walk(schema).strict(schema)
    except (_Unsupported, RecursionError):
        return None


def opening(schema: Schema) -> str:
    """How JSON of this schema starts, up to its first cell."""
    kind = schema.get("type")
    if kind == "array":
        return f"[{opening(schema.get('items', {}))}"
    if kind == "object" and (first := next(iter(schema.get("properties", ())), None)):
        return f"{{{written(first)}: {opening(schema['properties'][first])}".rstrip()
    return '{"' if kind == "object" else '"' if kind == "string" else ""


def closed(properties: dict[str, Schema]) -> Schema:
    """An object with just these keys."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
