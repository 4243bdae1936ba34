"""Eval from Python."""

import asyncio
import csv
import io
import json
import re
from typing import ClassVar

import pytest
from PIL import Image
from pydantic import BaseModel

from asynctree import AsyncTreeError, Budget, ConfigError, FreeText, ProviderError, evaluate
from asynctree.search import Branch, finish
from asynctree.strategies import BestOfN, Strategy, Vote
from asynctree.testing import FakeProvider
from tests.support import evaluating

bare_project, project = evaluating.bare_project, evaluating.project
pytestmark = pytest.mark.usefixtures("project")


def rows(*answers, **fields):
    question = {"image": "chart.png", **fields}
    return [question | {"question": f"Number {n}?", "answer": a} for n, a in enumerate(answers)]


def saying(answer):
    return FakeProvider(f"<answer>{answer}</answer>")


async def direct(questions, model, **options):
    summary = await evaluate(questions, out="run", model=model, strategies="direct", **options)
    return summary["direct"]


class Twice(Strategy):
    name: ClassVar[str] = "twice"

    def max_samples(self, agents):
        return 2

    async def search(self, run):
        branch = Branch(run.tree.root, run.team.agents[0], 2)
        await finish(run, [(branch, self.style, run.task.prompts.finish)])


async def test_own_items_strategy_reward_and_scorer(project, chart):
    async def likes_ten(task, chain):
        return float(chain[-1].answer == "10")

    images = [chart, Image.open(io.BytesIO(chart)), project.path / "chart.png", ["chart.png"]]
    questions = (
        {"image": image, "question": f"Number {n}?", "answer": 9, "details": {"slack": n}}
        for n, image in enumerate(images)
    )
    summary = await evaluate(
        questions,
        out="run",
        model=FakeProvider(lambda request: f"The answer is {10 + 90 * (request.seed % 2)}."),
        strategies={"mine": Twice(), "best": BestOfN(samples=2, reward=likes_ten)},
        scorer=lambda item, answer: abs(int(answer) - int(item.gold)) <= item.details["slack"],
    )
    assert (summary["best"]["accuracy"], summary["mine"]["requests"]) == (0.75, 8)
    assert summary["mine"]["scoring"].startswith("scored by ")
    assert json.loads(json.dumps(summary)) == project.summary()


@pytest.mark.parametrize(
    ("label", "answer", "right"),
    [
        (100, "105", True),
        (100, "105.1", False),
        (-100, "-96", True),
        (0, "0.001", False),
        ("1.2 million", "1,230,000", True),
        ("5 kg", "5.1 g", False),
        ("$100", "€100", False),
        (2019, "2018", False),
        ("2019.0", "2018", True),
        ("Paris", "paris", True),
    ],
)
async def test_a_tolerance_is_a_share_of_the_label(label, answer, right):
    assert (await direct(rows(label), saying(answer), tolerance=0.05))["accuracy"] == right


async def test_a_run_resumes_and_is_scored_again_for_free():
    model = saying(103)
    assert (await direct(rows(100, 103), model, limit=1))["accuracy"] == 0
    assert (await direct(rows(100, 103), model, tolerance=0.05))["accuracy"] == 1
    assert (await direct(rows(100, 103), model))["accuracy"] == 0.5
    assert len(model.requests) == 2


async def test_the_total_holds_over_calls():
    model = saying(1)
    for _ in range(2):
        assert (await direct(rows(*[1] * 5), model, total=Budget(requests=3)))["n"] == 3
    assert len(model.requests) == 3


async def test_a_cancelled_run_is_written_up_and_frees_its_folder(project):
    stuck = asyncio.Event()

    async def hang_at_the_second(request):
        if "Number 1" in request.text:
            stuck.set()
            await asyncio.Event().wait()
        return "The answer is 1."

    run = asyncio.create_task(direct(rows(1, 1), FakeProvider(hang_at_the_second), concurrency=1))
    await stuck.wait()
    run.cancel()
    with pytest.raises(asyncio.CancelledError):
        await run
    assert project.summary()["direct"]["n"] == 1
    assert (await direct(rows(1, 1), saying(1)))["n"] == 2


