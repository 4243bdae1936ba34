"""CharXiv's reasoning questions, and its descriptive ones, which are built from templates."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from .items import Benchmark, Hub, Item, Row, find, near, read_json
from .rules import same_answer

_ANSWER_KINDS = {
    1: ("text in chart", "Answer with text that is written in the chart."),
    2: ("text in general", "If the question offers options, answer with one of them."),
    3: ("number in chart", "Answer with a number that is written in the chart."),
    4: ("number in general", "Answer with a number that has {decimals} decimal places."),
}
_TEMPLATES = {
    1: "what is its title?",
    2: "what is the label of the x-axis?",
    3: "what is the label of the y-axis?",
    4: "what is the leftmost labelled tick on the x-axis?",
    5: "what is the rightmost labelled tick on the x-axis?",
    6: "what is the lowest labelled tick on the y-axis?",
    7: "what is the highest labelled tick on the y-axis?",
    8: "by how much do neighbouring numerical ticks on the x-axis differ?",
    9: "by how much do neighbouring numerical ticks on the y-axis differ?",
    10: "how many lines are plotted?",
    11: "do any lines cross?",
    12: "how many entries does the legend have?",
    13: "what are the legend's entries, from top to bottom and then left to right?",
    14: "how far apart are the largest and smallest labelled values on the colour bar?",
    15: "what is the largest labelled value on the colour bar?",
    16: "what is the overall trend of the data from left to right?",
    17: "how many labelled ticks are there on all axes together?",
    18: 'What is the layout of the subplots? Answer as "rows by columns", such as "2 by 3".',
    19: "How many subplots are there?",
}
_WHOLE_FIGURE = (18, 19)
_NOT_APPLICABLE = 'If the chart has no such thing, answer "Not Applicable".'
_GRADING = (
    "Numbers must be equal in value, in any notation. Text from the chart must name the same "
    "term, however its symbols are spelled. Other text must pick the same option or mean the "
    "same. Order matters only if the question asks for one."
)


def _reasoning_files(root: Path) -> Iterator[Item]:
    file = find(root, "reasoning_val.json")
    for row in read_json(file).values():
        figure = row["figure_id"]
        image = near(file, f"images/{figure}.jpg")
        yield _reasoning_item(figure, image, row["query"], row["answer"], row["inst_category"])


def _reasoning_hub(rows: Iterable[Row]) -> Iterator[Item]:
    for row in rows:
        fields = row["reasoning_q"], row["reasoning_a"], row["reasoning_a_type"]
        yield _reasoning_item(Path(row["figure_path"]).stem, row["image"]["bytes"], *fields)


def _reasoning_item(figure: object, image: str | bytes, query: str, gold: str, kind: int) -> Item:
    name, instruction = _ANSWER_KINDS[kind]
    # The official prompt gives the label's precision away too.
    question = f"{query}\n{instruction.format(decimals=len(str(gold).partition('.')[2]))}"
    return Item(str(figure), [image], question, str(gold), groups={"answer kind": [name]})


def _descriptive_files(root: Path) -> Iterator[Item]:
    file = find(root, "descriptive_val.json")
    for row in read_json(file).values():
        figure, asked = row["figure_id"], zip(row["qids"], row["answers"], strict=True)
        image = near(file, f"images/{figure}.jpg")
        yield from _descriptive_items(figure, image, row["subplot_loc"], asked)


def _descriptive_hub(rows: Iterable[Row]) -> Iterator[Item]:
    for row in rows:
        place = row["subplot_loc"] or (row["subplot_row"], row["subplot_col"])
        asked = [(row[f"descriptive_q{n}"], row[f"descriptive_a{n}"]) for n in range(1, 5)]
        figure = Path(row["figure_path"]).stem
        yield from _descriptive_items(figure, row["image"]["bytes"], place, asked)


def _descriptive_items(
    figure: object, image: str | bytes, place: str | Sequence[int], asked: Iterable[tuple[int, str]]
) -> Iterator[Item]:
    if not isinstance(place, str):
        place = f"the subplot in row {place[0]}, column {place[1]}" if place[0] else "this plot"
    for index, (template, gold) in enumerate(asked):
        question = _TEMPLATES[template]
        if template not in _WHOLE_FIGURE:
            question = f"For {place}, {question}\n{_NOT_APPLICABLE}"
        groups = {"template": [template]}
        yield Item(f"{figure}-{index}", [image], question, str(gold), groups=groups)


CHARXIV = Benchmark(
    "charxiv",
    _reasoning_files,
    same_answer,
    Hub("princeton-nlp/CharXiv", "validation", _reasoning_hub),
    grading=_GRADING,
)
CHARXIV_DESCRIPTIVE = Benchmark(
    "charxiv-descriptive",
    _descriptive_files,
    same_answer,
    Hub("princeton-nlp/CharXiv", "validation", _descriptive_hub),
    grading=_GRADING,
)
