"""The folder of a run. docs/evaluation.md describes its files."""

import hashlib
import json
import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, Literal, Self

from pydantic import BaseModel, ValidationError

from .._settings import digest
from .._usage import Spend, StopReason
from ..errors import ConfigError
from .items import Item

VERSION = 1

_OUR_FILES = (
    *("items.jsonl", "results.jsonl", "summary.json"),
    *("answers.csv", "answers.html", "accuracy.png"),
)
_LOST_CALL = re.compile(r"(?!.* held no answer ).*?(?:: a sample failed| was dropped): ")
_MAX_NAMED = 10


class Manifest(BaseModel):
    """What a folder's results were made with. It holds no key and no URL."""

    version: int = VERSION
    benchmark: str
    scoring: str
    shard: tuple[int, int] = (0, 1)
    questions: str = ""
    """A digest of the questions that were dealt among the shards."""
    setup: dict[str, Any]
    """The settings that can change a result, apart from the strategy."""
    strategies: dict[str, Any]

    def key(self, item: Item, strategy: str) -> str:
        """Names a result by all that it depends on, so that a stale one is never found."""
        return digest(item.key, self.setup, strategy, self.strategies[strategy])

    def joined(self, stored: Self, place: Path) -> Self:
        """This with the strategies of a stored run, if the two agree in all that they share."""
        our_prompts, their_prompts = self.setup["prompts"][0], stored.setup["prompts"][0]
        if our_prompts != their_prompts:  # no setting restores the version, so do not ask for that
            raise ConfigError(
                f"The results in {place} were made with version {their_prompts} of the prompts, "
                f"and cannot be mixed with version {our_prompts}. They are unchanged, and "
                "`asynctree show` and `asynctree merge` still read them. Start again with another "
                "--out, or finish the run with the release of asynctree that began it."
            )
        ours, theirs = self._settings(), stored._settings()
        shared = ours.keys() & theirs.keys() | self.setup.keys() | stored.setup.keys()
        if changed := sorted(name for name in shared if ours.get(name) != theirs.get(name)):
            raise ConfigError(
                f"The results in {place} were made with other settings: {', '.join(changed)}. "
                "Restore those, or use another folder; --cache can still reuse the replies."
            )
        return self.model_copy(update={"strategies": stored.strategies | self.strategies})

    def _settings(self) -> dict[str, Any]:
        options = {f"options of {name}": value for name, value in self.strategies.items()}
        return {"benchmark": self.benchmark, "shard": self.shard, **self.setup, **options}


class Record(BaseModel):
    """What one strategy made of one item."""

    key: str
    id: str
    strategy: str
    status: Literal["answered", "incomplete", "failed", "unfinished"]
    """`incomplete` has an answer, but lost calls to a model's errors. `unfinished` means that the
    budget of the whole run ended it."""
    answer: str | None = None
    correct: bool | None = None
    """None without a label."""
    cells: tuple[int, int] | None = None
    """For a record with a label: how many of its cells are right, and of how many."""
    guess: float = 0
    """The official scorer's credit, if the model replied but gave no answer."""
    confidence: float | None = None
    accepted: bool | None = None
    stop_reason: StopReason = "error"
    error: str | None = None
    notes: list[str] = []
    full: Spend = Spend(cost=0)
    """What it takes with an empty cache."""
    sent: Spend = Spend(cost=0)

    @property
    def has_answer(self) -> bool:
        return self.status in ("answered", "incomplete")

    def mark_lost_calls(self) -> Self:
        """The notes tell, also in a record from before there was a status for it."""
        if self.status == "answered" and any(map(_LOST_CALL.match, self.notes)):
            self.status = "incomplete"
        return self


