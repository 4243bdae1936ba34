"""Any limit that leaves room for one short call gives an answer."""

import asyncio
import threading

import pytest

from asynctree import Budget, NoAnswerError, Prompts, Solver, solve
from asynctree.strategies import BY_NAME, Strategy, Vote
from asynctree.testing import FakeProvider
from tests.support.scripts import is_restatement

SEARCHES = [name for name in BY_NAME if name != "direct"]
PROSE = "Looking at it all, the third bar seems to reach 42 or so, which is what I would go with."


def is_short(request):
    return Prompts().direct in request.text


class SlowChains:
    """Only the short call, and a restatement, ever get a reply."""

    def __init__(self, short="<answer>42</answer>"):
        self.short, self.stalled = short, asyncio.Event()
        self.model = FakeProvider(self._reply, verdicts=self._reply)

    async def _reply(self, request):
        if is_restatement(request):
            return "<answer>42</answer>"
        if is_short(request):
            return self.short
        self.stalled.set()
        return await asyncio.Event().wait()


async def replays_alike(result, chart, folder, **setup):
    model, cache = FakeProvider(AssertionError("called")), {"dir": folder, "mode": "replay"}
    again = await solve(chart, "How many?", model=model, cache=cache, **setup)
    assert again.model_dump(exclude={"usage"}) == result.model_dump(exclude={"usage"})
    assert again.usage.full == result.usage.full


@pytest.mark.parametrize("strategy", SEARCHES)
async def test_a_deadline_before_any_chain_ends(chart, tmp_path, strategy):
    await solve(chart, "Warm?", model=FakeProvider("1"), strategy="direct", cache=tmp_path)
    setup = {"strategy": strategy, "budget": Budget(seconds=0.7)}
    result = await solve(chart, "How many?", model=SlowChains(PROSE).model, cache=tmp_path, **setup)
    assert (result.answer, result.stop_reason) == ("42", "seconds")
    await replays_alike(result, chart, tmp_path, **setup)


@pytest.mark.parametrize("strategy", SEARCHES)
async def test_a_stop_before_any_chain_ends(chart, tmp_path, strategy):
    slow = SlowChains(PROSE)
    result = await solve(
        chart, "How many?", model=slow.model, cache=tmp_path, strategy=strategy, stop=slow.stalled
    )
    assert (result.answer, result.stop_reason) == ("42", "stopped")
    await replays_alike(result, chart, tmp_path, strategy=strategy)


async def test_a_stop_does_not_wait_for_ever_on_the_short_call(chart, monkeypatch):
    monkeypatch.setattr("asynctree.search._runner._SECONDS_AFTER_A_STOP", 0.05)
    stop = asyncio.Event()

    async def hang(request):
        stop.set()
        await asyncio.Event().wait()

    with pytest.raises(NoAnswerError, match="stopped"):
        await solve(chart, "How many?", model=FakeProvider(hang), strategy="cot", stop=stop)


@pytest.mark.parametrize("budget", [Budget(samples=10), Budget(requests=4), Budget(tokens=4000)])
async def test_chains_in_prose_do_not_use_up_the_room_for_an_answer(chart, budget):
    def reply(request):
        short = is_short(request) or is_restatement(request)
        return "<answer>42</answer>" if short else f"{request.seed}. {PROSE * 30}"

    model = FakeProvider(reply)
    assert (await solve(chart, "?", model=model, strategy="vote", budget=budget)).answer == "42"


@pytest.mark.parametrize("budget", [None, Budget(seconds=600), Budget(requests=50)])
async def test_a_limit_that_is_far_off_costs_no_request(chart, budget):
    model = FakeProvider("<answer>42</answer>")
    await solve(chart, "?", model=model, strategy="vote", budget=budget, stop=asyncio.Event())
    assert len(model.requests) == 10


async def test_a_search_that_returns_its_choice_needs_no_short_call(chart):
    class Delegating(Strategy):
        name = "delegating"

        def max_samples(self, agents):
            return 3

        async def search(self, run):
            chosen = await run.delegate(Vote(samples=3))
            run.stop_reason = "stopped"
            return chosen

        def decide(self, run):
            return None

    result = await solve(chart, "?", model=FakeProvider("42"), strategy=Delegating())
    assert (result.votes, result.usage.requests) == ({"42": 3}, 3)


async def test_the_deadline_covers_the_images_and_replays(chart, tmp_path):
    released = threading.Event()

    class SlowFile:
        def read(self, *_):
            released.wait(60)
            return b""

    setup = {"model": FakeProvider("42"), "budget": Budget(seconds=0.05)}
    try:
        with pytest.raises(NoAnswerError, match="before the images were ready"):
            await Solver(cache=tmp_path, **setup).solve(SlowFile(), "How many?")
    finally:
        released.set()
    with pytest.raises(NoAnswerError, match="before the images were ready"):
        await Solver(cache={"dir": tmp_path, "mode": "replay"}, **setup).solve(chart, "How many?")
