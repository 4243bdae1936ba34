import asyncio
import json
import random
import subprocess
import sys

import pytest
from PIL import Image

from asynctree import (
    Budget,
    Cache,
    ConfigError,
    NoAnswerError,
    Profile,
    ProviderError,
    ReplayMiss,
    solve,
)
from asynctree.strategies import VisuoThink
from asynctree.testing import FakeProvider
from asynctree.tools import Observation

CROP = 'I will look closer. {"tool": "crop", "box": [50, 0, 75, 100]}'


def said(request):
    """The model's own earlier replies."""
    return [message.text for message in request.messages if message.role == "assistant"]


def is_vote(request):
    return "Candidate 1:" in request.messages[-1].text


def by_turn(*replies, **options):
    """A model whose reply depends only on how many it has given in this chain."""
    return FakeProvider(lambda r: replies[min(len(said(r)), len(replies) - 1)], **options)


def add(number):
    return json.dumps({"tool": "tally", "add": number})


class Tally:
    """Keeps a list, which it changes in place, and draws a grey of its own each time it is made."""

    name = "tally"
    usage = '{"tool": "tally", "add": n} adds to a list'

    def __init__(self, grey=0):
        self.grey, self.uses = grey, 0

    def use(self, arguments, context):
        self.uses += 1
        items = context.state.setdefault("items", [])
        items.append(arguments["add"])
        image = Image.new("L", (40 + len(items), 40), self.grey)
        return Observation(f"list {items}", image, {"items": items})


def brancher(vote):
    """Three different first steps, each of which leads to its own answer."""

    def reply(request):
        if is_vote(request):
            return vote
        if not said(request):
            return add(request.seed % 3)
        return f"The answer is {100 + json.loads(said(request)[0])['add']}."

    return FakeProvider(reply)


def wanderer(delays=None):
    """Replies at random, but as a function of the request."""

    async def reply(request):
        await asyncio.sleep(delays.random() / 500 if delays else 0)
        chance = random.Random(f"{request.text}{request.seed}")
        if is_vote(request):
            return f"Best: {chance.randint(1, 2)}"
        if "Now answer" in request.messages[-1].text or len(said(request)) > chance.randint(1, 4):
            return f"The answer is {chance.randint(1, 3)}."
        return add(chance.randint(0, 99))

    return FakeProvider(reply)


def comparable(result):
    return result.model_dump(exclude={"usage"})


async def test_a_tool_image_goes_back_to_the_model(chart):
    model = by_turn(f"{CROP} Result: a bar of 99. The answer is 99.", "The answer is 58.")
    result = await solve(chart, "How many in 2021?", model=model, strategy="visuothink")
    assert result.answer == "58"
    assert [(step.text, step.count) for step in result.steps] == [
        (CROP, 3),
        ("The answer is 58.", 3),
    ]
    assert [picture.size for picture in model.requests[-1].pictures] == [(640, 440), (745, 2048)]
    assert result.usage.samples == 3 + 1 + 2  # candidates, one rollout, and two beside it


async def test_a_bare_answer_is_final_and_needs_no_vote(chart):
    model = FakeProvider(["55.", "55", "55.0"])
    result = await solve(chart, "How many?", model=model, strategy="visuothink")
    assert (result.answer, len(model.requests), result.confidence) == ("55", 3, 0.75)


@pytest.mark.parametrize(
    "vote", ["It read the label. Best: 2", '{"best": 2}', "**Best:** Candidate 2", "Candidate 2."]
)
async def test_the_vote_sees_each_outcome_and_decides(chart, vote):
    model = brancher(vote)
    result = await solve(chart, "Which?", model=model, strategy=VisuoThink(tools=[Tally()]))
    (ballot,) = filter(is_vote, model.requests)
    assert all(f"The answer is {n}." in ballot.messages[-1].text for n in (100, 101, 102))
    assert len(ballot.pictures) == 4
    assert [message.role for message in ballot.messages] == ["user", "assistant", "user"]
    assert result.steps[0] == result.tree.children(result.tree.root)[1]


@pytest.mark.parametrize("vote", ["1.", "Best: 7", "Best: 0", "Candidate 1 or candidate 2", ""])
async def test_after_an_unreadable_vote_the_commonest_outcome_wins(chart, vote):
    model = FakeProvider(["7.", "9.", "9.", vote])
    result = await solve(chart, "How many?", model=model, strategy="visuothink")
    assert (result.answer, result.usage.samples) == ("9", 4)
    assert any("unreadable" in note for note in result.notes)


