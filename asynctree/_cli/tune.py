"""`asynctree tune`."""

import asyncio
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .._calls.meter import Budget
from .._calls.total import Total
from .._config import resolve
from ..errors import ConfigError
from .evaluate import _total
from .options import CacheDir, ConfigFile, Models, TypeName, printable, read_type, write_file

if TYPE_CHECKING:
    from .._tuning.tuner import Tuned, Tuner

_MAX_LISTED = 5


def tune(
    source: Annotated[
        str,
        typer.Argument(metavar="BENCHMARK|FILE", help="Labelled questions, as `eval` takes them."),
    ],
    out: Annotated[
        Path,
        typer.Option(
            metavar="FILE.toml",
            help="The config to write. FILE.html and the folder FILE.run are put beside it.",
        ),
    ],
    config: ConfigFile = None,
    model: Models = None,
    max_error: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Accept only answers that err this seldom, as in 0.05."),
    ] = None,
    risk: Annotated[
        float, typer.Option(metavar="SHARE", help="The chance that they do err more often.")
    ] = 0.1,
    data: Annotated[
        Path | None, typer.Option(metavar="PATH", help="The benchmark's files. Default: the Hub.")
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
            help="A budget for all of it: usd, requests, samples, tokens or seconds.",
        ),
    ] = None,
    concurrency: Annotated[int, typer.Option(min=1, help="Questions under way at once.")] = 16,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what it expects to spend, and stop.")
    ] = False,
) -> None:
    """Find the cheapest plan for your data, and calibrate it. The same command resumes."""
    from .._evaluation import catalog
    from .._evaluation.folder import Folder
    from .._evaluation.runs import Evaluation, solver_for
    from .._tuning.confidence import Promise
    from .._tuning.tuner import Tuner

    if not (config or model) and (named := os.environ.get("ASYNCTREE_CONFIG")):
        config = Path(named)
    out, budget = _checked(out, config), _total(total)
    promise = None if max_error is None else Promise(max_error, risk)
    benchmark, items = catalog.load(source, data, read_type(type_name), tolerance)
    settings = resolve(config, model=model, cache=cache).model_copy(update={"calibration": None})
    work = out.with_suffix(".run")
    evaluation = Evaluation(solver_for(settings, work), benchmark, None)
    with Folder.open(work, evaluation.manifest()) as folder:
        evaluation.select(folder, items, limit)
        tuner = Tuner(evaluation, folder, promise)
        _announce(tuner)
        if not dry_run:
            tuned = asyncio.run(_watch(tuner, budget, concurrency))
            _write(tuned, Path(source).name, config, out)


def _checked(out: Path, config: Path | None) -> Path:
    from .._tuning.writing import HEADING

    out = out.expanduser()
    if out.suffix != ".toml" or out.is_dir():
        raise ConfigError(f"--out names the config to write, such as tuned.toml, not {out}.")
    if config and out.resolve() == config.expanduser().resolve():
        raise ConfigError("--out would overwrite the config, with its other agents and headers.")
    is_ours = out.exists() and out.read_bytes().removeprefix(b"# ").startswith(HEADING.encode())
    for path in (out, out.with_suffix(".html")):
        if path.exists() and not is_ours:
            raise ConfigError(f"--out would overwrite {path}. Move it, or choose another name.")
    return out


def _announce(tuner: "Tuner") -> None:
    from .._tuning.findings import price

    expected = price(asyncio.run(tuner.expected()))
    typer.echo(
        f"{len(tuner.fitting):,} questions choose the plan, and {len(tuner.held_out):,} test it. "
        f"Expect roughly {expected}, less what is cached"
        + (". The grader's calls come on top." if tuner.has_grader else ".")
    )


async def _watch(tuner: "Tuner", budget: Budget | None, concurrency: int) -> "Tuned":
    from .scoreboard import progress_bar

    with progress_bar() as bar:
        task = bar.add_task("", total=len(tuner.fitting) + len(tuner.held_out))

        def advance(total: Total) -> None:
            usd = total.spent["usd"]
            spend = f"{total.spent['requests']:,.0f} requests" + (f", ${usd:.4f}" if usd else "")
            bar.update(task, advance=1, description=spend)

        return await tuner.tune(budget, concurrency, advance)


def _write(tuned: "Tuned", name: str, config: Path | None, out: Path) -> None:
    from .._tuning.findings import findings
    from .._tuning.page import tuning_page
    from .._tuning.writing import left_out, tuned_toml

    page, toml = out.with_suffix(".html"), tuned_toml(tuned, config, out)
    write_file(out, toml.encode())
    write_file(page, tuning_page(tuned, name, toml).encode())
    failures = [f"  {failure}" for failure in tuned.failures[:_MAX_LISTED]]
    for line in [*findings(tuned), *failures, *left_out(tuned.config), f"Wrote {out} and {page}"]:
        typer.echo(printable(line))
