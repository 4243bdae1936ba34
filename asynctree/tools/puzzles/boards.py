"""What the puzzles share: a grid of cells, drawn with its rows and columns numbered."""

import io
import random

from ...errors import ConfigError

Cell = tuple[int, int]

_CELL = 56


class Board:
    """A drawing in units of cells. Places are (x, y) from the top left cell."""

    def __init__(self, width: int, height: int, *, below: int = 0) -> None:
        from PIL import Image, ImageDraw, ImageFont

        size = (width + 1) * _CELL, (height + below + 1) * _CELL
        self.image: Image.Image = Image.new("RGB", size, "white")
        self._pen = ImageDraw.Draw(self.image)
        self._font = ImageFont.load_default(_CELL * 0.4)
        for x in range(width):
            self.write(x, -0.8, str(x))
        for y in range(height):
            self.write(-0.8, y, str(y))

    def fill(self, x: float, y: float, colour: str, text: str = "", size: float = 1) -> None:
        self._pen.rectangle(_box(x, y, size), colour, "#808080", 2)
        self.write(x, y, text)

    def ring(self, x: float, y: float, colour: str) -> None:
        self._pen.ellipse(_box(x, y, 0.8), outline=colour, width=7)

    def write(self, x: float, y: float, text: str) -> None:
        self._pen.text(_box(x, y, 0)[:2], text, "black", self._font, anchor="mm")

    def png(self) -> bytes:
        file = io.BytesIO()
        self.image.save(file, "PNG")
        return file.getvalue()


def seeded_random(kind: str, level: int, seed: int, top: int) -> random.Random:
    """The random numbers for one generated puzzle, whose level may be from 1 to `top`."""
    if type(level) is not int or not 1 <= level <= top:
        raise ConfigError(f"The level of a {kind} puzzle must be a whole number from 1 to {top}.")
    return random.Random(f"{kind} {level} {seed}")


def neighbours(cell: Cell) -> list[Cell]:
    a, b = cell
    return [(a - 1, b), (a + 1, b), (a, b - 1), (a, b + 1)]


def _box(x: float, y: float, size: float) -> tuple[float, float, float, float]:
    x, y, half = (x + 1.2) * _CELL, (y + 1.2) * _CELL, size * _CELL / 2
    return x - half, y - half, x + half, y + half
