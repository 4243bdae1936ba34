"""From a benchmark's name or a file's path to its items."""

import inspect
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from difflib import get_close_matches
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from ..errors import ConfigError, missing_extra
from ..search.strategy import name_of
from .charts import CHARTQA, CHARTX, GRAB
from .charxiv import CHARXIV, CHARXIV_DESCRIPTIVE
from .geometry import GEOMETRY3K, GEOMVERSE
from .items import Benchmark, Hub, Item, Row, Rule
from .maths import MATHVISION, MATHVISTA
from .own_data import given_items, own_data
from .puzzles import NAVIGATION, TILING

BENCHMARKS = {
    benchmark.name: benchmark
    for benchmark in (
        *(CHARTQA, MATHVISTA, MATHVISION, CHARXIV, CHARXIV_DESCRIPTIVE, GRAB, CHARTX),
        *(GEOMVERSE, GEOMETRY3K, NAVIGATION, TILING),
    )
}
_OTHER_NAMES: dict[str | None, tuple[str, ...]] = {"validation": ("val", "valid")}


def load(
    source: str | os.PathLike[str] | Iterable[Row],
    data: Path | None = None,
    answer_type: Any = None,
    tolerance: float = 0,
) -> tuple[Benchmark, Iterable[Item]]:
    """A benchmark and its items, which are read as they are taken."""
    if isinstance(source, str) and (benchmark := BENCHMARKS.get(source.lower())):
        if answer_type or tolerance:
            raise ConfigError(f"{benchmark.name} has its own rule, and takes no type or tolerance.")
        if benchmark.latex:
            _require("math_verify", f"Scoring {benchmark.name}")
        return benchmark, _checked(benchmark, data and data.expanduser())
    if data:
        raise ConfigError("--data goes with a benchmark's name, not with your own questions.")
    benchmark = own_data(answer_type, tolerance)
    if not isinstance(source, str | os.PathLike):
        if isinstance(source, Mapping) or not isinstance(source, Iterable):
            raise ConfigError("`questions` must be a benchmark, a file or a list of dicts.")
        return benchmark, given_items(source, answer_type)
    file, source = Path(source).expanduser(), str(source)
    if not file.is_file():
        close = get_close_matches(source, BENCHMARKS, 1)
        hint = f"Did you mean {close[0]}?" if close else f"Benchmarks: {', '.join(BENCHMARKS)}."
        raise ConfigError(f"{source!r} is neither a benchmark nor a file. {hint}")
    return benchmark, benchmark.read(file)


def scored_by(scorer: Rule | None, benchmark: Benchmark) -> Benchmark:
    """The benchmark with the user's rule, if any, in place of its own and of a grader."""
    if scorer is None:
        return benchmark
    if not callable(scorer) or inspect.iscoroutinefunction(scorer):
        raise ConfigError("`scorer` must be a plain function. For a model, use a [grader].")

    def rule(item: Item, answer: str) -> bool:
        try:
            verdict = scorer(item, answer)
        except Exception as error:
            raise ConfigError(f"On {item.id}, the scorer raised {error!r}") from error
        if verdict not in (True, False):
            raise ConfigError(f"On {item.id}, the scorer gave {verdict!r}, not True or False.")
        return bool(verdict)

    scoring = f"scored by {name_of(scorer)}"
    return replace(benchmark, rule=rule, scoring=scoring, grading=None, guess=None, cells=None)


def _checked(benchmark: Benchmark, data: Path | None) -> Iterator[Item]:
    try:
        yield from _items(benchmark, data)
    except ConfigError:
        raise
    except (OSError, BadZipFile, ValueError, LookupError, TypeError, AttributeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        place = data or "the Hub (--data reads a local copy)"
        raise ConfigError(f"Cannot read {benchmark.name} from {place}: {cause}") from None


def _items(benchmark: Benchmark, data: Path | None) -> Iterable[Item]:
    hub = benchmark.hub
    if data and not data.exists():
        raise ConfigError(f"There is no file or folder at {data}.")
    if hub and hub.read and (not data or _tables(hub, data)):
        return hub.read(_rows(hub, data))
    if data:
        return benchmark.read(data)
    if hub:
        return benchmark.read(_download(hub))
    if benchmark.generate:
        return benchmark.generate()
    raise ConfigError(f"{benchmark.name} is not on the Hub. Give its folder with --data.")


def _tables(hub: Hub, data: Path) -> list[str]:
    """The Parquet files of a local copy of the Hub's table."""
    if data.suffix == ".parquet":
        return [str(data)]
    for split in (hub.split, *_OTHER_NAMES.get(hub.split, ())):
        for pattern in (f"{split}[-.]*parquet", f"{split}/*.parquet"):
            if found := sorted(data.rglob(pattern)):
                return list(map(str, found))
    return []


def _rows(hub: Hub, data: Path | None) -> Iterable[Row]:
    _require("datasets", "Reading the Hub's tables")
    import datasets

    if data:
        table = datasets.Dataset.from_parquet(_tables(hub, data))
    else:
        table = datasets.load_dataset(hub.repo, split=hub.split)
    # Arrow's rows keep each image as the bytes of its file, so it has the same key as that file.
    return _Rows(table.with_format("arrow"))


class _Rows:
    """A table's rows, which can be gone through more than once."""

    def __init__(self, table: Any) -> None:
        self._table = table

    def __iter__(self) -> Iterator[Row]:
        for batch in self._table.iter(16):
            yield from batch.to_pylist()


def _download(hub: Hub) -> Path:
    _require("huggingface_hub", "Downloading from the Hub")
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(hub.repo, repo_type="dataset"))


def _require(module: str, purpose: str) -> None:
    if not find_spec(module):
        raise missing_extra("eval", purpose)
