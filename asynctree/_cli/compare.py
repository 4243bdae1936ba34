"""`asynctree compare`."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .options import printable

if TYPE_CHECKING:
    from .._evaluation.comparison import Comparison, Side
    from .._evaluation.folder import Record

_SIGNIFICANT = 0.05
_MAX_QUESTION = 70
_MAX_ANSWER = 40


def compare(
    first: Annotated[Path, typer.Argument(metavar="RUN", help="An eval run's folder: A.")],
    second: Annotated[
        Path | None, typer.Argument(metavar="[RUN]", help="Another: B. Default: the same run.")
    ] = None,
    strategy: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Once for both runs, or twice for A and B. Default: each that they share.",
        ),
    ] = None,
) -> None:
    """Test whether two runs or strategies differ, and list the questions on which they do."""
    from .._evaluation import comparison
    from .._evaluation.folder import Folder

    with Folder.open(first) as one, Folder.open(second or first) as other:
        for pair in comparison.sides(one, other, strategy or []):
            found = comparison.compare(*pair)
            names = [f"{pair[0].strategy} in {first}", f"{pair[1].strategy} in {second or first}"]
            lines = [*_differences(found), *_sides(found, names), *_caveats(found, *pair)]
            typer.echo(printable("\n".join([*lines, *_test(found), ""])))


def _differences(found: Comparison) -> Iterator[str]:
    """They come first, so that a long list does not push the result off the screen."""
    titles = {True: "Only A is right:", False: "Only B is right:", None: "The answers differ:"}
    for item, before, after in found.differences():
        if title := titles.pop(before.correct, None):
            yield title
        label = "" if item.gold is None else f"   label: {_line(item.gold, _MAX_ANSWER)}"
        yield f"  {_line(item.id, _MAX_QUESTION)}  {_line(item.question, _MAX_QUESTION)}"
        yield f"      A: {_answer(before)}   B: {_answer(after)}{label}"
    if len(titles) < 3:
        yield ""


def _sides(found: Comparison, names: list[str]) -> Iterator[str]:
    for letter, name, records in zip("AB", names, _records(found), strict=True):
        count, costs = len(records), [one.full.cost for one in records]
        spend = f"{sum(one.full.requests for one in records) / count:.1f} requests"
        if None not in costs and any(costs):
            spend += f" and ${sum(filter(None, costs)) / count:.5f}"
        right = sum(bool(one.correct) for one in records)
        accuracy = f"{right / found.paired.n:.1%} right, " if found.paired.n else ""
        yield f"{letter}: {name}: {accuracy}{spend} a question"


def _caveats(found: Comparison, first: Side, second: Side) -> Iterator[str]:
    for letter, records, more in zip("AB", _records(found), found.left_out, strict=True):
        if more:
            yield f"Left out: {more} that only {letter} finished, or whose image or label differs."
        if failed := sum(one.status == "failed" for one in records):
            yield f"{letter} failed on {failed}, which count as wrong."
        if incomplete := sum(one.status == "incomplete" for one in records):
            yield f"{letter} lost calls to a model's errors on {incomplete}. Resume it first."
    rules = first.folder.manifest.scoring, second.folder.manifest.scoring
    if rules[0] != rules[1]:
        yield "The runs were scored differently. A: {}. B: {}.".format(*rules)


def _test(found: Comparison) -> Iterator[str]:
    from .._evaluation.tables import between

    paired = found.paired
    if not paired.n:
        yield f"With no labels, {len(found.differences())} of {len(found.pairs)} answers differ."
        return
    yield f"Of {paired.n} questions, only A is right on {paired.losses}, only B on {paired.wins}."
    interval, p = between(paired.interval(), "+.1f"), paired.p_value()
    yield f"B - A: {100 * paired.difference:+.1f} points, 95% interval {interval}."
    verdict = f"{'B' if paired.difference > 0 else 'A'} is better"
    yield (
        f"{verdict if p < _SIGNIFICANT else 'The difference may be chance'} "
        f"(McNemar's exact test, {'p < 0.0001' if p < 0.0001 else f'p = {p:.2g}'})."
    )


def _records(found: Comparison) -> tuple[list[Record], list[Record]]:
    return [pair[1] for pair in found.pairs], [pair[2] for pair in found.pairs]


def _answer(record: Record) -> str:
    if not record.has_answer:
        return "(failed)"
    cells = " ({} of {} cells)".format(*record.cells) if record.cells else ""
    return _line(record.answer or "", _MAX_ANSWER) + cells


def _line(text: str, length: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= length else f"{text[: length - 3]}..."
