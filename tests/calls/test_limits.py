"""The limits that an agent sets, which all questions share."""

import asyncio

import pytest

from asynctree import Budget, Solver, solve
from asynctree._calls import limits
from asynctree.images import load_picture
from asynctree.strategies import Vote
from asynctree.testing import FakeProvider
from tests.support.server import Say, Server, error, in_turn

MINUTE = 0.4


@pytest.fixture
def server():
    with Server() as server:
        yield server


@pytest.fixture
async def short_minute(monkeypatch, chart):
    monkeypatch.setattr(limits, "MINUTE", MINUTE)
    with Server() as other:  # the first request of a process waits for the SDK to load
        await solve(chart, "Warm?", model=other.agent(), strategy="direct")


async def ask_all(agent, chart, count, strategy="cot"):
    async with Solver(model=agent, strategy=strategy) as solver:
        return await asyncio.gather(*(solver.solve(chart, f"Number {i}?") for i in range(count)))


async def test_questions_share_the_concurrency_limit(server, chart):
    server.latency = 0.03
    await ask_all(server.agent("ollama", max_concurrency=5), chart, 6, Vote(samples=4))
    assert (server.peak, server.count) == (5, 24)
    assert server.becomes(lambda: server.connections == 0)


async def test_bare_calls_with_equal_settings_share_it_too(server, chart):
    server.latency = 0.03
    calls = [
        solve(chart, f"Number {i}?", model=server.agent(max_concurrency=2), strategy="cot")
        for i in range(8)
    ]
    await asyncio.gather(*calls)
    assert server.peak == 2


async def test_there_is_no_hidden_ceiling(server, chart):
    async def until_all_are_here(seen):
        for _ in range(200):
            if server.count < 150:
                await asyncio.sleep(0.05)
        return Say()

    server.script = until_all_are_here
    await ask_all(server.agent("ollama", max_concurrency=150), chart, 1, Vote(samples=150))
    assert server.peak == 150


async def test_a_backlog_holds_fan_outs_back_and_survives_their_cancellation(chart):
    release, asked = asyncio.Event(), asyncio.Event()

    async def reply(_):
        asked.set()
        await release.wait()
        return "The answer is 42."

    picture = load_picture(chart)
    async with Solver(model=FakeProvider(reply), strategy=Vote(samples=20)) as solver:
        votes = [asyncio.create_task(solver.solve(picture, f"Number {i}?")) for i in range(60)]
        await asked.wait()
        await asyncio.sleep(0.3)
        assert len(asyncio.all_tasks()) < 400
        for vote in votes[::2]:
            vote.cancel()
        release.set()
        results = await asyncio.wait_for(asyncio.gather(*votes[1::2]), 30)
        await asyncio.wait(votes)
    assert [result.votes for result in results] == [{"42": 20}] * 30


async def test_requests_a_minute(server, chart, short_minute):
    started = asyncio.get_running_loop().time()
    await ask_all(server.agent(requests_per_minute=3), chart, 7)
    assert all(seen.when - started >= seen.number // 3 * MINUTE for seen in server.requests)


async def test_tokens_a_minute(server, chart, short_minute):
    server.script = Say(input_tokens=400, output_tokens=1000)
    started = asyncio.get_running_loop().time()
    await ask_all(server.agent(tokens_per_minute=3000), chart, 5)
    assert all(seen.when - started >= seen.number // 2 * MINUTE for seen in server.requests)


async def test_tokens_that_were_reserved_and_not_used_are_freed(server, chart):
    results = await asyncio.wait_for(ask_all(server.agent(tokens_per_minute=3000), chart, 5), 30)
    assert sum(result.usage.input_tokens for result in results) == 1500


async def test_a_request_larger_than_the_limit_goes_alone(server, chart):
    await asyncio.wait_for(ask_all(server.agent(tokens_per_minute=10), chart, 1), 30)


async def test_a_429_that_asks_for_a_wait_pauses_everyone_and_uses_no_retry(server, chart):
    server.script = in_turn(error(429, headers={"retry-after": "0.3"}), Say())
    agent = server.agent("ollama", max_concurrency=1, retries=0)
    results = await ask_all(agent, chart, 3, Vote(samples=2))
    assert server.requests[1].when - server.requests[0].when >= 0.3
    assert [result.usage.samples for result in results] == [2, 2, 2]


async def test_the_pause_grows_while_429s_go_on(server, chart):
    server.script = in_turn(*[error(429)] * 22, Say())
    agent = server.agent("ollama", max_concurrency=1, backoff=0.02)
    await ask_all(agent, chart, 1, Vote(samples=23))
    assert server.requests[22].when - server.requests[21].when >= 0.16


async def test_no_slot_is_held_during_a_backoff(server, chart):
    server.script = in_turn(error(503, headers={"retry-after": "50"}), Say())
    async with Solver(model=server.agent(max_concurrency=1), strategy="cot") as solver:
        stop = asyncio.Event()
        waiting = asyncio.create_task(solver.solve(chart, "First?", stop=stop))
        await asyncio.to_thread(server.becomes, lambda: server.count)
        assert (await solver.solve(chart, "Second?", budget=Budget(seconds=20))).answer == "42"
        stop.set()
        assert (await waiting).stop_reason == "stopped"
