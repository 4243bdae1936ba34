"""What a typed answer must look like: a type that pydantic validates, or a JSON Schema."""

import json
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime, time
from decimal import Decimal
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import SchemaError as PatternError
from pydantic_core import SchemaValidator, core_schema, to_jsonable_python

from ..errors import ConfigError
from .cells import Json, leaves, parts, written

Schema = dict[str, Any]

MAX_SCHEMA = 100_000  # characters
_SAYS_WHAT = {"type", "properties", "items", "enum", "const", "anyOf", "oneOf", "allOf", "$ref"}


class Shape(ABC):
    """Validates JSON text. A misfit raises a `ValueError` that says what is wrong."""

    schema: Schema

    @abstractmethod
    def value(self, text: str) -> Any:
        """What the caller gets."""

    def tidy(self, text: str) -> Json:
        """The data in the form that equal values share."""
        return self.value(text)

    def fits(self, text: str) -> bool:
        try:
            self.value(text)
        except ValueError:
            return False
        return True


def shape_of(answer_type: Any) -> Shape:
    return (
        _Described(dict(answer_type)) if isinstance(answer_type, Mapping) else _Typed(answer_type)
    )


def read_schema(path: str | os.PathLike[str]) -> Schema:
    """The JSON Schema in a file."""
    try:
        schema = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise ConfigError(f"Cannot read the schema {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid JSON: {error}.") from None
    if not isinstance(schema, dict):
        raise ConfigError(f"{path} holds no JSON Schema, which is an object.")
    return schema


class _Typed(Shape):
    def __init__(self, answer_type: Any) -> None:
        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(answer_type)
            self.schema = self._adapter.json_schema(schema_generator=_Untitled)
        except (PydanticUserError, TypeError, SyntaxError, AttributeError) as error:
            cause = str(error).partition("\n")[0].partition(". Set ")[0]
            raise ConfigError(
                f"`answer_type` must be a type that pydantic validates, or a JSON Schema: {cause}"
            ) from None
        self._is_open = _allows_extras(self.schema)

    def value(self, text: str) -> Any:
        return self._validated(text)[0]

    def tidy(self, text: str) -> Json:
        """A dump will not do if it reads back as another value, as when a validator scales."""
        value, dumped = self._validated(text)
        try:
            return (
                dumped if self.value(written(dumped)) == value == self.value(text) else _load(text)
            )
        except ValueError:
            return _load(text)

    def _validated(self, text: str) -> tuple[Any, Json]:
        data = _load(text)
        try:
            # A misspelt key would otherwise pass, and leave its field at the default.
            value = self._adapter.validate_json(
                written(data), extra=None if self._is_open else "forbid"
            )
        except ValidationError as error:
            first = error.errors()[0]
            raise ValueError(_at(first["loc"], first["msg"])) from None
        except Exception as error:
            raise ValueError(f"a validator raised {error!r}") from None
        dumped = self._dump(value, data)
        if '"1970-' in written(dumped) and "1970" not in text:
            raise ValueError("a number stands where a date should")  # pydantic saw a timestamp
        return value, dumped

    def _dump(self, value: Any, otherwise: Json) -> Json:
        try:
            plain = self._adapter.dump_python(value, by_alias=True, round_trip=True, warnings=False)
            return _load(written(to_jsonable_python(_with_sets_sorted(plain))))
        except (ValueError, TypeError):
            return otherwise


def _allows_extras(schema: Json) -> bool:
    """Whether some model in it takes keys beside its fields. A plain `dict` has no fields."""
    inside = parts(schema)
    is_open = "properties" in inside and inside.get("additionalProperties")
    return bool(is_open) or any(map(_allows_extras, inside.values()))


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False  # it only repeats the name, in every prompt


