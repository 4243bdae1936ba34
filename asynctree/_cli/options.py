"""What the commands share: common options, text that is safe to print, and writing a file."""

import datetime
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any

import typer

from .._answers import read_schema
from .._answers.long import FreeText
from ..errors import ConfigError
from ..report.wording import printable
from ..strategies._imports import imported

__all__ = ["CacheDir", "ConfigFile", "Models", "TypeName", "printable", "read_type", "write_file"]

_TYPES = {
    "str": str,
    "int": int,
    "float": float,
    "decimal": Decimal,
    "bool": bool,
    "date": datetime.date,
    "datetime": datetime.datetime,
    "text": FreeText,
}
_TYPE_FORMS = f"{', '.join(_TYPES)}, FILE.py:Name, module:Name, or a JSON Schema file"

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
TypeName = Annotated[
    str | None, typer.Option("--type", metavar="TYPE", help=f"The answer's type: {_TYPE_FORMS}.")
]


def read_type(name: str | None) -> Any:
    """The `answer_type` that `--type` names."""
    if name is None or name in _TYPES:
        return _TYPES.get(name or "")
    if name.endswith(".json") or Path(name).exists():
        return read_schema(name)
    if ":" not in name:
        raise ConfigError(f"Unknown type {name!r}. --type takes {_TYPE_FORMS}.")
    return imported(name, Path())


def write_file(path: Path, data: bytes) -> None:
    """Write a file that the user named, and make its folder if need be."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}.") from None
