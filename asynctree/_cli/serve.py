"""`asynctree serve`: offer the strategies as models, through OpenAI's chat API."""

import logging
import os
from importlib.util import find_spec
from typing import Annotated

import typer
from rich.console import Console

from .._serving import KEY_VARIABLE
from .._solver import Solver
from ..errors import missing_extra
from .logs import logging_to
from .options import CacheDir, ConfigFile, Models


def serve(
    config: ConfigFile = None,
    model: Models = None,
    host: Annotated[
        str, typer.Option(help=f"Any but loopback needs a key in {KEY_VARIABLE}.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8642,
    cache: CacheDir = None,
    concurrency: Annotated[int, typer.Option(min=1, help="Searches under way at once.")] = 64,
    queue: Annotated[int, typer.Option(min=0, help="Requests that may wait for a turn.")] = 192,
    max_body_mb: Annotated[int, typer.Option(min=1, help="The largest request, in MiB.")] = 20,
) -> None:
    """Serve the strategies as models, at an OpenAI-compatible endpoint."""
    if not (find_spec("starlette") and find_spec("uvicorn")):
        raise missing_extra("serve", "`asynctree serve`")
    from .._serving.app import Policy
    from .._serving.server import run

    solver = Solver(config, model=model or None, cache=cache)
    key = os.environ.get(KEY_VARIABLE, "").strip()
    with logging_to(Console(stderr=True), logging.INFO):
        run(solver, Policy(key, concurrency, queue, max_body_mb * 2**20), host, port)
