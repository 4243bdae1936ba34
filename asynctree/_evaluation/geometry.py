"""GeomVerse and Geometry3K."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from string import ascii_uppercase

from .items import Benchmark, Hub, Item, Row, folders_with, read_json
from .rules import NUMBER, latex_value, right_side

_FORMAT = "Answer with a decimal number."


def _geomverse_files(root: Path) -> Iterator[Item]:
    for folder in folders_with(root, "ex.json"):
        row = read_json(folder / "ex.json")
        yield Item(
            folder.name,
            [str(folder / Path(row["image_path_code"]).name)],
            f"{row['problem_text']}\n{_FORMAT}",
            str(row["ext_info"]["label"]),
            figure_source=row["code"],
        )


def _within_two_percent(item: Item, answer: str) -> bool:
    numbers, gold = re.findall(NUMBER, re.sub(r"(?<=[a-z])\^\d", "", answer)), float(item.gold or 0)
    return bool(numbers) and abs(float(numbers[-1]) - gold) < 0.02 * abs(gold)


def _geometry3k_files(root: Path) -> Iterator[Item]:
    """The official layout, and VisualSketchpad's. Of a whole download, only the test split."""
    root = root / "test" if (root / "test").is_dir() else root
    for name, image in (("data.json", "img_diagram.png"), ("ex.json", "image.png")):
        for folder in folders_with(root, name):
            row = read_json(folder / name)
            yield _geometry3k_item(f"{folder.parent.name}-{folder.name}", str(folder / image), row)


def _geometry3k_hub(rows: Iterable[Row]) -> Iterator[Item]:
    for index, row in enumerate(rows):
        problem = {
            "problem_text": row["problem"].replace("<image>", "").strip(),
            "choices": row["choices"],
            "answer": row["ground_truth"],
        }
        yield _geometry3k_item(f"test-{index}", row["images"][0]["bytes"], problem)


def _geometry3k_item(name: str, image: str | bytes, row: Row) -> Item:
    index = ascii_uppercase.index(row["answer"])
    values = row.get("precise_value") or [latex_value(choice) for choice in row["choices"]]
    return Item(
        name,
        [image],
        f"{row['problem_text']}\n{_FORMAT}",
        row["choices"][index],
        groups={key: row.get(f"problem_type_{key}", ()) for key in ("goal", "graph")},
        details={"value": values[index], "values": [v for v in values if v is not None]},
        figure_source=row.get("code"),
    )


def _no_choice_is_nearer(item: Item, answer: str) -> bool:
    if answer.replace(" ", "") == (item.gold or "").replace(" ", ""):
        return True
    ours, gold = latex_value(right_side(answer)), item.details["value"]
    if ours is None or gold is None:
        return False
    # Far from all the choices, rounding would make every distance equal.
    others = (value for value in item.details["values"] if value != gold)
    return all((ours - (gold + other) / 2) * (gold - other) >= 0 for other in others)


GEOMVERSE = Benchmark("geomverse", _geomverse_files, _within_two_percent)
GEOMETRY3K = Benchmark(
    "geometry3k",
    _geometry3k_files,
    _no_choice_is_nearer,
    Hub("Yang130/geometry3k_4choices_mixed", "test", _geometry3k_hub),
    guess=lambda _: 0.25,
    latex=True,
)
