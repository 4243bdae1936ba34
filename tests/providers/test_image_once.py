"""On vLLM, an image is uploaded once and then named by its uuid."""

import asyncio
import hashlib
import random

import pytest

from asynctree import Budget, solve
from asynctree.strategies import Vote, VReST
from tests.support.charts import bar_chart
from tests.support.server import Raw, Say, Server, as_raw, error, verdict

CHART = bar_chart(size=(4200, 2900))
MISSES = [
    "Cache miss for image at index 0 but data is not provided.",
    "Failed to apply Idefics3Processor (TypeError: only a single or a list of entries is supported "
    "but got type=<class 'NoneType'>) on data={'images': [None]}",
]


def reasoner(seen):
    """Its steps differ, so that a search grows a whole tree."""
    luck = random.Random(seen.text + str(seen.body.get("seed")))
    if seen.is_verdict:
        return verdict(luck.uniform(0.3, 0.95))
    if seen.text.count("It is ") >= 3:
        return "Now we can answer the question.\nAnswer: The answer is 42."
    return [f"What is bar {luck.random()}?\nAnswer: It is 4." for _ in range(seen.n)]


class Vllm:
    """A script that keeps images as vLLM does, once their request is answered."""

    def __init__(self, script=reasoner, forgets=lambda seen: False, miss=MISSES[0]):
        self.script, self.forgets, self.miss = script, forgets, miss
        self.held = {}

    async def __call__(self, seen):
        if self.forgets(seen):
            self.held.clear()
        parts = [part for part in seen.parts if "image_url" in part]
        if any(not (part["image_url"] or part["uuid"] in self.held) for part in parts):
            return error(400, self.miss, type="BadRequestError", param=None, code=400)
        await asyncio.sleep(0.01)
        uploaded = [part["uuid"] for part in parts if part["image_url"]]
        self.held.update(zip(uploaded, seen.images, strict=True))
        reply = as_raw(self.script(seen), seen)
        return Raw(reply.status, {**reply.body, "system_fingerprint": "vllm-0.36.0-8d1a4ce2"})


async def ask(script, strategy="vrest", image=CHART, budget=None, **settings):
    with Server(script) as server:
        model = server.agent("vllm", **settings)
        result = await solve(image, "How many?", model=model, strategy=strategy, budget=budget)
    assert result.usage.requests == server.count
    return result, server.requests


def size(requests):
    return sum(len(seen.raw) for seen in requests)


def uploads(requests):
    return sum(len(seen.images) for seen in requests)


@pytest.fixture(scope="module")
def plain():
    """The search on a server that gives no sign of keeping images, such as an older vLLM."""
    return asyncio.run(ask(reasoner))


def test_a_server_that_may_not_know_uuids_always_gets_the_image(plain):
    assert all(seen.images == [CHART] for seen in plain[1])


@pytest.mark.parametrize("miss", [None, *MISSES], ids=["kept", "forgotten", "other wording"])
async def test_a_search_uploads_a_twentieth(plain, miss):
    half = len(plain[1]) // 2
    script = Vllm(forgets=lambda seen: miss and seen.number == half, miss=miss)

    result, requests = await ask(script, retries=0)

    assert result.model_dump(exclude={"usage"}) == plain[0].model_dump(exclude={"usage"})
    assert size(requests) <= size(plain[1]) / 20
    assert (len(requests) > len(plain[1])) == bool(miss)
    assert uploads(requests) <= (3 if miss else 1)


async def test_the_uuid_is_a_hash_of_the_bytes_as_sent():
    script, images = Vllm(), [CHART, bar_chart()]

    _, requests = await ask(script, VReST(rollouts=1), images, profile={"max_side": 1000})

    assert uploads(requests) == len(script.held) == 2
    assert CHART not in script.held.values()
    assert all(hashlib.sha256(data).hexdigest() == uuid for uuid, data in script.held.items())


async def test_a_server_that_keeps_nothing_is_soon_sent_the_data(plain):
    result, requests = await ask(Vllm(forgets=lambda seen: True))

    assert result.model_dump(exclude={"usage"}) == plain[0].model_dump(exclude={"usage"})
    assert all(seen.images for seen in requests[len(requests) // 3 :])


async def test_a_server_that_refuses_the_field_gets_none():
    problem = {"type": "extra_forbidden", "loc": ["body", "messages", 0, "content", 0, "uuid"]}

    def script(seen):
        return error(400, str([problem])) if b'"uuid"' in seen.raw else Say()

    result, requests = await ask(script, Vote(samples=3), max_concurrency=1, profile={"n": 1})

    assert (result.votes, len(requests)) == ({"42": 3}, 4)


async def test_a_refusal_of_another_kind_reaches_the_engine():
    def script(seen):
        if seen.body.get("top_logprobs", 0) > 10:
            return error(
                400, "Requested sample logprobs of 20, which is greater than max allowed: 10"
            )
        return reasoner(seen)

    result, requests = await ask(Vllm(script))

    assert {node.method for node in result.steps} == {"logprobs"}
    assert not requests[-1].images


async def test_a_miss_counts_against_a_budget_of_requests():
    script = Vllm(lambda seen: Say(), forgets=lambda seen: seen.number == 1)
    settings = {"max_concurrency": 1, "profile": {"n": 1}}

    result, requests = await ask(script, Vote(samples=5), budget=Budget(requests=3), **settings)

    assert (len(requests), result.votes) == (3, {"42": 1})  # the short call, a miss and a vote


async def test_a_call_that_fails_in_another_way_gets_its_data_in_the_end():
    def script(seen):
        return Say() if seen.images else error(500, "Internal Server Error")

    result, _ = await ask(Vllm(script), Vote(samples=2), max_concurrency=1, profile={"n": 1})

    assert result.votes == {"42": 2}
