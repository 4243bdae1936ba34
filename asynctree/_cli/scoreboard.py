"""What an eval run shows in the terminal. Everything goes to rich as `Text`, never as markup."""

from collections import defaultdict
from collections.abc import AsyncIterable, Callable, Iterable, Iterator
from typing import Any

from rich import box, progress
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from .._evaluation.folder import Folder, Record
from .._evaluation.plot import plot
from .._evaluation.published import Published
from .._evaluation.stats import Share
from .._evaluation.summary import Summary, summarize
from ..errors import ConfigError
from .options import printable

_MAX_LISTED = 10
_MAX_GROUPS = 5
_LOG_WIDTH = 160
_REMARKS = {
    "failed": "failed, count as wrong, and are tried again by the same command",
    "cut_short": "reached the budget of a question, and count as they stood",
    "unfinished": "were cut short by the budget of the run, and are left out",
    "not_run": "have not been run yet; the same command resumes",
    "with_notes": "have notes in results.jsonl, such as a lost sample",
}


async def watch(records: AsyncIterable[Record], count: int) -> None:
    """Draw a progress bar on stderr until the records end."""
    shares: dict[str, Share] = defaultdict(Share)
    requests, cost, priced = 0, 0.0, True
    bar = progress.Progress(
        progress.BarColumn(20),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.description}", markup=False, table_column=Column()),
        console=Console(stderr=True),
        speed_estimate_period=600,
    )
    with bar:
        task = bar.add_task("", total=count)
        async for record in records:
            requests += record.sent.requests
            cost += record.sent.cost or 0
            priced &= record.sent.cost is not None
            if record.correct is not None and record.status != "unfinished":
                shares[record.strategy].add(record.correct)
            spend = f"{requests} requests" + (f", ${cost:.4f}" if priced and cost else "")
            scores = (f"{name} {share.accuracy:.0%}" for name, share in shares.items())
            bar.update(task, advance=1, description=printable(", ".join([spend, *scores])))


def report(folder: Folder, published: Published | None = None) -> Summary:
    """Write the summary and the plot, and print them."""
    summary, manifest = summarize(folder), folder.manifest
    console = Console()
    if not console.is_terminal:
        console.width = _LOG_WIDTH
    if any(row["n"] for row in summary.values()):
        _say(console, [f"{manifest.benchmark}: {_scoring(summary, manifest.scoring)}"])
        for table in _tables(summary, published):
            console.print(table)
    lines = [*_remarks(summary), *_failures(folder)]
    if published:
        lines.append(f"Published: {published.note}")
    try:
        plot(summary, manifest.benchmark, folder.path / "accuracy.png")
    except ConfigError as error:
        lines.append(str(error))
    _say(console, [*lines, f"Answers and figures are in {folder.path}"])
    return summary


def _scoring(summary: Summary, scoring: str) -> str:
    if not any(row["labelled"] for row in summary.values()):
        return "no `answer` column, so nothing is scored"
    if scoring == "approximate":
        return "approximate. The official scorer is a model; a [grader] in the config names one."
    return scoring


def _tables(summary: Summary, published: Published | None) -> Iterator[Table]:
    yield _table("strategy", _accuracy_rows(summary, published))
    yield _table("a question", {name: _spend_row(row) for name, row in summary.items()})
    fullest = max(summary.values(), key=lambda row: row["labelled"])
    for name, groups in fullest["breakdown"].items():
        if 1 < len(groups) <= _MAX_GROUPS:  # a wider one is only in summary.json
            rows = {key: _group_row(row, name, groups) for key, row in summary.items()}
            yield _table(f"by {name}", rows)


def _accuracy_rows(summary: Summary, published: Published | None) -> dict[str, dict[str, str]]:
    rows = {}
    for name, row in summary.items():
        versus = row["versus_direct"] or {}
        rows[name] = {
            "n": str(row["n"]),
            "accuracy": _shown(row["accuracy"], "{:.1%}".format),
            "with guesses": _shown(row["with_guesses"], "{:.1%}".format),
            "published": _shown(published and published.accuracy.get(name), "{:.1f}%".format),
            "95% interval": _shown(row["interval"], lambda ends: _between(ends, ".1f")),
            "vs direct": _shown(versus.get("difference"), lambda value: f"{100 * value:+.1f}"),
            "its interval": _shown(versus.get("interval"), lambda ends: _between(ends, "+.1f")),
        }
    return rows


def _spend_row(row: dict[str, Any]) -> dict[str, str]:
    n = row["n"] or 1
    return {
        "requests": f"{row['requests'] / n:.1f}",
        "tokens in": f"{row['input_tokens'] / n:,.0f}",
        "out": f"{row['output_tokens'] / n:,.0f}",
        "cost": _shown(row["cost"], lambda cost: f"${cost / n:.5f}"),
        "median s": _shown(row["latency"]["median"], "{:.1f}".format),
        "AUROC": _shown(row["confidence"]["auroc"], "{:.2f}".format),
    }


def _group_row(row: dict[str, Any], name: str, groups: Iterable[str]) -> dict[str, str]:
    own = row["breakdown"].get(name, {})
    return {group: f"{own[group]['accuracy']:.1%}" if group in own else "" for group in groups}


def _shown(value: Any, form: Callable[[Any], str]) -> str:
    return "" if value is None else form(value)


def _between(ends: tuple[float, float], form: str) -> str:
    return " to ".join(format(100 * end, form) for end in ends)


def _table(corner: str, rows: dict[str, dict[str, str]]) -> Table:
    """A column that is empty throughout is left out."""
    used = [key for key in next(iter(rows.values())) if any(row[key] for row in rows.values())]
    columns = (Column(Text(printable(key)), justify="right") for key in used)
    table = Table(
        Column(corner, overflow="fold"), *columns, box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0)
    )
    for name, row in rows.items():
        table.add_row(Text(printable(name)), *(row[key] for key in used))
    return table


def _remarks(summary: Summary) -> Iterator[str]:
    for name, row in summary.items():
        for key, remark in _REMARKS.items():
            if row[key]:
                yield f"{name}: {row[key]} {remark}."


def _failures(folder: Folder) -> Iterator[str]:
    listed = 0
    for _, records in folder.outcomes():
        for record in records.values():
            if record and record.status == "failed":
                if listed == _MAX_LISTED:
                    yield "  answers.csv lists the other failures."
                    return
                listed += 1
                yield f"  {record.id} ({record.strategy}): {record.error}"


def _say(console: Console, lines: list[str]) -> None:
    console.print(Text(printable("\n".join(lines))), soft_wrap=True)
