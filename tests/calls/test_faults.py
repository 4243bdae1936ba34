"""Failing servers, repeated calls, replicas, cancellation and event loops."""

import asyncio
import gc
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from email.utils import formatdate

import anyio
import pytest

from asynctree import Budget, Message, NoAnswerError, Question, Solver, solve
from asynctree._calls.call import Call
from asynctree._calls.client import ModelClient
from asynctree._calls.meter import Meter
from asynctree.strategies import Vote, VReST
from tests.support.charts import bar_chart
from tests.support.server import RESET, Raw, Say, Server, error, flaky, helpful, in_turn

FINISHED = {"message": {"content": "42"}, "finish_reason": "stop"}


@pytest.fixture
def server():
    with Server() as server:
        yield server


@pytest.fixture(scope="module")
def charts():
    return [bar_chart(title=f"Shop {number}", size=(160, 120)) for number in range(24)]


def one_by_one(server, **settings):
    return server.agent(profile={"n": 1}, **settings)


async def test_a_server_that_ignores_the_seed_gives_one_child_and_a_note(server, chart):
    server.script = f"{'I look at each of the bars with care. ' * 3}The answer is 42."
    result = await solve(chart, "How many?", model=one_by_one(server), strategy=Vote(samples=4))
    assert [node.count for node in result.tree.nodes[1:]] == [4]
    assert "every sample was the same" in result.notes[0]
    assert server.count == 4


async def test_the_cache_keeps_draws_apart(server, chart, tmp_path):
    server.script = in_turn("Answer: red", "Answer: green", "Answer: blue")
    options = {"model": one_by_one(server), "strategy": Vote(samples=3), "cache": tmp_path}
    first, again = [await solve(chart, "Which?", **options) for _ in range(2)]
    assert first.votes == {"red": 1, "green": 1, "blue": 1}
    assert again.tree == first.tree
    assert (server.count, again.usage.requests, again.usage.cached) == (3, 0, 3)


async def test_whatever_can_change_a_reply_is_in_the_key(server, charts, tmp_path):
    async def requests(image=charts[0], agent=None, seed=0, **sampling):
        config = {"agents": [agent or server.agent()], "seed": seed, "cache": tmp_path}
        async with Solver(config, strategy={"name": "cot", "temperature": 1, **sampling}) as solver:
            return (await solver.solve(image, "How many?")).usage.requests

    with Server() as other:
        changes = [
            {},
            {"temperature": 0},
            {"top_p": 0.5},
            {"max_tokens": 99},
            {"seed": 1},
            {"image": charts[1]},
            {"agent": other.agent()},
            {"agent": server.agent("vllm")},
            {"agent": server.agent(model="another")},
            {"agent": server.agent(extra_body={"top_k": 1})},
            {"agent": server.agent(profile={"max_side": 100})},
        ]
        assert [await requests(**change) for change in changes] == [1] * len(changes)
    assert await requests(agent=server.agent(max_concurrency=1, timeout=9, profile={"n": 1})) == 0


async def test_equal_calls_in_flight_are_sent_and_charged_once(server, chart):
    release = asyncio.Event()
    loop = asyncio.get_running_loop()

    async def script(seen):
        await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(release.wait(), loop))
        return Say()

    server.script = script
    async with Solver(model=server.agent(), strategy="cot") as solver:
        first = asyncio.create_task(solver.solve(chart, "How many?"))
        await asyncio.to_thread(server.becomes, lambda: server.count)
        others = asyncio.gather(*(solver.solve(chart, "How many?") for _ in range(9)))
        await asyncio.sleep(0.3)
        first.cancel()  # the one that started the call
        await asyncio.wait([first])
        release.set()
        results = await others
    assert server.count == 2  # its request ends with it, and one of the others sends the next
    paid = sorted((one.answer, one.usage.requests, one.usage.cached) for one in results)
    assert paid == [("42", 0, 1)] * 8 + [("42", 1, 0)]


