"""Keep each search, so that it can be opened as a page later."""

import json
from typing import Any

from pydantic import TypeAdapter

from .._result import Result
from .._tree import Tree
from ..errors import AsyncTreeError, ConfigError, NoAnswerError
from ..images import Picture, load_picture
from ..report import page
from .folder import Folder, Record
from .items import Item

_TREE = TypeAdapter(Tree)


def save_search(folder: Folder, key: str, outcome: Result[Any] | AsyncTreeError) -> None:
    if isinstance(outcome, Result):
        stored = {"result": outcome.model_dump(mode="json")}
        for name, drawing in outcome._drawings.items():
            if drawing.data:  # a replayed one has none
                folder.drawing_file(name).write_bytes(drawing.data)
    elif isinstance(outcome, NoAnswerError):
        stored = {"tree": _TREE.dump_python(outcome.tree, mode="json")}
    else:
        return
    folder.search_file(key).write_text(json.dumps(stored), encoding="utf-8")


def render(folder: Folder, item_id: str, strategy: str | None) -> str:
    """The page of one search. An image that has since been moved is left out."""
    item, record = _find(folder, item_id, strategy)
    file = folder.search_file(record.key)
    stored = json.loads(file.read_bytes()) if file.exists() else {}
    images = [image for image in folder.images(item) if image.is_file()]
    if "result" in stored:
        result = Result[Any].model_validate(stored["result"])
        result._drawings = _drawings(folder, result.tree)
        return result.to_html(images)
    tree = _TREE.validate_python(stored["tree"]) if stored else Tree.of(item.question)
    # With no search stored, the image itself was at fault.
    shown = images if stored else None
    return page(question=item.question, tree=tree, images=shown, error=record.error or "")


def _find(folder: Folder, item_id: str, strategy: str | None) -> tuple[Item, Record]:
    names = list(folder.manifest.strategies)
    if strategy is None and len(names) == 1:
        strategy = names[0]
    if strategy not in names:
        listed = ", ".join(names)
        raise ConfigError(f"Choose one of this run's strategies with --strategy: {listed}.")
    item = next((item for item in folder.items() if item.id == item_id), None)
    if not item or not (record := folder.record(item, strategy)):
        raise ConfigError(f"{strategy} has no result for {item_id!r}. answers.csv lists the ids.")
    return item, record


def _drawings(folder: Folder, tree: Tree) -> dict[str, Picture]:
    files = {node.image: folder.drawing_file(node.image) for node in tree.nodes if node.image}
    return {key: load_picture(file) for key, file in files.items() if file.exists()}
