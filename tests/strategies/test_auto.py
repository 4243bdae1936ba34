"""`auto`, and the early stop that other strategies have."""

import math
from itertools import count, cycle

import pytest
from pytest import approx

from asynctree import Agent, Completion, Config, Profile, solve
from asynctree.search.voting import lead_probability
from asynctree.strategies import Auto, Pheromone, Vote, VReST
from asynctree.testing import FakeProvider

SMALL = Profile(reasons=False, prefill=True)


def reasoner(answers, when_comparing=None, **options):
    """Gives these answers in turn, each after reasoning in new words."""
    numbered = enumerate(cycle(answers))

    def reply(request):
        if "disagree" in request.text:
            return f"The answer is {when_comparing}."
        return "Route {} starts here.\nIt goes on.\nThe answer is {}.".format(*next(numbered))

    return FakeProvider(reply, **options)


def likely(text, chance):
    return Completion(text, logprob=math.log(chance))


def calculator(direct, written, after_reading=None):
    """A small model: its direct answer, and what it writes after the opening bracket."""

    def reply(request):
        if "Values read" in request.text:
            return after_reading or written
        if request.prefill:
            return written if request.prefill == "(" else " values are 31 and 58"
        return direct

    return FakeProvider(reply, profile=SMALL)


@pytest.mark.parametrize(
    ("answers", "effort", "calls"),
    [([1, 1], "medium", 2), ([1, 2, 1, 1], "medium", 4), ([1, 1, 1], "high", 3)],
)
async def test_attempts_end_at_a_lead(chart, answers, effort, calls):
    result = await solve(chart, "Which?", model=reasoner(answers), strategy=Auto(effort=effort))

    assert (result.answer, result.usage.requests) == ("1", calls)
    assert (result.stop_reason == "confident") == (2 not in answers)


async def test_every_agent_makes_a_first_attempt(chart):
    agents = [reasoner([42], name=name) for name in "abc"]

    await solve(chart, "Which?", model=agents)

    assert [len(agent.requests) for agent in agents] == [1, 1, 1]


async def test_where_attempts_stay_split_one_call_compares_them(chart):
    model = reasoner([1, 2], when_comparing=2)

    result = await solve(chart, "Which?", model=model)

    comparison = model.requests[-1]
    assert (result.votes, result.usage.requests) == ({"2": 5, "1": 3}, 7)
    assert comparison.pictures and all(f"The answer is {n}." in comparison.text for n in (1, 2))
    assert result.stop_reason == "finished"


async def test_a_separate_judge_weighs_each_attempt(chart):
    judge = FakeProvider("", verdicts=lambda one: 0.97 if "is 2" in one.text else 0.03)
    model = reasoner([1, 1, 2, 2], when_comparing=1)

    result = await solve(chart, "Which?", config=Config(agents=[model], judge=Agent(model=judge)))

    assert (result.answer, result.steps[-1].reward) == ("2", approx(0.97))
    assert result.usage.samples <= Auto().max_samples(1)


async def test_a_lost_reply_counts_against_the_lead(chart):
    model = FakeProvider(["7", Completion("", "refusal"), "7", "7"])

    assert (await solve(chart, "Which?", model=model)).votes == {"7": 3}


@pytest.mark.parametrize("strategy", ["auto", "direct"])
async def test_a_small_model_that_is_sure_is_asked_once(chart, strategy):
    result = await solve(chart, "?", model=calculator(likely("42.", 0.95), None), strategy=strategy)

    assert (result.answer, result.confidence, result.usage.requests) == ("42", approx(0.95), 1)


async def test_a_small_model_that_is_unsure_of_a_number_computes(chart):
    model = calculator(likely("25.", 0.3), likely("58 - 31)", 0.2), likely("58-31) ", 0.25))

    result = await solve(chart, "What is the difference?", model=model)

    assert result.votes == approx({"27": 0.45, "25": 0.3})
    assert (result.confidence, result.usage.requests) == (approx(0.45), 4)
    assert result.steps[-1].text == "(58-31) = 27"