@pytest.mark.parametrize(
    "slip",
    [
        Raw(200, {"error": {"code": 502, "message": "Upstream failed"}}),
        Raw(200, {"error": "Upstream failed"}),
        Raw(200, {"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}),
        Raw(200, {"choices": []}),
        Raw(200, {"choices": None}),
        Raw(200, {"choices": [None]}),
        Raw(200, {"choices": [{"message": {"content": None}, "finish_reason": "stop"}]}),
        Raw(200, {"choices": [{"message": {"content": "4"}, "finish_reason": "error"}]}),
        Raw(200, {"choices": [{"message": {"content": 4}}]}),
        Raw(200, b"<html>Sign in</html>"),
        Raw(200, b'{"choices": [{"mess'),
        Raw(200, b"\xff\xfe\x00"),
        Raw(200, b"[" * 100_000),
        Raw(200, b"null"),
        Raw(200, b"plain", {"content-encoding": "gzip"}),
        Raw(204),
        Raw(503, b"", {"retry-after": "Mon, 01 Jan 99999 00:00:00 GMT"}),
        Raw(503, [], {"retry-after": "soon"}),
    ],
)
async def test_a_reply_without_a_completion_is_retried_and_never_cached(
    server, chart, tmp_path, slip
):
    server.script = in_turn(slip, slip, slip, Say())
    options = {"model": server.agent(retries=1), "strategy": "cot", "cache": tmp_path}
    with pytest.raises(NoAnswerError):
        await solve(chart, "How many?", **options)
    assert server.count == 2
    assert (await solve(chart, "How many?", **options)).answer == "42"


@pytest.mark.parametrize(
    "usage",
    [
        None,
        {},
        {"prompt_tokens": float("inf")},
        "many",
        {"prompt_tokens": 0, "completion_tokens": 0},
    ],
)
async def test_a_reply_with_no_usable_counts_is_estimated(server, chart, usage):
    server.script = Raw(200, {"choices": [FINISHED], "usage": usage})
    result = await solve(chart, "How many?", model=server.agent(), strategy="direct")
    assert result.usage.input_tokens > 300
    assert result.usage.output_tokens > 0


async def test_thinking_that_shows_only_in_the_total_is_counted(server, chart):
    usage = {"prompt_tokens": 300, "completion_tokens": 10, "total_tokens": 810}
    server.script = Raw(200, {"choices": [FINISHED], "usage": usage})
    result = await solve(chart, "How many?", model=server.agent(), strategy="direct")
    assert (result.usage.input_tokens, result.usage.output_tokens) == (300, 510)


@pytest.mark.parametrize("limit", ["max_concurrency", "requests_per_minute"])
async def test_a_bad_key_ends_the_requests_that_wait(server, chart, limit):
    server.script = error(401)
    with anyio.fail_after(20), pytest.raises(NoAnswerError, match="API key"):
        await solve(
            chart, "How many?", model=one_by_one(server, **{limit: 2}), strategy=Vote(samples=40)
        )
    assert server.count == 2


async def test_a_meter_that_outlives_a_bad_key_sends_again(server):
    server.script = in_turn(error(401), Say())
    client, meter = ModelClient(server.agent(max_concurrency=1)), Meter(Budget())
    call = Call((Message("user", ("How many?",)),), max_tokens=16)
    draws = [client.sample(client.job(call, [seed], 1, meter)) for seed in range(3)]
    await asyncio.gather(*draws)
    assert server.count == 1
    assert (await client.sample(client.job(call, [0], 1, meter)))[0].text


@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        (error(429, "You exceeded your current quota.", code="insufficient_quota"), "billing"),
        (error(429, "Limit.", details={"error_code": "enforced_spend_limit_reached"}), "billing"),
        (error(400, "Your credit balance is too low to access the API."), "billing"),
        (error(200, "Insufficient credits", code=402), "billing"),
        (error(200, "No auth credentials found", code=401), "API key"),
        (Raw(400, [{"error": {"message": "API key not valid. Please pass one."}}]), "API key"),
        (error(400, "acme/x is not a valid model ID"), "model's name"),
        (Raw(404, {"object": "error", "message": "The model `x` does not exist."}), "model's name"),
        (Raw(404, {"detail": "Not Found"}), "/v1, but not Anthropic"),
        (error(429, "Slow down.", {"retry-after": "864000"}), "wait of 864000 s"),
        (error(503, "Do not.", {"x-should-retry": "false"}), "Do not"),
        (error(403, "Your input was flagged by moderation."), "a sample failed"),
    ],
)
async def test_what_no_retry_can_mend_fails_at_once(server, chart, reply, advice):
    server.script = in_turn(reply, Say())
    async with Solver(model=server.agent(), strategy="cot") as solver:
        with pytest.raises(NoAnswerError, match=advice):
            await solver.solve(chart, "How many?")
        assert server.count == 1
        with anyio.fail_after(10):
            assert (await solver.solve(chart, "How many?")).answer == "42"


@pytest.mark.parametrize("header", ["retry-after", "retry-after-ms", "date"])
async def test_retry_after_is_obeyed(server, chart, header):
    def script(seen):
        values = {"retry-after": "0.3", "retry-after-ms": "300"}
        date = {"retry-after": formatdate(time.time() + 1.31, usegmt=True)}  # to a whole second
        headers = {header: values[header]} if header in values else date
        return Say() if seen.number else error(429, headers=headers)

    server.script = script
    await solve(chart, "How many?", model=server.agent(), strategy="cot")
    assert server.requests[1].when - server.requests[0].when >= 0.3


