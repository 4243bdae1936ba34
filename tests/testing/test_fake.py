"""The scripted provider."""

import pytest

from asynctree import Completion, NoAnswerError, Profile, ProviderError, solve
from asynctree.testing import FakeProvider


async def vote(chart, model, samples=4):
    strategy = {"name": "vote", "samples": samples}
    return await solve(chart, "How many?", model=model, strategy=strategy)


async def test_one_reply_answers_every_request(chart):
    model = FakeProvider("The answer is 42.")
    assert (await vote(chart, model)).votes == {"42": 4}
    assert len(model.requests) == 4
    assert "How many?" in model.requests[0].text
    assert model.requests[0].pictures[0].data == chart


@pytest.mark.parametrize("n", [1, 8])
async def test_a_list_repeats_sample_by_sample(chart, n):
    model = FakeProvider(["1", "1", "2"], profile=Profile(n=n))
    assert (await vote(chart, model, 6)).votes == {"1": 4, "2": 2}
    assert len(model.requests) == (6 if n == 1 else 1)


async def test_a_function_may_be_sync_or_async_and_sees_each_samples_seed(chart):
    async def later(request):
        return f"The answer is {request.seed}."

    alone = await vote(chart, FakeProvider(lambda request: f"The answer is {request.seed}."))
    batched = await vote(chart, FakeProvider(later, profile=Profile(n=4)))
    assert len(alone.votes) == 4
    assert alone.votes == batched.votes


async def test_an_exception_is_raised_and_a_completion_is_passed_on(chart):
    model = FakeProvider([ProviderError("down"), Completion("The answer is 1.", "length")])
    with pytest.raises(NoAnswerError, match=r"down.*cut off"):
        await vote(chart, model)


@pytest.mark.parametrize("logprobs", [20, 0])
@pytest.mark.parametrize("yes", [0, 0.3, 0.8, 1])
async def test_a_verdict_is_the_probability_of_yes(chart, yes, logprobs):
    model = FakeProvider("The answer is 42.", verdicts=yes, profile=Profile(logprobs=logprobs))
    result = await solve(chart, "How many?", model=model, strategy="best-of-n")
    assert result.steps[-1].reward == pytest.approx(yes, abs=1e-6)


def test_an_empty_script_is_refused():
    with pytest.raises(ValueError, match="empty"):
        FakeProvider([])
