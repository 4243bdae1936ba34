"""The user's own questions, from a file or from Python."""

import ast
import functools
import json
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from pydantic_core import to_json, to_jsonable_python

from .._answers import Reader, canonical, reader_for
from .._answers.long import RecordReader
from .._question import MAX_QUESTION
from ..errors import ConfigError
from ..images import load_picture
from .items import Benchmark, Item, Row
from .records import right_cells, same_record
from .rows import DETAILS, Numbered, named, offered, read_rows
from .rules import same_answer

_GRADING = "Numbers must be equal in value, and text must mean the same."


def own_data(answer_type: Any = None, tolerance: float = 0) -> Benchmark:
    """How the user's questions are read and scored."""
    if not (isinstance(tolerance, int | float) and 0 <= tolerance < 1):
        raise ConfigError("`tolerance` is a share of the label below 1, such as 0.05 for 5%.")
    close = f", numbers within {100 * tolerance:g}%" if tolerance else ""
    benchmark = Benchmark(
        "own data",
        lambda file: _checked(read_rows(file), file.absolute().parent, answer_type, str(file)),
        functools.partial(same_answer, tolerance=tolerance),
        grading=None if tolerance else _GRADING,
        scoring=f"exact match{close}",
        answer_type=answer_type,
    )
    reader = reader_for(None, answer_type)
    if not isinstance(reader, RecordReader):
        return benchmark
    return replace(
        benchmark,
        rule=functools.partial(same_record, reader=reader, tolerance=tolerance),
        cells=functools.partial(right_cells, reader=reader, tolerance=tolerance),
        grading=None,
        scoring=f"exact match of every cell{close}",
    )


def given_items(rows: Iterable[object], answer_type: Any) -> Iterator[Item]:
    """Dicts with the columns of a file."""
    return _checked(_given_rows(rows), Path.cwd(), answer_type, "`questions`", "row")


def _given_rows(rows: Iterable[object]) -> Numbered:
    for number, row in enumerate(rows, 1):
        if isinstance(row, Mapping):
            details = to_jsonable_python(row.get("details") or {}, fallback=str)
            yield number, named((str(name), row[name]) for name in row) | {DETAILS: details}
        else:
            yield number, ValueError("it is not a dict with an `image` and a `question`")


def _checked(
    rows: Numbered, folder: Path, answer_type: Any, source: str, unit: str = "line"
) -> Iterator[Item]:
    """Yield the good rows, and at the end raise an error that lists all the bad ones."""
    problems: list[str] = []
    seen: dict[str, int] = {}
    reader, check_file = reader_for(None, answer_type), functools.lru_cache(256)(_check_image)
    for line, row in rows:
        try:
            if isinstance(row, ValueError):
                raise row
            item = _item(row, f"{unit}-{line}", folder, reader)
            if "id" in row and seen.setdefault(item.id, line) != line:
                raise ValueError(f"the id {item.id!r} is also on {unit} {seen[item.id]}")
            if item.choices and answer_type:
                reader_for(item.choices, answer_type)
            for image in item.images:
                (check_file if isinstance(image, str) else _check_image)(image)
        except ValueError as error:
            problems.append(f"  {unit} {line}: {error}")
        else:
            yield item
    if problems:
        raise ConfigError("\n".join([f"{source} has bad rows, so nothing was run:", *problems]))


def _item(row: Row, default_id: str, folder: Path, reader: Reader) -> Item:
    question, images = _text(row.get("question"), "question"), _images(row.get("image"), folder)
    if not question or not images:
        raise ValueError(f"the {'image' if question else 'question'} is missing")
    if len(question) > MAX_QUESTION:
        raise ValueError(f"the question is longer than {MAX_QUESTION} characters")
    choices, category = _choices(row), _text(row.get("category"), "category")
    answer = row.get("answer")
    return Item(
        _text(row.get("id"), "id") or default_id,
        images,
        question,
        _record(answer, reader) if reader.form == "record" else _gold(answer, choices),
        choices,
        {"category": [category]} if category else {},
        row.get(DETAILS, {}),
    )


def _record(answer: object, reader: Reader) -> str | None:
    """A label as the JSON that an equal answer would be."""
    if _is_empty(answer):
        return None
    if isinstance(answer, str) and re.match(r"\s*[\[{]+\s*'", answer):  # as pandas writes it
        answer = _parse(answer.strip(), ast.literal_eval, "write the answer as JSON")
    text = answer if isinstance(answer, str) else to_json(answer, by_alias=True).decode()
    if not (record := reader.read(text)):
        raise ValueError(f"the answer does not fit the type: {reader.objection(text)}")
    return record


def _choices(row: Row) -> list[str]:
    choices = _list(typed := offered(row), "choices")
    if isinstance(typed, list) and _list(typed[: len(choices)], "choices") != choices:
        raise ValueError("a choice is empty, which would change the letters of those after it")
    if not choices or 1 < len(choices) <= len(ascii_uppercase):
        return choices
    raise ValueError("give 2 to 26 choices, as a JSON list or with | between them")


def _gold(label: object, choices: list[str]) -> str | None:
    """With choices, the answer is one of them or its letter."""
    if isinstance(label, dict) or (isinstance(label, list) and len(label) > 1):
        raise ValueError("the answer is a record, so give its type with --type or `answer_type`")
    if not (answer := _text(label, "answer")) or not choices:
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
    text = "" if _is_empty(value) else str(value)
    return text.encode(errors="replace").decode().strip()


def _is_empty(value: object) -> bool:
    if isinstance(value, float):
        return math.isnan(value)  # as pandas has it
    return value is None or (isinstance(value, str) and not value.strip())


def _list(value: object, column: str) -> list[str]:
    """A list, or text that holds one as JSON or Python writes it, or with | between entries."""
    if isinstance(value, str) and re.fullmatch(r"(?s)\[.*\]", value := value.strip()):
        parser = ast.literal_eval if re.match(r"\[\s*'", value) else json.loads
        value = _parse(value, parser, f'write the {column} as ["a", "b"] or as a|b')
    if not isinstance(value, list | tuple):
        separator = r"\||\n" if column == "image" or "|" in str(value) else r"\n|;"
        value = re.split(separator, _text(value, column))
    return list(filter(None, (_text(entry, column) for entry in value)))


def _parse(text: str, parser: Callable[[str], object], advice: str) -> object:
    try:
        return parser(text)
    except (ValueError, SyntaxError, TypeError, RecursionError):
        raise ValueError(advice) from None


def _images(value: object, folder: Path) -> list[str | bytes]:
    """Paths, and the bytes of what Python gave without a file."""
    from PIL.Image import Image

    images: list[str | bytes] = []
    for one in value if isinstance(value, list | tuple) else [value]:
        if isinstance(one, bytes | Image):
            images.append(one if isinstance(one, bytes) else load_picture(one).data)
        elif isinstance(one, os.PathLike):
            images.append(str(folder / Path(one).expanduser()))
        elif isinstance(one, str | int) or _is_empty(one):
            names = _list([one] if one is not value else one, "image")
            images += [_path(name, folder) for name in names]
        else:
            raise ValueError("the image must be a path, bytes or a Pillow image")
    return images


def _path(image: str, folder: Path) -> str:
    if re.match(r"(?i)https?://|data:", image):
        raise ValueError("the image is a URL; save it as a file and give its path")
    # Path.expanduser raises on a name such as ~draft.png.
    return str(folder / os.path.expanduser(image.replace("\\", "/")))  # noqa: PTH111


def _check_image(image: str | bytes) -> None:
    load_picture(image)  # and drop it, so that remembering the check keeps no pixels
