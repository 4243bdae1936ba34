"""Keep each search, and draw it as a page."""

import json
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from .._result import Result
from .._tree import Tree
from .._usage import Usage
from ..errors import ConfigError, ImageError, NoAnswerError
from ..images import Picture, load_picture
from ..images.picture import within
from ..report.document import failure_page, result_page
from ..report.markup import Gallery, Html, tag
from .folder import Folder, Record
from .items import Item

LOCAL_FILES = "default-src 'none'; img-src 'self' file:; style-src 'unsafe-inline' 'self' file:"

_TREE = TypeAdapter(Tree)
_MAX_SIDE = 2000
_MAX_BYTES = 2**20


class _Linked(Gallery):
    """Keeps each picture once in the run's folder, which therefore shows whole when it is moved."""

    policy = LOCAL_FILES

    def __init__(self, folder: Folder, drawings: Mapping[str, Picture]) -> None:
        super().__init__(drawings)
        self._folder = folder

    def style(self) -> Html:
        return tag("link", rel="stylesheet", href="page.css")

    def show(self, picture: Picture, alt: str) -> Html:
        return tag("img", alt=alt, src=f"../images/{_kept(self._folder, picture).name}")


def save_search(
    folder: Folder,
    item: Item,
    record: Record,
    outcome: Exception | Result[Any],
    drawings: Mapping[str, Picture],
) -> None:
    """Store a search with its pictures, and write its page. This blocks."""
    images: Sequence[Picture] = ()
    stored: dict[str, Any] = {}
    if isinstance(outcome, Result):
        stored = {"result": outcome.model_dump(mode="json", fallback=str)}
    elif isinstance(outcome, NoAnswerError):
        stored = {"tree": _TREE.dump_python(outcome.tree, mode="json")}
    if isinstance(outcome, Result | NoAnswerError):
        images = outcome._images
        stored["images"] = [picture.key for picture in images]
    _write(folder.search_file(record.key), json.dumps(stored).encode())
    for picture in (*images, *(one for one in drawings.values() if one.data)):
        _kept(folder, picture)
    page = _page(item, record, outcome, images, _Linked(folder, drawings))
    _write(folder.page_file(record.key), page.encode())


def add_page(folder: Folder, item: Item, record: Record) -> None:
    """Write the page of a search that was stored without one."""
    outcome, images, drawings = _stored(folder, item, record)
    page = _page(item, record, outcome, images, _Linked(folder, drawings))
    _write(folder.page_file(record.key), page.encode())


def render(folder: Folder, item_id: str, strategy: str | None) -> str:
    """The page of one search, with its pictures inside."""
    item, record = _find(folder, item_id, strategy)
    outcome, images, drawings = _stored(folder, item, record)
    return _page(item, record, outcome, images, Gallery(drawings))


def _page(
    item: Item, record: Record, outcome: object, images: Sequence[Picture], gallery: Gallery
) -> str:
    if isinstance(outcome, Result):
        return result_page(outcome, images, gallery)
    if isinstance(outcome, NoAnswerError):
        return failure_page(item.question, outcome.tree, outcome, images, gallery)
    return failure_page(item.question, Tree.of(item.question), record.error or "", images, gallery)


def _stored(
    folder: Folder, item: Item, record: Record
) -> tuple[Result[Any] | NoAnswerError | None, list[Picture], dict[str, Picture]]:
    file = folder.search_file(record.key)
    if not (stored := json.loads(file.read_bytes()) if file.exists() else {}):
        return None, [], {}  # the search never began, or raised
    images, notes = _images(folder, item, stored.get("images", ()))
    outcome: Result[Any] | NoAnswerError
    if "result" in stored:
        outcome = Result[Any].model_validate(stored["result"])
        outcome.notes += notes
    else:
        why, usage = "\n".join([record.error or "", *notes]), Usage(**vars(record.sent))
        outcome = NoAnswerError(why, usage, _TREE.validate_python(stored["tree"]), "error")
    keys = {node.image for node in outcome.tree.nodes if node.image}
    return outcome, images, {key: one for key in keys if (one := _load(folder, key))}


def _images(folder: Folder, item: Item, keys: Sequence[str]) -> tuple[list[Picture], list[str]]:
    """The copies that the folder keeps, or else the item's files and a note on each lost one."""
    images = [one for key in keys if (one := _load(folder, key))]
    if keys and len(images) == len(keys):
        return images, []
    images, notes = [], []
    for file in folder.images(item):
        try:
            images.append(load_picture(file))
        except (ImageError, ConfigError) as error:
            notes.append(f"{error} Put it back to see it here.")
    return images, notes


def _kept(folder: Folder, picture: Picture) -> Path:
    file = folder.drawing_file(picture.key)
    if not file.exists():
        if max(picture.size) > _MAX_SIDE or len(picture.data) > _MAX_BYTES:
            small = within(picture.open(), _MAX_SIDE)
            picture = Picture.encode(picture.key, small, lossy=True, quality=85)
        _write(file, picture.data)
    return file


def _load(folder: Folder, key: str) -> Picture | None:
    if not (file := folder.drawing_file(key)).exists():
        return None
    picture = load_picture(file)
    return Picture(key, picture.size, picture.data)


def _write(file: Path, data: bytes) -> None:
    """Whole or not at all. Several threads may write one picture."""
    file.parent.mkdir(exist_ok=True)
    draft = file.with_name(f".{secrets.token_hex(8)}.draft")
    draft.write_bytes(data)
    draft.replace(file)


def _find(folder: Folder, item_id: str, strategy: str | None) -> tuple[Item, Record]:
    strategy = folder.strategy(strategy)
    item = next((item for item in folder.items() if item.id == item_id), None)
    if not item or not (record := folder.record(item, strategy)):
        raise ConfigError(f"{strategy} has no result for {item_id!r}. answers.csv lists the ids.")
    return item, record
