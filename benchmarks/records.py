"""Tables from one sample, from a vote of five, and from `auto`.

    python -m benchmarks.records scripted    # 20 cells, from a model that errs by chance
    python -m benchmarks.records local       # charts drawn here. Run it again to resume

A cell counts as wrong if it differs, is missing or should not be there.
"""

import argparse
import asyncio
import io
import json
import random
import re
from statistics import fmean

from pydantic import BaseModel

from asynctree import Agent, NoAnswerError, Profile, Solver
from asynctree._answers.cells import dotted, key
from asynctree._answers.consensus import MISSING, paired
from asynctree._evaluation.stats import Calibration
from asynctree.strategies import Auto, Vote
from asynctree.testing import FakeProvider
from tests.support.charts import one_bar

from .simulated import row, table

CITIES = "Oslo Lima Cairo Pune Kyoto Perth Quito Turin Accra Hanoi Porto Dakar Boston Graz".split()  # noqa: SIM905
SETUPS = {"one sample": Vote(samples=1), "vote of five": Vote(samples=5), "`auto`": Auto()}


class Quarters(BaseModel):
    city: str
    q1: float
    q2: float
    q3: float


class Sales(BaseModel):
    city: str
    sales: float


def scripted(truth, luck):
    """It gets one cell in ten wrong. One reply in five drops a row, and one invents a row."""

    def read(cell):
        if luck.random() >= 0.1:
            return cell
        if isinstance(cell, str):
            place = luck.randrange(len(cell))
            return cell[:place] + luck.choice("xzw") + cell[place + 1 :]
        return cell + luck.choice([-10, -3, -1, 1, 3, 10])

    def reply(request):
        if shown := re.search(r"and so on:\n(.*)", request.text):
            pairs = [(ours, true) for _, ours, true in paired(json.loads(shown[1]), truth)]
            blanks = [pair for pair in pairs if str(pair[0]).startswith("?")]
            answer = {blank: None if true is MISSING else read(true) for blank, true in blanks}
        else:
            answer = [{name: read(cell) for name, cell in one.items()} for one in truth]
            if luck.random() < 0.2:
                answer.pop(luck.randrange(len(answer)))
            if luck.random() < 0.2:
                answer.insert(luck.randrange(len(answer)), quarters(luck.choice(CITIES[5:]), luck))
        return f"<answer>{json.dumps(answer)}</answer>"

    return FakeProvider(reply, profile=Profile(n=8))


def quarters(city, luck):
    return {"city": city, **{name: luck.randrange(10, 999) for name in ("q1", "q2", "q3")}}


def scripted_tables(count):
    image = one_bar()
    for number in range(count):
        luck = random.Random(number)
        truth = [quarters(city, luck) for city in CITIES[:5]]
        yield image, truth, scripted(truth, luck)


def drawn_charts(count):
    from matplotlib.figure import Figure

    model = Agent(model="local", profile={"max_reply_tokens": 256})
    for number in range(count):
        luck = random.Random(number)
        cities = luck.sample(CITIES, luck.randint(3, 6))
        sales = [round(luck.uniform(5, 400), number % 2) for _ in cities]
        axes = Figure(figsize=(6, 4), layout="tight").subplots()
        bars = (axes.barh if number % 3 == 2 else axes.bar)(cities, sales, color=f"C{number % 7}")
        axes.bar_label(bars, fontsize=luck.choice([7, 9, 11]))
        axes.set_title("Sales by city")
        axes.figure.savefig(image := io.BytesIO())
        truth = [{"city": city, "sales": one} for city, one in zip(cities, sales, strict=True)]
        yield image.getvalue(), truth, model


async def attempt(solver, image, truth, shape):
    """Whether each cell is right, with its confidence if the result holds it, and the usage."""
    try:
        result = await solver.solve(image, "List each city with its sales.", answer_type=shape)
    except NoAnswerError as error:
        return [(False, None)] * sum(map(len, truth)), error.usage
    cells = [
        (key(ours) == key(true), None if ours is MISSING else result.fields[dotted(path)])
        for path, ours, true in paired(json.loads(result.answer), truth)
    ]
    return cells, result.usage


async def measure(cases, shape, setups, cache=None):
    outcomes = {name: [] for name in setups}
    for image, truth, model in cases:
        for name, strategy in setups.items():
            solver = Solver(model=model, strategy=strategy, cache=cache)
            outcomes[name].append(await attempt(solver, image, truth, shape))
    table("Strategy", "Wrong cells a table", "Whole tables right", "AUROC", "Samples", "Tokens out")
    for name, own in outcomes.items():
        wrong = [sum(not right for right, _ in cells) for cells, _ in own]
        calibration = Calibration()
        for right, sure in (cell for cells, _ in own for cell in cells if cell[1] is not None):
            calibration.add(sure, right)
        area = calibration.auroc()
        row(
            name,
            f"{fmean(wrong):.2f}",
            f"{fmean(not count for count in wrong):.0%}",
            f"{area:.2f}" if area else "none wrong",
            f"{fmean(usage.samples for _, usage in own):.1f}",
            f"{fmean(usage.full.output_tokens for _, usage in own):.0f}",
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=["scripted", "local"])
    parser.add_argument("--tables", type=int)
    parser.add_argument("--cache", default="runs/records")
    args = parser.parse_args()
    if args.model == "scripted":
        asyncio.run(measure(scripted_tables(args.tables or 500), list[Quarters], SETUPS))
    else:
        setups = {name: one for name, one in SETUPS.items() if isinstance(one, Vote)}
        asyncio.run(measure(drawn_charts(args.tables or 30), list[Sales], setups, args.cache))


if __name__ == "__main__":
    main()
