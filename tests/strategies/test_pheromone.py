"""The pheromone paper's equations against values worked out on paper, and our decisions."""

import asyncio
from collections import Counter
from itertools import count
from random import Random

import pytest
from pytest import approx

from asynctree import Completion, ProviderError, mine_chains, solve
from asynctree.search.selection import reinforce, running_mean
from asynctree.strategies import Pheromone
from asynctree.testing import FakeProvider
from tests.support.scripts import final, last_name, named, scripted, step

FLAT = {"": [final("a", 1), final("b", 2), final("c", 3)]}
FLAT_VERDICTS = {"a": 0.8, "b": 0.6, "c": 0.2}


async def search(chart, model, **options):
    strategy = Pheromone(**{"parallel": 1, **options})
    return await solve(chart, "Which?", model=model, strategy=strategy)


def test_the_defaults_are_the_papers():
    paper = {"iterations": 15, "tau0": 1, "alpha": 1, "beta": 2, "rho": 0.1}

    assert Pheromone().model_dump(include=set(paper)) == paper


def test_eq_6_is_a_running_mean():
    assert running_mean(0.5, 3, 0.8) == approx(0.6)


@pytest.mark.parametrize(("reward", "trail"), [(0.8, 3.4), (0.5, 2.8), (0.49, 1.8)])
def test_eq_7_and_8_deposit_only_from_the_threshold(reward, trail):
    assert reinforce(2, reward, beta=2, rho=0.1, threshold=0.5) == approx(trail)


async def test_one_iteration_of_algorithm_1(chart):
    tree, rollouts = {"": [step("a"), step("b"), step("c")]}, {"b": "So <end>. The answer is 5."}
    model = scripted(tree, {"a": 0.3, "b": 0.7, "c": 0.1, "end": 0.9}, rollouts)

    result = await search(chart, model, iterations=1)

    a, b = named(result, "a"), named(result, "b")
    assert (b.visits, b.value, b.pheromone) == (1, approx(0.9), approx(2.7))  # 0.9·1 + 2·0.9
    assert (a.visits, a.value, a.pheromone) == (
        0,
        None,
        1,
    )  # Eq. 4, and no evaporation off the path
    assert (result.answer, result.steps) == ("5", [b, named(result, "end")])


@pytest.mark.parametrize(("alpha", "visits"), [(1, [3, 1, 1]), (0, [2, 2, 1])])
async def test_eq_3_and_that_alpha_changes_the_selection(chart, alpha, visits):
    # Each is tried once, and then a. With c = sqrt 2, the fifth iteration compares
    # a: 0.8 + sqrt(2 ln 4 / 2) + 3.85α = 1.977 + 3.85α  with
    # b: 0.6 + sqrt(2 ln 4) + 2.1α = 2.265 + 2.1α.
    result = await search(chart, scripted(FLAT, FLAT_VERDICTS), iterations=5, alpha=alpha)

    assert [named(result, name).visits for name in "abc"] == visits
    assert named(result, "c").pheromone == approx(0.9)


async def test_one_agent_still_branches(chart):
    result = await search(chart, scripted(FLAT, FLAT_VERDICTS))

    assert len(result.tree.root.children) == 3
    assert result.votes == approx({"1": 0.8, "2": 0.6, "3": 0.2})


async def test_resampling_is_bounded_when_every_step_is_the_same(chart):
    result = await search(chart, FakeProvider("7"), resamples=2)

    assert [node.count for node in result.tree.answered()] == [3 + 2 + 2]


async def test_all_agents_propose_at_once_and_each_step_names_its_agent(chart):
    everyone = asyncio.Barrier(3)

    def agent(name):
        async def reply(request):
            await everyone.wait()
            return final(name, name)

        return FakeProvider(reply, name=name)

    result = await asyncio.wait_for(search(chart, [agent(name) for name in "xyz"]), 30)

    assert [(node.agent, node.answer) for node in result.tree.answered()] == [(n, n) for n in "xyz"]


@pytest.mark.parametrize("shared", [False, True])
async def test_equal_steps_on_different_branches_can_share_a_trail(chart, shared):
    tree = {"": [step("a"), step("b")], "a": [final("x", 1)], "b": [final("x", 1)]}
    model = scripted(tree, {"x": 1, "end": 1})

    result = await search(chart, model, iterations=3, width=2, c=9, alpha=0, share_trails=shared)

    trails = [node.pheromone for node in result.tree.nodes if "<x>" in node.text]
    assert trails == approx([4.61, 4.61] if shared else [2.9, 2.9])  # 0.9·2.9 + 2


async def test_an_agents_trail_lifts_its_untried_steps(chart):
    result = await search(chart, scripted(FLAT, FLAT_VERDICTS), iterations=1, agent_trails=True)

    assert named(result, "b").pheromone == approx(1.75)  # the mean of 1 and 0.9 + 1.6


async def test_mining_rewards_the_known_answer_and_never_shows_it_to_a_model(chart):
    model = scripted({"": [final("a", 1), final("b", "7,531"), final("c", 3)]}, FLAT_VERDICTS)

    chains = await mine_chains(chart, "Which?", "7531.0", model=model)

    assert [[(node.answer, node.reward) for node in chain] for chain in chains] == [[("7,531", 1)]]
    assert not any("7531.0" in request.text for request in model.requests)


async def test_a_chain_whose_verdict_failed_still_votes(chart):
    model = scripted(FLAT, {"a": 0.02, "b": ProviderError("overloaded"), "c": 0.1})

    assert (await search(chart, model)).answer == "2"


async def test_a_chain_whose_verdict_failed_lays_no_pheromone(chart):
    model = scripted({"": [step("a")]}, {"end": Completion("Perhaps")})

    a = named(await search(chart, model, iterations=1, width=1), "a")

    assert (a.visits, a.value, a.pheromone) == (1, None, 1)


def endless(name, numbers):
    """Always has a new step, and answers with its own name when told to finish."""

    def reply(request):
        asks_step = request.text.endswith("only.")
        return step(f"s{next(numbers)}") if asks_step else f"The answer is {name}."

    return FakeProvider(reply, verdicts=lambda one: Random(last_name(one)).random(), name=name)


async def test_two_agents_propose_alike_and_each_finishes_its_own_steps(chart):
    numbers = count()

    tree = (await search(chart, [endless(name, numbers) for name in "xy"], alpha=0)).tree

    proposed = Counter(node.agent for node in tree.nodes if node.kind == "step")
    rollouts = {(tree.nodes[n.parent].agent, n.answer) for n in tree.nodes if n.kind == "chain"}
    assert proposed["x"] == proposed["y"]
    assert rollouts == {("x", "x"), ("y", "y")}


async def test_overlapping_iterations_spread_out(chart):
    result = await search(chart, scripted(FLAT, FLAT_VERDICTS), iterations=3, parallel=3)

    assert [named(result, name).visits for name in "abc"] == [1, 1, 1]


async def test_overlapping_iterations_each_expand_a_node_and_so_grow_deep(chart):
    tree = (await search(chart, endless("x", count()), parallel=5)).tree

    steps = [node for node in tree.nodes if node.kind == "step"]
    assert len({node.parent for node in steps}) == 15
    assert max(node.depth for node in steps) > 3
