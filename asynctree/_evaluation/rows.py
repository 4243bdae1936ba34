"""The rows of the user's CSV or JSON file, under our names for their columns."""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from ..errors import ConfigError
from .decimals import readings, shown_mark
from .items import Row

_NAMES = {
    "id": ("id", "question_id"),
    "image": ("image", "images", "image_path", "image_file", "img", "filename", "file_name"),
    "question": ("question", "query", "prompt"),
    # Of several, the first wins. Beside a truth, `answer` is a model's, and `label` may be a tag.
    "answer": (
        *("correct_answer", "right_answer", "true_answer", "gold_answer", "expected_answer"),
        *("ground_truth", "gold", "expected", "answer", "answers", "label"),
    ),
    "choices": ("choices", "options"),
    "category": ("category", "group"),
}
_CHOICE_COLUMN = re.compile(r"(?:choice|option)_?(?:[a-z]|\d+)|[a-h]")
_HEADER_WITHIN = 20
DETAILS = " details"
"""The key of a row's `Item.details`. No column's name comes out so."""

Numbered = Iterator[tuple[int, Row | ValueError]]


def read_rows(file: Path) -> Numbered:
    if file.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers", ".parquet"):
        raise ConfigError(f"{file} is not CSV or JSON Lines. Export it as CSV UTF-8.")
    is_json = file.suffix.lower() in (".jsonl", ".ndjson", ".json")
    try:
        with file.open(encoding="utf-8-sig") as text:
            yield from _json_rows(text) if is_json else _csv_rows(text, file)
    except UnicodeError:
        raise ConfigError(f"{file} is not UTF-8 text. Save it with the UTF-8 encoding.") from None
    except OSError as error:
        raise ConfigError(f"Cannot read {file}: {error.strerror}.") from None


def _json_rows(text: IO[str]) -> Numbered:
    for number, line in enumerate(text, 1):
        if number == 1 and line.lstrip().startswith("["):
            yield from _json_list(line + text.read())
        elif line.strip():
            yield number, _json_row(line)


def _json_list(text: str) -> Numbered:
    """A JSON array, whose entries are numbered in place of lines."""
    try:
        yield from enumerate((_json_row(json.dumps(row)) for row in json.loads(text)), 1)
    except json.JSONDecodeError as error:
        yield error.lineno, ValueError(f"it is not JSON ({error.msg})")


def _json_row(line: str) -> Row | ValueError:
    try:
        row = json.loads(line, parse_constant=lambda _: None)  # pandas writes NaN for nothing
    except json.JSONDecodeError as error:
        return ValueError(f"it is not one JSON object ({error.msg}, column {error.colno})")
    return named(row.items()) if isinstance(row, dict) else ValueError("it is not a JSON object")


def _csv_rows(text: IO[str], file: Path) -> Numbered:
    """Spreadsheets separate with something else where the comma is the decimal mark."""
    above, delimiter, header = _header(text, file)
    if delimiter == ",":
        yield from _csv_body(text, above, delimiter, header)
        return
    rows = (row for _, row in _csv_body(text, above, delimiter, header))
    mark = shown_mark(row.get("answer", "") for row in rows if not isinstance(row, ValueError))
    text.seek(0)
    for line, row in _csv_body(text, *_header(text, file)):
        yield line, row if isinstance(row, ValueError) else _with_point(row, mark, delimiter)


def _csv_body(text: IO[str], above: int, delimiter: str, header: list[str]) -> Numbered:
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        line = above + reader.line_num + 1
        try:
            if (cells := next(reader, None)) is None:
                return
            if any(cell.strip() for cell in cells) and cells != header:
                yield line, _csv_row(header, cells, delimiter)
        except csv.Error as error:
            yield line, ValueError(f"its quotes do not match ({error})")


def _header(text: IO[str], file: Path) -> tuple[int, str, list[str]]:
    """Read up to the line that names the columns, which also shows the delimiter."""
    for number, line in zip(range(1, _HEADER_WITHIN + 1), text, strict=False):
        for delimiter in ",;\t|":
            reader = csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True)
            cells = next(reader, [])
            if {"image", "question"} <= named((cell, "") for cell in cells).keys():
                return number, delimiter, cells
    raise ConfigError(f"{file} needs a header line with the columns `image` and `question`.")


def _csv_row(header: list[str], cells: list[str], delimiter: str) -> Row | ValueError:
    width = max(index for index, name in enumerate(header) if name.strip()) + 1
    if any(cell.strip() for cell in cells[width:]):
        return ValueError(f"it has more cells than the header; quote text that holds {delimiter!r}")
    return named(zip(header, cells, strict=False))


def _with_point(row: Row, mark: str | None, delimiter: str) -> Row | ValueError:
    """The row with a decimal point in its answer. `mark` is the one that other answers use."""
    answer = row.get("answer", "").strip()
    plain = readings(answer)
    if "," not in plain or plain[","] == plain.get(".") or offered(row):
        return row
    if "." not in plain:
        return {**row, "answer": plain[","]}
    if mark == ",":  # a model that copies `1.200` from the image is right too
        return {**row, "answer": plain[","], DETAILS: {"written": answer}}
    if mark or (delimiter != ";" and "," not in answer):
        return row
    whole, decimal = sorted(plain.values(), key=len)
    decimal = re.sub(r"\.\d{3}", r"\g<0>0", decimal)
    return ValueError(f"the answer {answer} is ambiguous; write {whole} or {decimal}")


def named(cells: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """A row under our names for its columns, however they were typed."""
    row = {_column(name): value for name, value in cells}
    for ours, names in _NAMES.items():
        if present := [name for name in names if name in row]:
            row[ours] = row[present[0]]
    return row


def _column(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_")


def offered(row: Row) -> object:
    """The choices as they were typed: in one cell, or in a column each."""
    columns = [value for name, value in row.items() if _CHOICE_COLUMN.fullmatch(name)]
    filled = len(columns) > 1 and any(value not in (None, "") for value in columns)
    return row.get("choices") or (columns if filled else None)
