"""The parts of tuning that a whole run is too coarse to check."""

import math
import random
from contextlib import suppress
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from asynctree import Agent, Completion, Config, ConfigError, NoAnswerError, Solver
from asynctree._calibration import Calibration, along
from asynctree._tuning.choosing import choose, replay
from asynctree._tuning.confidence import Cut, Promise, calibration_error, fit_curve
from asynctree._tuning.recipes import Skills, plans
from asynctree._tuning.tuner import calibrated, pool_of
from asynctree.testing import FakeProvider


def noisy(name, accuracy, price=1):
    """The right answer is 1. Some replies hold none, and a direct one has a probability."""

    def reply(request):
        draw = random.Random(request.seed)
        answer = "1" if draw.random() < accuracy else draw.choice(["2", "3", "4", ""])
        return Completion(answer and f"The answer is {answer}.", logprob=-draw.random())

    return Agent(model=FakeProvider(reply, name=name), price={"input": price, "output": price})


async def drawn(solver, chart, count):
    kept = []
    pool = pool_of(solver).model_copy(update={"keep": kept.append})
    for number in range(count):
        with suppress(NoAnswerError):
            await solver.solve(chart, f"Number {number}?", strategy=pool)
        kept[-1].right = {answer: answer == "1" for answer in kept[-1].answers}
    return kept


async def test_a_replay_is_what_solve_gives_on_the_same_replies(chart, tmp_path):
    agents = [noisy("a", 0.5), noisy("b", 0.6, 2), noisy("c", 0.8, 9)]
    async with Solver(model=agents, cache=tmp_path / "replies.jsonl") as solver:
        questions = await drawn(solver, chart, 4)
        every = list(dict.fromkeys(plans(Skills.on(questions, 0)).values()))
        for plan in ["[strategy]", *random.Random(0).sample(every, 12)]:
            strategy = None if plan == "[strategy]" else {"plan": plan}
            for number, trial in enumerate(await replay(plan, questions)):
                try:
                    result = await solver.solve(chart, f"Number {number}?", strategy=strategy)
                    said = result.answer == "1", result.confidence
                except NoAnswerError as error:
                    result, said = error, (False, None)
                usage = result.usage
                assert said == trial[:2] and usage.requests == 0
                assert (trial.cost.dollars, trial.cost.calls) == approx(
                    (usage.full.cost, usage.samples)
                )


async def test_a_cheap_agent_is_not_let_in_at_the_price_of_accuracy(chart):
    solver = Solver(model=[noisy("cheap", 0.3), noisy("dear", 1, 2)])
    choice = await choose(await drawn(solver, chart, 30))
    assert [stage.agent for stage in choice.chosen.plan] == ["dear"]


async def test_a_promise_prefers_a_plan_that_can_tell_when_it_is_wrong(chart):
    def reply(request):  # it guesses at every fourth question, so no vote is more accurate
        guesses = int(request.text.partition("Number ")[2].partition("?")[0]) % 4 == 0
        return f"The answer is {request.seed if guesses else 1}."

    questions = await drawn(Solver(model=FakeProvider(reply)), chart, 40)
    assert (await choose(questions)).chosen.is_one_call
    choice = await choose(questions, Promise(0.1))
    assert (choice.chosen.cost.calls, choice.is_for_its_confidence) == (2, True)


def sample(draw, count):
    """Answers that are right with the square root of their confidence."""
    levels = [round(draw.random(), 2) for _ in range(count)]
    return [(level, draw.random() < math.sqrt(level)) for level in levels]


def test_the_curve_makes_a_probability_of_other_answers():
    draw = random.Random(0)
    curve, others = fit_curve(sample(draw, 1000)), sample(draw, 5000)
    assert calibration_error(others) == approx(1 / 6, abs=0.02)
    assert calibration_error(calibrated(curve, others)) < 0.04


@given(
    st.lists(st.tuples(st.floats(0, 1), st.booleans()), min_size=1, max_size=80), st.floats(0, 1)
)
def test_any_answers_give_a_valid_curve_that_is_never_certain(answers, confidence):
    curve = Calibration(curve=fit_curve(answers), fitted_for={}).curve
    assert 0 < along(curve, confidence) < 1
    heights = [along(curve, tenth / 10) for tenth in range(11)]
    assert all(low <= high for low, high in pairwise(heights))


@pytest.mark.parametrize(("wrong", "least"), [(0, 45), (1, 77)])
def test_the_test_is_exact(wrong, least):
    def answers(count):
        return [(0.9, index >= wrong) for index in range(count)] + [(0.1, False)] * 9

    promise = Promise(0.05, risk=0.1)
    assert promise.test([0.9], answers(least)) == 0.9
    assert promise.test([0.9], answers(least - 1)) is None
    assert promise.test([0.9, 0.1], answers(least)) is None  # two tests share the risk


def test_accepted_answers_err_too_often_no_more_than_the_risk_allows():
    promise, over, passed = Promise(0.15), 0, 0
    everyone = [(n / 100, k < 100 * math.sqrt(n / 100)) for n in range(101) for k in range(100)]
    for draw in map(random.Random, range(200)):
        thresholds = promise.worth_testing(draw.choices(everyone, k=300), 1)
        if (threshold := promise.test(thresholds, draw.choices(everyone, k=300))) is not None:
            cut = Cut.at(threshold, everyone)
            passed, over = passed + 1, over + (cut.wrong / cut.accepted > promise.max_error)
    assert passed > 100 and over <= 200 * promise.risk


def test_the_labels_that_it_asks_for_would_pass():
    promise = Promise(0.05)
    size = promise.needs(0.03)
    answers = [(1, index >= 0.03 * size) for index in range(size)]
    assert promise.test([1], answers) == 1 and 100 < size < 300
    assert promise.needs(0.05) is None


@pytest.mark.parametrize(
    "fields",
    [{"curve": [[0.5, 0.9], [0.6, 0.8]]}, {"curve": []}, {"threshold": 0.5}, {"version": 2}],
)
def test_a_broken_calibration_is_refused(fields):
    with pytest.raises(ConfigError, match=next(iter(fields))):
        Config(calibration={"curve": [[0.5, 0.9]], "fitted_for": {}} | fields)
