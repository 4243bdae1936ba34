"""A refusal in words that name nothing is met with plainer requests."""

import asyncio
import io

import pytest
from PIL import Image

from asynctree import NoAnswerError, Solver, solve
from asynctree.strategies import Vote
from tests.support.charts import bar_chart
from tests.support.server import Say, Server, error, helpful, in_turn

NEW_WORDS = error(400, "Anfrage abgelehnt.")
OPTIONAL = {
    *("stop", "continue_final_message", "n", "logprobs", "chat_template_kwargs"),
    *("seed", "top_p", "temperature"),
}


@pytest.fixture
def server():
    with Server() as server:
        yield server


def fields(requests):
    return {name for seen in requests for name in seen.body} & OPTIONAL


@pytest.mark.parametrize("refused", [*sorted(OPTIONAL), "stop seed", "n temperature logprobs"])
async def test_only_what_is_refused_is_given_up(server, chart, refused):
    refused = set(refused.split())
    server.script = lambda seen: NEW_WORDS if refused & seen.body.keys() else helpful(seen)
    async with Solver(model=server.agent("vllm"), strategy="vrest") as solver:
        results = [await solver.solve(chart, question) for question in "AB"]
        learning = server.count
        await solver.solve(chart, "C")
    assert [(one.answer, one.notes) for one in results] == [("42", [])] * 2
    assert fields(server.requests[learning:]) == OPTIONAL - refused


async def test_a_stray_refusal_teaches_nothing(server, chart):
    server.script = in_turn(NEW_WORDS, Say())
    async with Solver(model=server.agent("vllm"), strategy=Vote(samples=4)) as solver:
        for question in "AB":
            await solver.solve(chart, question)
    assert [seen.n for seen in server.requests] == [4, 1, 3, 4]


async def test_features_that_have_worked_are_not_blamed(server, chart):
    server.script = in_turn(Say(), NEW_WORDS)
    async with Solver(model=server.agent("vllm"), strategy=Vote(samples=4)) as solver:
        await solver.solve(chart, "A")
        with pytest.raises(NoAnswerError, match="abgelehnt"):
            await solver.solve(chart, "B")
    assert server.count == 2


async def test_a_filtered_prompt_is_not_sent_again(server, chart):
    server.script = error(400, "The response was filtered.", code="content_filter")
    with pytest.raises(NoAnswerError, match="filtered"):
        await solve(chart, "How many?", model=server.agent("vllm"), strategy="vote")
    assert server.count == 1


async def test_an_outage_never_costs_the_sampling_settings(server, chart):
    server.script = lambda seen: error(500) if seen.number < 18 else Say()
    async with Solver(model=server.agent("vllm"), strategy=Vote(samples=4)) as solver:
        await asyncio.gather(*(solver.solve(chart, question) for question in "ABCD"))
    assert all({"seed", "top_p", "temperature"} <= seen.body.keys() for seen in server.requests)


async def test_a_large_image_is_the_last_thing_to_give(server):
    def script(seen):
        return NEW_WORDS if Image.open(io.BytesIO(seen.images[0])).width > 2500 else Say()

    server.script = script
    result = await solve(bar_chart(size=(3000, 400)), "?", model=server.agent(), strategy="cot")
    assert "shrunk to 2048 pixels" in result.notes[0]


@pytest.mark.parametrize(
    "refusal", [error(400, "response_format is not supported."), NEW_WORDS, error(500)]
)
async def test_a_refused_schema_falls_back_to_the_prefill(server, chart, refusal):
    def script(seen):
        if "response_format" in seen.body:
            return refusal
        prefilled = seen.body["messages"][-1] == {"role": "assistant", "content": "<answer>"}
        return "31</answer>" if prefilled else "One bar shows 24, and 31 is beside it, I think."

    server.script = script
    result = await solve(
        chart, "How many?", model=server.agent("vllm"), strategy="cot", answer_type=int
    )
    assert result.value == 31
    assert "response_format" in server.requests[1].body
