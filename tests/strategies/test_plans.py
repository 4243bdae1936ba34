"""`auto` with a plan."""

import math
import random

import pytest
from pytest import approx

from asynctree import (
    Budget,
    Completion,
    ConfigError,
    NoAnswerError,
    Profile,
    ProviderError,
    Solver,
    solve,
)
from asynctree.strategies import Auto
from asynctree.testing import FakeProvider

CASCADE = [{"agent": "small", "samples": 2, "lead": 2}, {"agent": "large", "weight": 3}]


def says(name, *answers):
    return FakeProvider([f"The answer is {answer}." for answer in answers], name=name)


async def planned(chart, plan, *models, **options):
    return await solve(chart, "How many?", model=list(models), strategy={"plan": plan}, **options)


async def test_a_cascade_stops_where_the_cheap_agent_agrees_with_itself(chart):
    large = says("large", 9)
    result = await planned(chart, CASCADE, large, says("small", 1))
    assert (result.answer, result.stop_reason, result.usage.samples) == ("1", "confident", 2)
    assert result.confidence == approx(2 / 3)
    assert not large.requests


async def test_it_moves_on_where_they_differ_and_weighs_the_votes(chart):
    result = await planned(chart, CASCADE, says("small", 1, 2), says("large", 9))
    assert result.votes == {"9": 3, "1": 1, "2": 1}
    assert (result.steps[-1].agent, result.stop_reason) == ("large", "finished")


async def test_equal_words_from_two_agents_keep_their_own_weights(chart):
    plan = [{"agent": "a", "lead": 2}, {"agent": "b", "weight": 3}, {"agent": "c", "weight": 3.5}]
    result = await planned(chart, plan, says("a", 1), says("b", 1), says("c", 2))
    assert result.votes == {"1": 4, "2": 3.5}


async def test_one_direct_call_is_the_direct_strategy(chart):
    model = FakeProvider(Completion("7", logprob=math.log(0.8)))
    result = await planned(chart, [{"agent": "fake", "direct": True}], model)
    direct = await solve(chart, "How many?", model=model, strategy="direct")
    assert (result.answer, result.confidence) == (direct.answer, approx(direct.confidence))
    assert len(model.requests) == 2 and model.requests[0].text == model.requests[1].text


@pytest.mark.parametrize(("chance", "answer"), [(0.95, "7"), (0.85, "9")])
async def test_a_direct_answer_leads_by_its_probability(chart, chance, answer):
    small = FakeProvider(Completion("7", logprob=math.log(chance)), name="small")
    plan = [{"agent": "small", "direct": True, "lead": 0.9}, {"agent": "large"}]
    assert (await planned(chart, plan, small, says("large", 9))).answer == answer


@pytest.mark.parametrize("reply", ["I cannot help with that.", ProviderError("no", fatal=True)])
async def test_it_moves_on_from_an_agent_that_gives_no_answers(chart, reply):
    plan = [{"agent": "small", "samples": 6, "lead": 2}, {"agent": "large"}]
    result = await planned(chart, plan, FakeProvider(reply, name="small"), says("large", 9))
    assert (result.answer, result.stop_reason) == ("9", "finished")
    assert result.confidence < 0.2


async def test_no_agent_outside_the_plan_stands_in(chart):
    other = says("other", 1)
    broken = FakeProvider(ProviderError("bad key", fatal=True))
    with pytest.raises(NoAnswerError, match="bad key"):
        await planned(chart, [{"agent": "fake"}], other, broken)
    assert not other.requests


async def test_a_budget_ends_it_with_the_votes_so_far(chart):
    models = says("small", 1, 2), says("large", 9)
    result = await planned(chart, CASCADE, *models, budget=Budget(samples=1))
    assert (result.answer, result.stop_reason, result.usage.samples) == ("1", "samples", 1)


async def test_an_attempt_is_the_same_reply_in_every_plan(chart, tmp_path):
    def reply(request):
        return f"The answer is {random.Random(request.seed).randrange(10**6)}."

    models = [FakeProvider(reply, name=name) for name in "ab"]
    first = [{"agent": "a", "samples": 2}, {"agent": "b"}]
    second = [{"agent": "b", "lead": 5}, {"agent": "a", "lead": 5}, {"agent": "a"}]
    results = [await planned(chart, one, *models, cache=tmp_path) for one in (first, second)]
    assert len(results[0].votes) == 3 and results[0].votes == results[1].votes
    assert results[1].usage.requests == 0


async def test_its_attempts_may_call_tools(chart):
    call = '{"tool": "calculate", "expression": "6 * 7"}'
    model = FakeProvider(
        lambda request: "The answer is 42." if len(request.messages) > 1 else call,
        profile=Profile(reasons=True),
    )
    result = await planned(chart, [{"agent": "fake"}], model)
    assert [step.kind for step in result.steps] == ["action", "chain"]
    assert "42" in result.steps[0].observation


def test_plans_differ_in_recordings_and_no_plan_adds_nothing():
    assert Auto(plan=CASCADE).identity() != Auto(plan=CASCADE[:1]).identity()
    assert Auto(plan=[]).identity() == {"name": "auto"}


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        ({"agent": "fak"}, "asks 'fak', which is not an agent. The agents are fake"),
        ({"agent": "fake", "weight": 0}, "plan.0.weight"),
        ({"agent": "fake", "leed": 1}, "did you mean `lead`"),
        ({"agent": "fake", "direct": True, "samples": 2}, "only once"),
    ],
)
def test_a_bad_plan_is_refused_before_any_question(stage, message):
    with pytest.raises(ConfigError, match=message):
        Solver(model=FakeProvider("1"), strategy={"plan": [stage]})
