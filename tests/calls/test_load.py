"""Rate limits, hangs, restarts and slow replies. Long waits run on a clock that jumps."""

import asyncio
import math
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from types import SimpleNamespace

import pytest

from asynctree import Agent, Budget, NoAnswerError, Profile, ProviderError, Solver, solve
from asynctree._calls import limits
from asynctree._concurrency import now
from asynctree.strategies import Vote
from tests.support.load import (
    Model,
    batch,
    bucket,
    down,
    pictures,
    simulate,
    solver,
    too_many,
    window,
)
from tests.support.server import Say, Server, error

IMAGES = pictures(16)


@pytest.fixture
def server():
    with Server() as server:
        yield server


def run(models, strategy, count, at_once, **settings):
    """The results, and the simulated seconds for each and for all."""

    async def work():
        return *await batch(solver(models, strategy, **settings), IMAGES, count, at_once), now()

    return simulate(work())


def samples(results):
    return sum(result.usage.samples for result in results if result)


@pytest.mark.parametrize(
    "gate",
    [bucket(1), bucket(1, told=math.ceil), bucket(1, told=lambda _: None), window(10, 10)],
    ids=["exact", "whole seconds", "untold", "window"],
)
def test_a_rate_is_learned_and_waiting_uses_no_retry(gate):
    model = Model(gate=gate)
    results, _, seconds = run([model], Vote(samples=10), 16, 16, retries=0)
    assert samples(results) == 160
    assert model.counts["refused"] < 160
    assert seconds < 160 / 0.9


def test_a_limit_that_lifts_is_left_behind():
    limit = bucket(1)
    _, _, seconds = run([Model(gate=lambda: now() < 30 and limit())], Vote(samples=10), 60, 16)
    assert seconds < 100


def test_stray_429s_set_no_pace():
    luck = random.Random(0)
    model = Model(gate=lambda: luck.random() < 0.1 and too_many(None))
    results, _, seconds = run([model], Vote(samples=10), 60, 16)
    assert samples(results) == 600
    assert seconds < 20


def test_a_pace_that_does_not_end_the_refusals_is_dropped():
    luck, limit = random.Random(0), bucket(10)
    model = Model(gate=lambda: limit() if now() < 3 else luck.random() < 0.25 and too_many(None))
    results, _, seconds = run([model], Vote(samples=10), 60, 16)
    assert samples(results) == 600
    assert seconds < 60


def test_a_wait_of_two_minutes_is_sat_out():
    model = Model(gate=lambda: now() < 100 and too_many(120))
    results, _, seconds = run([model], Vote(samples=10), 2, 2)
    assert (samples(results), model.counts["refused"]) == (20, 20)
    assert 120 < seconds < 130


@pytest.mark.parametrize("told", [None, 20])
def test_endless_429s_end_all_questions_after_max_wait(told):
    results, _, seconds = run([Model(gate=lambda: too_many(told))], Vote(samples=10), 40, 16)
    assert results == [None] * 40
    assert 180 < seconds < 220


async def test_a_real_429_is_waited_out_however_often_it_comes(server, chart):
    refusal = error(429, "Rate limit reached for requests", {"retry-after-ms": "5"})
    server.script = lambda seen: refusal if seen.number < 10 else Say()
    result = await solve(chart, "How many?", model=server.agent(), strategy="cot")
    assert (result.answer, result.usage.requests) == ("42", 11)


async def ask(agent, seed=0):
    config = {"agents": [agent], "seed": seed}
    return await solve(IMAGES[0], "How many?", config=config, strategy=Vote(samples=3))


async def test_configs_share_the_strictest_limit(server):
    server.latency = 0.02
    agents = [server.agent("ollama", max_concurrency=2 + seed) for seed in range(20)]
    await asyncio.gather(*(ask(agent, seed) for seed, agent in enumerate(agents)))
    assert (server.peak, server.count) == (2, 60)


def test_threads_share_it_too(server):
    server.latency = 0.02
    agent = server.agent("ollama", max_concurrency=2)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(asyncio.run, [ask(agent, seed) for seed in range(4)]))
    assert (server.peak, server.count) == (2, 12)


@pytest.mark.parametrize("other", [{"model": "another"}, {"api_key_env": "SECOND_KEY"}])
async def test_another_model_or_key_has_limits_of_its_own(server, monkeypatch, other):
    monkeypatch.setenv("FIRST_KEY", "sk-first")
    monkeypatch.setenv("SECOND_KEY", "sk-second")
    strict = {"api_key_env": "FIRST_KEY", "requests_per_minute": 3}
    await ask(server.agent("ollama", **strict))
    await asyncio.wait_for(ask(server.agent("ollama", **strict | other)), 20)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(ask(server.agent("ollama", api_key_env="FIRST_KEY")), 0.2)
    assert server.count == 6


async def test_a_setting_that_is_out_of_use_lapses(server, monkeypatch):
    monkeypatch.setattr(limits, "_SETTING_SECONDS", 0.05)
    await ask(server.agent("ollama", requests_per_minute=3))
    await asyncio.sleep(0.1)
    await asyncio.wait_for(ask(server.agent("ollama")), 20)
    assert server.count == 6


