"""A simulation: how many puzzles does a player who often errs solve, with and without rollouts?

The player reads the moves so far from its prompt and knows the best next one. With probability
--error it makes a random other move. Its votes are random, so it gains only from the executor.

    python benchmarks/rollouts.py
"""

import argparse
import asyncio
import json
import random

from asynctree import NoAnswerError, solve
from asynctree.strategies import VisuoThink
from asynctree.testing import FakeProvider
from asynctree.tools import Navigation, Tiling

LEVELS = [(Navigation, 3), (Navigation, 5), (Navigation, 7), (Tiling, 2), (Tiling, 4), (Tiling, 6)]


def navigation_moves(puzzle, state):
    """The best move, and all the moves."""
    rows = [list(row.replace("S", ".")) for row in puzzle.rows]
    rows[state["at"][1]][state["at"][0]] = "S"
    best = Navigation(tuple(map("".join, rows))).solution[0]
    directions = ("up", "down", "left", "right")
    return json.loads(best), [{"direction": d, "steps": n} for d in directions for n in range(1, 5)]


def tiling_moves(puzzle, state):
    """The best move, and each piece shifted by up to one cell or removed."""
    plan, placed = [json.loads(move) for move in puzzle.solution], state["placed"]
    misplaced = [m["piece"] for m in plan if placed.get(m["piece"], m["cells"]) != m["cells"]]
    removals = [{"action": "remove", "piece": piece} for piece in misplaced or placed]
    todo = [move for move in plan if move["piece"] not in placed]
    shifted = [
        {**move, "cells": [[row + down, column + right] for row, column in move["cells"]]}
        for move in todo
        for down, right in [(0, 1), (1, 0), (0, -1), (-1, 0)]
    ]
    return (removals if misplaced else todo)[0], shifted + removals


def player(puzzle, error, seed):
    moves = navigation_moves if isinstance(puzzle, Navigation) else tiling_moves
    states = {(): puzzle.start}

    def state_after(history):
        if history not in states:
            before = state_after(history[:-1])
            states[history] = before | puzzle.step(json.loads(history[-1]), before).state
        return states[history]

    def reply(request):
        # As with a real model, a greedy reply depends on the prompt alone.
        chance = random.Random(f"{seed} {request.text} {request.temperature and request.seed}")
        if count := request.messages[-1].text.count("Candidate "):
            return f"Best: {chance.randint(1, count)}"
        history = tuple(one.text for one in request.messages if one.role == "assistant")
        best, others = moves(puzzle, state_after(history))
        wrong = chance.choice([move for move in others if move != best])
        return json.dumps(wrong if chance.random() < error else best)

    return FakeProvider(reply)


async def measure(kind, level, strategy, puzzles, error):
    """The share of puzzles solved, and the mean number of replies."""
    solved = samples = 0
    for seed in range(puzzles):
        puzzle = kind.generate(level, seed)
        options = {"model": player(puzzle, error, seed), "strategy": strategy}
        try:
            result = await solve(puzzle.image(), puzzle.question, environment=puzzle, **options)
        except NoAnswerError as failure:
            samples += failure.usage.samples
        else:
            solved, samples = solved + 1, samples + result.usage.samples
    return solved / puzzles, samples / puzzles


async def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--puzzles", type=int, default=100, help="for each level")
    parser.add_argument("--error", type=float, default=0.3)
    options = parser.parse_args()
    # The player never looks at the images, so leaving them out changes only the time.
    strategies = [VisuoThink(rollouts=on, feedback="text") for on in (False, True)]
    print("| Puzzle | Level | Solved without rollouts | Replies | Solved with | Replies |")
    print("|---|---|---|---|---|---|")
    for kind, level in LEVELS:
        rows = [await measure(kind, level, s, options.puzzles, options.error) for s in strategies]
        cells = " | ".join(f"{solved:.0%} | {samples:.1f}" for solved, samples in rows)
        print(f"| {kind.__name__} | {level} | {cells} |", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
