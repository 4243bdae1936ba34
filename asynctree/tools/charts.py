"""Look closer at an image, and draw on it.

Places are in percent of the width and height. A model may have been asked for other units, so what
it is told here quotes none.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..images import Picture
from ..images.workers import in_turn
from .protocol import Context, Json, Observation

if TYPE_CHECKING:
    from PIL.Image import Image

_WHOLE = [0.0, 0.0, 100.0, 100.0]
_MAX_ZOOM = 8
_MIN_SIDE = 32  # some services refuse thinner images
_INK = "#ff00c8"  # rare in charts
_SHAPES = {"line": 4, "box": 4, "point": 2}


class Crop:
    """Enlarges a part of the source, with whatever the branch has drawn on it.

    It takes no settings. The model gives a `box` as left, top, right and bottom in percent, and
    may choose an `image` by its number.
    """

    name = "crop"
    usage = '{"tool": "crop", "box": [left, top, right, bottom]} zooms in; places are in percent'

    def use(self, arguments: Json, context: Context) -> Observation:
        """Show `arguments["box"]`, enlarged."""
        box = _percentages(arguments, "box")
        left, top, right, bottom = box
        if right - left < 1 or bottom - top < 1:
            raise ValueError("The box must be at least 1 percent wide and high.")
        index = _image_index(arguments, context)
        view = _view(context, index, box, context.state.get("marks", []))
        return Observation("That box, enlarged. Places still refer to the whole image.", view)


class Draw:
    """Adds guide lines and marks, which stay for the rest of the branch.

    It takes no settings. The model gives a `line`, a `box` or a `point` in percent, and may
    choose an `image` by its number.
    """

    name = "draw"
    usage = (
        '{"tool": "draw", "line": [x1, y1, x2, y2]} draws a guide line, in percent; '
        '"point": [x, y] or "box" marks a place'
    )

    def use(self, arguments: Json, context: Context) -> Observation:
        """Add the shapes in `arguments` to the branch's marks, and show the whole image."""
        index = _image_index(arguments, context)
        if not arguments.keys() & _SHAPES:
            raise ValueError('Give a "line", a "point" or a "box".')
        marks = list(context.state.get("marks", []))
        for shape in _SHAPES:
            if shape in arguments:
                marks.append({"image": index, "shape": shape, "at": _percentages(arguments, shape)})
        view = _view(context, index, _WHOLE, marks)
        return Observation("Drawn in magenta.", view, {"marks": marks})


def _percentages(arguments: Json, shape: str) -> list[float]:
    value, count = arguments.get(shape), _SHAPES[shape]
    numbers = value if isinstance(value, list) else []
    in_range = all(type(one) in (int, float) and 0 <= one <= 100 for one in numbers)
    if len(numbers) != count or not in_range:
        raise ValueError(f'"{shape}" must be {count} numbers within the image, in the given units.')
    return numbers


def _image_index(arguments: Json, context: Context) -> int:
    number, count = arguments.get("image", 1), len(context.pictures)
    if type(number) is not int or not 1 <= number <= count:
        raise ValueError(f'"image" must be a number from 1 to {count}.')
    return number - 1


def _view(context: Context, index: int, box: list[float], marks: list[Json]) -> Image:
    picture = context.pictures[index]
    own_marks = [mark for mark in marks if mark["image"] == index]
    return in_turn(lambda: _enlarge(picture, box, own_marks, context.side), picture.size)


def _enlarge(source: Picture, box: list[float], marks: list[Json], longest: int) -> Image:
    left, right = (x * source.size[0] / 100 for x in box[::2])
    top, bottom = (y * source.size[1] / 100 for y in box[1::2])
    zoom = min(longest / max(right - left, bottom - top), 1 if box == _WHOLE else _MAX_ZOOM)
    width, height = (max(round(side * zoom), _MIN_SIDE) for side in (right - left, bottom - top))
    view = source.enlarge((left, top, right, bottom), (width, height))
    for mark in marks:
        _mark(view, box, mark)
    return view


def _mark(view: Image, box: list[float], mark: Json) -> None:
    """Drawn after the zoom, so that a line stays thin enough to read a value from."""
    from PIL import ImageDraw

    left, top, right, bottom = box
    xs = [(x - left) / (right - left) * view.width for x in mark["at"][::2]]
    ys = [(y - top) / (bottom - top) * view.height for y in mark["at"][1::2]]
    pen = ImageDraw.Draw(view)
    if mark["shape"] == "line":
        pen.line((xs[0], ys[0], xs[1], ys[1]), _INK, 2)
    elif mark["shape"] == "box":
        pen.rectangle((min(xs), min(ys), max(xs), max(ys)), outline=_INK, width=2)
    else:
        pen.circle((xs[0], ys[0]), 8, outline=_INK, width=3)
