"""`auto`, and the early stop that other strategies share with it."""

import math
from itertools import chain, count, cycle

import pytest
from pytest import approx

from asynctree import Agent, Completion, Config, solve
from asynctree.search.voting import lead_probability
from asynctree.strategies import Auto, Pheromone, Vote, VReST
from asynctree.testing import FakeProvider


def reasoner(answers, verdicts=0.5, **options):
    """Gives these answers in turn, each after reasoning in new words."""
    numbered = enumerate(cycle(answers))

    def reply(request):
        return "Route {} starts here.\nIt goes on.\nThe answer is {}.".format(*next(numbered))

    return FakeProvider(reply, verdicts=verdicts, **options)


def test_the_chance_that_a_lead_holds():
    assert lead_probability(0, 0) == lead_probability(4, 4) == 0.5
    assert lead_probability(3, 0) == 15 / 16
    assert lead_probability(3, 1) == 26 / 32


async def test_an_easy_question_takes_one_round_across_the_agents(chart):
    agents = [reasoner([42], name=name) for name in "ab"]

    result = await solve(chart, "Which?", model=agents)

    assert (result.strategy, result.answer, result.stop_reason) == ("auto", "42", "confident")
    assert [len(agent.requests) for agent in agents] == [2, 1]


@pytest.mark.parametrize(("effort", "cap"), [("low", 15), ("medium", 40), ("high", 120)])
async def test_a_hard_question_grows_a_tree_within_the_efforts_cap(chart, effort, cap):
    result = await solve(chart, "Which?", model=reasoner([1, 2, 3]), strategy=Auto(effort=effort))

    assert cap / 2 < result.usage.samples <= cap == Auto(effort=effort).max_samples(1)
    assert any(node.pheromone and node.children for node in result.tree.nodes)
    assert result.confidence < 0.5


async def test_a_hard_question_gets_the_tools(chart):
    model = reasoner([1, 2, 3])

    await solve(chart, "Which?", model=model)

    assert any("crop" in request.text for request in model.requests)


async def test_a_verifier_that_tells_answers_apart_overturns_the_majority(chart):
    model = reasoner([1, 2, 1], lambda request: 0.97 if "answer is 2" in request.text else 0.03)

    assert (await solve(chart, "Which?", model=model)).answer == "2"


async def test_a_verifier_that_cannot_does_not(chart):
    # It likes answer 2 better on average, but its verdicts on that answer are all over the place.
    for_two = cycle([1.0, 1.0, 0.0])
    model = reasoner([1, 2, 1], lambda request: next(for_two) if "is 2" in request.text else 0.0)

    result = await solve(chart, "Which?", model=model, strategy=Auto(effort="low"))

    assert result.answer == "1"


async def test_erratic_verdicts_do_not_overturn_a_lead_of_two_to_one(chart):
    # Weighted by these verdicts, answer 2 would win.
    for_two = cycle([1.0, 0.1])
    model = reasoner([1, 2, 1], lambda request: next(for_two) if "is 2" in request.text else 0.01)

    result = await solve(chart, "Which?", model=model)

    assert result.answer == "1"


async def test_a_leader_among_many_rivals_is_not_called_confident(chart):
    model = reasoner([1, 2, 3, 1, 4, 5, 1, 6, 7, 1, 8, 9, 1, 10, 11])

    result = await solve(chart, "Which?", model=model, strategy=Vote(samples=40, early_stop=True))

    assert (result.answer, result.stop_reason) == ("1", "finished")
    assert result.usage.samples < 40 and result.confidence < 0.5


async def test_a_short_replys_probability_counts_as_evidence(chart):
    unlikely, likely = Completion("7.", logprob=-4), Completion("42.", logprob=math.log(0.6))
    model = FakeProvider([unlikely, unlikely, likely, likely])

    result = await solve(chart, "Which?", model=model)

    assert (result.answer, result.stop_reason, result.usage.samples) == ("42", "finished", 4)
    assert result.confidence == approx((2 + 20 * 0.6) / (4 + 20 + 1))


def guesser(*odd_ones):
    """Gives a new and unlikely bare answer every time, after these replies."""
    guesses = (Completion(f"{number}.", logprob=-5) for number in count())
    replies = chain(odd_ones, guesses)
    return FakeProvider(lambda request: next(replies))


@pytest.mark.parametrize(
    "odd_ones", [(), (Completion("I see it. " * 5 + "The answer is 7.", logprob=-20),)]
)
async def test_a_model_that_only_guesses_gets_no_tools_and_no_tree(chart, odd_ones):
    model = guesser(*odd_ones)

    result = await solve(chart, "Which?", model=model)

    assert (result.usage.samples, result.stop_reason) == (10, "finished")
    assert "step by step" not in model.requests[-1].text
    assert result.confidence < 0.1


async def test_a_separate_judge_scores_the_guesses(chart):
    judge = FakeProvider("", verdicts=lambda r: 0.97 if "Answer: 5." in r.text else 0.03)
    config = Config(agents=[Agent(model=guesser())], judge=Agent(model=judge))

    assert (await solve(chart, "Which?", config=config)).answer == "5"


async def test_short_replies_that_may_hide_thinking_still_get_a_tree(chart):
    guesses = count()

    result = await solve(chart, "Which?", model=FakeProvider(lambda _: f"{next(guesses)}."))

    assert any(node.reward is not None for node in result.tree.nodes)


async def test_one_models_probability_does_not_outvote_other_models(chart):
    sure = FakeProvider(Completion("7.", logprob=-0.001), name="sure")
    others = [FakeProvider(Completion("42.", logprob=-3), name=name) for name in "abc"]

    assert (await solve(chart, "Which?", model=[sure, *others])).answer == "42"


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
