"""Choose the reader for an `answer_type`, and read single values that a shape validates."""

import json
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, Literal

from ..errors import ConfigError
from .cells import written
from .equality import canonical
from .long import FreeText, RecordReader, TextReader
from .numbers import number
from .reader import Reader, is_plain_type
from .schemas import scalars
from .shapes import Schema, Shape, shape_of

_NULL = {"null", "none", "n/a"}
_FORMATS = {
    "date": "a date, as YYYY-MM-DD",
    "date-time": "a date and time, as YYYY-MM-DDTHH:MM",
    "time": "a time, as HH:MM",
}


def reader_for(choices: Sequence[str] | None, answer_type: Any) -> Reader:
    """Raises a `ConfigError` if no answer could be of this type."""
    if is_plain_type(answer_type):
        return Reader(choices, answer_type)
    shape = None if answer_type is FreeText else shape_of(answer_type)
    if shape and (options := scalars(shape.schema)):
        return _ScalarReader(choices, shape, options)
    if choices:
        raise ConfigError("`choices` need a single value, so not a record or `FreeText`.")
    return RecordReader(shape) if shape else TextReader()


class _ScalarReader(Reader):
    """A date, a `Decimal`, `int | None` and the like: read as a plain value, and then validated."""

    def __init__(self, choices: Sequence[str] | None, shape: Shape, options: list[Schema]) -> None:
        self._shape = shape
        self._kinds = {one["type"] for one in options}
        given = [one for one in options if one["type"] != "null"]
        super().__init__(choices, self._plain_type(given))
        if not self.kind and len(given) == 1 and given[0].keys() != {"type"}:
            described = f"text that fits the JSON Schema {written(given[0])}"
            self.kind = (
                None if self.choices else _FORMATS.get(given[0].get("format", ""), described)
            )
        if "null" in self._kinds and not self.choices:
            self.kind = f"{self.kind or 'short'}, or null if there is none"

    def fits(self, answer: str) -> bool:
        return self._as_json(answer) is not None

    def value(self, answer: str) -> Any:
        text = self._as_json(answer)
        return text and self._shape.value(text)

    def key(self, answer: str) -> str:
        return answer if self.choices else canonical(str(self.value(answer)))

    def _plain_type(self, given: list[Schema]) -> Any:
        kinds = self._kinds - {"null"}
        if given and all("enum" in one for one in given):
            listed = [value for one in given for value in one["enum"]]
            return Literal[(*listed, *["null"] * ("null" in self._kinds))]
        if kinds == {"string", "number"} and not self._shape.fits('"text"'):
            return float  # a Decimal
        plain = {("integer",): int, ("number",): float, ("integer", "number"): float}
        return bool if kinds == {"boolean"} else plain.get(tuple(sorted(kinds)), str)

    def _as_json(self, answer: str) -> str | None:
        return next(filter(self._shape.fits, self._spellings(answer)), None)

    def _spellings(self, answer: str) -> list[str]:
        if "null" in self._kinds and answer.casefold() in _NULL and answer not in self.choices[:-1]:
            return ["null"]
        if (plain := super().value(answer)) is None:
            return []
        quoted = [json.dumps(answer)] if "string" in self._kinds else []
        if self.type is str:
            return [answer, *quoted] if self._kinds - {"string", "null"} else quoted
        if self.type is float and (exact := number(answer)):
            return [*quoted, str(Decimal(exact.numerator) / exact.denominator)]
        return [*quoted, json.dumps(plain)]
