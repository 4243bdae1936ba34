"""`asynctree eval`, `merge` and `show`."""

import asyncio
from contextlib import aclosing
from pathlib import Path
from typing import Annotated, Any

import typer

from .._calls.meter import Budget
from .._config import resolve
from ..errors import ConfigError
from .options import CacheDir, ConfigFile, Models, TypeName, printable, read_type, write_file

Out = Annotated[Path, typer.Option(metavar="DIR", help="The run's folder.")]
PublishedFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A paper's figures, to print beside ours.")
]


def evaluate(
    source: Annotated[
        str,
        typer.Argument(
            metavar="BENCHMARK|FILE",
            help="chartqa, mathvista, mathvision, charxiv, charxiv-descriptive, grab, chartx, "
            "geomverse, geometry3k, navigation, tiling, or your own CSV or JSON Lines file.",
        ),
    ],
    out: Out,
    data: Annotated[
        Path | None, typer.Option(metavar="PATH", help="The benchmark's files. Default: the Hub.")
    ] = None,
    model: Models = None,
    config: ConfigFile = None,
    strategy: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A strategy or a variant. Repeat it to compare them."),
    ] = None,
    type_name: TypeName = None,
    tolerance: Annotated[
        float, typer.Option(metavar="SHARE", help="How far off a number may be: 0.05 is 5%.")
    ] = 0,
    limit: Annotated[int | None, typer.Option(min=1, help="Only the first N questions.")] = None,
    cache: CacheDir = None,
    total: Annotated[
        list[str] | None,
        typer.Option(
            metavar="LIMIT=N",
            help="A budget for the whole run: usd, requests, samples, tokens or seconds.",
        ),
    ] = None,
    shard: Annotated[str, typer.Option(metavar="I/N", help="Run one of N equal parts.")] = "1/1",
    concurrency: Annotated[int, typer.Option(min=1, help="Searches under way at once.")] = 16,
    published: PublishedFile = None,
) -> None:
    """Compare strategies on a benchmark or your own data. The same command resumes a run."""
    from .._evaluation import catalog, shards
    from .._evaluation.folder import Folder
    from .._evaluation.published import read_published
    from .._evaluation.runs import Evaluation, solver_for
    from .._evaluation.summary import check_replied
    from . import scoreboard

    budget, part = _total(total), shards.parse_shard(shard)
    benchmark, items = catalog.load(source, data, read_type(type_name), tolerance)
    figures = read_published(published, benchmark.name) if published else None
    settings = resolve(config, model=model, cache=cache)
    names = strategy or (list(settings.variants) if figures else None)
    evaluation = Evaluation(solver_for(settings, out), benchmark, names)

    async def run(folder: Folder) -> None:
        count = sum(1 for _ in evaluation.pending(folder, limit))
        records = evaluation.run(folder, limit=limit, concurrency=concurrency, total=budget)
        async with aclosing(records):
            await scoreboard.watch(records, count)

    with Folder.open(out, evaluation.manifest(part)) as folder:
        evaluation.select(folder, items, limit)
        try:
            asyncio.run(run(folder))
        finally:
            summary = scoreboard.report(folder, figures)
        check_replied(folder, summary)


def merge(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="The shards' folders.")],
    out: Out,
    published: PublishedFile = None,
) -> None:
    """Join the shards of an eval run."""
    from .._evaluation import shards
    from .._evaluation.published import read_published
    from . import scoreboard

    with shards.merged(folders, out) as folder:
        name = folder.manifest.benchmark
        scoreboard.report(folder, read_published(published, name) if published else None)


def show(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="An eval run's folder.")],
    item: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="An id from its answers.csv.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="The page to write for an ID.")
    ] = None,
    strategy: Annotated[
        str | None, typer.Option(metavar="NAME", help="Needed if the run has several.")
    ] = None,
) -> None:
    """Write one search of an eval run as a page to share or, with no ID, the run's own page."""
    from .._evaluation.folder import Folder
    from .._evaluation.overview import write_overview
    from .._evaluation.pages import render
    from .._evaluation.summary import summarize

    with Folder.open(folder) as run:
        if item is not None and out:
            write_file(out, render(run, item, strategy).encode())
        elif item is not None or out or strategy:
            raise ConfigError("Give an ID and --out for one search, or neither for the whole run.")
        else:
            typer.echo(printable(write_overview(run, summarize(run))))


def _total(limits: list[str] | None) -> Budget | None:
    fields: dict[str, Any] = {}
    for limit in limits or ():
        name, _, amount = limit.partition("=")
        fields[name] = amount
    try:
        return Budget(**fields) if fields else None
    except ConfigError as error:
        raise ConfigError(f"--total takes LIMIT=N, such as usd=5. {error}") from None
