"""What is special about a client that the user brings. The conformance suite has the rest."""

import asyncio
import functools
import gc
import json
from types import SimpleNamespace

import openai
import pytest

from asynctree import Agent, ConfigError, NoAnswerError, Solver, solve
from asynctree.strategies import Vote
from tests.support import clients
from tests.support.server import Raw, Say, Server, error

AT_ONCE = {"retry-after-ms": "1"}


@pytest.fixture
def server():
    with Server() as server:
        yield server


@pytest.fixture
async def client(server):
    async with clients.openai(server.root) as client:
        yield client


@pytest.fixture
def ask(chart):
    async def ask(client, model="openai:test", strategy="direct", cache=None, **settings):
        agent = Agent(model=model, client=client, backoff=0.002, **settings)
        async with Solver(model=agent, strategy=strategy, cache=cache) as solver:
            return await solver.solve(chart, "How many?")

    return ask


def watched(create, calls):
    @functools.wraps(create)
    def watch(*args, **arguments):
        calls.append(arguments)
        return create(*args, **arguments)

    return watch


def bare(client, calls):
    """Has `create` and nothing else."""
    completions = SimpleNamespace(create=watched(client.chat.completions.create, calls))
    return SimpleNamespace(chat=SimpleNamespace(completions=completions))


def proxy(client, calls):
    """Hands all else to the client, so its `with_options` gives one that is not wrapped."""

    class Proxy:
        chat = bare(client, calls).chat

        def __getattr__(self, name):
            return getattr(client, name)

    return Proxy()


def patched(client, calls):
    client.chat.completions.create = watched(client.chat.completions.create, calls)
    return client


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("openai", "openai:gpt-6-luna"),
        ("openai", "openai:gpt-5.5-pro"),
        ("openai", "vllm:test"),
        ("anthropic", "anthropic:claude-haiku-4-5"),
    ],
)
async def test_the_body_is_the_same_as_without_it(ask, server, chart, name, model):
    settings = {"extra_body": {"novel": [1]}, "profile": {"cache_from": 1}, "max_concurrency": 1}
    plain = server.agent(*model.split(":"), api_key="other", **settings)
    await solve(chart, "How many?", model=plain, strategy=Vote(samples=2))
    before, server.requests = server.requests, []
    async with getattr(clients, name)(server.root) as client:
        await ask(client, model, Vote(samples=2), **settings)

    def sent(requests):
        return sorted(json.dumps([one.path, one.body], sort_keys=True) for one in requests)

    assert sent(server.requests) == sent(before)


async def test_it_is_left_open_and_unchanged(ask, client, server):
    await ask(client, headers={"X-Route": "blue"})
    assert (client.is_closed(), client.max_retries) == (False, 2)
    await client.chat.completions.create(model="mine", messages=[{"content": "Hello"}])
    assert "x-route" not in server.requests[-1].headers


async def test_a_key_that_it_is_given_later_is_used(client, server, chart):
    solver = Solver(model=Agent(model="openai:test", client=client), strategy="direct")
    for client.api_key in ("first", "second"):
        await solver.solve(chart, "How many?")
    keys = [seen.headers["authorization"] for seen in server.requests]
    assert keys == ["Bearer first", "Bearer second"]


@pytest.mark.parametrize("wrap", [bare, proxy, patched])
async def test_a_wrapper_sees_every_call(ask, client, server, wrap):
    result = await ask(wrap(client, calls := []), "compatible:test", "vrest")
    assert len(calls) == server.count == result.usage.requests
    assert all(call["model"] == "test" and call["messages"] for call in calls)


@pytest.mark.parametrize("wrap", [bare, proxy, patched])
@pytest.mark.parametrize(("own_retries", "sent"), [(0, 6), (2, 3)])
async def test_a_wrappers_retries_take_the_place_of_ours(ask, server, wrap, own_retries, sent):
    server.script = error(500, headers=AT_ONCE)
    async with clients.openai(server.root, max_retries=own_retries) as client:
        with pytest.raises(NoAnswerError) as raised:
            await ask(wrap(client, []), retries=5)
    assert server.count == sent
    assert ("max_retries=0" in str(raised.value)) == bool(own_retries)