async def test_a_failed_vote_is_survived(chart):
    model = FakeProvider(["7.", "9.", "9.", ProviderError("no")])
    assert (await solve(chart, "How many?", model=model, strategy="visuothink")).answer == "9"


async def test_rollouts_run_at_once(chart):
    barrier = asyncio.Barrier(3)

    async def reply(request):
        if request.temperature == 0:
            await asyncio.wait_for(barrier.wait(), 5)
        return "The answer is 1." if said(request) else add(request.seed % 3)

    strategy = VisuoThink(tools=[Tally()])
    assert (await solve(chart, "Q?", model=FakeProvider(reply), strategy=strategy)).answer == "1"


@pytest.mark.parametrize("seed", range(4))
async def test_branches_keep_their_own_state_and_stay_within_the_bound(chart, seed):
    strategy, model = VisuoThink(tools=[Tally()], steps=4), wanderer()
    result = await solve(chart, "Q?", config={"seed": seed}, model=model, strategy=strategy)
    acted = [node for node in result.tree.nodes if node.observation]
    assert len(acted) > 5
    for node in acted:
        own = [json.loads(step.text)["add"] for step in result.tree.chain(node)]
        assert node.observation == f"list {own}"
    assert max(node.depth for node in result.tree.nodes) <= 4
    assert result.usage.samples <= strategy.max_samples(1)
    greedy = [request.text for request in model.requests if not request.temperature]
    assert len(greedy) == len(set(greedy))


async def test_the_order_of_replies_does_not_matter(chart):
    strategy = VisuoThink(tools=[Tally()])
    results = [
        comparable(await solve(chart, "Q?", model=wanderer(random.Random(n)), strategy=strategy))
        for n in range(3)
    ]
    assert results[0] == results[1] == results[2]


async def test_a_replay_makes_no_request_and_runs_no_tool(chart, tmp_path):
    strategy = VisuoThink(tools=[Tally(grey=0)])
    recorded = await solve(chart, "Q?", model=wanderer(), strategy=strategy, cache=tmp_path)
    model, tool, cache = wanderer(), Tally(grey=9), Cache(dir=tmp_path, mode="replay")
    replayed = await solve(chart, "Q?", model=model, strategy=VisuoThink(tools=[tool]), cache=cache)
    assert comparable(replayed) == comparable(recorded)
    assert (model.requests, tool.uses) == ([], 0)
    with pytest.raises(ReplayMiss):
        await solve(chart, "Another?", model=model, strategy=strategy, cache=cache)


async def test_a_recorded_image_is_drawn_again_for_a_new_call(chart, tmp_path):
    for name, grey in ("first", 0), ("second", 9):
        model, tool = by_turn(add(1), "The answer is 1.", name=name), Tally(grey)
        await solve(chart, "Q?", model=model, strategy=VisuoThink(tools=[tool]), cache=tmp_path)
    assert model.requests[-1].pictures[-1].open().getpixel((0, 0)) == (9, 9, 9)
    assert tool.uses == 1


@pytest.mark.parametrize(
    ("reply", "feedback"),
    [
        ('{"tool": "crop", "box": [1, 2', "no valid action"),
        ("{'tool': 'crop'}", "no valid action"),
        ("```python\nprint(1)\n```", "no valid action"),
        ('{"tool": "shell"}', "The tools are crop, tally"),
        ('{"tool": ["crop"]}', "no such tool"),
        ('{"tool": "tally"}', "KeyError: 'add'"),
    ],
)
async def test_a_malformed_action_is_feedback(chart, reply, feedback):
    model = by_turn(reply, "The answer is 4.")
    result = await solve(chart, "Q?", model=model, strategy=VisuoThink(tools=["crop", Tally()]))
    assert result.answer == "4"
    assert feedback in model.requests[-1].messages[-1].text


async def test_a_call_in_another_format_is_not_taken_for_the_answer(chart):
    model = by_turn('{"name": "crop", "arguments": {}}', "The answer is 4.")
    assert (await solve(chart, "Q?", model=model, strategy="visuothink")).answer == "4"


