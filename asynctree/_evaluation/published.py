"""A paper's own figures, to print beside a run's."""

import tomllib
from pathlib import Path

from .._settings import Settings
from ..errors import ConfigError


class Published(Settings):
    """One benchmark's table in a TOML file."""

    note: str = ""
    """Where the figures are from, and how the paper scored differently."""
    accuracy: dict[str, float]
    """In percent, by the name of the strategy or variant."""


def read_published(file: Path, benchmark: str) -> Published:
    try:
        tables = tomllib.loads(file.read_text(encoding="utf-8-sig"))
        if benchmark not in tables:
            raise ConfigError(f"it has figures for {', '.join(tables)}, but not for {benchmark}")
        return Published(**tables[benchmark])
    except (OSError, ValueError, TypeError) as error:
        raise ConfigError(f"Cannot use the published figures in {file}: {error}") from None
