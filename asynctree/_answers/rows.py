"""Find which rows of several samples are the same row, whatever their order."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

from .cells import Json, Path, is_text, key, leaves, may_be_misread, parts

Group = dict[int, Any]
"""One row or key: its index or name in each sample that holds it."""
_Row = dict[Path, str]

_PLACE: Path = (-1,)
_REPEATS = 0.1  # the share of rows that may repeat a label, since a model stutters
_SAME_ROW = 0.5


def align(samples: Sequence[Json], *, by_place: bool = False) -> list[Group]:
    """Group the keys of objects, or the rows of lists. The samples' order changes no group.

    Args:
        samples: All objects, or all lists.
        by_place: Whether the lists are rows themselves, whose columns go by their places.
    """
    if by_place or isinstance(samples[0], dict):
        return _grouped([{name: key(name) for name in parts(one)} for one in samples])
    tables = [[_cells(row, place) for place, row in enumerate(one)] for one in samples]
    columns = _label_columns(tables)
    labels = [
        {index: _label(table[index], columns) for index in _by_content(table)} for table in tables
    ]
    return _with_misread_labels_joined(_grouped(labels), tables)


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
    columns = _telling_columns(tables)

    def likeness(one: Group, other: Group) -> float:
        pairs = [(tables[a][one[a]], tables[b][other[b]]) for a in one for b in other]
        return max(_likeness(first, second, columns) for first, second in pairs)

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


def _telling_columns(tables: list[list[_Row]]) -> set[Path]:
    """A column that is the same all the way down, such as a unit, says nothing about a row."""
    columns = {column for table in tables for row in table for column in row}
    varied = {c for c in columns if any(len({row.get(c) for row in t}) > 1 for t in tables)}
    return varied or columns


def _likeness(one: _Row, other: _Row, columns: set[Path]) -> float:
    pairs = [(one.get(c, ""), other.get(c, "")) for c in columns if c in one or c in other]
    if sum(a == b or is_text(a) for a, b in pairs) < _SAME_ROW * len(pairs):
        return 0  # without comparing texts, which is slow
    return sum(a == b or may_be_misread(a, b) for a, b in pairs) / (len(pairs) or 1)
