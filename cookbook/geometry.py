"""Solve a geometry problem with auxiliary lines, then equations. It needs asynctree[tools].

    ASYNCTREE_MODEL=openai:gpt-6-luna python cookbook/geometry.py

The model's code runs in a sandbox. The lines that it drew are in geometry.html.
"""

import asyncio
import io
from pathlib import Path

from asynctree import solve

QUESTION = "In triangle ABC, AB = AC = 13 and BC = 10. What is its area?"
SOURCE = """
from matplotlib import pyplot as plt

A, B, C = (5, 12), (0, 0), (10, 0)
figure, ax = plt.subplots(figsize=(5, 6))
ax.fill(*zip(A, B, C), facecolor="lightblue", edgecolor="black")
for name, point in zip("ABC", (A, B, C)):
    ax.text(*point, name, size=18)
ax.set_aspect("equal")
ax.axis("off")
"""


def draw() -> bytes:
    """SOURCE is our own code, so it may run here."""
    names: dict = {}
    exec(SOURCE, names)
    names["figure"].savefig(file := io.BytesIO())
    return file.getvalue()


async def main(image: bytes) -> str:
    # With a picture and no source, pass strategy=VisuoThink(task="geometry").
    result = await solve(image, QUESTION, strategy="visuothink", figure_source=SOURCE)
    print(f"{result.answer!r}, after {len(result.steps)} steps")
    return result.to_html()


if __name__ == "__main__":
    Path("geometry.html").write_text(asyncio.run(main(draw())), encoding="utf-8")