class Folder:
    """One process at a time has it open. Its index is on disk, so memory stays flat."""

    manifest: Manifest

    def __init__(self, path: Path, index: sqlite3.Connection) -> None:
        self.path = path
        self._index = index
        index.execute("CREATE TABLE results (key TEXT PRIMARY KEY, id TEXT, line TEXT)")
        index.execute("CREATE INDEX ids ON results (id)")
        for record in self.history():
            self._remember(record)

    @classmethod
    @contextmanager
    def open(cls, path: Path, manifest: Manifest | None = None) -> Iterator[Self]:
        """Read a run, or with a manifest start or resume one."""
        path = path.expanduser().absolute()
        try:
            with ExitStack() as stack:
                if manifest:
                    _check_unused(path)
                    stack.enter_context(_locked(path))
                    for name in ("searches", "images", "pages"):
                        (path / name).mkdir(exist_ok=True)
                index = sqlite3.connect("", check_same_thread=False)
                folder = cls(path, stack.enter_context(closing(index)))
                folder.manifest = folder._continued(manifest) if manifest else _read_manifest(path)
                yield folder
        except (OSError, sqlite3.Error) as error:
            raise ConfigError(f"Cannot use the run folder {path}: {error}") from None

    def select(self, items: Iterable[Item]) -> None:
        """Make these the run's items. If one is bad, the old ones stay."""
        count, missing = 0, []
        with replacing(self.path / "items.jsonl") as file:
            for item in items:
                try:
                    file.write(json.dumps(vars(self._with_files(item))) + "\n")
                except FileNotFoundError as error:
                    missing.append(f"  item {item.id}: {error.filename}")
                count += 1
            if missing:
                shown = "\n".join(missing[:_MAX_NAMED])
                raise ConfigError(f"{len(missing)} of {count} items lack their image:\n{shown}")
            if not count:
                raise ConfigError("There are no questions to run.")
            with replacing(self.path / "run.json") as manifest:
                manifest.write(self.manifest.model_dump_json(indent=2) + "\n")

    def items(self) -> Iterator[Item]:
        with (self.path / "items.jsonl").open(encoding="utf-8") as file:
            yield from (Item(**json.loads(line)) for line in file)

    def images(self, item: Item) -> list[Path]:
        return [self.path / str(image) for image in item.images]

    def content_key(self, item: Item) -> str:
        """Its key without its id. If an image has gone, only the whole key is known."""
        images = [str(path) for path in self.images(item)]
        try:
            return self._with_files(replace(item, id="", key="", images=images)).key
        except OSError:
            return item.key

    def record(self, item: Item, strategy: str) -> Record | None:
        key = self.manifest.key(item, strategy)
        row = self._index.execute("SELECT line FROM results WHERE key = ?", [key]).fetchone()
        return Record.model_validate_json(row[0]) if row else None

    def strategy(self, name: str | None) -> str:
        """This name, checked, or else that of the only strategy."""
        names = list(self.manifest.strategies)
        if name in names or (name is None and len(names) == 1):
            return name or names[0]
        listed = ", ".join(names)
        raise ConfigError(f"Choose one of the strategies in {self.path} with --strategy: {listed}.")

    def has_result(self, item: Item) -> bool:
        return bool(self._index.execute("SELECT 1 FROM results WHERE id = ?", [item.id]).fetchone())

    def history(self) -> Iterator[Record]:
        """Every record that was added, also those that later ones replace."""
        return _read_records(self.path / "results.jsonl")

    def outcomes(self) -> Iterator[tuple[Item, dict[str, Record | None]]]:
        for item in self.items():
            yield item, {name: self.record(item, name) for name in self.manifest.strategies}

    def add(self, record: Record) -> None:
        with (self.path / "results.jsonl").open("a+b") as file:
            file.seek(max(file.tell() - 1, 0))
            # A process that was killed may have left half a line.
            start = b"" if file.read(1) in (b"", b"\n") else b"\n"
            file.write(start + record.model_dump_json().encode() + b"\n")
        self._remember(record)

    def search_file(self, key: str) -> Path:
        return self.path / "searches" / f"{key}.json"

    def page_file(self, key: str) -> Path:
        return self.path / "pages" / f"{key}.html"

    def drawing_file(self, key: str) -> Path:
        return self.path / "images" / digest(key)

    def _remember(self, record: Record) -> None:
        row = record.key, record.id, record.model_dump_json()
        self._index.execute("INSERT OR REPLACE INTO results VALUES (?, ?, ?)", row)

    def _with_files(self, item: Item) -> Item:
        """The item with its key, and with paths in place of bytes."""
        if item.key:
            return item
        paths, hashes = [], []
        for image in item.images:
            data = image if isinstance(image, bytes) else Path(image).read_bytes()
            hashes.append(hashlib.sha256(data).hexdigest()[:24])
            if isinstance(image, bytes):
                image = f"images/{hashes[-1]}"
                (self.path / image).write_bytes(data)
            paths.append(image)
        content = item.question, item.gold, item.choices, item.details, item.figure_source
        return replace(item, images=paths, key=digest(item.id, hashes, content, item.puzzle))

    def _continued(self, wanted: Manifest) -> Manifest:
        """The manifest to go on with. A run that has no answer yet may start afresh."""
        if not any(record.has_answer for record in self.history()):
            return wanted
        return wanted.joined(_read_manifest(self.path), self.path)


@contextmanager
def replacing(path: Path, encoding: str = "utf-8") -> Iterator[IO[str]]:
    """Write a file that takes the old one's place only once it is whole."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        with draft.open("w", encoding=encoding, newline="") as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """SQLite's lock works on every system, and ends with the process however that ends."""
    path.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path / ".lock", timeout=0, check_same_thread=False)) as lock:
        try:
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError:
            raise ConfigError(f"Another run is using {path}. Give each its own --out.") from None
        yield


def _check_unused(path: Path) -> None:
    if (path / "run.json").exists():
        _read_manifest(path)
    elif taken := [name for name in _OUR_FILES if (path / name).exists()]:
        raise ConfigError(f"{path} is not a run folder, and a run would overwrite {taken[0]}.")


def _read_manifest(path: Path) -> Manifest:
    try:
        fields = json.loads((path / "run.json").read_bytes())
        if fields["version"] == VERSION:
            return Manifest(**fields)
    except (FileNotFoundError, NotADirectoryError, ValueError, LookupError, TypeError):
        raise ConfigError(f"{path} is not a run folder: its run.json is absent or wrong.") from None
    raise ConfigError(f"{path} is in format {fields['version']}. Upgrade asynctree to read it.")


def _read_records(path: Path) -> Iterator[Record]:
    if path.exists():
        with path.open("rb") as file:
            for line in file:
                try:
                    yield Record.model_validate_json(line).mark_lost_calls()
                except ValidationError:
                    continue  # half a line from a killed process, so its item runs again
