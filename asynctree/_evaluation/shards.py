"""Split a run among jobs, and join what they made."""

import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from .._settings import digest
from ..errors import ConfigError
from .folder import Folder, Manifest
from .items import Item


def parse_shard(text: str) -> tuple[int, int]:
    """`0/4` and `4/4` are the same shard, so jobs may count from 0 or from 1."""
    found = re.fullmatch(r"(\d+)/([1-9]\d*)", text.strip())
    if not found or int(found[1]) > int(found[2]):
        raise ConfigError(f"--shard takes I/N with I at most N, such as 1/4, not {text!r}.")
    return int(found[1]) % int(found[2]), int(found[2])


def selected(
    items: Iterable[Item],
    limit: int | None,
    manifest: Manifest,
    keep: Callable[[Item], bool] = lambda _: False,
) -> Iterator[Item]:
    """A shard's part of the first `limit` items, and then of the later ones to `keep`.

    The first are noted in its manifest, for a merge.
    """
    shard, count = manifest.shard
    for index, item in enumerate(items):  # all are read, to find bad rows
        if wanted := limit is None or index < limit:
            manifest.questions = digest(manifest.questions, item.id, item.question, item.gold)
        if index % count == shard and (wanted or keep(item)):
            yield item


def size(limit: int | None, manifest: Manifest) -> int | None:
    """How many of the first `limit` items a shard has at most."""
    shard, count = manifest.shard
    return None if limit is None else len(range(shard, limit, count))


@contextmanager
def merged(parts: Sequence[Path], out: Path) -> Iterator[Folder]:
    """One run folder with the items and results of all the shards."""
    with ExitStack() as stack:
        shards = [stack.enter_context(Folder.open(part)) for part in parts]
        _check_complete([shard.manifest.shard for shard in shards])
        unsharded = [shard.manifest.model_copy(update={"shard": (0, 1)}) for shard in shards]
        manifest = unsharded[0]
        for shard, other in zip(shards, unsharded, strict=True):
            manifest = manifest.joined(other, shard.path)
        if any(other.questions != manifest.questions for other in unsharded):
            raise ConfigError(
                "The shards are of different questions. Give each the same --limit and data."
            )
        if len({other.scoring for other in unsharded}) > 1:
            raise ConfigError("The shards were scored differently. Give each the same --tolerance.")
        whole = stack.enter_context(Folder.open(out, manifest))
        whole.select(item for shard in shards for item in shard.items())
        for shard in shards:
            _copy(shard, whole)
        yield whole


def _check_complete(shards: list[tuple[int, int]]) -> None:
    count = shards[0][1]
    if len(set(shards)) < len(shards) or any(other != count for _, other in shards):
        raise ConfigError("The folders must be different shards of one run, such as 1/2 and 2/2.")
    if missing := [f"{i or count}/{count}" for i in range(count) if (i, count) not in shards]:
        raise ConfigError(f"These shards are missing: {', '.join(missing)}.")


def _copy(shard: Folder, whole: Folder) -> None:
    for item, records in shard.outcomes():
        for record in filter(None, records.values()):
            known = whole.record(item, record.strategy)
            if known != record and not (known and known.status == "answered"):
                whole.page_file(record.key).unlink(missing_ok=True)
                for file in (Folder.search_file, Folder.page_file):
                    if file(shard, record.key).exists():
                        shutil.copyfile(file(shard, record.key), file(whole, record.key))
                whole.add(record)
    if (shard.path / "images").is_dir():
        shutil.copytree(shard.path / "images", whole.path / "images", dirs_exist_ok=True)