class _Described(Shape):
    def __init__(self, schema: Schema) -> None:
        from jsonschema import Draft202012Validator, SchemaError, validators
        from referencing import Registry
        from referencing.exceptions import Unresolvable
        from referencing.jsonschema import DRAFT202012

        self.schema = schema
        try:
            if len(written(schema)) > MAX_SCHEMA or not _SAYS_WHAT & schema.keys():
                raise ValueError(f"it needs a `type`, and at most {MAX_SCHEMA} characters")
            validator = validators.validator_for(schema, default=Draft202012Validator)
            _check_schema(validator, written(schema))
            nothing: Registry[Any] = Registry()  # so that no reference is ever fetched
            resolver = nothing.resolver_with_root(DRAFT202012.create_resource(schema))
            for reference in _references(schema):
                resolver.lookup(reference)
        except Unresolvable as error:
            raise ConfigError(f"The JSON Schema does not hold its $ref {error.ref!r}.") from None
        except SchemaError as error:
            cause = _at(error.absolute_path, error.message)
            raise ConfigError(f"The answer's JSON Schema is not valid: {cause}") from None
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            raise ConfigError(f"The answer's JSON Schema is not valid: {error}") from None
        self._validator = validators.extend(validator, {"pattern": _pattern})(  # type: ignore[no-untyped-call]
            schema, registry=nothing, format_checker=_formats()
        )

    def value(self, text: str) -> Json:
        data = _load(text, exact=False)
        try:
            error = next(self._validator.iter_errors(data), None)
        except RecursionError:
            raise ValueError("the schema refers to itself without end") from None
        if error:
            raise ValueError(_at(error.absolute_path, error.message[-200:]))
        return data


def _formats() -> Any:
    """The formats that are checked. jsonschema's own list depends on what else is installed."""
    from jsonschema import FormatChecker

    checker = FormatChecker(["date", "email", "ipv4", "ipv6", "uuid"])
    checker.checks("time", ValueError)(partial(_parses, time.fromisoformat))
    checker.checks("date-time", ValueError)(partial(_parses, datetime.fromisoformat))
    return checker


def _parses(parse: Callable[[str], object], data: Json) -> bool:
    return not isinstance(data, str) or bool(parse(data))


@lru_cache(maxsize=256)
def _check_schema(validator: Any, text: str) -> None:
    """It takes 0.3 ms a property, and many questions come with one schema."""
    validator.check_schema(json.loads(text))


@lru_cache(maxsize=64)
def linear_pattern(pattern: str) -> Callable[[str], bool] | None:
    """A search that never backtracks, as `re` can for hours. None if the pattern needs to."""
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python
    except PatternError:
        return None


def _pattern(_: Any, pattern: str, data: Json, __: Schema) -> Iterator[Exception]:
    from jsonschema import ValidationError

    if isinstance(data, str) and not (linear_pattern(pattern) or re.compile(pattern).search)(data):
        yield ValidationError(f"{data!r} does not match {pattern!r}")


def _load(text: str, *, exact: bool = True) -> Json:
    """Strict JSON. If `exact`, a number with more digits than a float holds stays text."""

    def number(digits: str) -> float | str:
        rounded = float(digits)
        return digits if exact and Decimal(repr(rounded)) != Decimal(digits) else rounded

    try:
        data = json.loads(text, parse_float=number, object_pairs_hook=_without_repeats)
        written(data).encode()  # which refuses NaN, infinity and lone surrogates
    except (RecursionError, ArithmeticError):
        raise ValueError("it is too large") from None
    return data


def _without_repeats(pairs: list[tuple[str, Json]]) -> Json:
    found = dict(pairs)
    for key, value in pairs:
        if found[key] != value:
            raise ValueError(f"{key!r} has two values")
    return found


def _with_sets_sorted(value: Any) -> Any:
    """A set's own order differs from one process to the next."""
    if isinstance(value, dict):
        return {key: _with_sets_sorted(part) for key, part in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(value)
    return list(map(_with_sets_sorted, value)) if isinstance(value, list | tuple) else value


def _references(schema: Schema) -> Iterator[str]:
    for path, leaf in leaves(schema):
        if path[-1:] in (("$ref",), ("$dynamicRef",)) and isinstance(leaf, str):
            yield leaf


def _at(path: Any, message: str) -> str:
    return f"{'.'.join(map(str, path))}: {message}" if path else message
