"""VReST's equations against values worked out on paper, its selections and its ablations."""

import pytest
from pytest import approx

from asynctree import Completion, ConfigError, Profile, ProviderError, Solver, solve
from asynctree.search.selection import ucb
from asynctree.strategies import ToT, VReST
from asynctree.testing import FakeProvider
from tests.support.scripts import final, last_name, named, scripted, step

# Greedy, best and voted traces end on 1, 2 and 3.
TREE = {
    "": [step("a"), step("b")],
    "a": [final("a1", 1), final("a2", 3)],
    "b": [final("b1", 2), final("b2", 3)],
}
VERDICTS = {"a": (0.9, 0.4), "b": 0.5, "a1": 0.2, "a2": 0.1, "b1": 0.9, "b2": 0.4}


async def search(chart, model=None, config=None, **options):
    strategy = VReST(**{"width": 2, "parallel": 1, "rollouts": 2, **options})
    model = model or scripted(TREE, VERDICTS)
    return await solve(chart, "Which?", model=model, config=config, strategy=strategy)


def test_the_defaults_are_the_papers():
    paper = {"rollouts": 10, "width": 5, "depth": 8, "c": 1, "temperature": 0.7, "top_p": 0.95}

    assert VReST().model_dump(include=set(paper)) == paper


def test_uct():
    # 0.6 + sqrt(ln 10 / 4) = 0.6 + sqrt(0.575646)
    assert ucb(0.6, 10, 4, 1) == approx(1.358714)
    assert ucb(0.6, 10, 4, 2) == approx(2.117427)


async def test_the_reward_is_the_geometric_mean_of_two_verdicts_that_see_the_image(chart):
    model = scripted(TREE, VERDICTS)

    node = named(await search(chart, model), "a")

    assert node.verdicts == approx({"useful": 0.9, "correct": 0.4})
    assert (node.reward, node.method) == (approx(0.6), "logprobs")  # sqrt(0.36)
    assert all(request.pictures for request in model.requests)


async def test_a_rollout_descends_by_the_best_and_backs_up_the_mean_of_later_rewards(chart):
    result = await search(chart, rollouts=1)

    a, a1, b = (named(result, name) for name in ("a", "a1", "b"))
    assert (a.value, a.reward, a.visits) == (approx(0.4), approx(0.6), 1)  # (0.6 + 0.2) / 2
    assert (a1.value, a1.visits) == (approx(0.2), 1)
    assert (b.value, b.visits, b.children) == (None, 0, [])


@pytest.mark.parametrize(("c", "visits"), [(1, 1), (0.5, 0)])
async def test_c_decides_whether_the_second_rollout_explores(chart, c, visits):
    # a: 0.7 + c·sqrt(ln 2 / 2) = 0.7 + 0.5887c.  b: 0.5 + c·sqrt(ln 2) = 0.5 + 0.8326c.
    model = scripted(TREE, {"a": 0.7, "a1": 0.7, "a2": 0.1, "b": 0.5})

    assert named(await search(chart, model, c=c), "b").visits == visits


@pytest.mark.parametrize(
    ("select", "answer"), [("greedy-trace", "1"), ("best-trace", "2"), ("trace-vote", "3")]
)
async def test_each_way_of_choosing_the_chain(chart, select, answer):
    # Chains: a1 0.7, a2 0.55, b1 0.725, b2 0.425. The last rollout through b takes b2.
    verdicts = {"a": 0.9, "a1": 0.5, "a2": 0.2, "b": 0.5, "b1": 0.95, "b2": 0.35}

    result = await search(chart, scripted(TREE, verdicts), rollouts=4, c=5, select=select)

    assert result.answer == answer
    assert result.votes == {"3": 2, "2": 1, "1": 1}


async def test_only_the_top_k_chains_vote(chart):
    assert (await search(chart, rollouts=2)).votes == {"2": 1, "3": 1}  # b1 0.7, b2 0.45


async def test_equal_steps_are_scored_once_and_keep_their_votes(chart):
    model = FakeProvider(["7", "The answer is 7.", "7.", "8", "7"])

    result = await search(chart, model, width=5, rollouts=10)

    assert result.votes == {"7": 4, "8": 1}
    assert result.usage.requests == 5 + 2 * 2


