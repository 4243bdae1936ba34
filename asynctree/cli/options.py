"""What the commands share: common options, and text that is safe to print."""

import re
from pathlib import Path
from typing import Annotated

import typer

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

# Control codes but tab and newline, the marks that reorder text, and halves of surrogate pairs.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """Spell out what a terminal would obey. Give the result to rich as `Text`, not as markup."""
    lines = str(text).replace("\r\n", "\n")
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], lines)
