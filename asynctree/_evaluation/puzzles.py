"""Visual navigation and tiling. Whatever the strategy, the puzzle itself checks the answer."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from .._answers.actions import objects
from .._answers.plans import PlanReader
from .._question import Question
from ..errors import ConfigError
from ..tools import Navigation, Tiling
from .items import Benchmark, Item, Row, folders_with

Puzzle = Navigation | Tiling

_PLAN = "{question}\n{usage}\nThe answer is all your actions, in order, as one line of JSON."
_NAVIGATION_LEVELS = (3, 4, 5)
_MAPS_A_LEVEL = 40
_TILING_LEVEL = 2
_BOARDS = 120


def environment(puzzle: Row) -> Puzzle:
    if "rows" in puzzle:
        return Navigation(tuple(puzzle["rows"]))
    places = tuple(tuple(map(tuple, place)) for place in puzzle["places"])
    return Tiling(puzzle["width"], puzzle["height"], places)


@dataclass(frozen=True)
class PlanQuestion(Question):
    """A puzzle for a strategy that cannot act. Its answer is a JSON list of actions."""

    fields: Collection[str] = ()

    def check(self) -> PlanReader:
        super().check()
        return PlanReader(self.fields)


def plan_question(puzzle: Puzzle) -> str:
    return _PLAN.format(question=puzzle.question, usage=puzzle.usage)


def _item(name: str, puzzle: Puzzle) -> Item:
    solution = puzzle.solution
    return Item(
        name,
        [puzzle.image()],
        puzzle.question,
        f"[{', '.join(solution)}]",
        groups={"level": [len(solution)]},
        puzzle=vars(puzzle),
    )


def _navigation_files(root: Path) -> Iterator[Item]:
    for folder in folders_with(root, "solution.json"):
        yield _item(f"{folder.parent.name}-{folder.name}", Navigation.load(folder))


def _navigation_maps() -> Iterator[Item]:
    for seed in range(_MAPS_A_LEVEL):
        for level in _NAVIGATION_LEVELS:
            yield _item(f"level-{level}-{seed}", Navigation.generate(level, seed))


def _tiling_files(root: Path) -> Iterator[Item]:
    raise ConfigError("The paper's boards were never released. Leave out --data to generate some.")


def _tiling_boards() -> Iterator[Item]:
    return (_item(str(seed), Tiling.generate(_TILING_LEVEL, seed)) for seed in range(_BOARDS))


def _solves(item: Item, answer: str) -> bool:
    puzzle = environment(item.puzzle or {})
    state = puzzle.start
    for action, _ in objects(answer, puzzle.fields):
        try:
            seen = puzzle.step(action, state)
        except ValueError:
            continue  # as in a search, a malformed action changes nothing
        if seen.solved:
            return True
        state = state | seen.state
    return False


NAVIGATION = Benchmark("navigation", _navigation_files, _solves, generate=_navigation_maps)
TILING = Benchmark("tiling", _tiling_files, _solves, generate=_tiling_boards)
