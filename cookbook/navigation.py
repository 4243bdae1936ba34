"""Let a model walk through a maze. It sees the map again after each move.

ASYNCTREE_MODEL=openai:gpt-6-luna python cookbook/navigation.py
"""

import asyncio

from asynctree import NoAnswerError, solve
from asynctree.tools import Navigation


async def main(puzzle: Navigation, image: bytes) -> None:
    try:
        result = await solve(image, puzzle.question, environment=puzzle, strategy="visuothink")
    except NoAnswerError as error:  # only the puzzle can declare success, so a model may fail
        print(f"Not solved in {error.usage.samples} replies")
        return
    for step in result.steps:
        print(step.observation)
    print(f"{result.stop_reason}: {result.answer}")


if __name__ == "__main__":
    maze = Navigation.generate(level=3, seed=0)  # Tiling.generate works in the same way
    asyncio.run(main(maze, maze.image()))
