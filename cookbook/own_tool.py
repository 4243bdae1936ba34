"""Give the model a tool of your own: one that measures a bar.

ASYNCTREE_MODEL=openai:gpt-6-luna python cookbook/own_tool.py
"""

import asyncio
from pathlib import Path

from asynctree import solve
from asynctree.strategies import VisuoThink
from asynctree.tools import Context, Observation

CHART = Path(__file__).with_name("chart.png")


class Ruler:
    name = "ruler"
    usage = '{"tool": "ruler", "x": percent} measures the bar at that place, in pixels'

    def use(self, arguments: dict, context: Context) -> Observation:
        """A plain function runs in a thread. The model reads any ValueError and tries again."""
        if not 0 <= arguments["x"] < 100:
            raise ValueError('"x" must be from 0 to 99.')
        image = context.pictures[0].open()
        x = int(image.width * arguments["x"] / 100)
        pixels = (image.getpixel((x, y)) for y in range(image.height))
        height = sum(max(pixel) - min(pixel) > 50 for pixel in pixels)
        # The state belongs to this branch of the search: no sibling sees these measurements.
        heights = [*context.state.get("heights", []), height]
        return Observation(f"Heights so far: {heights}", state={"heights": heights})


async def main() -> None:
    strategy = VisuoThink(tools=[Ruler(), "calculate"])
    question = "How many times as tall as the first bar is the tallest?"
    result = await solve(CHART, question, strategy=strategy)
    for step in result.steps:
        print(step.observation or step.answer)


if __name__ == "__main__":
    asyncio.run(main())
