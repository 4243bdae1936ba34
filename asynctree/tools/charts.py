"""Look closer at an image, and draw on it.

Places are in percent of the width and height, since each service scales an image in its own way.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from .actions import numbers
from .protocol import Context, Json, Observation

if TYPE_CHECKING:
    from PIL.Image import Image

_WHOLE = [0.0, 0.0, 100.0, 100.0]
_SIDE = 1024
_MAX_ZOOM = 8
_MIN_SIDE = 32  # some services refuse thinner images
_INK = "#ff00c8"  # rare in charts
_SHAPES = {"line": 4, "box": 4, "point": 2}


class Crop:
    """Enlarges a part of the source, with whatever the branch has drawn on it."""

    name = "crop"
    usage = '{"tool": "crop", "box": [left, top, right, bottom]} zooms in; places are in percent'

    def use(self, arguments: Json, context: Context) -> Observation:
        box = left, top, right, bottom = numbers(arguments.get("box"), 4, "box", 100)
        if right - left < 1 or bottom - top < 1:
            raise ValueError("The box must be at least 1 percent wide and high.")
        index = _which(arguments, context)
        view = _view(context, index, box, context.state.get("marks", []))
        return Observation(f"The box {box}, enlarged.", view)


class Draw:
    """Adds guide lines and marks, which stay for the rest of the branch."""

    name = "draw"
    usage = (
        '{"tool": "draw", "line": [x1, y1, x2, y2]} draws a guide line, in percent; '
        '"point": [x, y] or "box" marks a place'
    )

    def use(self, arguments: Json, context: Context) -> Observation:
        index = _which(arguments, context)
        new = [
            {"image": index, "shape": shape, "at": numbers(arguments[shape], count, shape, 100)}
            for shape, count in _SHAPES.items()
            if shape in arguments
        ]
        if not new:
            raise ValueError('Give a "line", a "point" or a "box".')
        marks = [*context.state.get("marks", []), *new]
        view = _view(context, index, _WHOLE, marks)
        return Observation("Drawn in magenta.", view, {"marks": marks})


def _which(arguments: Json, context: Context) -> int:
    number, count = arguments.get("image", 1), len(context.pictures)
    if type(number) is not int or not 1 <= number <= count:
        raise ValueError(f'"image" must be a number from 1 to {count}.')
    return number - 1


def _view(context: Context, index: int, box: list[float], marks: list[Json]) -> Image:
    from PIL.Image import Resampling

    source = context.pictures[index].open()
    left, top, right, bottom = (at * source.size[i % 2] / 100 for i, at in enumerate(box))
    zoom = min(_SIDE / max(right - left, bottom - top), 1 if box == _WHOLE else _MAX_ZOOM)
    width, height = (max(round(side * zoom), _MIN_SIDE) for side in (right - left, bottom - top))
    view = source.resize((width, height), Resampling.LANCZOS, (left, top, right, bottom))
    for mark in marks:
        if mark["image"] == index:
            _mark(view, box, mark)
    return view


def _mark(view: Image, box: list[float], mark: Json) -> None:
    """Drawn after the zoom, so that a line stays thin enough to read a value from."""
    from PIL import ImageDraw

    places = [
        (at - box[i % 2]) / (box[i % 2 + 2] - box[i % 2]) * view.size[i % 2]
        for i, at in enumerate(mark["at"])
    ]
    pen, xs, ys = ImageDraw.Draw(view), places[::2], places[1::2]
    if mark["shape"] == "line":
        pen.line(places, _INK, 2)
    elif mark["shape"] == "box":
        pen.rectangle((min(xs), min(ys), max(xs), max(ys)), outline=_INK, width=2)
    else:
        pen.circle(places, 8, outline=_INK, width=3)