@pytest.mark.parametrize(
    ("question", "written", "answer"),
    [
        ("What is the difference between them?", "31 - 58)", "27"),
        ("What was the change from 2021 to 2020?", "31 - 58)", "-27"),
        ("Wie groß war die Veränderung?", "31 - 58)", "-27"),
        ("What is the mean?", "1,200 + 0.1 + 0.2) / 3", "400.1"),
        ("What is the ratio?", "1 / 3000)", "0.0003333"),
        ("What is the total?", "60 + 40", "100"),
        ("What is it?", "58)", "25"),
        ("What is it?", "58 / 0)", "25"),
        ("What is it?", "58 - 31) million", "25"),
        ("What is it?", "9 ** 9 ** 9 + 1)", "25"),
        ("What is it?", "__import__('os') + 1)", "25"),
    ],
)
async def test_what_its_arithmetic_comes_to(chart, question, written, answer):
    model = calculator(likely("25.", 0.1), likely(written, 0.3))

    assert (await solve(chart, question, model=model)).answer == answer


async def test_only_a_number_is_computed_and_it_must_fit_the_type(chart):
    word = await solve(chart, "?", model=calculator(likely("Spain.", 0.1), likely("1 + 1)", 0.9)))
    model = calculator(likely("25.", 0.1), likely("5 / 2)", 0.9))

    assert (word.answer, word.usage.requests) == ("Spain", 1)
    assert (await solve(chart, "?", model=model, answer_type=int)).value == 25


async def test_a_model_that_turns_out_not_to_reason_computes_too(chart):
    model = calculator(likely("25.", 0.1), likely("58 - 31)", 0.3))
    model.profile = Profile(prefill=True)

    assert (await solve(chart, "?", model=model)).answer == "27"


async def test_one_models_probability_does_not_outvote_other_models(chart):
    sure = FakeProvider(Completion("7.", logprob=-0.001), name="sure")
    others = [FakeProvider(Completion("42.", logprob=-3), name=name) for name in "abc"]

    assert (await solve(chart, "Which?", model=[sure, *others])).answer == "42"


def test_the_chance_that_a_lead_holds():
    assert lead_probability(0, 0) == lead_probability(4, 4) == 0.5
    assert lead_probability(3, 0) == 15 / 16
    assert lead_probability(3, 1) == 26 / 32


async def test_a_leader_among_many_rivals_is_not_called_confident(chart):
    model = reasoner([1, 2, 3, 1, 4, 5, 1, 6, 7, 1, 8, 9, 1, 10, 11])

    result = await solve(chart, "Which?", model=model, strategy=Vote(samples=40, early_stop=True))

    assert (result.answer, result.stop_reason) == ("1", "finished")
    assert result.usage.samples < 40 and result.confidence < 0.5


def stepper():
    """Takes a new step, and then always answers 42."""
    numbers = count()

    def reply(request):
        return (
            f"What is part {next(numbers)}?\nAnswer: 1" if "step 1 only" in request.text else "42"
        )

    return FakeProvider(reply)


@pytest.mark.parametrize(
    "strategy",
    [Vote(), VReST(width=6, c=9, parallel=2, rollouts=30), Pheromone(width=10, iterations=10)],
)
async def test_the_early_stop_saves_samples_and_is_off_unless_asked_for(chart, strategy):
    stopping = strategy.model_copy(update={"early_stop": True})

    full = await solve(chart, "Which?", model=stepper(), strategy=strategy)
    early = await solve(chart, "Which?", model=stepper(), strategy=stopping)

    assert (full.stop_reason, early.stop_reason, early.answer) == ("finished", "confident", "42")
    assert early.usage.samples < full.usage.samples


async def test_long_arithmetic_is_still_pooled_by_probability(chart):
    model = calculator(likely("20.", 0.6), likely("31 + 58 + 12 + 4 + 5 + 7) / 6", 0.01))

    assert (await solve(chart, "What is the mean?", model=model)).answer == "20"


async def test_a_chain_that_looked_closer_is_not_lost_to_a_bare_guess(chart):
    first = cycle(['{"tool": "crop", "box": [0, 0, 50, 50]}', likely("17", 0.4)])
    model = FakeProvider(lambda one: likely("42", 0.99) if one.pictures[1:] else next(first))

    assert (await solve(chart, "Which?", model=model)).answer == "42"
