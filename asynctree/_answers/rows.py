"""Find which rows of several samples are the same row, whatever their order."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise
from typing import Any

from .cells import Json, Path, Series, amount, is_text, key, leaves, may_be_misread, parts

Group = dict[int, Any]
"""One row or key: its index or name in each sample that holds it."""
_Row = dict[Path, str]

_PLACE: Path = (-1,)
_REPEATS = 0.1  # the share of rows that may repeat a label, since a model stutters
_SAME_ROW = 0.5
_NEAR = 0.05  # of a column's range


def align(samples: Sequence[Json], *, is_row: bool = False) -> list[Group]:
    """Group the keys of objects, or the rows of lists. The samples' order changes no group.

    Args:
        samples: All objects, or all lists.
        is_row: Whether the lists are rows themselves, whose columns go by their places.
    """
    by_place = (is_row and len(set(map(len, samples))) == 1) or are_series(samples)
    if by_place or isinstance(samples[0], dict):
        return _grouped([{name: key(name) for name in parts(one)} for one in samples])
    tables = [[_cells(row, place) for place, row in enumerate(one)] for one in samples]
    columns = _label_columns(tables)
    labels = [
        {index: _label(table[index], columns) for index in _by_content(table)} for table in tables
    ]
    return _with_misread_labels_joined(_grouped(labels), tables)


def are_series(samples: Sequence[Json]) -> bool:
    """Whether these are equally long lists, in an order that means something.

    That of a tuple does, and that of bare numbers unless they rise, as a set's are written.
    """
    if not all(isinstance(one, list) and len(one) == len(samples[0]) for one in samples):
        return False
    if any(isinstance(one, Series) for one in samples):
        return True
    if any(parts(cell) for one in samples for cell in one):
        return False
    numbers = [[n for cell in one if (n := amount(cell)) is not None] for one in samples]
    return any(a >= b for one in numbers for a, b in pairwise(one))


def _cells(row: Json, place: int) -> _Row:
    """A bare number has no label, so its place is a second way to know it."""
    cells = {path: key(cell) for path, cell in leaves(row)}
    return cells if parts(row) or is_text(cells[()]) else cells | {_PLACE: str(place)}


def _label(row: _Row, columns: Sequence[Path]) -> tuple[str, ...]:
    return tuple(row.get(column, "") for column in columns)


def _by_content(table: list[_Row]) -> list[int]:
    return sorted(range(len(table)), key=lambda index: list(table[index].values()))


def _label_columns(tables: list[list[_Row]]) -> list[Path]:
    """The few columns that tell rows apart: text before numbers, and left before right."""
    ranks: dict[Path, tuple[bool, int]] = {}
    for row in (row for table in tables for row in table):
        for index, (column, cell) in enumerate(row.items()):
            rank = not is_text(cell), index
            ranks[column] = min(rank, ranks.get(column, rank))
    columns = sorted(ranks, key=lambda column: (ranks[column], str(column)))

    def distinct(columns: Sequence[Path]) -> int:
        return sum(len({_label(row, columns) for row in table}) for table in tables)

    enough = (1 - _REPEATS) * distinct(columns)
    count = next((n for n in range(1, len(columns)) if distinct(columns[:n]) >= enough), None)
    chosen = columns[:count]
    for column in chosen[:-1]:
        if distinct(fewer := [one for one in chosen if one != column]) >= enough:
            chosen = fewer
    return chosen


def _grouped(labels: Sequence[dict[Any, Any]]) -> list[Group]:
    """By label. One that a sample repeats starts another group."""
    groups: dict[tuple[Hashable, int], Group] = defaultdict(dict)
    for sample, own in enumerate(labels):
        seen = Counter[Hashable]()
        for name, label in own.items():
            groups[label, seen[label]][sample] = name
            seen[label] += 1
    return [groups[label] for label in sorted(groups, key=lambda one: (-len(groups[one]), one))]


def _with_misread_labels_joined(groups: list[Group], tables: list[list[_Row]]) -> list[Group]:
    """A group joins a larger one that is much like it, if no sample holds both."""
    alike = _Likeness(tables)

    def likeness(one: Group, other: Group) -> float:
        return max(alike(tables[a][one[a]], tables[b][other[b]]) for a in one for b in other)

    joined: list[Group] = []
    short: list[Group] = []  # those that some sample lacks
    for group in groups:
        scores = [(likeness(group, one), one) for one in short if one.keys().isdisjoint(group)]
        score, best = max(scores, key=lambda pair: pair[0], default=(0, group))
        if score >= _SAME_ROW:
            best |= group
        else:
            joined.append(group)
            short += [group] if len(group) < len(tables) else []
    return joined


class _Likeness:
    """How much speaks for two rows of these tables being one, from 0 to 1."""

    def __init__(self, tables: list[list[_Row]]) -> None:
        rows = [row for table in tables for row in table]
        columns = {column for row in rows for column in row}
        # A column that is the same all the way down, such as a unit, says nothing about a row.
        varied = {c for c in columns if any(len({row.get(c) for row in t}) > 1 for t in tables)}
        self._columns = varied or columns
        firsts = {next(iter(row)) for row in rows} & varied
        self._names = [
            c for c in firsts if all(len({row.get(c) for row in t}) == len(t) for t in tables)
        ]
        values = {c: [_number(row.get(c, "")) for row in rows] for c in self._columns}
        are_points = not any(math.isnan(n) for column in values.values() for n in column)
        self._spans = {c: max(v) - min(v) for c, v in values.items()} if are_points else {}

    def __call__(self, one: _Row, other: _Row) -> float:
        has_its_name = any(c in one and one[c] == other.get(c) for c in self._names)
        return max(self._shared(one, other), self._nearness(one, other), has_its_name * _SAME_ROW)

    def _shared(self, one: _Row, other: _Row) -> float:
        columns = [c for c in self._columns if c in one or c in other]
        pairs = [(one.get(c, ""), other.get(c, "")) for c in columns]
        if sum(a == b or is_text(a) for a, b in pairs) < _SAME_ROW * len(pairs):
            return 0  # without comparing texts, which is slow
        return sum(a == b or may_be_misread(a, b) for a, b in pairs) / (len(pairs) or 1)

    def _nearness(self, one: _Row, other: _Row) -> float:
        """Points that are read off an axis have no label, and seldom come out equal."""
        gaps = [abs(_number(one[c]) - _number(other[c])) / n for c, n in self._spans.items() if n]
        return 1 - (1 - _SAME_ROW) * max(gaps) / _NEAR if gaps else 0


@lru_cache(maxsize=4096)
def _number(key: str) -> float:
    """The value behind a cell's key, or NaN if it is no number."""
    try:
        return float(Fraction(key))
    except (ValueError, OverflowError):
        return math.nan
