"""What the commands share: common options, and text that is safe to print."""

from pathlib import Path
from typing import Annotated

import typer

from ..report.wording import printable

__all__ = ["CacheDir", "ConfigFile", "Models", "printable"]

Models = Annotated[
    list[str] | None,
    typer.Option(
        "--model",
        metavar="PROVIDER:MODEL",
        help="A model to ask. Repeat it for several agents. Default: ASYNCTREE_MODEL.",
    ),
]
ConfigFile = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="A TOML config. Default: ASYNCTREE_CONFIG."),
]
CacheDir = Annotated[
    Path | None,
    typer.Option("--cache", metavar="DIR", help="Keep replies here, and reuse them."),
]
