"""`api_key`: a string or a function, for tenants and for tokens that rotate."""

import asyncio
import gc
import itertools
import logging
import threading
import weakref
from collections import Counter
from contextvars import ContextVar
from functools import partial

import pytest

from asynctree import Agent, Config, ConfigError, NoAnswerError, Solver, solve
from asynctree._calls import endpoints
from tests.support import clients
from tests.support.server import Say, Server, error

KEY = "tenant-secret"


@pytest.fixture
def server():
    with Server() as server:
        yield server


@pytest.fixture
def ask(server, chart):
    def ask(key, service="openai", cache=None, **settings):
        agent = server.agent(service, api_key=key, **settings)
        return solve(chart, "How many?", model=agent, strategy="direct", cache=cache)

    return ask


def keys(server):
    return [seen.headers["authorization"].removeprefix("Bearer ") for seen in server.requests]


async def fetch(key):
    return key


KINDS = {
    "string": str,
    "function": lambda key: partial(str, key),
    "async": lambda key: partial(fetch, key),
    "gives a coroutine": lambda key: lambda: fetch(key),
}
every_kind = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)


@every_kind
@pytest.mark.parametrize("service", ["openai", "anthropic"])
async def test_it_is_sent_in_place_of_the_environments(ask, server, monkeypatch, kind, service):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(name, "ambient")
    await ask(kind(f"{KEY}\n"), service)
    (seen,) = server.requests
    assert {KEY, f"Bearer {KEY}"} & set(seen.headers.values())
    assert "ambient" not in str(seen.headers)


async def test_azure_gets_a_key_in_its_own_header_and_a_token_as_a_bearer(ask, server):
    await ask("key", "azure")
    await ask(lambda: "token", "azure")
    first, second = (seen.headers for seen in server.requests)
    assert (first["api-key"], second["authorization"]) == ("key", "Bearer token")
    assert "authorization" not in first and "api-key" not in second


@every_kind
async def test_it_is_shown_nowhere(ask, server, caplog, tmp_path, kind):
    server.script = lambda seen: error(401, f"{keys(server)[-1]} is no key")
    caplog.set_level(logging.DEBUG)
    with pytest.raises(NoAnswerError, match=r"is no key.*`api_key` gives") as raised:
        await ask(kind(KEY), cache=tmp_path / "calls.jsonl")
    agent = server.agent(api_key=kind(KEY))
    shown = [raised.value, caplog.text, (tmp_path / "calls.jsonl").read_text(), agent, str(agent)]
    assert KEY not in repr([*shown, Config(agents=[agent]), agent.model_dump_json()])
    assert "api_key" not in agent.model_dump()


async def test_a_token_is_fetched_off_the_loop_for_each_try_and_scrubbed(ask, server):
    numbers, threads = itertools.count(), set()

    def token():
        threads.add(threading.current_thread())
        return f"token-{next(numbers)}"

    server.script = lambda seen: error(500, f"{keys(server)[-1]} broke it")
    with pytest.raises(NoAnswerError, match=r"\[secret\] broke it"):
        await ask(token, retries=2)
    assert keys(server) == ["token-0", "token-1", "token-2"]
    assert threading.current_thread() not in threads


@pytest.mark.parametrize(
    ("key", "problem"),
    [
        (lambda: int(KEY), "raised ValueError"),
        (lambda: None, "gave NoneType"),
        (lambda: " ", "gave an empty key"),
        (partial(asyncio.sleep, 60), "raised TimeoutError"),
    ],
)
async def test_a_function_that_fails_is_named(ask, server, monkeypatch, key, problem):
    monkeypatch.setenv("OPENAI_API_KEY", "ambient")
    with pytest.raises(NoAnswerError, match=f"the `api_key` function {problem}") as raised:
        await ask(key, timeout=0.05 if "Timeout" in problem else 60)
    assert KEY not in str(raised.value)
    assert (server.count, raised.value.usage.input_tokens) == (0, 0)


@pytest.mark.parametrize(
    "settings",
    [{"api_key": ""}, {"api_key": KEY.encode()}, {"api_key": KEY, "api_key_env": "KEY"}],
)
def test_a_wrong_key_is_refused_and_not_repeated(settings):
    with pytest.raises(ConfigError, match="api_key") as raised:
        Agent(model="openai:test", **settings)
    with pytest.raises(ValueError, match="api_key") as raised_by_pydantic:
        Config.model_validate({"agents": [{"model": "openai:test", **settings}]})
    assert KEY not in f"{raised.value} {raised_by_pydantic.value}"


def until_all_are_here(server, count):
    """A script that answers only once so many requests are under way."""

    async def script(_):
        async with asyncio.timeout(10):
            while server.count < count:
                await asyncio.sleep(0.005)
        return Say()

    return script


@every_kind
async def test_tenants_share_no_request_and_no_limit(ask, server, kind):
    server.script = until_all_are_here(server, 3)
    results = await asyncio.gather(*(ask(kind(name), max_concurrency=1) for name in "abc"))
    assert sorted(keys(server)) == ["a", "b", "c"]
    assert [result.usage.requests for result in results] == [1, 1, 1]


@pytest.mark.parametrize("through_a_client", [False, True])
async def test_tenants_behind_one_function_share_no_request(server, chart, through_a_client):
    tenant = ContextVar("tenant")

    async def key():
        return tenant.get()

    async def ask(name):
        tenant.set(name)
        await solver.solve(chart, "How many?")

    server.script = until_all_are_here(server, 2)
    async with clients.openai(server.root, api_key=key) as client:
        agent = Agent(model="openai:test", client=client)
        agent = agent if through_a_client else server.agent(api_key=tenant.get)
        async with Solver(model=agent, strategy="direct") as solver:
            await asyncio.gather(ask("a"), ask("b"))
    assert Counter(keys(server)) == {"a": 1, "b": 1}


class Vault:
    def __init__(self):
        self.numbers = itertools.count()

    def token(self):
        return f"token-{next(self.numbers)}"


@pytest.mark.parametrize("rotates", [False, True])
async def test_one_key_or_one_function_has_one_limit(server, chart, rotates):
    vault, server.latency = Vault(), 0.05

    async def ask(number):
        agent = server.agent(api_key=vault.token if rotates else KEY, max_concurrency=1)
        async with Solver(model=agent, strategy="direct") as solver:
            await solver.solve(chart, f"Bar {number}?")

    await asyncio.gather(*map(ask, range(4)))
    assert (server.count, server.peak) == (4, 1)


@every_kind
def test_keys_that_come_and_go_leave_little_behind(server, monkeypatch, kind):
    monkeypatch.setattr(endpoints, "_KEYS_REMEMBERED", 5)
    for number in range(40):
        Solver(model=server.agent(api_key=kind(f"key-{number}")))
    gc.collect()
    assert len(endpoints._endpoints) <= 5


async def test_a_function_is_not_kept_once_its_solver_has_gone(server, chart):
    vault = Vault()
    async with Solver(model=server.agent(api_key=vault.token), strategy="direct") as solver:
        await solver.solve(chart, "How many?")
    left = weakref.ref(vault)
    del vault, solver
    await asyncio.sleep(0)
    gc.collect()
    assert left() is None
