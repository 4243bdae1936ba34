"""A reply that is cut off gets more room, and short replies do not win by the loss of long ones."""

import random

import pytest

from asynctree import (
    Agent,
    Budget,
    Completion,
    NoAnswerError,
    Profile,
    ProviderError,
    Solver,
    solve,
)
from asynctree.strategies import Vote
from asynctree.testing import FakeProvider


def words(count):
    luck = random.Random(0)
    return " ".join(f"{luck.randrange(100):02}" for _ in range(count))


def reasoning(request, needs=1300, end="\nThe answer is 42."):
    if request.max_tokens < needs:
        return Completion(words(request.max_tokens), "length")
    return words(needs) + end


def sometimes_short(request):
    return "The answer is 7." if request.seed % 5 == 0 else reasoning(request)


@pytest.mark.parametrize("strategy", ["direct", "auto", "vrest"])
@pytest.mark.parametrize("end", ["\nThe answer is 42.", "</think>42"])
async def test_a_long_reply_gets_room_and_the_solver_remembers(chart, strategy, end):
    model = FakeProvider(lambda request: reasoning(request, end=end))
    solver = Solver(model=model, strategy=strategy)

    assert (await solver.solve(chart, "Which?")).answer == "42"
    second = await solver.solve(chart, "And now?")

    assert (second.answer, second.usage.requests) == ("42", second.usage.samples)


async def test_the_room_is_no_part_of_the_cache_key(chart, tmp_path):
    await Solver(model=FakeProvider(reasoning), cache=tmp_path).solve(chart, "Which?")

    replay = Solver(model=FakeProvider(reasoning), cache={"dir": tmp_path, "mode": "replay"})

    assert (await replay.solve(chart, "Which?")).answer == "42"


@pytest.mark.parametrize("n", [1, 16])
async def test_short_wrong_replies_do_not_win(chart, n):
    model = FakeProvider(sometimes_short, profile=Profile(n=n))

    assert (await solve(chart, "Which?", model=model, strategy="vote")).votes == {"42": 8, "7": 2}


async def test_where_long_replies_are_lost_the_short_ones_are_not_confident(chart):
    model = FakeProvider(sometimes_short, profile=Profile(max_reply_tokens=1024))

    result = await solve(chart, "Which?", model=model, strategy=Vote(samples=40, early_stop=True))

    assert (result.stop_reason, result.usage.samples) == ("finished", 40)
    assert result.confidence < 0.25


async def test_room_stays_within_the_budget_and_a_later_run_can_have_more(chart, tmp_path):
    solver = Solver(model=FakeProvider(reasoning), strategy="cot", cache=tmp_path)

    with pytest.raises(NoAnswerError, match="left no room") as caught:
        await solver.solve(chart, "Which?", budget=Budget(requests=1))

    assert caught.value.usage.requests == 1
    assert (await solver.solve(chart, "Which?")).answer == "42"


async def test_room_stays_within_the_context(chart):
    def reply(request):
        if request.max_tokens > 1500:
            return ProviderError("max_tokens=2048 cannot be greater than max_model_len=1500.")
        return reasoning(request)

    assert (await solve(chart, "Which?", model=FakeProvider(reply), strategy="cot")).answer == "42"


async def test_a_reply_that_goes_in_circles_gets_more_room_only_once(chart):
    model = FakeProvider(Completion("The bar is blue. " * 200, "length"))

    with pytest.raises(NoAnswerError, match="cut off"):
        await solve(chart, "Which?", model=model, strategy="cot")

    assert [request.max_tokens for request in model.requests] == [1024, 2048]


async def test_a_verdict_is_not_read_from_thinking_that_was_cut_off(chart):
    def verdict(request):
        cut = Completion("Is it right? Yes, maybe, but", "length")
        return cut if request.max_tokens < 150 else "Hmm.</think>No, 90"

    model = FakeProvider("42", verdicts=verdict, profile=Profile(logprobs=0))

    result = await solve(chart, "Which?", model=model, strategy="best-of-n")

    assert result.steps[0].reward == pytest.approx(0.1)


async def test_a_limit_in_the_extra_body_is_final(chart):
    model = FakeProvider(reasoning)

    with pytest.raises(NoAnswerError, match="cut off"):
        await solve(
            chart, "?", model=Agent(model=model, extra_body={"max_tokens": 50}), strategy="cot"
        )

    assert [request.max_tokens for request in model.requests] == [50]
