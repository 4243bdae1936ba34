"""vLLM's own server, with a real and very small vision model on plain PyTorch kernels."""

import asyncio
import json

import openai
import pytest

from asynctree import Agent, Solver, solve
from asynctree.strategies import Auto, Direct, Pheromone, VisuoThink, Vote, VReST
from tests.support.charts import one_bar
from tests.support.real_servers import forget_images, relay, vllm_server
from tests.support.server import Server
from tests.support.serving import serving, user, write_vllm_config

pytestmark = [pytest.mark.model, pytest.mark.real_server]

CHART, QUESTION = one_bar(), "What is the value of the bar?"
SEARCHES = [
    Auto(max_tokens=32),
    VReST(rollouts=3, width=6, depth=2, max_tokens=32),
    Pheromone(iterations=3, width=6, depth=2, max_tokens=32),
    VisuoThink(width=2, steps=2, max_tokens=32),
]


def agent(url, **settings):
    return Agent(model="vllm:smol", base_url=url, **settings)


async def search_all(url, cache):
    # So small a model strays unless its unlikely tokens are cut.
    profile = {"max_reply_tokens": 32, "reasons": False}
    model = agent(url, profile=profile, extra_body={"min_p": 0.1})
    async with Solver(model=model, cache=cache) as solver:
        results = await asyncio.gather(
            *(solver.solve(CHART, QUESTION, strategy=one) for one in SEARCHES)
        )
    return {one.name: result for one, result in zip(SEARCHES, results, strict=True)}


@pytest.fixture(scope="module")
def url():
    with vllm_server() as url:
        yield url


@pytest.fixture(scope="module")
def live(url, tmp_path_factory):
    """A URL, a recording and the results. Nothing answers at that URL when a test starts."""
    recording = tmp_path_factory.mktemp("vllm") / "calls.jsonl"
    with Server(lambda seen: relay(url, seen)) as door:
        return door.url, recording, asyncio.run(search_all(door.url, recording))


@pytest.mark.parametrize("name", [search.name for search in SEARCHES])
def test_a_search_answers_from_the_chart(live, name):
    result = live[2][name]

    assert result.answer == "58"
    assert not any("failed" in note or "dropped" in note for note in result.notes)


def test_verdicts_come_from_logprobs(live):
    assert {node.method for node in live[2]["vrest"].steps} == {"logprobs"}


async def test_the_recording_replays_with_the_server_gone(live):
    url, recording, results = live

    replayed = await search_all(url, {"file": recording, "mode": "replay"})

    for name, result in replayed.items():
        assert result.usage.requests == 0
        assert result.model_dump(exclude={"usage"}) == results[name].model_dump(exclude={"usage"})


@pytest.mark.parametrize("limit", [4096, 1], ids=["past the context", "too short"])
async def test_the_length_limit_is_fitted(url, limit):
    result = await solve(CHART, QUESTION, model=agent(url), strategy=Direct(max_tokens=limit))

    assert result.answer == "58"
    assert result.usage.requests > 1


async def test_a_restatement_is_held_to_the_schema(url):
    restated = []

    async def script(seen):
        if seen.images:
            return "The bar shows a value of 58 bicycles."
        reply = await relay(url, seen)
        restated.append(json.loads(reply.body)["choices"][0]["message"]["content"])
        return reply

    with Server(script) as door:
        result = await solve(CHART, QUESTION, model=agent(door.url), strategy="direct")

    assert list(map(json.loads, restated)) == [{"answer": result.answer}]
    assert result.answer.startswith("58")


async def test_an_image_is_named_until_the_server_forgets_it(url):
    statuses = []

    async def script(seen):
        if seen.number == 2:
            forget_images(url)
        reply = await relay(url, seen)
        statuses.append(reply.status)
        return reply

    with Server(script) as door:
        model = agent(door.url, max_concurrency=1, profile={"n": 1}, extra_body={"top_k": 1})
        result = await solve(CHART, QUESTION, model=model, strategy=Vote(samples=4))

    assert result.votes == {"58": 4}
    assert statuses == [200, 200, 400, 200, 200]
    assert [len(seen.images) for seen in door.requests] == [1, 0, 0, 1, 0]


def test_the_openai_client_reaches_it_through_serve(url, tmp_path):
    with (
        serving(write_vllm_config(tmp_path, url)) as served,
        openai.OpenAI(base_url=served.url, api_key="none") as client,
    ):
        request = {"model": "auto", "messages": [user(QUESTION, CHART)]}
        reply = client.chat.completions.create(**request)
        chunks = list(client.chat.completions.create(**request, stream=True))

    assert reply.choices[0].message.content == "58"
    assert reply.usage.prompt_tokens > 64 and reply.asynctree["confidence"] > 0.5
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "58"