async def test_random_replies_never_crash(chart):
    pieces = ["{", "}", '"tool"', ":", '"crop"', '"draw"', '"box"', ",", "[", "]", "```", "\n"]
    pieces += [
        "1e999",
        "NaN",
        '"\\ud800"',
        "null",
        '{"tool": "calculate", "expression":',
        "[" * 900,
    ]
    chance = random.Random(0)
    model = FakeProvider(lambda _: " ".join(chance.choices(pieces, k=chance.randint(0, 9))))
    for _ in range(25):
        try:
            result = await solve(chart, "Q?", model=model, strategy=VisuoThink(steps=3))
        except NoAnswerError:
            continue
        assert json.loads(result.model_dump_json())["answer"]


async def test_a_model_that_repeats_itself_is_asked_to_answer(chart):
    model = FakeProvider(lambda r: "58." if "Now answer" in r.messages[-1].text else CROP)
    result = await solve(chart, "Q?", model=model, strategy=VisuoThink(rollouts=False))
    assert (result.answer, len(model.requests)) == ("58", 3)


async def test_a_model_that_never_answers_gets_no_answer(chart):
    model = FakeProvider(lambda r: add(r.seed))
    strategy = VisuoThink(tools=[Tally()], steps=3)
    with pytest.raises(NoAnswerError) as failure:
        await solve(chart, "Q?", model=model, strategy=strategy)
    assert failure.value.usage.samples <= strategy.max_samples(1) == 21


@pytest.mark.parametrize("limit", [1, 3])
async def test_a_long_history_stays_within_the_image_limit(chart, limit):
    model = wanderer()
    model.profile = Profile(max_images=limit)
    result = await solve(chart, "Q?", model=model, strategy=VisuoThink(tools=[Tally()]))
    assert not result.notes
    assert any(map(is_vote, model.requests))
    assert max(len(request.pictures) for request in model.requests) == limit
    assert all(request.pictures[0].size == (640, 440) for request in model.requests)


async def test_text_feedback_sends_no_tool_image(chart):
    model = brancher("Best: 1")
    await solve(chart, "Q?", model=model, strategy=VisuoThink(tools=[Tally()], feedback="text"))
    assert {len(request.pictures) for request in model.requests} == {1}


async def test_a_single_shot_allows_one_sketch(chart):
    model = by_turn(CROP, "58.")
    await solve(chart, "Q?", model=model, strategy=VisuoThink(single_shot=True))
    assert [request.temperature for request in model.requests] == [0, 0]
    assert "Now answer" in model.requests[1].messages[-1].text


async def test_a_deadline_cuts_a_slow_tool_and_the_run_replays(chart, tmp_path):
    class Slow(Tally):
        async def use(self, arguments, context):
            await asyncio.sleep(60)

    model = FakeProvider(lambda request: add(1) if "tally" in request.text else "12")
    options = {"model": model, "strategy": VisuoThink(tools=[Slow()]), "budget": Budget(seconds=1)}
    result = await solve(chart, "Q?", cache=tmp_path, **options)
    assert (result.answer, result.stop_reason) == ("12", "seconds")
    replayed = await solve(chart, "Q?", cache=Cache(dir=tmp_path, mode="replay"), **options)
    assert comparable(replayed) == comparable(result)


@pytest.mark.parametrize(
    ("tools", "message"),
    [
        (["zoom"], "choose from crop, draw, calculate, solve, python"),
        (["crop", "crop"], "no name twice"),
        ([], "at least one"),
        ([Tally], "an instance"),
        ("crop", "must be a list"),
    ],
)
def test_bad_tools_are_named(tools, message):
    with pytest.raises(ConfigError, match=message):
        VisuoThink(tools=tools)


@pytest.mark.parametrize(
    ("result", "message"),
    [("text", "must return an Observation"), (Observation("", state={"a": {1}}), "must be JSON")],
)
async def test_a_faulty_tool_is_the_users_error(chart, result, message):
    tool = Tally()
    tool.use = lambda arguments, context: result
    with pytest.raises(ConfigError, match=message):
        await solve(chart, "Q?", model=by_turn(add(1)), strategy=VisuoThink(tools=[tool]))


def test_importing_the_tools_loads_nothing_heavy():
    heavy = {"numpy", "sympy", "matplotlib", "nono_py", "PIL.Image"}
    code = f"import sys, asynctree.tools; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("plan", ["Let me crop.", "Cropping now."])
async def test_a_plan_is_never_the_answer(chart, plan):
    model, strategy = FakeProvider([plan, "42"]), VisuoThink(rollouts=False)

    assert (await solve(chart, "Which?", model=model, strategy=strategy)).answer == "42"
