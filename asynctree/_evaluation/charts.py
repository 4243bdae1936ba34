"""ChartQA, ChartX and GRAB."""

import re
import zipfile
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import chain, zip_longest
from pathlib import Path

from .._answers import canonical
from ..errors import ConfigError
from .items import Benchmark, Hub, Item, Row, find, near, read_json
from .rules import NUMBER, bare, number, same_answer, with_hyphen, without_unit

_HALVES = ("human", "augmented")
_SCALE = re.compile(r"(?i)thousand|illion")


def _chartqa_files(root: Path) -> Iterator[Item]:
    files = [root] if root.is_file() else [_any_half(root, half) for half in _HALVES]
    if not any(files):
        raise ConfigError(f"There is no test_human.json or test_augmented.json in {root}.")
    return _in_turn(_chartqa_file(file) for file in files if file)


def _any_half(root: Path, half: str) -> Path | None:
    return min(root.rglob(f"test_{half}.json"), default=None)


def _chartqa_file(file: Path) -> Iterator[Item]:
    half = file.stem.rpartition("_")[2]
    for index, row in enumerate(read_json(file)):
        image = near(file, f"png/{row['imgname']}")
        yield _chartqa_item(half, index, image, row["query"], row["label"])


def _chartqa_hub(rows: Iterable[Row]) -> Iterator[Item]:
    def half(code: int) -> Iterator[Item]:
        for index, row in enumerate(row for row in rows if row["human_or_machine"] == code):
            image = row["image"]["bytes"]
            yield _chartqa_item(_HALVES[code], index, image, row["query"], row["label"][0])

    return _in_turn([half(0), half(1)])


def _chartqa_item(half: str, index: int, image: str | bytes, query: str, label: str) -> Item:
    return Item(f"{half}-{index}", [image], query, str(label), groups={"half": [half]})


def _in_turn(halves: Iterable[Iterator[Item]]) -> Iterator[Item]:
    """One from each half in turn, so that the first N items are half human."""
    return filter(None, chain.from_iterable(zip_longest(*halves)))


def _relaxed_accuracy(item: Item, answer: str) -> bool:
    """The official rule, on the answer as it is and without its unit."""
    gold = item.gold or ""
    return _relaxed(answer, gold) or _relaxed(without_unit(answer), gold)


def _relaxed(answer: str, gold: str) -> bool:
    ours, theirs = _as_float(with_hyphen(answer)), _as_float(with_hyphen(gold))
    if ours is not None and theirs:
        return abs(ours - theirs) / abs(theirs) <= 0.05
    return bare(answer).lower() == bare(gold).lower()


def _as_float(text: str) -> float | None:
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        return None


def _chartx_files(root: Path) -> Iterator[Item]:
    file = find(root, "ChartX_annotation_test.json", "ChartX_annotation.json")
    archive = file.with_name("ChartX_png.zip")
    for row in read_json(file):
        if task := row.get("QA"):
            path = near(file, row["img"])
            unzip = archive.exists() and not Path(path).exists()
            yield Item(
                f"{row['chart_type']}/{row['imgname']}",
                [_unzipped(archive, row["img"]) if unzip else path],
                task["input"],
                str(task["output"] if "output" in task else task["ouput_put"]),  # the data's typo
                groups={"chart type": [row["chart_type"]]},
            )


def _unzipped(archive: Path, image: str) -> bytes:
    with zipfile.ZipFile(archive) as files:
        ending = "/" + image.removeprefix("./")
        names = (name for name in files.namelist() if f"/{name}".endswith(ending))
        return files.read(next(names, image))


def _within_five_percent(item: Item, answer: str) -> bool:
    gold = item.gold or ""
    numbers = [(number(canonical(answer)), number(canonical(gold)))]
    if not all(map(_SCALE.search, (answer, gold))):  # a scale word on one side only is a unit
        numbers.append((number(answer), number(gold)))
    for ours, theirs in numbers:
        if ours is None or theirs is None:
            continue
        if abs(ours - theirs) <= abs(theirs) * Decimal("0.05"):
            return True
    return same_answer(item, answer)


def _grab_files(root: Path) -> Iterator[Item]:
    file = find(root, "grab.json")
    return (_grab_item(row, near(file, row["image"])) for row in read_json(file).values())


def _grab_hub(rows: Iterable[Row]) -> Iterator[Item]:
    return (_grab_item(row, row["decoded_image"]["bytes"]) for row in rows)


def _grab_item(row: Row, image: str | bytes) -> Item:
    groups = {name: [row[name]] for name in ("task", "category", "complexity")}
    return Item(str(row["pid"]), [image], row["question"], str(row["answer"]), groups=groups)


def _exact_match(item: Item, answer: str) -> bool:
    gold = with_hyphen(item.gold or "")
    return (without_unit(answer) if re.fullmatch(NUMBER, gold) else with_hyphen(answer)) == gold


CHARTQA = Benchmark(
    "chartqa", _chartqa_files, _relaxed_accuracy, Hub("HuggingFaceM4/ChartQA", "test", _chartqa_hub)
)
CHARTX = Benchmark(
    "chartx",
    _chartx_files,
    _within_five_percent,
    Hub("InternScience/ChartX"),
    grading="A number may be off by up to 5%, and may be in words or lack its unit.",
)
GRAB = Benchmark(
    "grab", _grab_files, _exact_match, Hub("jonathan-roberts1/GRAB", "GRAB", _grab_hub)
)