def test_slow_requests_are_copied_within_the_allowance():
    model = Model(slow=0.01)
    results, seconds, _ = run([model], Vote(samples=10), 60, 1)
    assert samples(results) == 600 < model.counts["sent"] < 630
    assert sum(result.usage.requests for result in results) == model.counts["sent"]
    assert sum(seconds) / 60 < 3


def test_many_slow_requests_get_no_more_copies():
    model = Model(slow=0.08)
    run([model], Vote(samples=10), 40, 4)
    assert 400 < model.counts["sent"] < 420


def test_thinking_models_get_no_copies():
    model = Model(slow=0.03, profile=Profile(thinking=True))
    run([model], Vote(samples=10), 30, 4)
    assert model.counts["sent"] == 300


def test_a_copy_stays_inside_the_budget():
    async def work():
        one = solver([model], "cot")
        await batch(one, IMAGES, 100, 10)
        model.slow = 1
        tight = await one.solve(IMAGES[0], "Tight?", budget=Budget(requests=1))
        loose = await one.solve(IMAGES[0], "Loose?")
        return tight.usage.requests, loose.usage.requests

    model = Model()
    assert simulate(work()) == (1, 2)


@pytest.mark.parametrize("hung", [1, 2])
@pytest.mark.parametrize("settings", [{}, {"max_concurrency": 4}, {"profile": {"per_image": 1}}])
def test_hung_replicas_are_left_within_seconds(hung, settings):
    models = [Model(seed=seed) for seed in range(4)]
    *_, usual = run(models, Vote(samples=4), 40, 8, **settings)
    for model in models[:hung]:
        model.hangs = True
    results, _, seconds = run(models, Vote(samples=4), 40, 8, **settings)
    assert samples(results) == 160
    assert seconds < usual + 10 * hung


def test_probes_hold_up_no_question_and_bring_a_replica_back():
    async def work():
        one = solver(models, "cot")
        models[0].hangs = True
        await batch(one, IMAGES, 32, 1)
        before = models[0].counts["sent"]
        _, seconds = await batch(one, IMAGES, 64, 1)
        assert 0 < models[0].counts["sent"] - before < 8
        assert max(seconds) < 2.5
        models[0].hangs = False
        await batch(one, IMAGES, 128, 1)

    models = [Model(seed=seed) for seed in range(2)]
    simulate(work())
    assert models[0].counts["answered"] > 10


async def test_a_real_hang_is_left_and_its_requests_are_aborted(server):
    with Server() as other:
        agent = server.agent("ollama", base_url=[server.url, other.url])
        async with Solver(model=agent, strategy=Vote(samples=3)) as one:
            await batch(one, IMAGES, 16, 4)
            hung = max(server, other, key=lambda replica: replica.count)
            hung.latency = 600
            results, _ = await asyncio.wait_for(batch(one, IMAGES, 16, 4), 60)
            assert samples(results) == 48
            assert hung.becomes(lambda: hung.active == 0)


async def test_a_501_fails_over_and_is_final_when_all_give_it(server):
    server.script = error(501, "Unsupported method ('POST')")
    with Server() as other:
        agent = server.agent(base_url=[server.url, other.url], retries=0)
        async with Solver(model=agent, strategy="cot") as one:
            results, _ = await batch(one, IMAGES, 16, 1)
            assert samples(results) == 16
            other.script = server.script
            with pytest.raises(NoAnswerError, match="501"):
                await one.solve(IMAGES[0], "Now?")


def test_a_lone_hung_server_costs_two_timeouts_and_then_one():
    model = Model()
    model.hangs = True
    results, seconds, _ = run([model], "auto", 3, 1)
    assert results == [None] * 3
    assert [round(one / 300) for one in seconds] == [2, 1, 1]


def loading(start, end, status):
    failure = ProviderError(f"HTTP {status}: Loading model", status=status, retry=True)
    return lambda: start <= now() < end and failure


@pytest.mark.parametrize("replicas", [1, 3])
@pytest.mark.parametrize(
    "gate", [down(3, 13), down(3, 150), loading(3, 150, 503), loading(3, 150, 502)]
)
def test_a_batch_waits_out_a_restart(gate, replicas):
    results, _, _ = run([Model(gate=gate) for _ in range(replicas)], "cot", 60, 8)
    assert samples(results) == 60


def test_a_server_that_stays_away_is_waited_for_once():
    results, _, seconds = run([Model(gate=down(3, math.inf))], "cot", 60, 8)
    assert results[-1] is None
    assert 180 < seconds < 240


def test_a_wrong_url_fails_at_once():
    results, _, seconds = run([Model(gate=down(0, math.inf))], "auto", 1, 1)
    assert results == [None]
    assert seconds < 3


async def test_the_local_model_has_a_timeout(chart, monkeypatch):
    def run_until_given_up(jobs):
        given_up = threading.Event()
        jobs[0].future.add_done_callback(lambda _: given_up.set())
        given_up.wait(20)

    adapter = import_module("asynctree.providers.local.adapter")
    engine = SimpleNamespace(run=run_until_given_up)
    monkeypatch.setattr(adapter._Worker, "_load", lambda _: engine)
    with pytest.raises(NoAnswerError, match=r"no reply within 0\.05 s"):
        await solve(chart, "?", model=Agent(model="local:slow", timeout=0.05, backoff=0))
