"""The `asynctree` command."""

import atexit
import gc
import io
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from ..errors import AsyncTreeError, ConfigError, ImageError
from . import cache, check, compare, evaluate, serve, solve, tune
from .options import printable

app = typer.Typer(
    name="asynctree",
    help="Tree search over vision models, for charts, diagrams and puzzles.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_show_locals=False,  # they hold keys and images
)
app.command()(solve.solve)
app.command()(serve.serve)
app.command()(check.check)
app.command("eval")(evaluate.evaluate)
app.command()(compare.compare)
app.command()(evaluate.merge)
app.command()(evaluate.show)
app.command()(tune.tune)
app.add_typer(cache.app, name="cache")


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"asynctree {version('asynctree')}")
        raise typer.Exit


@app.callback()
def _common(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None: ...


def main() -> None:
    """Run a command. Bad input exits with 2, as a bad flag does, and other failures with 1."""
    atexit.register(gc.freeze)  # or the exit would scan all of the SDK's classes
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a model may write any character
    try:
        app()
    except AsyncTreeError as error:
        typer.echo(f"Error: {printable(error)}", err=True)
        sys.exit(2 if isinstance(error, ConfigError | ImageError) else 1)