async def test_overlapping_rollouts_spread_out_and_share_the_root(chart):
    model = scripted(TREE, VERDICTS)

    result = await search(chart, model, parallel=2)

    assert [named(result, name).visits for name in "ab"] == [1, 1]
    assert sum(last_name(request) == "" for request in model.requests) == 2


@pytest.mark.parametrize(("kept", "reward"), [("r1", 0.9), ("r2", 0.4)])
async def test_either_verdict_can_be_left_out(chart, kept, reward):
    assert named(await search(chart, verdicts=[kept]), "a").reward == approx(reward)


async def test_without_process_reward_only_final_steps_are_judged(chart):
    model = scripted(TREE, VERDICTS)

    result = await search(chart, model, process_reward=False)

    assert named(result, "a").reward == 0.5
    assert {last_name(one) for one in model.requests if one.logprobs} == {"a1", "a2", "b1", "b2"}


@pytest.mark.parametrize(("role", "cue"), [("steps", "Write"), ("r1", "useful"), ("r2", "correct")])
async def test_a_text_only_model_can_take_any_role(chart, role, cue):
    seeing, blind = scripted(TREE, VERDICTS), scripted(TREE, VERDICTS, name="blind")

    await search(chart, seeing, {"text_model": blind}, text_only=[role])

    assert blind.requests
    assert all(cue in one.text and not one.pictures for one in blind.requests)
    assert all(cue not in one.text and one.pictures for one in seeing.requests)


async def test_normalising_against_no(chart):
    verdict = Completion("Yes", first_token=[("Yes", -1.2040), ("No", -2.3026)])  # 0.3 and 0.1

    for normalize, reward in ((False, 0.3), (True, 0.75)):
        result = await search(chart, FakeProvider("7", verdicts=verdict), normalize=normalize)
        assert result.steps[0].reward == approx(reward, abs=1e-4)


async def test_siblings_are_ranked_by_one_method(chart):
    def verdict(request):
        unreadable = request.logprobs and last_name(request) == "b"
        return Completion("So", first_token=[("So", -0.1)]) if unreadable else 0.8

    model = FakeProvider([final("a", 1), final("b", 2)], verdicts=verdict)

    result = await search(chart, model, verdicts=["r2"])

    assert [node.method for node in result.tree.answered()] == ["stated", "stated"]


async def test_your_own_reward_replaces_the_verdicts(chart):
    async def likes_a2(task, chain):
        return 1 if "<a2>" in chain[-1].text else 0.1

    async def out_of_range(task, chain):
        return 7

    assert (await search(chart, reward=likes_a2, select="best-trace")).answer == "3"
    with pytest.raises(ConfigError, match="from 0 to 1"):
        await search(chart, reward=out_of_range)


async def test_tree_of_thoughts_never_goes_back(chart):
    result = await solve(chart, "Which?", model=scripted(TREE, VERDICTS), strategy=ToT(width=2))

    assert (result.answer, named(result, "b").children) == ("1", [])


async def test_unreadable_verdicts_on_one_question_do_not_change_the_next(chart):
    def verdict(request):
        unreadable = request.logprobs and "First" in request.text
        return Completion("So", first_token=[("So", -0.1)]) if unreadable else 0.8

    solver = Solver(model=FakeProvider(list("12345"), verdicts=verdict), strategy="vrest")
    results = [await solver.solve(chart, question) for question in ("First?", "Second?")]

    assert [result.steps[0].method for result in results] == ["stated", "logprobs"]


async def test_one_bad_request_does_not_end_the_search(chart):
    model = FakeProvider([ProviderError("HTTP 400", status=400), "7", "7"], profile=Profile(n=5))

    assert (await search(chart, model)).answer == "7"


async def test_a_chain_that_breaks_off_backs_up_nothing(chart):
    model = scripted({**TREE, "a": [Completion("", "refusal")]}, VERDICTS)

    result = await search(chart, model)

    assert (named(result, "a").reward, named(result, "a").value) == (approx(0.6), 0)
    assert result.answer == "2"
