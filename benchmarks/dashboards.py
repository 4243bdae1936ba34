"""Questions about pages of 3 to 6 ChartQA charts, with the local model. Run it again to resume.

    python -m benchmarks.dashboards DATA --pages 11

The charts and their questions are ChartQA's augmented ones, whose wording names their subject. Each
page also gets three questions that compare two of its charts.
"""

import argparse
import asyncio
import json
import random
from itertools import combinations, islice
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

from asynctree import Agent, NoAnswerError, Solver
from asynctree._evaluation.catalog import load
from asynctree._evaluation.items import Item
from asynctree._evaluation.rules import number
from asynctree.images import load_picture
from asynctree.strategies import Zoom

from .chartqa import TUNING, read
from .pages import STYLES, lay_out
from .simulated import difference, row, table


class Untitled(Zoom):
    async def search(self, run):
        with patch("asynctree.strategies.zoom._is_in_doubt", return_value=False):
            await super().search(run)


SHARPER = Agent(model="local", options={"longest_edge": 2048})
SETUPS = {
    "direct": ("direct", "local"),
    "direct at 2,048 pixels": ("direct", SHARPER),
    "zoom without titles": (Untitled(), "local"),
    "zoom": ("zoom", "local"),
    "auto": ("auto", "local"),
}


def pages(items, count):
    """Each page, with its questions and the box of the chart that each is about."""
    charts = iter({item.images[0]: item for item in items}.values())
    for index in range(count):
        own = list(islice(charts, 3 + index % 4))
        images = [load_picture(item.images[0]).open() for item in own]
        page, boxes = lay_out(images, STYLES[index % len(STYLES)], index)
        yield page, [*zip(own, boxes, strict=True), *((one, None) for one in comparisons(own))]


def comparisons(items):
    luck = random.Random(items[0].id)
    pairs = list(combinations([item for item in items if number(item.gold) is not None], 2))
    for pair in luck.sample(pairs, min(3, len(pairs))):
        a, b = luck.sample(pair, 2)
        text = f'Is the answer to "{a.question}" greater than the answer to "{b.question}"?'
        gold = "Yes" if number(a.gold) > number(b.gold) else "No"
        yield Item(f"{a.id}+{b.id}", [], f"{text} Say Yes or No.", gold)


async def measure(all_pages, benchmark, out):
    done = {(one["id"], one["setup"]) for one in read(out)}
    cache = out.with_suffix("")  # so samples are counted: each would be one request without it
    solvers = {
        name: Solver(model=model, strategy=one, cache=cache)
        for name, (one, model) in SETUPS.items()
    }
    for page, questions in all_pages:
        picture = load_picture(page)
        for name, solver in solvers.items():
            for item, box in questions:
                if (item.id, name) not in done and (box or name in ("direct", "auto")):
                    found = await answer(solver, picture, item, box, benchmark)
                    with out.open("a") as file:
                        print(json.dumps({"id": item.id, "setup": name, **found}), file=file)


async def answer(solver, picture, item, box, benchmark):
    try:
        result = await solver.solve(picture, item.question)
    except NoAnswerError as error:
        return {"right": False, "placed": False, "requests": error.usage.samples}
    left, top, right, bottom = result.source.box if result.source else (0, 0, 0, 0)
    x, y = (left + right) / 2, (top + bottom) / 2
    return {
        "answer": result.answer,
        "right": benchmark.rule(item, result.answer),
        "placed": bool(box and box[0] < x < box[2] and box[1] < y < box[3]),
        "requests": result.usage.samples,
    }


def report(out):
    rows = {name: {one["id"]: one for one in read(out) if one["setup"] == name} for name in SETUPS}
    table("Questions", "Strategy", "Right", "Against `direct`", "Right chart", "Requests")
    for kind, compares in (("about one chart", False), ("about two", True)):
        ids = [one for one in rows["auto"] if ("+" in one) == compares]
        for name in SETUPS:
            if ids and ids[0] in rows[name]:
                own, base = ([rows[one][id] for id in ids] for one in (name, "direct"))
                rights = [[one["right"] for one in side] for side in (own, base)]
                placed, requests = (
                    fmean(one[key] for one in own) for key in ("placed", "requests")
                )
                figures = f"{fmean(rights[0]):.1%}", difference(*rights), f"{placed:.0%}"
                row(f"{len(ids)} {kind}", name, *figures, f"{requests:.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--pages", type=int, default=11)
    parser.add_argument("--out", type=Path, default=Path("runs/dashboards.jsonl"))
    parser.add_argument("--tune", action="store_true")
    args = parser.parse_args()
    import torch

    torch.set_num_threads(1)
    benchmark, items = load("chartqa", args.data)
    augmented = [item for item in items if item.id.startswith("augmented")]
    half = augmented[:TUNING] if args.tune else augmented[TUNING:]
    args.out.parent.mkdir(parents=True, exist_ok=True)
    asyncio.run(measure(pages(half, args.pages), benchmark, args.out))
    report(args.out)


if __name__ == "__main__":
    main()
