"""Visual tiling: fill the empty cells of a board with the pieces that were taken from it."""

import json
import math
import random
import string
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, product
from typing import Any, ClassVar, Self

from ..._settings import digest
from ..protocol import Json, Observation
from .boards import Board, Cell, neighbours, seeded_random

Shape = tuple[Cell, ...]
"""Cells as (row, column), in order."""

_COLOURS = ("#ff9d8a", "#8fc7ff", "#ffd966", "#97dd9b", "#d7aaff", "#7fe0d8", "#ffb3dc", "#d2b48c")
_PIECE_CELLS = 4
_ROWS = 4
_PER_SHELF = 3


@dataclass(frozen=True)
class Tiling:
    """A board to fill with pieces. Pass it to `solve` as `environment=`. Any full tiling wins.

    Attributes:
        width: The number of columns.
        height: The number of rows.
        places: For each missing piece, the (row, column) cells of one place where it fits.
    """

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
        """A board that lacks `level` adjoining tetrominoes.

        Args:
            level: From 1 to 8.
            seed: The same level and seed give the same board.
        """
        rng = seeded_random("tiling", level, seed, len(_COLOURS))
        width = max(5, level + 1)
        places = None
        while not places:
            places = _grow_pieces(width, level, rng)
        rng.shuffle(places)
        return cls(width, _ROWS, tuple(places))

    @property
    def question(self) -> str:
        """The text to pass to `solve`, with `image()`."""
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
        """The actions of one full tiling, each as JSON."""
        return [
            json.dumps({"action": "place", "piece": name, "cells": cells})
            for name, cells in zip(self._shapes, self.places, strict=True)
        ]

    def image(self) -> bytes:
        """The start, as a PNG. This blocks."""
        return self._draw({}).png()

    def step(self, action: Json, state: Json) -> Observation:
        """Place or remove the piece that `action` names, on the board that `state` describes."""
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
        return Observation(text, self._draw(placed).image, {"placed": lists}, not left)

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
        if outside := sorted(set(cells) - _grid(self.height, self.width)):
            return f"{_listed(outside)} would be off the board"
        if taken := sorted(set(cells) - self._empty(placed)):
            return f"{_listed(taken)} would be on filled cells"
        return None

    def _draw(self, placed: dict[str, Shape]) -> Board:
        shelves = math.ceil(len(self.places) / _PER_SHELF)
        board = Board(self.width, self.height, below=shelves * 2)
        empty = self._empty({})
        for row, column in sorted(_grid(self.height, self.width)):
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
        return board


def _grid(height: int, width: int) -> set[Cell]:
    return set(product(range(height), range(width)))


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


def _grow_pieces(width: int, count: int, rng: random.Random) -> list[Shape] | None:
    """Grow pieces that adjoin one another, or give None if one got boxed in."""
    free = _grid(_ROWS, width)
    places: list[Shape] = []
    for _ in range(count):
        piece: list[Cell] = []
        while len(piece) < _PIECE_CELLS:
            options = free
            if beside := piece or list(chain(*places)):
                options = free.intersection(chain(*map(neighbours, beside)))
            if not options:
                return None
            piece.append(rng.choice(sorted(options)))
            free.remove(piece[-1])
        places.append(tuple(sorted(piece)))
    return places
