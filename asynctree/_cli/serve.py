"""`asynctree serve`: offer the strategies as models, through OpenAI's chat API."""

import ipaddress
import logging
import os
import socket
from importlib.util import find_spec
from typing import Annotated

import typer
from rich.console import Console

from .._solver import Solver
from ..errors import ConfigError, missing_extra
from .logs import logging_to
from .options import CacheDir, ConfigFile, Models

_KEY = "ASYNCTREE_API_KEY"


def serve(
    config: ConfigFile = None,
    model: Models = None,
    host: Annotated[
        str, typer.Option(help=f"Any but loopback needs a key in {_KEY}.")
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
    import uvicorn

    from .._serving.app import Policy, create_app

    policy = Policy(os.environ.get(_KEY, "").strip(), concurrency, queue, max_body_mb * 2**20)
    app = create_app(Solver(config, model=model or None, cache=cache), policy)
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none"))
    with (
        _listen(host, port, policy.key) as listener,
        logging_to(Console(stderr=True), logging.INFO),
    ):
        address, port = listener.getsockname()[:2]
        address = f"[{address}]" if ":" in address else address
        typer.echo(f"Serving at http://{address}:{port}/v1", err=True)
        server.run([listener])


def _listen(host: str, port: int, key: str) -> socket.socket:
    """What counts is the address that the name stands for."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if key or ipaddress.ip_address(address[0]).is_loopback:
            listener = socket.create_server(address, family=family, backlog=2048)
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or replies lag 40 ms
            return listener
    except (OSError, UnicodeError) as error:
        raise ConfigError(f"Cannot listen on {host!r}, port {port}: {error}.") from None
    raise ConfigError(f"Other machines could reach {host}. Set {_KEY} to a key for them to send.")
