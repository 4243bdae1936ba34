"""The one record that every data set becomes, and the description of a benchmark."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from ..errors import ConfigError

Row: TypeAlias = Mapping[str, Any]


@dataclass(frozen=True)
class Item:
    """A question with its label. A search is given neither `gold` nor `details`.

    Attributes:
        id: Names it in a run.
        images: Paths. A run folder turns bytes into files.
        question: As it is asked.
        gold: The label. With `choices`, the text of the right one. For a record, its JSON.
        choices: The options, if any.
        groups: For each breakdown, the values that this item counts under.
        details: Whatever else the scoring rule reads.
        figure_source: The code that drew a geometry figure.
        puzzle: How to build the environment.
        key: A digest of the content, which a run folder fills in.
    """

    id: str
    images: Sequence[str | bytes]
    question: str
    gold: str | None = None
    choices: Sequence[str] = ()
    groups: Mapping[str, Sequence[object]] = field(default_factory=dict)
    details: Row = field(default_factory=dict)
    figure_source: str | None = None
    puzzle: Row | None = None
    key: str = ""


Rule: TypeAlias = Callable[[Item, str], bool]


@dataclass(frozen=True)
class Hub:
    """A copy on the Hugging Face Hub: a table, or without `split` the official files."""

    repo: str
    split: str | None = None
    read: Callable[[Iterable[Row]], Iterable[Item]] | None = None


@dataclass(frozen=True)
class Benchmark:
    name: str
    read: Callable[[Path], Iterable[Item]]
    """From the official files."""
    rule: Rule
    hub: Hub | None = None
    generate: Callable[[], Iterable[Item]] | None = None
    grading: str | None = None
    """What to tell a grader. The rule then only approximates the official scorer, a model."""
    guess: Callable[[Item], float] | None = None
    """The credit that the official scorer gives a reply with no answer in it."""
    latex: bool = False
    """Whether the rule needs math-verify."""
    scoring: str | None = None
    """What to call a rule that is not an official one."""
    answer_type: Any = None
    cells: Callable[[Item, str | None], tuple[int, int]] | None = None
    """For records: how many of an answer's cells are right, and of how many."""


def find(root: Path, *names: str) -> Path:
    """The file with the first of these names at or below `root`. A file stands for itself."""
    if root.is_file():
        return root
    for name in names:
        if found := sorted(root.rglob(name), key=lambda path: (len(path.parts), path)):
            return found[0]
    raise ConfigError(f"There is no {' or '.join(names)} in {root}.")


def read_json(file: Path) -> Any:
    text = file.read_text(encoding="utf-8-sig")
    if file.suffix == ".jsonl":
        return [json.loads(line) for line in text.split("\n") if line.strip()]
    return json.loads(text)


def near(file: Path, image: str) -> str:
    """An image beside a data file, or else beside the folder that holds it."""
    folder = file.absolute().parent
    places = folder / image, folder.parent / image
    return str(next((place for place in places if place.exists()), places[0]))


def folders_with(root: Path, name: str) -> list[Path]:
    """The folders at or below `root` that hold a file, in the order that a person counts them."""
    found = [file.parent for file in root.absolute().rglob(name)]
    return sorted(found, key=lambda folder: (folder.parent, len(folder.name), folder.name))
