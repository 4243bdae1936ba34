"""Instructions, examples and earlier turns."""

import pytest

from asynctree import ConfigError, Example, Solver, solve
from asynctree.strategies import BY_NAME
from asynctree.testing import FakeProvider
from tests.support.charts import one_bar
from tests.support.scripts import FINAL, is_restatement

CONTEXT = {
    "instructions": "Figures are in {EUR}.",
    "examples": [Example(one_bar(), "How tall?", {"height": 58})],
    "history": [("Which year led?", "2021")],
}


def wordy(request):
    if is_restatement(request):
        return "<answer>7</answer>"
    return f"{FINAL}\nAnswer: It could be 5, but on the whole I would say that it is 7."


@pytest.mark.parametrize("name", BY_NAME)
async def test_context_opens_every_call_alike(chart, name):
    model = FakeProvider(wordy)

    await solve(chart, "And the next?", model=model, strategy=name, **CONTEXT)

    for request in model.requests:
        assert request.text.startswith("Figures are in {EUR}.")
        assert '{"height":58}' in request.text and "Its answer: 2021" in request.text
    (opening,) = {request.messages[0].parts[:5] for request in model.requests if request.pictures}
    assert [part.size for part in opening if not isinstance(part, str)] == [(384, 384)]


async def test_verdicts_get_the_context_too(chart):
    model = FakeProvider("<answer>7</answer>")

    await solve(chart, "Q?", model=model, strategy="best-of-n", **CONTEXT)

    verdicts = [one for one in model.requests if "Reply Yes or No" in one.text]
    assert verdicts and all("EUR" in one.text and len(one.pictures) == 2 for one in verdicts)


@pytest.mark.parametrize(
    "change",
    [
        {"instructions": "Figures are in USD."},
        {"examples": [(None, "How tall?", {"height": 58})]},
        {"history": [("Which year led?", "2020")]},
    ],
)
async def test_context_is_part_of_the_cache_key(chart, tmp_path, change):
    model = FakeProvider(["1", "2"])
    solver = Solver(model=model, strategy="direct", cache=tmp_path)

    results = [await solver.solve(chart, "Q?", **(CONTEXT | one)) for one in ({}, {}, change)]

    assert [one.answer for one in results] == ["1", "1", "2"]


async def test_a_result_is_an_earlier_turn_and_the_configs_instructions_come_first(chart):
    model = FakeProvider("2021")
    solver = Solver({"instructions": "Be exact."}, model=model, strategy="direct")

    first = await solver.solve(chart, "Which year led?")
    await solver.solve(chart, "By how much?", history=[first], instructions="Use EUR.")

    text = model.requests[-1].text
    assert text.startswith("Be exact.\n\nUse EUR.")
    assert "Which year led?\nIts answer: 2021\nQuestion: By how much?" in text


@pytest.mark.parametrize(
    "bad", [{"instructions": 3}, {"examples": ["How tall?"]}, {"history": "Which year led?"}]
)
async def test_context_of_the_wrong_form_is_named(chart, bad):
    with pytest.raises(ConfigError, match=next(iter(bad))):
        await solve(chart, "Q?", model=FakeProvider("1"), **bad)
