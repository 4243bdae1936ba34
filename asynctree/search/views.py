"""Views: nodes that stand for a part of an image. A chain below one sees only that part."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from .._tree import Node, Source
from ..images import Picture
from ..images.workers import SharedWork
from ._session import Json
from .run import Run

_READABLE_TEXT = 9
"""The height in pixels below which models begin to misread."""


@dataclass(frozen=True)
class Survey:
    """What the question's images hold, for a model that sees `side` pixels along an edge."""

    side: int
    panels: list[Source]
    too_small: bool
    """Whether an image with several panels has text that the model cannot read."""


def needs_shrinking(run: Run) -> bool:
    """Whether the first agent sees some image at less than its full size."""
    return any(max(picture.size) > _side(run) for picture in run.task.pictures)


async def survey(run: Run) -> Survey:
    """Find the panels. That is recorded, since another Pillow may place an edge differently."""
    side, pictures = _side(run), run.task.pictures
    work = [({"panels": one.key, "side": side}, partial(_measure, one, side)) for one in pictures]
    panels, too_small = [], False
    for number, found in enumerate(await run.observe(work), 1):
        if found and found["panels"]:
            panels += [Source(number, tuple(box)) for box in found["panels"]]
            scale = side / max(pictures[number - 1].size)
            too_small |= scale < 1 and found["text_height"] * scale < _READABLE_TEXT
    return Survey(side, panels, too_small)


async def add_views(run: Run, parent: Node, sources: Sequence[Source]) -> list[Node]:
    """Add a view of each source below `parent`, cut from the full resolution."""
    views = []
    for number in dict.fromkeys(source.image for source in sources):
        boxes = [one.box for one in sources if one.image == number]
        picture = run.task.pictures[number - 1]
        work = partial(picture.crops, boxes, _side(run))
        crops = await SharedWork[list[Picture]]().result(work, picture.size)
        for box, crop in zip(boxes, crops, strict=True):
            source = Source(number, box)
            text = f"Look at {run.task.locate(source)}."
            view = run.grow(parent, "view", text, run.team.agents[0])
            view.source = source
            run.observed(view, "", crop)
            views.append(view)
    return views


def _side(run: Run) -> int:
    profile = run.team.agents[0].profile
    return min(profile.resolution, profile.max_side)


async def _measure(picture: Picture, side: int) -> Json:
    def measure() -> Json:
        from ..images.panels import Layout

        layout = Layout(picture.open())
        panels = [list(box) for box in layout.panels(side)]
        return {"panels": panels, "text_height": layout.text_height}

    return await SharedWork[Json]().result(measure, picture.size)