async def test_a_patched_class_sees_every_try(ask, client, server, monkeypatch):
    kind, calls = type(client.chat.completions), []
    monkeypatch.setattr(kind, "create", watched(kind.create, calls))
    server.script = error(500, headers=AT_ONCE)
    with pytest.raises(NoAnswerError):
        await ask(client, retries=3)
    assert len(calls) == server.count == 4


@pytest.mark.parametrize(
    ("name", "model", "dollars"),
    [
        ("bedrock", "us.anthropic.claude-haiku-4-5-20251001-v1:0", 1.1),
        ("vertex", "claude-haiku-4-5@20251001", 1),
    ],
)
async def test_a_clouds_name_for_a_model_has_its_profile_and_price(
    ask, server, name, model, dollars
):
    server.script = Say(input_tokens=10**6, output_tokens=0)
    async with getattr(clients, name)(server.root) as client:
        result = await ask(client, f"anthropic:{model}", "cot")
    assert result.usage.cost == pytest.approx(dollars)
    assert "temperature" in server.requests[0].body and "top_p" not in server.requests[0].body


@pytest.mark.parametrize(
    "said",
    [
        "The provided model identifier is invalid.",
        "Retry your request with the ID or ARN of an inference profile that contains this model.",
    ],
)
async def test_a_model_that_bedrock_lacks_fails_at_once(ask, server, said):
    server.script = Raw(400, {"message": said})
    async with clients.bedrock(server.root) as client:
        with pytest.raises(NoAnswerError, match="Check the model's name"):
            await ask(client, "anthropic:claude-haiku-4-5", "cot")
    assert server.count == 1


async def test_its_recording_replays_without_it(ask, client, server, chart, tmp_path):
    await ask(client, cache=tmp_path)
    cache = {"dir": tmp_path, "mode": "replay"}
    await solve(chart, "How many?", model=server.agent("openai"), strategy="direct", cache=cache)
    assert server.count == 1


@pytest.mark.filterwarnings("ignore::ResourceWarning")  # the first loop's socket is left open
def test_it_outlasts_an_event_loop(ask, server):
    client = clients.openai(server.root)

    async def ask_and_close():
        async with client:
            return await ask(client)

    assert asyncio.run(ask(client)).answer == asyncio.run(ask_and_close()).answer == "42"
    gc.collect()


def test_a_sync_client_is_refused(server):
    from openai import OpenAI

    with (
        OpenAI(base_url=server.url, api_key="made-up") as client,
        pytest.raises(ConfigError, match="must be async, such as AsyncOpenAI"),
    ):
        Agent(model="openai:test", client=client)


async def test_a_sync_wrapper_is_refused(ask):
    with pytest.raises(ConfigError, match="must be async"):
        await ask(SimpleNamespace(messages=SimpleNamespace(create=dict)), "anthropic:test")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "anthropic:test"}, "client` of the anthropic SDK"),
        ({"model": "ollama:test"}, "No `client` speaks the API"),
        ({"base_url": "http://127.0.0.1:1"}, "`client` takes the place of `base_url`"),
        ({"api_key": "made-up"}, "`client` takes the place of `api_key`"),
    ],
)
async def test_what_does_not_go_with_it_is_named(ask, client, server, settings, message):
    with pytest.raises(ConfigError, match=message):
        await ask(client, **settings)
    assert server.count == 0


async def test_a_client_is_refused_after_a_fork(ask, client, server, monkeypatch):
    await ask(client)
    monkeypatch.setattr("asynctree.providers.borrowed.os", SimpleNamespace(getpid=lambda: -1))

    with pytest.raises(ConfigError, match="before a fork"):
        await ask(client)
    assert server.count == 1


async def test_a_client_that_gets_no_token_is_dropped_and_not_quoted(ask, server):
    async def token():
        raise OSError("client_secret=SECRET")

    async with openai.AsyncOpenAI(base_url=server.url, api_key=token) as client:
        with pytest.raises(NoAnswerError, match="`client` raised OSError") as raised:
            await ask(client)
    assert "SECRET" not in str(raised.value)


async def test_a_subclass_with_its_own_constructor_works(ask, server):
    class Gateway(openai.AsyncOpenAI):
        def __init__(self, team):
            super().__init__(base_url=server.url, api_key=team, max_retries=0)

    async with Gateway("sales") as client:
        assert (await ask(client)).answer == "42"
