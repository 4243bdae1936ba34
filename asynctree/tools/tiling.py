"""Visual tiling: fill the empty cells of a board with the pieces that were taken from it."""

from __future__ import annotations

import json
import random
import string
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

from .._settings import digest
from .boards import Board, Cell, as_png, generator, neighbours
from .protocol import Json, Observation

if TYPE_CHECKING:
    from PIL.Image import Image

Shape = tuple[Cell, ...]
"""Cells as (row, column), in order."""

_COLOURS = ("#ff9d8a", "#8fc7ff", "#ffd966", "#97dd9b", "#d7aaff", "#7fe0d8", "#ffb3dc", "#d2b48c")
_PIECE_CELLS = 4
_ROWS = 4
_PER_SHELF = 3


@dataclass(frozen=True)
class Tiling:
    """A board, and for each missing piece one place where it fits. Any full tiling wins."""

    width: int
    height: int
    places: tuple[Shape, ...]

    usage: ClassVar[str] = (
        '{"action": "place", "piece": "A", "cells": [[row, column], ...]} puts a piece on those '
        'cells. {"action": "remove", "piece": "A"} takes it off again.'
    )
    fields: ClassVar[tuple[str, ...]] = ("action", "piece", "cells")

    @classmethod
    def generate(cls, level: int, seed: int = 0) -> Self:
        """A board that lacks `level` adjoining tetrominoes."""
        chance = generator("tiling", level, seed, len(_COLOURS))
        width = max(5, level + 1)
        while not (places := _carve(width, level, chance)):
            pass
        chance.shuffle(places)
        return cls(width, _ROWS, tuple(places))

    @property
    def question(self) -> str:
        shapes = "; ".join(f"{name}: {_listed(shape)}" for name, shape in self._shapes.items())
        return (
            "Cover all the white cells of this board with the pieces below it. A piece may be "
            "turned or flipped. Cells are [row, column] from the top left. "
            f"The pieces are {shapes}."
        )

    @property
    def key(self) -> str:
        return digest("tiling", self.width, self.height, self.places)

    @property
    def start(self) -> Json:
        return {"placed": {}}

    @property
    def solution(self) -> list[str]:
        return [
            json.dumps({"action": "place", "piece": name, "cells": cells})
            for name, cells in zip(self._shapes, self.places, strict=True)
        ]

    def image(self) -> bytes:
        """The start, as a PNG. This blocks."""
        return as_png(self._draw({}))

    def step(self, action: Json, state: Json) -> Observation:
        verb, name = str(action.get("action", "place")).lower(), str(action.get("piece")).upper()
        if verb not in ("place", "remove"):
            raise ValueError('"action" must be place or remove.')
        if name not in self._shapes:
            raise ValueError(f'"piece" must be one of {", ".join(self._shapes)}.')
        placed = {piece: _cells(cells) for piece, cells in state["placed"].items()}
        if verb == "remove":
            text = f"Removed {name}." if placed.pop(name, None) else f"{name} is not on the board."
        elif problem := self._problem(name, cells := _cells(action.get("cells")), placed):
            text = f"Refused: {problem}."
        else:
            placed[name], text = cells, f"Placed {name}."
        left = ", ".join(piece for piece in self._shapes if piece not in placed)
        text += f" Still to place: {left}." if left else " The board is full."
        lists = {piece: [list(cell) for cell in cells] for piece, cells in placed.items()}
        return Observation(text, self._draw(placed), {"placed": lists}, not left)

    @property
    def _shapes(self) -> dict[str, Shape]:
        """Each piece in a standard orientation, which does not give its place away."""
        shapes = (min(_orientations(place)) for place in self.places)
        return dict(zip(string.ascii_uppercase, shapes, strict=False))

    def _empty(self, placed: dict[str, Shape]) -> set[Cell]:
        return set[Cell]().union(*self.places).difference(*placed.values())

    def _problem(self, name: str, cells: Shape, placed: dict[str, Shape]) -> str | None:
        if name in placed:
            return f"{name} is on the board already; remove it first"
        if _at_origin(cells) not in _orientations(self._shapes[name]):
            return f"those cells do not have the shape of {name}"
        if outside := [
            (r, c) for r, c in cells if not (0 <= r < self.height and 0 <= c < self.width)
        ]:
            return f"{_listed(outside)} would be off the board"
        if taken := sorted(set(cells) - self._empty(placed)):
            return f"{_listed(taken)} would be on filled cells"
        return None

    def _draw(self, placed: dict[str, Shape]) -> Image:
        shelves = -(-len(self.places) // _PER_SHELF)
        board = Board(self.width, self.height, below=shelves * 2)
        empty = self._empty({})
        for row in range(self.height):
            for column in range(self.width):
                board.fill(column, row, "white" if (row, column) in empty else "#505050")
        for index, (name, shape) in enumerate(self._shapes.items()):
            colour = _COLOURS[index % len(_COLOURS)]
            if name in placed:
                for row, column in placed[name]:
                    board.fill(column, row, colour, name)
                continue
            shelf, slot = divmod(index, _PER_SHELF)
            x, y = slot * 1.8 - 0.4, self.height + shelf * 2
            board.write(x, y, name)
            for row, column in shape:
                board.fill(x + column * 0.38, y + 0.5 + row * 0.38, colour, size=0.38)
        return board.image


def _cells(value: Any) -> Shape:
    pairs = value if isinstance(value, list) else []
    if not pairs or not all(isinstance(p, list) and [*map(type, p)] == [int, int] for p in pairs):
        raise ValueError('"cells" must be a list of [row, column] pairs of whole numbers.')
    return tuple(sorted((row, column) for row, column in pairs))


def _listed(cells: Iterable[Cell]) -> str:
    return json.dumps(list(cells))


def _at_origin(cells: Iterable[Cell]) -> Shape:
    cells = sorted(cells)
    top, left = min(row for row, _ in cells), min(column for _, column in cells)
    return tuple((row - top, column - left) for row, column in cells)


def _orientations(shape: Shape) -> set[Shape]:
    found = set()
    for _ in range(4):
        shape = _at_origin((column, -row) for row, column in shape)
        found |= {shape, _at_origin((row, -column) for row, column in shape)}
    return found


def _carve(width: int, count: int, chance: random.Random) -> list[Shape] | None:
    """Grow pieces that adjoin one another, or give None if one got boxed in."""
    free = {(row, column) for row in range(_ROWS) for column in range(width)}
    places: list[Shape] = []
    for _ in range(count):
        piece: list[Cell] = []
        while len(piece) < _PIECE_CELLS:
            beside = piece or [cell for place in places for cell in place]
            options = free & {n for cell in beside for n in neighbours(cell)} if beside else free
            if not options:
                return None
            piece.append(chance.choice(sorted(options)))
            free.remove(piece[-1])
        places.append(tuple(sorted(piece)))
    return places
