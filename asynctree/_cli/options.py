"""What the commands share: common options, text that is safe to print, and writing a file."""

from pathlib import Path
from typing import Annotated

import typer

from ..errors import ConfigError
from ..report.wording import printable

__all__ = ["CacheDir", "ConfigFile", "Models", "printable", "write_file"]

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


def write_file(path: Path, data: bytes) -> None:
    """Write a file that the user named, and make its folder if need be."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}.") from None
