"""Vote on a record cell by cell, and count what stands behind each cell."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cmp_to_key
from itertools import accumulate
from math import fsum
from typing import NamedTuple, Self

from .cells import Json, Path, agreement, amount, is_prose, key, leaves, overlap, parts, with_cells
from .rows import Group, align, are_series

MISSING: Json = object()
"""In place of a cell that a record lacks."""


class Vote(NamedTuple):
    value: Json
    weight: float


def merge(votes: Sequence[Vote], *, is_row: bool = False) -> Json:
    """The record of the rows that at least half hold, with the likeliest value in each cell."""
    votes = _by(_structure, votes)[0]
    values = [vote.value for vote in votes]
    if _structure(values[0]) == "cell" or _differ_in_order_alone(values):
        return choose(votes)
    groups = align(values, is_row=is_row)
    half = _weight(votes) / 2
    held = [group for group in groups if _weight(votes[sample] for sample in group) >= half]
    is_list = isinstance(values[0], list)
    merged = {}
    for index, group in enumerate(_in_order(held, votes)):
        names = [Vote(name, votes[sample].weight) for sample, name in group.items()]
        inside = [Vote(votes[s].value[name], votes[s].weight) for s, name in group.items()]
        merged[index if is_list else choose(names)] = merge(inside, is_row=is_list and not is_row)
    return list(merged.values()) if is_list else merged


def choose(votes: Sequence[Vote]) -> Json:
    """The value with the most behind it. Where numbers have no majority, the one in the middle."""
    options = [Vote(_by(repr, same)[0][0].value, _weight(same)) for same in _by(key, votes)]
    top = options[0].weight
    if 2 * top <= _weight(votes) and all(amount(one.value) is not None for one in options):
        middle = _median(options)
        rivals = [one.value for one in options if 2 * one.weight > top]
        return min(rivals, key=lambda value: abs((amount(value) or 0) - middle))
    return max(
        (one.value for one in options),
        key=lambda value: (_behind(value, options), _behind(value, options, overlap)),
    )


def paired(
    record: Json, other: Json, path: Path = (), *, is_row: bool = False
) -> Iterator[tuple[Path, Json, Json]]:
    """Each cell of `record` with its path and that cell in `other`, rows matched by their labels.

    Either may be `MISSING`. A row that only `other` holds has the index -1.
    """
    if not (parts(record) or parts(other)):
        yield path, record, other
    elif not (parts(record) and parts(other) and _structure(record) == _structure(other)):
        if record is not MISSING:
            yield from ((place, cell, MISSING) for place, cell in leaves(record, path))
        if other is not MISSING:
            yield from ((place, MISSING, cell) for place, cell in leaves(other, path))
    else:
        is_list = isinstance(record, list)
        for group in align([record, other], is_row=is_row):
            ours = record[group[0]] if 0 in group else MISSING
            theirs = other[group[1]] if 1 in group else MISSING
            name = group[0] if 0 in group else -1 if is_list else group[1]
            yield from paired(ours, theirs, (*path, name), is_row=is_list and not is_row)


@dataclass(frozen=True)
class Poll:
    """A record, and what the samples say about it.

    Attributes:
        record: As JSON data.
        cells: For each of its cells, what each sample has there.
        weight: Of all the samples.
        left_out: The most weight behind any key, or behind more rows, than the record has.
        closeness: For each sample, how many of the record's cells it shares, less those it adds.
    """

    record: Json
    cells: dict[Path, list[Vote]]
    weight: float
    left_out: float
    closeness: list[float]

    @classmethod
    def of(cls, record: Json, samples: Sequence[Vote]) -> Self:
        cells: dict[Path, list[Vote]] = {path: [] for path, _ in leaves(record)}
        extras: dict[Path, dict[int, float]] = defaultdict(dict)
        closeness: list[float] = []
        for index, (sample, weight) in enumerate(samples):
            scores = []
            for path, ours, theirs in paired(record, sample):
                if ours is MISSING:
                    extras[path][index] = weight
                else:
                    cells[path].append(Vote(theirs, weight))
                scores.append(-1 if ours is MISSING else agreement(ours, theirs))
            closeness.append(fsum(scores))
        left_out = max((fsum(behind.values()) for behind in extras.values()), default=0)
        return cls(record, cells, _weight(samples), left_out, closeness)

    def confidences(self, unseen: float) -> dict[Path, float]:
        """Each cell's share of its votes, if a weight of `unseen` is against it too."""
        return {
            path: _behind(cell, self.cells[path]) / (_weight(self.cells[path]) + unseen)
            for path, cell in leaves(self.record)
        }

    def completeness(self, unseen: float) -> float:
        """The confidence that no row is missing."""
        return (self.weight - self.left_out) / (self.weight + unseen)

    def row_lead(self) -> float:
        """The narrowest margin by which a row is in or out."""
        lacking = [_weight(v for v in votes if v.value is MISSING) for votes in self.cells.values()]
        return self.weight - 2 * max(self.left_out, *lacking)

    def cell_leads(self) -> dict[Path, float]:
        """How far each value is ahead of its best rival. Prose has no rivals."""
        leads = {}
        for path, cell in leaves(self.record):
            if not is_prose(cell):
                rivals = [v for v in _given(self.cells[path]) if key(v.value) != key(cell)]
                best = max(map(_weight, _by(key, rivals)), default=0)
                leads[path] = _behind(cell, self.cells[path]) - best
        return leads

    def with_readings(self, readings: dict[Path, list[Vote]]) -> Self:
        """With more votes on some cells, which are then chosen again."""
        cells = self.cells | {path: self.cells[path] + votes for path, votes in readings.items()}
        chosen = {}
        for path in readings:
            best = choose(votes := _given(cells[path]))
            # The earliest spelling is a sample's, which its type has tidied.
            chosen[path] = next(value for value, _ in votes if key(value) == key(best))
        return replace(self, record=with_cells(self.record, chosen), cells=cells)


