"""Visual navigation: walk from the start to the destination, around the obstacles."""

import json
import os
import random
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

from ..._settings import digest
from ...errors import ConfigError
from ..protocol import Json, Observation
from .boards import Board, Cell, neighbours, seeded_random

_DIRECTIONS = {"up": (0, -1), "down": (0, 1), "left": (-1, 0), "right": (1, 0)}
_COLOURS = {".": "white", "#": "#303030", "S": "#a9d1ff", "D": "#7fdc8c"}
_RELEASED = {"⬜": ".", "🚧": "#", "🏠": "S", "🏢": "D"}
_MAX_LEVEL = 12
_MAX_SIDE = 64


@dataclass(frozen=True)
class Navigation:
    """A map to walk across. Pass it to `solve` as `environment=`.

    Attributes:
        rows: The map as rows of text, of equal length: `.` is free, `#` an obstacle, `S` the
            start and `D` the destination.
    """

    rows: tuple[str, ...]

    usage: ClassVar[str] = (
        '{"direction": "up", "steps": 2} moves two cells up. The directions are up, down, left '
        "and right. A move that meets an obstacle or the edge is cancelled."
    )
    fields: ClassVar[tuple[str, ...]] = ("direction", "steps")

    def __post_init__(self) -> None:
        cells, widths = "".join(self.rows), set(map(len, self.rows))
        if len(widths) != 1 or max(*widths, len(self.rows)) > _MAX_SIDE:
            raise ConfigError(f"A map is rows of equal length, at most {_MAX_SIDE} each way.")
        if set(cells) - set(_COLOURS) or cells.count("S") != 1 or cells.count("D") != 1:
            raise ConfigError("A map holds one S and one D, and otherwise only . and #.")

    @classmethod
    def generate(cls, level: int, seed: int = 0) -> Self:
        """A winding corridor that takes exactly `level` moves.

        Args:
            level: From 1 to 12.
            seed: The same level and seed give the same map.
        """
        rng = seeded_random("navigation", level, seed, _MAX_LEVEL)
        path = None
        while not path:
            path = _corridor(level, rng)
        marks = dict.fromkeys(path, ".") | {path[0]: "S", path[-1]: "D"}
        xs, ys = zip(*path, strict=True)
        rows = []
        for y in range(min(ys), max(ys) + 1):
            rows.append("".join(marks.get((x, y), "#") for x in range(min(xs), max(xs) + 1)))
        return cls(tuple(rows))

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        """A map that VisuoThink's authors released.

        Args:
            folder: The map's folder, which holds a `solution.json`.
        """
        file = Path(folder).expanduser() / "solution.json"
        try:
            grid = json.loads(file.read_text(encoding="utf-8"))["initial_map"]
            return cls(tuple("".join(_RELEASED[cell] for cell in row) for row in grid))
        except OSError as error:
            raise ConfigError(f"Cannot read {file}: {error.strerror}.") from None
        except (ValueError, LookupError, TypeError) as error:
            raise ConfigError(f"{file} holds no usable `initial_map`: {error!r}") from None

    @property
    def question(self) -> str:
        """The text to pass to `solve`, with `image()`."""
        x, y = self._find("S")
        return (
            "Walk from S to D on this map. Dark cells are obstacles, and the red ring is you. "
            f"Positions are (x, y) from the top left, and you start at ({x}, {y})."
        )

    @property
    def key(self) -> str:
        return digest("navigation", self.rows)

    @property
    def start(self) -> Json:
        return {"at": list(self._find("S"))}

    @property
    def solution(self) -> list[str]:
        """A route with the fewest moves."""
        routes: dict[Cell, list[str]] = {self._find("S"): []}
        queue = deque(routes)
        while queue:
            here = queue.popleft()
            for direction in _DIRECTIONS:
                for steps, there in enumerate(self._free_cells(here, direction), 1):
                    if there not in routes:
                        move = json.dumps({"direction": direction, "steps": steps})
                        routes[there] = [*routes[here], move]
                        queue.append(there)
        if self._find("D") not in routes:
            raise ConfigError("No route leads from S to D on this map.")
        return routes[self._find("D")]

    def image(self) -> bytes:
        """The start, as a PNG. This blocks."""
        return self._draw(self._find("S")).png()

    def step(self, action: Json, state: Json) -> Observation:
        """Move as `action` says from the position in `state`, unless something is in the way."""
        direction, steps = _checked_move(action)
        here = state["at"][0], state["at"][1]
        free = self._free_cells(here, direction)
        if steps > len(free):
            beyond = _next([here, *free][-1], direction)
            cause = "an obstacle" if self._at(beyond) else "the edge"
            text = f"Cancelled: {cause} is in the way after {len(free)} of {steps} cell(s)."
            return Observation(f"{text} You are still at {here}.", self._draw(here).image)
        there = free[steps - 1]
        solved = self._at(there) == "D"
        text = f"You are now at {there}, {'the' if solved else 'which is not the'} destination."
        return Observation(text, self._draw(there).image, {"at": list(there)}, solved)

    def _free_cells(self, cell: Cell, direction: str) -> list[Cell]:
        run = []
        while self._at(cell := _next(cell, direction)) not in ("#", ""):
            run.append(cell)
        return run

    def _at(self, cell: Cell) -> str:
        x, y = cell
        return self.rows[y][x] if 0 <= y < len(self.rows) and 0 <= x < len(self.rows[y]) else ""

    def _find(self, mark: str) -> Cell:
        y, x = divmod("".join(self.rows).index(mark), len(self.rows[0]))
        return x, y

    def _draw(self, walker: Cell) -> Board:
        board = Board(len(self.rows[0]), len(self.rows))
        for y, row in enumerate(self.rows):
            for x, mark in enumerate(row):
                board.fill(x, y, _COLOURS[mark], mark.strip(".#"))
        board.ring(*walker, "#e02020")
        return board


def _checked_move(action: Json) -> tuple[str, int]:
    direction, steps = str(action.get("direction")).strip().lower(), str(action.get("steps"))
    if direction not in _DIRECTIONS:
        raise ValueError('"direction" must be up, down, left or right.')
    steps = steps.removesuffix(".0")
    if not steps.isdecimal() or not int(steps):
        raise ValueError('"steps" must be a whole number above 0.')
    return direction, int(steps)


def _next(cell: Cell, direction: str) -> Cell:
    dx, dy = _DIRECTIONS[direction]
    return cell[0] + dx, cell[1] + dy


def _corridor(legs: int, rng: random.Random) -> list[Cell] | None:
    """A path that turns after each leg, or None if it came to touch itself."""
    path, turns = [(0, 0)], [["up", "down"], ["left", "right"]]
    rng.shuffle(turns)
    for leg in range(legs):
        direction = rng.choice(turns[leg % 2])
        for _ in range(rng.randint(2, 4)):
            cell = _next(path[-1], direction)
            if set(neighbours(cell)) & set(path[:-1]):
                return None
            path.append(cell)
    return path