async def test_a_server_that_hangs_is_not_waited_for_on_every_retry(server, chart):
    server.latency = 60
    with pytest.raises(NoAnswerError, match=r"no reply within 0\.1 s") as raised:
        await solve(chart, "How many?", model=server.agent(timeout=0.1), strategy="cot")
    assert raised.value.usage.requests == 2


async def test_a_failed_sample_costs_one_candidate(server, chart):
    server.script = in_turn(error(403, "Not this one: it was flagged."), Say())
    result = await solve(chart, "How many?", model=one_by_one(server), strategy=Vote(samples=16))
    assert result.votes == {"42": 15}
    assert "Not this one" in result.notes[0]


@pytest.mark.parametrize("n", [8, 1])
async def test_votes_survive_three_failures_in_ten(charts, n, monkeypatch):
    # On a busy machine a slow request would get a copy, which counts even if it never arrives.
    monkeypatch.setattr("asynctree._calls.copies._LEAST_SECONDS", 60)
    questions = [Question(charts[number % 24], f"Number {number}?") for number in range(60)]
    with Server(flaky(0.3), keep=False) as server:
        agent = server.agent(profile={"n": n})
        async with Solver(model=agent, strategy=Vote(samples=8)) as solver:
            results = [result async for _, result in solver.solve_many(questions)]
    assert {result.answer for result in results} == {"42"}
    assert sum(result.usage.samples for result in results) >= 0.98 * 480
    assert sum(result.usage.requests for result in results) == server.count > 480 / n


@pytest.mark.parametrize("fault", ["gone", error(401), error(500), RESET])
async def test_a_dead_agent_is_dropped_while_another_lives(server, chart, fault):
    def script(seen):
        if seen.is_verdict or "original question" in seen.text:
            return helpful(seen)
        return f"Sub-question 1: What is bar {seen.number}?\nAnswer 1: It is {seen.number}."

    server.script = script
    with Server(fault) as dead:
        if fault == "gone":
            dead.stop()
        agents = [dead.agent(name="first", retries=1), server.agent(name="second")]
        strategy = VReST(rollouts=1, width=2, depth=3)
        result = await solve(chart, "How many?", model=agents, strategy=strategy)
    assert result.tree.answered()
    assert result.notes[0].startswith("first was dropped")
    assert str(dead.port) not in str(result.notes)
    assert {node.agent for node in result.tree.nodes[1:]} == {"second"}


async def test_when_all_are_dead_the_error_says_where_and_what_to_do(server, chart):
    server.stop()
    with pytest.raises(NoAnswerError, match=f"server is running.*{server.port}") as raised:
        await solve(chart, "How many?", model=server.agent(), strategy="vrest")
    assert raised.value.stop_reason == "error"


@pytest.fixture
def replicas():
    with ExitStack() as stack:
        yield [stack.enter_context(Server()) for _ in range(3)]


def spread(replicas, **settings):
    agent = replicas[0].agent("vllm", base_url=[one.url for one in replicas], **settings)
    return Solver(model=agent, strategy="vrest")


async def test_images_spread_over_replicas_and_stay_on_one(replicas, charts, monkeypatch):
    for name in ("_LEAST_SECONDS", "_SILENT_SECONDS"):  # a slow machine would send copies elsewhere
        monkeypatch.setattr(f"asynctree._calls.copies.{name}", 600)
    async with spread(replicas) as solver:
        await asyncio.gather(*(solver.solve(one, text) for one in charts for text in "AB"))
    homes = [{seen.images[0] for seen in replica.requests} for replica in replicas]
    assert sum(map(len, homes)) == len(charts)
    assert sum(map(bool, homes)) >= 2


@pytest.mark.parametrize(
    "fault", ["gone", error(404), error(503), error(503, headers={"retry-after": "120"}), RESET]
)
async def test_a_broken_replica_costs_no_sample_and_is_soon_avoided(replicas, charts, fault):
    broken = replicas[0]
    broken.script = fault
    if fault == "gone":
        broken.stop()
    async with spread(replicas, retries=0) as solver:
        results = [await solver.solve(one, "How many?") for one in charts]
    assert all(result.notes == [] for result in results)
    wasted = sum(result.usage.requests - result.usage.full.requests for result in results)
    assert wasted <= 8  # three failures, and a few probes


