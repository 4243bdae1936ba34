"""What an eval run shows in the terminal. Everything goes to rich as `Text`, never as markup."""

from collections import defaultdict
from collections.abc import AsyncIterable, Iterator

from rich import box, progress
from rich.cells import cell_len
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from .._evaluation import tables
from .._evaluation.folder import Folder, Record
from .._evaluation.published import Published
from .._evaluation.stats import Share
from .._evaluation.summary import Summary
from .._evaluation.writeup import write_up
from .options import printable

_MAX_LISTED = 10
_MAX_WIDTH = 100
_GAP = 2


def progress_bar() -> progress.Progress:
    return progress.Progress(
        progress.BarColumn(20),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.description}", markup=False, table_column=Column()),
        console=Console(stderr=True),
        speed_estimate_period=600,
    )


async def watch(records: AsyncIterable[Record], count: int) -> None:
    """Draw a progress bar on stderr until the records end."""
    shares: dict[str, Share] = defaultdict(Share)
    requests, cost, priced = 0, 0.0, True
    with progress_bar() as bar:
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
    """Write the run up, and print its figures."""
    (summary, no_plot), manifest = write_up(folder), folder.manifest
    console = Console()
    console.width = min(console.width, _MAX_WIDTH) if console.is_terminal else _MAX_WIDTH
    if any(row["n"] for row in summary.values()):
        _say(console, [f"{manifest.benchmark}: {tables.scoring(summary, manifest.scoring)}"])
        for corner, rows in tables.tables(summary, published):
            console.print(*_fitted(corner, rows, console.width))
    lines = [*tables.remarks(summary), *_failures(folder)]
    if published:
        lines.append(f"Published: {published.note}")
    if no_plot:
        lines.append(no_plot)
    _say(console, [*lines, f"Answers and figures are in {folder.path}. Open answers.html there."])
    return summary


def _fitted(corner: str, rows: tables.Rows, width: int) -> Iterator[Table]:
    """A table, in several parts if its columns do not fit side by side."""
    names = min(max(cell_len(printable(name)) for name in (corner, *rows)), width // 3)
    parts: list[list[str]] = []
    left = 0
    for key in next(iter(rows.values())):
        wide = max(cell_len(text) for text in (printable(key), *(r[key] for r in rows.values())))
        if not parts or wide + _GAP > left:
            parts.append([])
            left = width - names - _GAP
        parts[-1].append(key)
        left -= wide + _GAP
    for keys in parts:
        first = Column(Text(printable(corner)), overflow="fold", max_width=names)
        columns = (Column(Text(printable(key)), justify="right", overflow="fold") for key in keys)
        table = Table(first, *columns, box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0))
        for name, row in rows.items():
            table.add_row(Text(printable(name)), *(row[key] for key in keys))
        yield table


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
