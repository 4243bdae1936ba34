"""`asynctree cache`: look into a cache, export it or empty it."""

import typer

app = typer.Typer(help="Look into a cache, export it or empty it.", no_args_is_help=True)
