"""Reading Yes and No from what real servers send."""

import math

import pytest

from asynctree import Solver
from asynctree.strategies import VReST
from tests.support.server import Say, Server

GOOD = [("Yes", -0.5), ("No", -1.5)]


@pytest.fixture
def server():
    with Server() as server:
        yield server


def judging(top, words="Yes, 80"):
    """A script whose verdicts have these logprobs, or these words if none are asked for."""

    def script(seen):
        if not seen.is_verdict:
            return Say()
        return Say("Yes", top) if seen.body.get("logprobs") else Say(words)

    return script


def solver(server, cache=None, **options):
    strategy = VReST(verdicts=["r2"], width=1, **options)
    return Solver(model=server.agent(), strategy=strategy, cache=cache)


async def judged(server, chart, **options):
    async with solver(server, **options) as one:
        result = await one.solve(chart, "How many?")
    return result.steps[-1], result.notes


async def test_spellings_add_up(server, chart):
    server.script = judging([*GOOD, (" yes", -2.0)])
    raw, _ = await judged(server, chart)
    normalized, _ = await judged(server, chart, normalize=True)
    assert raw.reward == pytest.approx(math.exp(-0.5) + math.exp(-2))
    assert normalized.reward == pytest.approx(0.769, abs=0.001)


async def test_the_distribution_is_read_and_not_the_sampled_token(server, chart):
    server.script = judging([(" No", -1.2), (" Yes", -0.4)])
    node, _ = await judged(server, chart)
    assert node.reward == pytest.approx(math.exp(-0.4))


async def test_a_label_outside_the_list_is_no_likelier_than_the_last_in_it(server, chart):
    server.script = judging([("No", -0.001), ("The", -8), ("I", -9), ("A", -10), ("It", -12)])
    node, _ = await judged(server, chart)
    assert node.method == "logprobs"
    assert 0 < node.reward <= math.exp(-12)


@pytest.mark.parametrize("never", [-math.inf, -9999])
async def test_an_impossible_label_has_probability_zero(server, chart, never):
    server.script = judging([("No", 0), ("Yes", never)])
    node, _ = await judged(server, chart, normalize=True)
    assert (node.method, node.reward) == ("logprobs", 0)


@pytest.mark.parametrize(
    "top",
    [
        [("Yes", -9999), (":", 0.0)],
        [("Yes", -9999)],
        [("Yes", None)],
        [("Yes", math.nan), ("No", -1)],
        [("Yes", "high")],
    ],
    ids=["neither label", "no candidates", "null", "NaN", "text"],
)
async def test_unusable_logprobs_give_way_to_words(server, chart, tmp_path, top):
    server.script = judging(top)
    node, notes = await judged(server, chart, cache=tmp_path / "calls.jsonl")
    assert (node.method, node.reward) == ("stated", 0.8)
    assert "stated in words" in notes[0]
    assert "NaN" not in (tmp_path / "calls.jsonl").read_text()


async def test_a_judge_that_thinks_first_is_called_unsuitable(server, chart):
    top = [("So", -0.58), ("Got", -0.83), ("Yes", -13)]
    server.script = judging(top, words="So the bars differ. No.")
    node, notes = await judged(server, chart, normalize=True)
    assert (node.method, node.reward) == ("stated", 0)
    assert "turn its thinking off" in notes[0]


async def test_no_verdict_is_no_score(server, chart):
    server.script = judging([("Hmm", -0.1)], words="It is hard to say.")
    node, notes = await judged(server, chart)
    assert node.reward is None
    assert any("gave no score" in note for note in notes)


@pytest.mark.parametrize(
    ("gives", "methods"),
    [
        ([False, True, True], ["stated", "stated", "stated"]),
        ([True, False, True], ["logprobs", "stated", "logprobs"]),
    ],
    ids=["ignored from the start", "left out once"],
)
async def test_logprobs_are_given_up_only_if_they_never_came(server, chart, gives, methods):
    def script(seen):
        if not gives[int(seen.text.split()[1][0])]:
            seen.body.pop("logprobs", None)
        return judging(GOOD)(seen)

    server.script = script
    async with solver(server) as one:
        results = [await one.solve(chart, f"{number}?") for number in range(3)]
    assert [result.steps[-1].method for result in results] == methods


@pytest.mark.parametrize(
    ("words", "reward"),
    [
        ("Yes", 1),
        ("No, 90", 0.1),
        ("**Yes** (confidence: 75%)", 0.75),
        ("yes 0.6", 0.6),
        ("Yes, with a confidence of 60.", 0.6),
        ("No, 70. The bar is 24", 0.3),
        ("Confidence: 80. Yes", 0.8),
        ("Yes. The bar is 24, so I am 70% sure.", 0.7),
        ("No.\nThe bar is 58.\n90", 0.1),
        ("Yes, confidence (50-100): 85", 0.85),
        ("No errors found. Yes, 90.", 0.9),
        ("**Verdict:** no\n**Confidence:** 90", 0.1),
        ("Yes. The bar is 80.", 1),
        ("Yes, 42 bicycles were sold.", 1),
        ("<think>No wait.</think>Yes 70", 0.7),
        ("The bar is labelled 42, so: Yes", 1),
    ],
)
async def test_a_stated_verdict(server, chart, words, reward):
    server.script = judging([("The", -0.1)], words)
    node, _ = await judged(server, chart)
    assert node.reward == pytest.approx(reward)
