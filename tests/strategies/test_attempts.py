"""`auto`'s attempts, with tools on offer."""

import asyncio
import io
import json
import random

import pytest
from PIL import Image

from asynctree import Completion, Profile, Source, solve
from asynctree.strategies import Auto
from asynctree.testing import FakeProvider

PROSE = "I compared all of the bars with each other, one after another, and found"
CROP = '{"tool": "crop", "box": [50, 0, 75, 100]}'
SMALL = Profile(resolution=640)


def is_last(request):
    return "crop" not in request.text or "Now answer" in request.messages[-1].text


async def test_attempts_that_call_no_tool_are_plain_chains_from_one_request(chart):
    model = FakeProvider(
        Completion(f"{PROSE} <answer>7</answer>", logprob=-3), profile=Profile(n=8)
    )

    result = await solve(chart, "Q?", model=model)

    (request,) = model.requests
    assert (request.n, request.tools) == (2, ()) and "step by step" in request.text
    assert [(one.kind, one.count, one.logprob) for one in result.steps] == [("chain", 2, -3)]


async def test_prose_is_restated_and_not_scolded(chart):
    prose = "It could be 5, or else it could be 7, and the second seems more likely to me."
    model = FakeProvider(lambda r: prose if r.pictures else "<answer>7</answer>")

    result = await solve(chart, "Q?", model=model)

    assert (result.answer, [one.kind for one in result.steps]) == ("7", ["chain"])


async def test_an_answer_that_looks_like_a_call_is_an_answer(chart):
    model = FakeProvider('The label reads {"tool": "saw"}. <answer>saw</answer>')

    assert (await solve(chart, "Q?", model=model)).usage.samples == 2


async def test_one_chain_that_looked_closer_outweighs_one_that_did_not(chart):
    model = FakeProvider(
        [f"{PROSE} <answer>3</answer>", CROP, "<answer>8</answer>", f"{PROSE} <answer>8</answer>"],
        profile=SMALL,
    )

    result = await solve(chart, "Q?", model=model)

    assert (result.votes, result.usage.samples) == ({"8": 3, "3": 1}, 4)
    assert result.source == Source(1, (320, 0, 480, 440))


@pytest.mark.parametrize(("effort", "calls"), [("low", 2), ("medium", 6), ("high", 20)])
@pytest.mark.parametrize("agents", [1, 3])
async def test_effort_bounds_the_tool_calls_of_the_whole_question(chart, effort, calls, agents):
    def reply(request):
        if is_last(request):
            return f"{PROSE} <answer>{request.seed}</answer>"
        return json.dumps({"tool": "calculate", "expression": str(request.seed)})

    team = [FakeProvider(reply, name=str(number)) for number in range(agents)]
    strategy = Auto(effort=effort)
    result = await solve(chart, "Q?", model=team, strategy=strategy)

    assert sum(node.count for node in result.tree.nodes if node.kind == "action") == calls
    assert result.usage.samples <= strategy.max_samples(agents)


async def test_an_agent_that_does_not_reason_is_offered_no_tools(chart):
    small = FakeProvider("<answer>8</answer>", name="small", profile=Profile(reasons=False))
    large = FakeProvider(f"{PROSE} <answer>8</answer>", name="large")

    await solve(chart, "Q?", model=[small, large])

    assert ["crop" in one.requests[0].text for one in (small, large)] == [False, True]


async def test_a_crop_of_a_panel_has_its_source_in_the_whole_image(chart):
    panel = Image.open(io.BytesIO(chart)).convert("RGB")
    dashboard = Image.new("RGB", (2800, 1000), "white")
    for left in (40, 740, 1440, 2140):
        for top in (20, 520):
            dashboard.paste(panel, (left, top))

    def reply(request):
        if "crop" in request.text and len(request.messages) == 1:
            return '{"tool": "crop", "box": [50, 0, 100, 100], "image": 2}'
        return f"{PROSE} <answer>8</answer>"

    def verdict(request):
        return 0.9 if request.pictures[0].size[0] < 700 else 0.1

    model = FakeProvider(reply, verdicts=verdict, profile=SMALL)
    result = await solve(dashboard, "Q?", model=model)

    shown = model.requests[-1].pictures[1].key
    left, top, right, bottom = next(n.source.box for n in result.tree.nodes if n.image == shown)
    assert result.source.image == 1
    assert result.source.box == pytest.approx(((left + right) / 2, top, right, bottom), abs=1)


async def test_the_order_of_replies_does_not_matter(chart):
    async def run(delays):
        async def reply(request):
            await asyncio.sleep(delays.random() / 500)
            chance = random.Random(request.seed)
            if is_last(request) or chance.random() < 0.5:
                return f"{PROSE} <answer>{chance.randint(1, 9)}</answer>"
            return json.dumps({"tool": "calculate", "expression": str(chance.randint(1, 2))})

        result = await solve(chart, "Q?", model=[FakeProvider(reply, name=name) for name in "abc"])
        return result.model_dump(exclude={"usage"})

    assert await run(random.Random(0)) == await run(random.Random(1))