async def test_one_slip_does_not_move_an_image_off_its_replica(replicas, chart):
    async with spread(replicas) as solver:
        await solver.solve(chart, "First")
        (home,) = [replica for replica in replicas if replica.count]
        slip = home.count
        home.script = lambda seen: error(500) if seen.number == slip else helpful(seen)
        await solver.solve(chart, "Second")
    assert sum(replica.count for replica in replicas if replica is not home) == 1


async def test_a_dead_replica_does_not_condemn_a_stumbling_one(replicas, chart):
    dead, stumbling, _ = replicas
    dead.stop()
    stumbling.script = lambda seen: error(500) if seen.number < 6 else helpful(seen)
    async with spread([dead, stumbling]) as solver:
        assert (await solver.solve(chart, "How many?")).notes == []


async def test_a_bad_key_is_tried_once_on_each_replica(replicas, chart):
    for replica in replicas:
        replica.script = error(401)
    async with spread(replicas) as solver:
        with pytest.raises(NoAnswerError, match="API key"):
            await solver.solve(chart, "How many?")
    assert [replica.count for replica in replicas] == [1, 1, 1]


async def cancel_task(work, seconds):
    task = asyncio.create_task(work)
    await asyncio.sleep(seconds)
    for _ in range(2):  # the second lands in the cleanup
        task.cancel()
        await asyncio.sleep(0)
    await asyncio.wait([task])
    return task.cancelled()


async def wait_for(work, seconds):
    with suppress(TimeoutError):
        return not await asyncio.wait_for(work, seconds)
    return True


async def cancel_scope(work, seconds):
    with anyio.move_on_after(seconds) as scope:
        await work
    return scope.cancelled_caught


@pytest.mark.parametrize("service", ["llamacpp", "anthropic"])
async def test_cancellation_leaks_no_slot_task_or_connection(server, charts, service, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "test-key")
    luck, cancelled = random.Random(0), 0
    server.latency, server.script = 0.003, flaky(0.2)

    async def interrupt(lane):
        nonlocal cancelled
        for turn in range(400):
            how = luck.choice([cancel_task, wait_for, cancel_scope])
            work = solver.solve(charts[lane % 3], f"Number {turn % 5}?", budget={"requests": 50})
            was_cancelled = await how(work, luck.uniform(0, 0.03))
            if (cancelled := cancelled + was_cancelled) >= 1000:
                return

    async def until_full(seen):
        for _ in range(1000):
            await asyncio.sleep(0.005 * (server.peak < 4))
            if server.peak >= 4:
                break
        return Say()

    agent = server.agent(service, max_concurrency=4, profile={"cache_from": 1})
    async with Solver(model=agent, strategy=Vote(samples=6)) as solver:
        await solver.solve(charts[0], "Warm?")
        await asyncio.gather(*map(interrupt, range(8)))
        assert cancelled >= 1000
        await asyncio.sleep(0.2)
        assert asyncio.all_tasks() == {asyncio.current_task()}
        assert server.becomes(lambda: server.active == 0 and server.connections <= 4)

        server.peak, server.script = 0, until_full
        with anyio.fail_after(20):
            results = await asyncio.gather(*(solver.solve(one, "After?") for one in charts[:4]))
        assert server.peak == 4
        assert [result.usage.samples for result in results] == [6] * 4
    assert server.becomes(lambda: server.connections == 0)


def test_bare_solve_works_in_successive_runs(server, chart):
    agent = one_by_one(server, max_concurrency=2, requests_per_minute=1000)
    for _ in range(3):
        result = asyncio.run(solve(chart, "How many?", model=agent, strategy="vote"))
        assert result.usage.requests == 10
        assert server.becomes(lambda: server.connections == 0)


async def test_one_solver_serves_a_running_loop_and_other_threads_at_once(server, chart):
    """A notebook has a loop already, and sync code in it calls `asyncio.run` in a thread."""
    server.latency = 0.01
    async with Solver(model=one_by_one(server, max_concurrency=2), strategy="vote") as solver:
        with ThreadPoolExecutor(3) as threads:
            others = [threads.submit(asyncio.run, solver.solve(chart, "Q")) for _ in range(3)]
            results = await asyncio.gather(
                solver.solve(chart, "Q"), *map(asyncio.wrap_future, others)
            )
    assert [result.votes for result in results] == [{"42": 10}] * 4
    assert server.becomes(lambda: server.connections == 0)


async def test_a_solver_that_is_discarded_closes_its_connections(server, chart):
    await Solver(model=server.agent(), strategy="direct").solve(chart, "How many?")
    await asyncio.sleep(0.05)
    gc.collect()
    assert await asyncio.to_thread(server.becomes, lambda: server.connections == 0)
