import io
import json
from types import SimpleNamespace

import pytest
from PIL import Image

from asynctree import Cache, ConfigError, NoAnswerError, solve
from asynctree.strategies import VisuoThink
from asynctree.testing import FakeProvider
from asynctree.tools import Navigation, Observation, Tiling
from benchmarks.rollouts import measure, player
from tests.strategies.test_visuothink import by_turn, comparable, is_vote

MAZE = Navigation(("...", ".#.", "D#S"))
BOARD = Tiling(4, 2, (((0, 0), (0, 1), (0, 2), (1, 0)), ((0, 3), (1, 1), (1, 2), (1, 3))))


def attempt(puzzle, model, cache=None, **options):
    options = {"model": model, "strategy": VisuoThink(**options), "cache": cache}
    return solve(puzzle.image(), puzzle.question, environment=puzzle, **options)


def follow(puzzle, actions):
    state = puzzle.start
    for action in actions:
        seen = puzzle.step(action, state)
        state = state | seen.state
    return seen


def move(direction, steps):
    return {"direction": direction, "steps": steps}


def place(piece, *cells):
    return {"action": "place", "piece": piece, "cells": [list(cell) for cell in cells]}


@pytest.mark.parametrize(("kind", "top"), [(Navigation, 12), (Tiling, 8)])
def test_generated_puzzles_are_seeded_and_solvable_in_level_moves(kind, top):
    for level in range(1, top + 1):
        for seed in range(2):
            puzzle = kind.generate(level, seed)
            assert puzzle.key == kind.generate(level, seed).key
            assert len(puzzle.solution) == level
            assert follow(puzzle, map(json.loads, puzzle.solution)).solved
    assert len({kind.generate(4, seed).key for seed in range(20)}) > 15
    with pytest.raises(ConfigError, match=f"from 1 to {top}"):
        kind.generate(top + 1, 0)


@pytest.mark.parametrize("puzzle", [Navigation.generate(4, 0), Tiling.generate(3, 0)])
async def test_the_solution_solves_it_and_ends_the_search(puzzle):
    model = by_turn(*puzzle.solution)
    result = await attempt(puzzle, model)
    assert (result.stop_reason, result.confidence) == ("solved", 1)
    assert json.loads(result.answer) == [json.loads(one) for one in puzzle.solution]
    assert len(model.requests) == 3 + len(puzzle.solution) - 1
    assert len(model.requests[-1].pictures) == len(puzzle.solution)


async def test_the_answer_leaves_out_moves_that_changed_nothing():
    model = by_turn("Hm.", json.dumps(move("left", 1)), json.dumps(move("up", 0)), *MAZE.solution)
    result = await attempt(MAZE, model, rollouts=False)
    assert len(result.steps) == 6
    assert json.loads(result.answer) == [move("up", 2), move("left", 2), move("down", 2)]


async def test_a_model_cannot_declare_success():
    with pytest.raises(NoAnswerError, match="never confirmed") as failure:
        await attempt(MAZE, FakeProvider("I have arrived. The answer is D."), steps=2)
    assert "not solved yet" in failure.value.tree.nodes[1].observation


async def test_other_keys_and_wording_do_not_split_a_move():
    replies = [
        '{"direction": "right", "steps": 1}',
        'Easy.\n```json\n{"steps": 1, "direction": "right", "thought": "go"}\n```',
        '{"action": {"direction": "right", "steps": 1}}',
    ]
    result = await attempt(Navigation(("SD",)), FakeProvider(replies))
    assert [node.count for node in result.tree.nodes[1:]] == [3]


async def test_a_single_shot_plan_is_executed_in_order():
    model = FakeProvider(f"```json\n[{', '.join(MAZE.solution)}]\n```")
    result = await attempt(MAZE, model, single_shot=True)
    assert (len(model.requests), result.steps[0].observation.count("now at")) == (1, 3)
    with pytest.raises(NoAnswerError):
        await attempt(MAZE, model := FakeProvider(MAZE.solution[0]), single_shot=True)
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    ("moves", "feedback"),
    [
        (
            [move("left", 1)],
            "an obstacle is in the way after 0 of 1 cell(s). You are still at (2, 2)",
        ),
        ([move("up", 10**9)], "the edge is in the way after 2 of"),
        ([move("UP", "2"), move("left", 1.0)], "now at (1, 0), which is not the destination"),
    ],
)
def test_navigation_feedback(moves, feedback):
    seen = follow(MAZE, moves)
    assert feedback in seen.text
    assert not seen.solved