def _structure(value: Json) -> str:
    return "list" if isinstance(value, list) else "dict" if isinstance(value, dict) else "cell"


def _differ_in_order_alone(values: Sequence[Json]) -> bool:
    """A vote for each place could then repeat one number, and lose another."""
    return are_series(values) and len({tuple(sorted(map(key, one))) for one in values}) == 1


def _by(same: Callable[[Json], str], votes: Iterable[Vote]) -> list[list[Vote]]:
    """Equal votes together, heaviest first. No tie depends on their order."""
    groups = defaultdict(list)
    for vote in votes:
        groups[same(vote.value)].append(vote)
    return [groups[name] for name in sorted(groups, key=lambda one: (-_weight(groups[one]), one))]


def _in_order(groups: list[Group], votes: Sequence[Vote]) -> list[Group]:
    """One row comes before another if it does in most of the samples that hold both."""
    places = [{name: place for place, name in enumerate(parts(vote.value))} for vote in votes]

    def mean_place(group: Group) -> float:
        return sum(places[sample][name] for sample, name in group.items()) / len(group)

    def compare(one: Group, other: Group) -> int:
        margin = fsum(
            votes[s].weight * (1 if places[s][one[s]] > places[s][other[s]] else -1)
            for s in one.keys() & other.keys()
        )
        return (margin > 0) - (margin < 0)

    return sorted(sorted(groups, key=mean_place), key=cmp_to_key(compare))


def _median(options: Sequence[Vote]) -> Json:
    ordered = sorted((amount(value) or 0, weight) for value, weight in options)
    reached = zip(ordered, accumulate(weight for _, weight in ordered), strict=True)
    return next(value for (value, _), weight in reached if 2 * weight >= _weight(options))


def _behind(
    value: Json, votes: Iterable[Vote], alike: Callable[[Json, Json], float] = agreement
) -> float:
    return fsum(weight * alike(value, other) for other, weight in votes)


def _given(votes: Iterable[Vote]) -> list[Vote]:
    return [vote for vote in votes if vote.value is not MISSING]


def _weight(votes: Iterable[Vote]) -> float:
    return fsum(vote.weight for vote in votes)
