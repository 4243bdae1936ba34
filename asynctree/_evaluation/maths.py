"""MathVista and MathVision."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from string import ascii_uppercase

from .items import Benchmark, Hub, Item, Row, find, near, read_json
from .rules import NUMBER, right_side, same_value, without_unit

_FORMATS = {
    "integer": "Answer with a whole number.",
    "float": "Answer with a number that has {precision} decimal places.",
    "list": "Answer with a Python list, such as [1, 2, 3].",
}


def _mathvista_files(root: Path) -> Iterator[Item]:
    file = find(root, "testmini.json")
    return (mathvista_item(row, near(file, row["image"])) for row in read_json(file).values())


def _mathvista_hub(rows: Iterable[Row]) -> Iterator[Item]:
    return (mathvista_item(row, row["decoded_image"]["bytes"]) for row in rows)


def mathvista_item(row: Row, image: str | bytes) -> Item:
    details = {"type": row["answer_type"], "precision": int(row["precision"] or 0)}
    unit = row["unit"] and f"The unit is {row['unit']}."
    lines = row["question"], unit, _FORMATS.get(row["answer_type"], "").format(**details)
    return Item(
        str(row["pid"]),
        [image],
        "\n".join(filter(None, lines)),
        row["answer"],
        row["choices"] or (),
        {"task": [row["metadata"]["task"]], "skill": row["metadata"]["skills"]},
        details,
    )


def _mathvista_rule(item: Item, answer: str) -> bool:
    if item.choices:
        return _nearest_choice(answer.strip(), item.choices) == item.gold
    if item.details["type"] == "list":
        return answer == item.gold
    if (value := _only_number(right_side(answer))) is None:
        return False
    whole = item.details["type"] == "integer"
    return str(int(value) if whole else round(value, item.details["precision"])) == item.gold


def _only_number(answer: str) -> float | None:
    """Stands in for the model that officially picks the number out of a phrase."""
    found = re.findall(rf"{NUMBER}(?:e[-+]?\d\d?)?", without_unit(answer))
    return float(found[0]) if len(found) == 1 and not re.search(r"[\\√π]", answer) else None


def _nearest_choice(answer: str, choices: Sequence[str]) -> str:
    if answer in choices:
        return answer
    if letter := re.search(r"\(([A-Za-z])\)", answer):
        answer = letter[1].upper()
    by_letter = dict(zip(ascii_uppercase, choices, strict=False))
    return by_letter.get(answer) or min(choices, key=lambda one: _edit_distance(answer, one))


def _edit_distance(first: str, second: str) -> int:
    row = list(range(len(second) + 1))
    for char in first:
        above, row = row, [row[0] + 1]
        for index, other in enumerate(second):
            row.append(min(row[-1] + 1, above[index + 1] + 1, above[index] + (char != other)))
    return row[-1]


def _mathvision_files(root: Path) -> Iterator[Item]:
    file = find(root, "testmini.jsonl")
    return (mathvision_item(row, near(file, row["image"])) for row in read_json(file))


def _mathvision_hub(rows: Iterable[Row]) -> Iterator[Item]:
    return (mathvision_item(row, row["decoded_image"]["bytes"]) for row in rows)


def mathvision_item(row: Row, image: str | bytes) -> Item:
    choices = row["options"] or ()
    question = re.sub(r"<image\d+>", "", row["question"]).strip()
    return Item(
        str(row["id"]),
        [image],
        question if choices else f"{question}\nAnswer with an exact value, in LaTeX if needed.",
        choices[ascii_uppercase.index(row["answer"])] if choices else row["answer"],
        choices,
        {"subject": [row["subject"]], "level": [row["level"]]},
        {"label": row["answer"]},
    )


def _mathvision_rule(item: Item, answer: str) -> bool:
    if answer in item.choices:
        return answer == item.gold
    ours, theirs = _cleaned(answer), _cleaned(item.gold or "")
    if ours in (theirs, _cleaned(item.details["label"])):
        return bool(ours)
    if re.fullmatch(NUMBER, ours) and re.fullmatch(NUMBER, theirs):
        return round(float(ours), 2) == round(float(theirs), 2)
    return all(re.search(r"\d|\\", text) for text in (ours, theirs)) and same_value(ours, theirs)


def _cleaned(answer: str) -> str:
    text = re.sub(r"\\(?:text|mathrm)\{([^{}]*)\}", r"\1", right_side(answer).lower())
    text = re.sub(r"[$°~]|\^\{?\\circ\}?|\\%", "", text).strip(". ")
    return re.sub(r"^[({]([a-e])[)}]$", r"\1", without_unit(text).replace(" ", ""))


MATHVISTA = Benchmark(
    "mathvista",
    _mathvista_files,
    _mathvista_rule,
    Hub("AI4Math/MathVista", "testmini", _mathvista_hub),
    guess=lambda item: float(_mathvista_rule(item, "")),
)
MATHVISION = Benchmark(
    "mathvision",
    _mathvision_files,
    _mathvision_rule,
    Hub("MathLLMs/MathVision", "testmini", _mathvision_hub),
    latex=True,
)
