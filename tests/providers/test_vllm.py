"""vLLM's own server, with a real and very small vision model on plain PyTorch kernels."""

import asyncio

import pytest

from asynctree import Agent, Solver, solve
from asynctree.strategies import Auto, Direct, Pheromone, VisuoThink, VReST
from tests.support.real_servers import vllm_server

pytestmark = [pytest.mark.model, pytest.mark.real_server]

QUESTION = "What is the highest value in the chart?"
SEARCHES = [
    Auto(max_tokens=48),
    VReST(rollouts=2, width=3, depth=3, max_tokens=48),
    Pheromone(iterations=3, depth=3, max_tokens=48),
    VisuoThink(width=2, steps=2, max_tokens=48),
]


def agent(url, **settings):
    return Agent(model="vllm:smol", base_url=url, **settings)


async def search_all(url, chart, cache):
    async with Solver(model=agent(url, profile={"max_reply_tokens": 192}), cache=cache) as solver:
        return {one.name: await solver.solve(chart, QUESTION, strategy=one) for one in SEARCHES}


async def try_the_rest(url, chart):
    return {
        "a limit past the context": await solve(
            chart, QUESTION, model=agent(url), strategy=Direct(max_tokens=4096)
        ),
        "a short limit": await solve(
            chart, QUESTION, model=agent(url), strategy=Direct(max_tokens=1)
        ),
    }


@pytest.fixture(scope="module")
def live(chart, tmp_path_factory):
    """The server's URL, a recording and the results. The server is gone when a test starts."""
    recording = tmp_path_factory.mktemp("vllm") / "calls.jsonl"
    with vllm_server() as url:
        results = asyncio.run(search_all(url, chart, recording))
        results |= asyncio.run(try_the_rest(url, chart))
    return url, recording, results


@pytest.mark.parametrize("name", [search.name for search in SEARCHES])
def test_a_search_answers_from_the_chart(live, name):
    result = live[2][name]

    assert result.answer == "58"
    assert not any("failed" in note or "dropped" in note for note in result.notes)


def test_verdicts_come_from_logprobs(live):
    result = live[2]["vrest"]

    assert all(node.method == "logprobs" for node in result.steps)


async def test_the_recording_replays_with_the_server_gone(live, chart):
    url, recording, results = live

    replayed = await search_all(url, chart, {"file": recording, "mode": "replay"})

    for name, result in replayed.items():
        assert result.usage.requests == 0
        assert result.model_dump(exclude={"usage"}) == results[name].model_dump(exclude={"usage"})


@pytest.mark.parametrize("case", ["a limit past the context", "a short limit"])
def test_the_length_limit_is_fitted(live, case):
    result = live[2][case]

    assert result.answer == "58"
    assert result.usage.requests > 1