def test_passing_over_the_destination_does_not_win():
    assert not follow(Navigation(("SD.",)), [move("right", 2)]).solved


def test_the_walker_is_drawn_where_it_stands():
    start = Image.open(io.BytesIO(MAZE.image())).tobytes()
    assert follow(MAZE, [move("left", 1)]).image.tobytes() == start
    assert follow(MAZE, [move("up", 1)]).image.tobytes() != start


@pytest.mark.parametrize(
    ("puzzle", "action"),
    [(MAZE, move("up", steps)) for steps in (0, -1, 1.5, True, None, "two")]
    + [(MAZE, move("north", 1)), (BOARD, place("Z", (0, 0))), (BOARD, place("A", (0, "1")))]
    + [(BOARD, place("A")), (BOARD, {"action": "turn", "piece": "A"})],
)
def test_malformed_moves_are_explained(puzzle, action):
    with pytest.raises(ValueError, match="must be"):
        follow(puzzle, [action])


def test_tiling_feedback():
    left, right = BOARD.places
    remove = {"action": "remove", "piece": "A"}
    cases = {
        "shape of A": [place("A", (0, 0), (0, 1), (1, 0), (1, 1))],
        "[[2, 0]] would be off the board": [place("A", (0, 0), (1, 0), (2, 0), (0, 1))],
        "on filled cells": [place("A", *left), place("B", *left)],
        "remove it first": [place("A", *left), place("A", *right)],
        "A is not on the board": [remove],
        "Removed A. Still to place: A, B": [place("A", *left), remove],
        "The board is full": [place("A", *left), remove, place("A", *right), place("B", *left)],
    }
    for feedback, actions in cases.items():
        seen = follow(BOARD, actions)
        assert feedback in seen.text
        assert seen.solved == ("full" in feedback)


def test_the_released_layout_loads(tmp_path):
    with pytest.raises(ConfigError, match="Cannot read"):
        Navigation.load(tmp_path)
    grid = [["⬜", "⬜", "⬜"], ["⬜", "🚧", "⬜"], ["🏢", "🚧", "🏠"]]
    (tmp_path / "solution.json").write_text(json.dumps({"initial_map": grid}))
    assert Navigation.load(tmp_path) == MAZE
    (tmp_path / "solution.json").write_text(json.dumps({"initial_map": grid[:2]}))
    with pytest.raises(ConfigError, match="one S and one D"):
        Navigation.load(tmp_path)


@pytest.mark.parametrize("kind", [Navigation, Tiling])
async def test_rollouts_help_a_player_who_errs(kind):
    strategies = [VisuoThink(rollouts=on, steps=3, feedback="text") for on in (False, True)]
    (without, _), (with_them, _) = [await measure(kind, 3, one, 40, 0.3) for one in strategies]
    assert with_them >= without + 0.15


async def test_a_puzzle_with_votes_replays(tmp_path):
    puzzle, replay = Navigation.generate(4, 1), Cache(dir=tmp_path, mode="replay")
    recorded = await attempt(puzzle, model := player(puzzle, 0.55, 3), tmp_path, steps=6)
    assert any(map(is_vote, model.requests))
    replayed = await attempt(puzzle, model := player(puzzle, 1, 0), replay, steps=6)
    assert (comparable(replayed), model.requests) == (comparable(recorded), [])


async def test_an_environment_of_ones_own(chart):
    class Counter:
        key, usage, fields = "count to 3", '{"add": n}', ("add",)

        @property
        def start(self):
            return {"total": 0}

        async def step(self, action, state):
            total = state["total"] + action["add"]
            return Observation(f"At {total}.", state={"total": total}, solved=total == 3)

    options = {"model": FakeProvider('{"add": 1}'), "strategy": "visuothink"}
    result = await solve(chart, "Count to 3.", environment=Counter(), **options)
    assert [step.observation for step in result.steps] == ["At 1.", "At 2.", "At 3."]
    with pytest.raises(ConfigError, match="cannot be combined"):
        await solve(chart, "Q?", environment=Counter(), figure_source="x = 1", **options)
    with pytest.raises(ConfigError, match="needs `key`"):
        await solve(chart, "Q?", environment=SimpleNamespace(key="k"), **options)
