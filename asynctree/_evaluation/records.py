"""Score a record against its label, cell by cell. Rows are matched by label, in any order."""

from .._answers.cells import Json, key, leaves
from .._answers.consensus import MISSING, paired
from .._answers.long import RecordReader
from .items import Item
from .rules import same_text


def right_cells(
    item: Item, answer: str | None, reader: RecordReader, tolerance: float
) -> tuple[int, int]:
    """How many cells are right, and of how many. One that only the answer has is wrong too."""
    gold = reader.data(item.gold or "null")
    if answer is None:
        return 0, sum(1 for _ in leaves(gold))
    verdicts = [
        _same(ours, label, tolerance) for _, label, ours in paired(gold, reader.data(answer))
    ]
    return sum(verdicts), len(verdicts)


def same_record(item: Item, answer: str, reader: RecordReader, tolerance: float) -> bool:
    right, cells = right_cells(item, answer, reader, tolerance)
    return right == cells


def _same(cell: Json, label: Json, tolerance: float) -> bool:
    if cell is MISSING or label is MISSING:
        return False
    if {type(cell), type(label)} <= {str, int, float}:
        return key(cell) == key(label) or same_text(_text(cell), _text(label), tolerance)
    return key(cell) == key(label)


def _text(cell: str | float) -> str:
    """A type of `float` makes 2019.0 of a year, which must not gain a tolerance."""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