@pytest.mark.parametrize(
    ("questions", "options", "cause"),
    [
        ([*rows(1), "text", {"image": 1.5, "question": "?"}], {}, r"row 2: .*dict.*\n.*row 3"),
        ([{"image": b"junk", "question": "?"}], {}, "row 1: Cannot use the image"),
        (rows(1)[0], {}, "list of dicts"),
        ([], {}, "no questions"),
        (rows(1), {"tolerance": 5}, "0.05 for 5%"),
        ("chartqa", {"tolerance": 0.1}, "its own rule"),
        (rows(1), {"scorer": asyncio.sleep}, "plain function"),
        (rows(1), {"strategies": [Vote(samples=2), Vote()]}, "Two strategies are called vote"),
        (rows([1, 2]), {}, "row 1: the answer is a record"),
        (rows([1, "x"]), {"answer_type": list[int]}, "row 1: the answer does not fit"),
        (rows("It rises."), {"answer_type": FreeText}, "grader"),
    ],
)
async def test_bad_input_is_refused_before_anything_is_spent(questions, options, cause):
    model = saying(1)
    with pytest.raises(ConfigError, match=cause):
        await evaluate(questions, out="run", model=model, **options)
    assert not model.requests


@pytest.mark.parametrize(
    ("scorer", "cause"), [(lambda *_: 0.4, "gave 0.4"), (lambda *_: 1 / 0, "ZeroDivisionError")]
)
async def test_a_scorers_fault_is_named(scorer, cause):
    with pytest.raises(ConfigError, match=f"row-1.*{cause}"):
        await direct(rows(1), saying(1), scorer=scorer)


async def test_a_model_that_never_replies_is_an_error():
    with pytest.raises(AsyncTreeError, match=r"No model gave a reply.*bad key"):
        await direct(rows(1), FakeProvider(ProviderError("bad key", fatal=True)))


class Sale(BaseModel):
    country: str
    sales: float


TABLE = [{"country": "France", "sales": 10}, {"country": "Spain", "sales": 20}]


@pytest.mark.parametrize(
    ("answer", "tolerance", "right", "cells"),
    [
        (TABLE[::-1], 0, 1, 1),
        ([{"country": "FRANCE", "sales": 10.0}, TABLE[1]], 0, 1, 1),
        ([TABLE[1], {"country": "France", "sales": 10.4}], 0, 0, 3 / 4),
        ([TABLE[1], {"country": "France", "sales": 10.4}], 0.05, 1, 1),
        ([{"country": "France", "sales": 20}, {"country": "Spain", "sales": 10}], 0, 0, 2 / 4),
        (TABLE[:1], 0, 0, 2 / 4),
        ([*TABLE, {"country": "Italy", "sales": 5}], 0, 0, 4 / 6),
        ("no table", 0, 0, 0),
    ],
)
async def test_a_record_is_scored_cell_by_cell(answer, tolerance, right, cells):
    questions = rows([Sale(**row) for row in TABLE])
    options = {"answer_type": list[Sale], "tolerance": tolerance}
    figures = await direct(questions, saying(json.dumps(answer)), **options)
    assert (figures["accuracy"], figures["cells"]) == (right, pytest.approx(cells))


@pytest.mark.parametrize(("answer_type", "right"), [(tuple[str, str], 0), (list[str], 1)])
async def test_a_tuple_in_another_order_is_wrong(answer_type, right):
    questions, model = rows(["Oslo", "Lima"]), saying('["Lima", "Oslo"]')
    assert (await direct(questions, model, answer_type=answer_type))["accuracy"] == right


@pytest.mark.parametrize("written", [json.dumps, str])
def test_the_command_takes_records_with_a_schema_file(project, written):
    schema = {"type": "array", "items": Sale.model_json_schema()}
    text = json.dumps(schema, indent=1).replace("\n", "\r\n")
    (project.path / "sales.json").write_bytes(text.encode("utf-8-sig"))
    with (project.path / "q.csv").open("w", newline="") as file:
        header = ["image", "question", "answer"]
        csv.writer(file).writerows([header, ["chart.png", "Copy the table.", written(TABLE)]])
    project.server.script = json.dumps([TABLE[1], {"country": "France", "sales": 11}])
    project.eval("--strategy vote --type sales.json", source="q.csv")
    assert re.search(r"vote +1 +0.0% +75.0%", project.printed)
    assert project.sheet()[0]["cells"] == "3 of 4"
    with pytest.raises(ConfigError, match="other settings: type"):
        project.eval("--strategy vote", source="q.csv")
