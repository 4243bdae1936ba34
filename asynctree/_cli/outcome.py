"""Print a result: laid out for a terminal, or as plain lines for a pipe."""

from __future__ import annotations

import json
from textwrap import indent
from typing import Any

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from .._answers.cells import Json, dotted, leaves, parts, written
from .._result import Result
from .._tree import Node
from ..report.wording import DOUBTFUL, ending, printable, spend, split_step, vote_weight

_MAX_DOUBTS = 10
_MAX_VOTES = 5
_MAX_WIDTH = 120
_ACCEPTED = {True: Text("yes", "green"), False: Text("no", "bold red")}


def print_result(result: Result[Any], is_long: bool = False) -> None:
    """The rivals of a long answer, a record or free text, would only bury it."""
    console = Console()
    if not console.is_terminal:
        lines = (f"{label}: {text.plain}" for label, text in _rows(result, is_long))
        print("\n".join(line.replace("\n", "\n  ") for line in lines), flush=True)
        return
    table = Table.grid(Column(style="dim", no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for label, text in _rows(result, is_long):
        table.add_row(label, text)
    console.print(table, width=min(console.width, _MAX_WIDTH))


def _rows(result: Result[Any], is_long: bool) -> list[tuple[str, Text]]:
    answer = _laid_out(json.loads(result.answer)) if result.fields else result.answer
    steps = [node for node in result.steps if not (is_long and node.text == result.answer)]
    return [
        ("Answer", Text(printable(answer), "bold green")),
        ("Confidence", Text(f"{result.confidence:.0%}", "bold")),
        *([("Accepted", _ACCEPTED[result.accepted])] if result.accepted is not None else []),
        *([("Found in", Text(str(result.source)))] if result.source else []),
        *(("Doubtful", one) for one in (_doubts(result) if result.fields else ())),
        *([] if is_long else [("Votes", _votes(result.votes))]),
        *((f"Step {number}", _step(node)) for number, node in enumerate(steps, 1)),
        *(("Note", Text(printable(note), "yellow")) for note in result.notes),
        ("Search", Text(f"{printable(result.strategy)} {ending(result.stop_reason)}", "dim")),
        ("Spent", Text(", ".join(spend(result.usage)), "dim")),
    ]


def _laid_out(data: Json) -> str:
    """JSON with each row on a line of its own."""
    inside = parts(data)
    if not any(map(parts, inside.values())):
        return written(data)
    opening, closing = "[]" if isinstance(data, list) else "{}"
    names = (f"{written(name)}: " if isinstance(data, dict) else "" for name in inside)
    body = ",\n".join(map(str.__add__, names, map(_laid_out, inside.values())))
    return f"{opening}\n{indent(body, '  ')}\n{closing}"


def _doubts(result: Result[Any]) -> list[Text]:
    """The least sure fields first."""
    cells = {dotted(path): written(cell) for path, cell in leaves(json.loads(result.answer))}
    doubts = sorted((sure, path) for path, sure in result.fields.items() if sure < DOUBTFUL)
    lines = [f"{path} = {cells[path]} ({sure:.0%})" for sure, path in doubts]
    if len(lines) > _MAX_DOUBTS:
        lines[_MAX_DOUBTS:] = [f"and {len(lines) - _MAX_DOUBTS} more"]
    return [Text(printable(line), "yellow") for line in lines]


def _votes(votes: dict[str, float]) -> Text:
    parts = []
    for answer, weight in votes.items():
        parts.append(Text.assemble(printable(answer), (f" ({vote_weight(weight)})", "dim")))
    if len(parts) > _MAX_VOTES:
        parts[_MAX_VOTES:] = [Text(f"and {len(parts) - _MAX_VOTES} more", "dim")]
    return Text(", ").join(parts)


def _step(node: Node) -> Text:
    question, answer = split_step(node)
    observed = node.observation and f"Result: {node.observation}"
    parts = [(question, "cyan"), (answer, ""), (observed, "magenta")]
    return Text("\n").join(Text(printable(text), style) for text, style in parts if text)
