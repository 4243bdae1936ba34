"""Check the sandbox and the executor against the data that VisuoThink's authors released.

    python benchmarks/geomverse.py --data FOLDER [--out FOLDER]

The data is from github.com/ekonwang/VisuoThink. FOLDER holds `geomverse/*/ex.json` and
`navigation/level-*/*/solution.json`. The models here are scripts, so this measures no accuracy.
"""

import argparse
import asyncio
import itertools
import json
import statistics
import time
from pathlib import Path

from asynctree import NoAnswerError, ToolEvent, solve
from asynctree.strategies import VisuoThink
from asynctree.testing import FakeProvider
from asynctree.tools import Navigation
from asynctree.tools._sandbox.sandbox import Sandbox
from asynctree.tools.python import figure_code

SCRIPTED = "test_geomverse_TEST_D2_B100_data_97"
SCRIPT = [
    "The height from C.\n```python\nH = perpendicular(C, A, B)\nmark(H, 'H')\n```",
    "A parallel to AB shows the alternate angles.\n```python\nparallel(C, A, B)\n```",
    "AUX-END",
    "```python\na, b, c = sympy.symbols('a b c')\n"
    "print(sympy.solve([a + 35 - 90, b + 45 - 90, a + b + c - 180])[c])\n```",
]


async def render_figures(files, out):
    seconds, drawn = [], 0
    async with Sandbox() as sandbox:
        for file in files:
            started = time.monotonic()
            ran = await sandbox.run([figure_code(read(file)["code"])], (), 10, 1024)
            seconds.append(time.monotonic() - started)
            if not ran.figure or ran.figure.convert("L").getextrema()[0] == 255:
                print(f"{file.parent.name}: {ran.error or 'blank'}")
                continue
            drawn += 1
            if out:
                ran.figure.save(out / f"{file.parent.name}.png")
    print(f"figures drawn: {drawn} of {len(files)}")
    print(f"seconds: {seconds[0]:.1f} for the first, median {statistics.median(seconds):.2f}")


async def solve_scripted(folder, out):
    """The script's last reply only repeats what its code printed."""

    def reply(request):
        turn = len(request.messages) // 2
        printed = request.messages[-1].text.splitlines()[0]
        return SCRIPT[turn] if turn < len(SCRIPT) else f"The answer is {printed}."

    pictures, problem = [], read(folder / "ex.json")
    result = await solve(
        next(folder.glob("*.png")),
        problem["problem_text"],
        model=FakeProvider(reply),
        strategy="visuothink",
        figure_source=problem["code"],
        on_event=lambda event: isinstance(event, ToolEvent) and pictures.append(event.picture),
    )
    print(f"scripted problem: answer {result.answer}, label {problem['ext_info']['label']}")
    for index, picture in enumerate(filter(None, pictures) if out else ()):
        (out / f"scripted-{index}.png").write_bytes(picture.data)


async def walks_to_the_end(file):
    released, puzzle = read(file), Navigation.load(file.parent)
    legs = zip(released["solution"], itertools.pairwise(released["route_list"]), strict=True)
    moves = [
        json.dumps({"direction": direction, "steps": abs(a[0] - b[0]) + abs(a[1] - b[1])})
        for direction, (a, b) in legs
    ]
    options = {"model": FakeProvider(moves), "strategy": VisuoThink(width=1, steps=len(moves))}
    try:
        await solve(puzzle.image(), puzzle.question, environment=puzzle, **options)
    except NoAnswerError:
        print(f"{file.parent}: not solved")
        return False
    return True


def read(file):
    return json.loads(file.read_text(encoding="utf-8"))


async def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, help="a folder to keep the pictures in")
    options = parser.parse_args()
    figures = sorted(options.data.glob("geomverse/*/ex.json"))
    maps = sorted(options.data.glob("navigation/level-*/*/solution.json"))
    if not (figures and maps):
        parser.error(f"{options.data} lacks geomverse/ or navigation/")
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)
    await render_figures(figures, options.out)
    await solve_scripted(options.data / "geomverse" / SCRIPTED, options.out)
    solved = [await walks_to_the_end(file) for file in maps]
    print(f"maps solved by their own solution: {sum(solved)} of {len(maps)}")


if __name__ == "__main__":
    asyncio.run(main())
