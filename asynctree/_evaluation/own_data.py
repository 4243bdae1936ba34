"""Questions in the user's own CSV or JSON Lines file."""

import ast
import csv
import functools
import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from string import ascii_uppercase
from typing import IO, Any

from .._answers import Reader, canonical
from .._question import MAX_QUESTION
from ..errors import ConfigError
from ..images import load_picture
from .decimals import readings, shown_mark
from .items import Benchmark, Item, Row
from .rules import same_answer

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


def _read(file: Path) -> Iterator[Item]:
    return checked(_rows(file), file.absolute().parent, str(file))


def checked(rows: Numbered, folder: Path, source: str, unit: str = "line") -> Iterator[Item]:
    """Yield the good rows, and at the end raise an error that lists all the bad ones."""
    problems: list[str] = []
    seen: dict[str, int] = {}
    check_image = functools.lru_cache(256)(_check_image)
    for line, row in rows:
        try:
            if isinstance(row, ValueError):
                raise row
            item = _item(row, f"{unit}-{line}", folder)
            if "id" in row and seen.setdefault(item.id, line) != line:
                raise ValueError(f"the id {item.id!r} is also on {unit} {seen[item.id]}")
            for image in item.images:
                check_image(str(image))
        except ValueError as error:
            problems.append(f"  {unit} {line}: {error}")
        else:
            yield item
    if problems:
        raise ConfigError("\n".join([f"{source} has bad rows, so nothing was run:", *problems]))


def _rows(file: Path) -> Numbered:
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
    return _named(row.items()) if isinstance(row, dict) else ValueError("it is not a JSON object")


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
            if {"image", "question"} <= _named((cell, "") for cell in cells).keys():
                return number, delimiter, cells
    raise ConfigError(f"{file} needs a header line with the columns `image` and `question`.")


def _csv_row(header: list[str], cells: list[str], delimiter: str) -> Row | ValueError:
    named = max(index for index, name in enumerate(header) if name.strip()) + 1
    if any(cell.strip() for cell in cells[named:]):
        return ValueError(f"it has more cells than the header; quote text that holds {delimiter!r}")
    return _named(zip(header, cells, strict=False))


def _with_point(row: Row, mark: str | None, delimiter: str) -> Row | ValueError:
    """The row with a decimal point in its answer. `mark` is the one that other answers use."""
    answer = row.get("answer", "").strip()
    plain = readings(answer)
    if "," not in plain or plain[","] == plain.get(".") or _offered(row):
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


def _named(cells: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """A row under our names for its columns, however they were typed."""
    row = {_column(name): value for name, value in cells}
    for ours, names in _NAMES.items():
        if present := [name for name in names if name in row]:
            row[ours] = row[present[0]]
    return row


def _column(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_")


def _item(row: Row, default_id: str, folder: Path) -> Item:
    question, images = _text(row.get("question"), "question"), _list(row.get("image"), "image")
    if not question or not images:
        raise ValueError(f"the {'image' if question else 'question'} is missing")
    if len(question) > MAX_QUESTION:
        raise ValueError(f"the question is longer than {MAX_QUESTION} characters")
    choices, category = _choices(row), _text(row.get("category"), "category")
    return Item(
        _text(row.get("id"), "id") or default_id,
        [_path(image, folder) for image in images],
        question,
        _gold(_text(row.get("answer"), "answer"), choices),
        choices,
        {"category": [category]} if category else {},
        row.get(DETAILS, {}),
    )


def _offered(row: Row) -> object:
    """The choices as they were typed: in one cell, or in a column each."""
    columns = [value for name, value in row.items() if _CHOICE_COLUMN.fullmatch(name)]
    filled = len(columns) > 1 and any(value not in (None, "") for value in columns)
    return row.get("choices") or (columns if filled else None)


def _choices(row: Row) -> list[str]:
    choices = _list(offered := _offered(row), "choices")
    if isinstance(offered, list) and _list(offered[: len(choices)], "choices") != choices:
        raise ValueError("a choice is empty, which would change the letters of those after it")
    if not choices or 1 < len(choices) <= len(ascii_uppercase):
        return choices
    raise ValueError("give 2 to 26 choices, as a JSON list or with | between them")


def _gold(answer: str, choices: list[str]) -> str | None:
    """With choices, the answer is one of them or its letter."""
    if not answer or not choices:
        return answer or None
    equal = (choice for choice in choices if canonical(choice) == canonical(answer))
    gold = answer if answer in choices else next(equal, None)
    if not gold and re.fullmatch(r"\(?[A-Za-z][.)]?", answer):
        gold = Reader(choices).read(answer)
    if not gold:
        raise ValueError(f"the answer {answer!r} is not one of the choices, nor its letter")
    return gold


def _text(value: object, column: str) -> str:
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if isinstance(value, list | dict):
        raise ValueError(f"the {column} must be one piece of text or a number")
    text = "" if value is None else str(value)
    return text.encode(errors="replace").decode().strip()


def _list(value: object, column: str) -> list[str]:
    """A list, or text that holds one as JSON or Python writes it, or with | between entries."""
    if isinstance(value, str) and re.fullmatch(r"(?s)\[.*\]", value := value.strip()):
        value = _parse_list(value, column)
    if not isinstance(value, list):
        separator = r"\||\n" if column == "image" or "|" in str(value) else r"\n|;"
        value = re.split(separator, _text(value, column))
    return list(filter(None, (_text(entry, column) for entry in value)))


def _parse_list(text: str, column: str) -> object:
    try:
        return ast.literal_eval(text) if re.match(r"\[\s*'", text) else json.loads(text)
    except (ValueError, SyntaxError):
        raise ValueError(f'write the {column} as ["a", "b"] or as a|b') from None


def _path(image: str, folder: Path) -> str:
    if re.match(r"(?i)https?://|data:", image):
        raise ValueError("the image is a URL; save it as a file and give its path")
    # Path.expanduser raises on a name such as ~draft.png.
    return str(folder / os.path.expanduser(image.replace("\\", "/")))  # noqa: PTH111


def _check_image(path: str) -> None:
    load_picture(path)  # and drop it, so that remembering the check keeps no pixels


OWN_DATA = Benchmark(
    "own data",
    _read,
    same_answer,
    grading="Numbers must be equal in value, and text must mean the same.",
    scoring="exact match",
)
