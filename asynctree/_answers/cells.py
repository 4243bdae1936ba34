"""A record's cells: the leaves of its JSON, and how alike two of them are."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from fractions import Fraction
from functools import lru_cache
from typing import Any

Json = Any
Path = tuple[str | int, ...]

_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,60})(?:\.\d{1,60})?")
# Slow to compile, so that waits for its first use.
_WORD = r"[\u0e00-\u0e7f\u2e80-\u9fff]|\d+(?:[.,]\d+)*|[^\W\d\u0e00-\u0e7f\u2e80-\u9fff]+"
_PROSE_WORDS = 12
_MISREAD = 0.75


class Series(list[Json]):
    """A list whose type gives each place a meaning, as a tuple's does."""


def written(record: Json) -> str:
    return json.dumps(record, ensure_ascii=False, allow_nan=False)


def parts(value: Json) -> dict[Any, Json]:
    """What a list or an object holds, by index or key. Anything else holds nothing."""
    if isinstance(value, list):
        return dict(enumerate(value))
    return value if isinstance(value, dict) else {}


def leaves(value: Json, path: Path = ()) -> Iterator[tuple[Path, Json]]:
    """Each cell, with its path. An empty list or object is a cell."""
    if not (inside := parts(value)):
        yield path, value
    for name, part in inside.items():
        yield from leaves(part, (*path, name))


def with_cells(value: Json, cells: dict[Path, Json], path: Path = ()) -> Json:
    """A copy in which these cells are replaced."""
    if not parts(value):
        return cells.get(path, value)
    inside = {name: with_cells(part, cells, (*path, name)) for name, part in parts(value).items()}
    return list(inside.values()) if isinstance(value, list) else inside


def dotted(path: Path) -> str:
    return ".".join(map(str, path))


def amount(cell: Json) -> Fraction | None:
    """A number's value. A `Decimal` is written as text."""
    is_number = type(cell) in (int, float) or (isinstance(cell, str) and _NUMBER.fullmatch(cell))
    return Fraction(str(cell)) if is_number else None


def key(cell: Json) -> str:
    """What equal cells share. That of text starts with a quote."""
    return repr(cell) if isinstance(cell, list | dict) else _key(cell)


def is_text(key: str) -> bool:
    return key.startswith('"')


def is_prose(cell: Json) -> bool:
    """Whether text is too long for two samples to word it alike."""
    return isinstance(cell, str) and _words(cell).total() > _PROSE_WORDS


def agreement(one: Json, other: Json) -> float:
    """1 for equal cells and 0 for others, but prose agrees by degrees."""
    if key(one) == key(other):
        return 1
    if not (isinstance(one, str) and isinstance(other, str) and any(map(is_prose, (one, other)))):
        return 0
    # Equal wording must not hide other figures.
    figures = _figures(one), _figures(other)
    return overlap(one, other) * (_dice(*figures) if all(figures) else 1)


def overlap(one: Json, other: Json) -> float:
    """The share of their words that two texts have in common."""
    if not (isinstance(one, str) and isinstance(other, str)):
        return 0
    return _dice(_words(one), _words(other))


def may_be_misread(one: str, other: str) -> bool:
    """Whether two keys may stand for one label. `Germanv` may be `Germany`; `Q3` is not `Q4`."""
    if not (is_text(one) and is_text(other)) or re.findall(r"\d", one) != re.findall(r"\d", other):
        return False
    matcher = SequenceMatcher(None, one[1:100], other[1:100])
    return matcher.quick_ratio() >= _MISREAD and matcher.ratio() >= _MISREAD


@lru_cache(maxsize=4096, typed=True)
def _key(cell: Json) -> str:
    if (number := amount(cell)) is not None:
        return str(number)
    return '"' + " ".join(cell.casefold().split()) if isinstance(cell, str) else repr(cell)


@lru_cache(maxsize=256)
def _words(text: str) -> Counter[str]:
    return Counter(re.findall(_WORD, text.casefold()))


def _figures(text: str) -> Counter[str]:
    return Counter({word: 1 for word in _words(text) if word[0].isdecimal()})


def _dice(first: Counter[str], second: Counter[str]) -> float:
    return 2 * (first & second).total() / (first.total() + second.total() or 1)
