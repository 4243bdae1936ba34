"""Read answers that have many parts: a record, or a whole explanation."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NewType

from .cells import Json, amount, leaves, parts, written
from .consensus import Poll, Vote, merge
from .markup import without_thinking
from .reader import Reader, has_new_digits
from .schemas import closed, enforceable, opening, with_series
from .shapes import Schema, Shape
from .statement import has_content, is_refusal, tagged

FreeText = NewType("FreeText", str)
FreeText.__doc__ = "As `answer_type`, it asks for a whole explanation, which is never trimmed."

_TAGS = re.compile(r"(?i)</?answer>|</s>$")
_FENCED = re.compile(r"(?is)```(?:json)?[ \t\r]*\n?(.*?)```")
_JSON_LINE = re.compile(r"(?m)^[\[{]")
_NUMERAL = re.compile(r"\d+(?:[.,]\d+)*")
_MAX_DEPTH = 32


class LongReader(Reader, ABC):
    """Two such answers are seldom equal, so they are voted on part by part."""

    is_long = True

    @abstractmethod
    def data(self, answer: str) -> Json:
        """An answer as JSON data."""

    @abstractmethod
    def answer(self, data: Json) -> str:
        """The answer that holds this data."""

    def key(self, answer: str) -> str:
        return answer

    def poll(self, samples: Sequence[tuple[str, float]], chosen: str | None = None) -> Poll:
        """The vote of these answers and weights, or what they say about a `chosen` answer.

        If the cells that win do not validate together, the sample nearest to them stands.
        """
        votes = [Vote(self.data(answer), weight) for answer, weight in samples]
        poll = Poll.of(merge(votes) if chosen is None else self.data(chosen), votes)
        if self.fits(self.answer(poll.record)):
            return poll
        ranked = zip(poll.closeness, (weight for _, weight in samples), samples, strict=True)
        return Poll.of(self.data(max(ranked)[-1][0]), votes)


class TextReader(LongReader):
    """The answer is all that the model wrote."""

    form = "text"

    def read(self, reply: str) -> str | None:
        text = _TAGS.sub("", without_thinking(reply)).strip()
        return text if has_content(text) and not is_refusal(text) else None

    def worth_restating(self, reply: str) -> bool:
        return False

    def data(self, answer: str) -> Json:
        return answer

    def answer(self, data: Json) -> str:
        return str(data)


class RecordReader(LongReader):
    """The answer is JSON that validates."""

    form = "record"

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self._shape = shape
        self.kind = f"JSON that fits the schema {written(shape.schema)}"
        self._structure = enforceable(shape.schema)
        self.opening = opening(self._structure or {"type": shape.schema.get("type")})

    def read(self, reply: str) -> str | None:
        try:
            return self._tidy(_json_in(reply))
        except ValueError:
            return None

    def reread(self, reply: str, restatement: str) -> str | None:
        try:
            text = _json_in(restatement)
            data = json.loads(text)
            is_wrapped = isinstance(data, dict) and data.keys() == {"answer"}  # by `schema`
            if is_wrapped and self.fits(inner := written(data["answer"])):
                text, data = inner, data["answer"]
            return self._tidy(text) if _is_founded(data, reply) else None
        except (ValueError, RecursionError):
            return None

    def objection(self, reply: str) -> str | None:
        try:
            self._tidy(_json_in(reply))
        except ValueError as error:
            return f"a record was not valid: {error}"
        return None

    def fits(self, answer: str) -> bool:
        return self._shape.fits(answer)

    def value(self, answer: str) -> Any:
        return self._shape.value(answer) if self.fits(answer) else None

    def schema(self) -> Schema | None:
        if not (record := self._structure):
            return None
        options = [one for one in record.get("anyOf", [record]) if one["type"] != "null"]
        return closed({"answer": {"anyOf": [*options, {"type": "null"}]}})

    def data(self, answer: str) -> Json:
        schema = self._shape.schema
        return with_series(json.loads(answer), [schema], schema)

    def answer(self, data: Json) -> str:
        return written(data)

    def _tidy(self, text: str) -> str:
        data = self._shape.tidy(text)
        if any(len(path) > _MAX_DEPTH for path, _ in leaves(data)):
            raise ValueError(f"it is nested more than {_MAX_DEPTH} deep")
        return written(data)


def _json_in(reply: str) -> str:
    """What stands between the tags, else in a fence, else from the first line that opens JSON."""
    reply = without_thinking(reply).removesuffix("</s>")
    marked = tagged(reply) or [reply]
    found = [one.strip() for text in marked for one in _fenced(text.strip()) if one.strip()]
    if len({"".join(one.split()) for one in found}) != 1:
        raise ValueError("the reply holds several" if found else "the reply holds none")
    text = found[-1].removeprefix("<answer>").lstrip()  # a prefilled tag is often left open
    text = text.removesuffix(".")  # small models end JSON as they would a sentence
    opening = _JSON_LINE.search(text)
    return text[opening.start() :] if opening else text


def _fenced(text: str) -> list[str]:
    """JSON may hold a fence in one of its strings."""
    return [text] if text.startswith(("{", "[")) else _FENCED.findall(text) or [text]


def _is_founded(data: Json, reply: str) -> bool:
    """A restatement only sorts what the reply said. Structured output can force it to invent."""
    cells = [cell for _, cell in leaves(data)]
    if _loses_rows(data, reply):
        return False
    if numbers := [cell for cell in cells if amount(cell) is not None]:
        return _were_said(numbers, reply)
    texts = [cell.casefold() for cell in cells if isinstance(cell, str) and cell.strip()]
    said = reply.casefold()
    return any(text in said for text in texts) or any(isinstance(cell, bool) for cell in cells)


def _were_said(numbers: Sequence[Json], reply: str) -> bool:
    """Zero is what a model writes where a schema demands a number that it lacks."""
    said = _NUMERAL.findall(reply)
    has_zero = any(all(int(digit) == 0 for digit in one if digit.isdecimal()) for one in said)
    if not said or (not all(map(amount, numbers)) and not has_zero):
        return False
    return not has_new_digits([str(one).partition("e")[0] for one in numbers], reply)


def _loses_rows(data: Json, reply: str) -> bool:
    try:
        return _count_rows(data) < _count_rows(json.loads(_json_in(reply)))
    except ValueError:
        return False


def _count_rows(value: Json) -> int:
    inside = parts(value).values()
    own = sum(isinstance(one, dict) for one in inside) if isinstance(value, list) else 0
    return own + sum(map(_count_rows, inside))
