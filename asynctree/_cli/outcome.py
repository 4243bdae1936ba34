"""Print a result: laid out for a terminal, or as plain lines for a pipe."""

from typing import Any

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from .._result import Result
from .._tree import Node
from ..report.wording import ending, printable, spend, split_step, vote_weight

_MAX_VOTES = 5
_MAX_WIDTH = 120
_ACCEPTED = {True: Text("yes", "green"), False: Text("no", "bold red")}


def print_result(result: Result[Any]) -> None:
    console = Console()
    if not console.is_terminal:
        lines = (f"{label}: {text.plain}" for label, text in _rows(result))
        print("\n".join(line.replace("\n", "\n  ") for line in lines), flush=True)
        return
    table = Table.grid(Column(style="dim", no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for label, text in _rows(result):
        table.add_row(label, text)
    console.print(table, width=min(console.width, _MAX_WIDTH))


def _rows(result: Result[Any]) -> list[tuple[str, Text]]:
    return [
        ("Answer", Text(printable(result.answer), "bold green")),
        ("Confidence", Text(f"{result.confidence:.0%}", "bold")),
        *([("Accepted", _ACCEPTED[result.accepted])] if result.accepted is not None else []),
        *([("Found in", Text(str(result.source)))] if result.source else []),
        ("Votes", _votes(result.votes)),
        *((f"Step {number}", _step(node)) for number, node in enumerate(result.steps, 1)),
        *(("Note", Text(printable(note), "yellow")) for note in result.notes),
        ("Search", Text(f"{printable(result.strategy)} {ending(result.stop_reason)}", "dim")),
        ("Spent", Text(", ".join(spend(result.usage)), "dim")),
    ]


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
