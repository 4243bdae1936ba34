"""The `asynctree` command."""

import sys

import typer

from ..errors import AsyncTreeError, ConfigError, ImageError
from .options import printable

app = typer.Typer(
    name="asynctree",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_show_locals=False,  # they hold keys and images
)


@app.callback()
def _commands() -> None:
    """Tree search over vision models, for charts, diagrams and puzzles."""


def main() -> None:
    """Run a command. Bad input exits with 2, as a bad flag does, and other failures with 1."""
    try:
        app()
    except AsyncTreeError as error:
        typer.echo(f"Error: {printable(error)}", err=True)
        sys.exit(2 if isinstance(error, ConfigError | ImageError) else 1)
