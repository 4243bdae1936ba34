"""direct, cot, vote, best-of-n and cantor."""

import asyncio

import pytest

from asynctree import Budget, solve
from asynctree.strategies import BestOfN, Vote
from asynctree.testing import FakeProvider


@pytest.mark.parametrize("strategy", ["direct", "cot"])
async def test_one_greedy_call_is_never_certain(chart, strategy):
    model = FakeProvider("The answer is 42.")

    result = await solve(chart, "How many?", model=model, strategy=strategy)

    (request,) = model.requests
    assert (result.answer, result.confidence, request.temperature) == ("42", 0.5, 0)
    assert request.messages[0].parts[0] is request.pictures[0]  # the image comes first


async def test_a_vote_is_dealt_among_the_agents(chart):
    agents = [FakeProvider("1", name="one"), FakeProvider("2", name="two")]

    result = await solve(chart, "How many?", model=agents, strategy=Vote(samples=5))

    assert (result.votes, result.confidence) == ({"1": 3, "2": 2}, 0.5)


async def test_a_server_that_ignores_temperature_is_reported(chart):
    model = FakeProvider("I read each bar with care. " * 5 + "The answer is 3.")

    result = await solve(chart, "How many?", model=model, strategy="vote")

    assert "every sample was the same" in result.notes[0]


async def test_best_of_n_takes_the_highest_reward_over_the_majority(chart):
    model = FakeProvider(["1", "1", "2"], verdicts=lambda one: 0.9 if ": 2" in one.text else 0.2)

    result = await solve(chart, "How many?", model=model, strategy=BestOfN(samples=3))

    assert (result.answer, result.votes) == ("2", {"1": 2, "2": 1})


async def test_cantor_consults_its_experts_and_sums_up(chart):
    plan = "Two bars matter.\n- **Reader**: Note the title\nCounter: N/A\nCharter: Read 2021"
    replies = {"Do not answer yet": plan, "the Reader": "Bicycles", "the Charter": "58 high"}

    def reply(request):
        return next((text for cue, text in replies.items() if cue in request.text), "Answer: 58")

    model = FakeProvider(reply)
    result = await solve(chart, "How many?", model=model, strategy="cantor")

    assert (result.answer, len(model.requests)) == ("58", 4)
    assert all(text in model.requests[-1].text for text in ("Two bars", "Bicycles", "58 high"))


async def test_a_deadline_cuts_your_own_reward_short_and_the_run_replays(chart, tmp_path):
    async def never(task, chain):
        await asyncio.Event().wait()

    options = {"strategy": BestOfN(reward=never), "budget": Budget(seconds=1)}
    results = [
        await solve(
            chart, "?", model=FakeProvider("7"), cache={"dir": tmp_path, "mode": mode}, **options
        )
        for mode in ("record", "replay")
    ]

    assert [(one.answer, one.stop_reason) for one in results] == [("7", "seconds")] * 2
