"""`asynctree cache`: look into a cache, export it or empty it."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from .._calls.recording import Cache, opened
from .._calls.stores import KINDS, Entry, as_lines, portable
from .._config import read_config
from ..errors import ConfigError
from .options import CacheDir, ConfigFile, printable, write_file

app = typer.Typer(help="Look into a cache, export it or empty it.", no_args_is_help=True)

Out = Annotated[
    Path | None, typer.Option("--out", metavar="FILE.jsonl", help="Default: standard output.")
]


@app.command()
def stats(cache: CacheDir = None, config: ConfigFile = None) -> None:
    """Count what a cache holds."""
    found = _locate(cache, config)
    kinds: Counter[str] = Counter()
    models: Counter[str] = Counter()
    for entry in _entries(found):
        kinds.update(entry.keys() & KINDS)
        if "sample" in entry:
            models[entry["request"]["model"]] += 1
    counts = ", ".join(f"{kind}s: {kinds[kind]}" for kind in KINDS)
    by_model = [f"  {model}: {count}" for model, count in models.most_common()]
    typer.echo(printable("\n".join([str(found.path), counts, *by_model])))


@app.command()
def export(cache: CacheDir = None, config: ConfigFile = None, out: Out = None) -> None:
    """Write a cache as JSON Lines, the format of pytest recordings."""
    found = _locate(cache, config)
    entries = list(_entries(found))
    first: dict[str, Entry] = {}
    for entry in entries:
        first.setdefault(portable(entry["key"]), entry)
    if not first:
        raise ConfigError(f"Nothing is recorded at {found.path}.")
    if repeats := len(entries) - len(first):
        typer.echo(f"Left out {repeats} calls that were repeated at another endpoint.", err=True)
    lines = as_lines(first.values())
    if out:
        write_file(out, lines)
    else:
        typer.echo(lines, nl=False)


@app.command()
def clear(cache: CacheDir = None, config: ConfigFile = None) -> None:
    """Remove a cache's entries, and nothing else."""
    found = _locate(cache, config)
    keys = [entry["key"] for entry in _entries(found)]  # this refuses another program's data
    if keys:
        with opened(found, writable=True) as store:
            store.remove(keys)
    typer.echo(printable(f"Removed {len(keys)} entries from {found.path}."))


def _locate(path: Path | None, config: Path | None) -> Cache:
    """The cache that was named, else the config's, else the default folder."""
    if path:
        return Cache.model_validate(path.expanduser())
    if not (file := config or os.environ.get("ASYNCTREE_CONFIG")):
        return Cache()
    if not (cache := read_config(file).cache):
        raise ConfigError(f"{file} has no [cache] table. Name the cache with --cache.")
    return cache


def _entries(cache: Cache) -> Iterator[Entry]:
    with opened(cache) as store:
        yield from store.entries()
