"""What every HTTP provider, and every SDK client of a user's, must do over real sockets."""

import asyncio
import logging
from base64 import b64encode
from functools import partial
from importlib.metadata import entry_points

import pytest

from asynctree import Agent, ConfigError, NoAnswerError, Price, Solver, solve
from asynctree.strategies import BestOfN, Vote
from tests.support.charts import bar_chart
from tests.support.clients import CLIENTS, KEY
from tests.support.server import RESET, Raw, Say, Server, error, helpful, in_turn, verdict

KEY_VARIABLES = {
    "anthropic": "ANTHROPIC_API_KEY",
    "azure": "AZURE_OPENAI_API_KEY",
    "compatible": None,
    "gemini": "GEMINI_API_KEY",
    "llamacpp": "LLAMA_API_KEY",
    "ollama": None,
    "openai": "OPENAI_API_KEY",
    "openrouter": "OPENROUTER_API_KEY",
    "sglang": "SGLANG_API_KEY",
    "transformers": None,
    "vllm": "VLLM_API_KEY",
}
PATHS = {
    "anthropic": "/v1/messages",
    "ollama": "/api/chat",
    "anthropic-client": "/v1/messages",
    "azure-client": "/openai/deployments/test/chat/completions?api-version=2026-10-01",
    "bedrock-client": "/model/test/invoke",
    "vertex-client": "/v1/projects/p/locations/global/publishers/anthropic/models/test:rawPredict",
}
SDK_SETTINGS = {
    "OPENAI_API_KEY": "ambient-openai",
    "OPENAI_ADMIN_KEY": "ambient-admin",
    "OPENAI_ORG_ID": "ambient-org",
    "OPENAI_PROJECT_ID": "ambient-project",
    "OPENAI_CUSTOM_HEADERS": "X-Team: ambient\nUser-Agent: ambient\nAuthorization: ambient",
    "ANTHROPIC_API_KEY": "ambient-anthropic",
    "ANTHROPIC_AUTH_TOKEN": "ambient-token",
    "ANTHROPIC_CUSTOM_HEADERS": "X-Team: ambient",
}


# A user's client finds its own key and settings, and keeps its own connections.
without_clients = pytest.mark.parametrize("service", KEY_VARIABLES)


@pytest.fixture(params=[*KEY_VARIABLES, *CLIENTS])
def service(request):
    return request.param


@pytest.fixture
async def agent(server, service, monkeypatch):
    monkeypatch.setenv("TEST_KEY", KEY)
    if service in CLIENTS:
        provider, make = CLIENTS[service]
        async with make(server.root) as client:
            yield partial(Agent, model=f"{provider}:test", client=client, backoff=0.002)
    else:
        yield partial(server.agent, service, api_key_env="TEST_KEY")


@pytest.fixture
def server():
    with Server() as server:
        yield server


@pytest.fixture
def ask(chart, agent):
    async def ask(strategy="direct", cache=None, **settings):
        async with Solver(model=agent(**settings), strategy=strategy, cache=cache) as solver:
            return await solver.solve(chart, "How many in 2022?")

    return ask


def test_this_suite_covers_every_http_provider():
    names = {point.name for point in entry_points(group="asynctree.providers")}
    assert names - {"vllm-reward"} == {*KEY_VARIABLES, "local"}  # it writes no answers


async def test_sends_the_image_first_and_reads_the_answer(ask, server, service, chart):
    cached = 0 if service == "ollama" else 512  # it does not say
    server.script = Say("42.", input_tokens=700, output_tokens=3, cached_tokens=cached)
    result = await ask(price=Price(input=2, output=10, cached_input=1))
    (seen,) = server.requests
    assert seen.path == PATHS.get(service, "/v1/chat/completions")
    assert seen.body.get("model") == (None if "/model" in seen.path else "test")
    assert seen.images == [chart]
    assert "image" in seen.parts[0]["type"]
    assert "How many in 2022?" in seen.text
    assert "n" not in seen.body
    assert None not in seen.body.values()
    usage = result.usage
    assert (result.answer, usage.requests) == ("42", 1)
    assert (usage.input_tokens, usage.cached_input_tokens, usage.output_tokens) == (700, cached, 3)
    assert usage.cost == pytest.approx(((700 - cached) * 2 + cached * 1 + 3 * 10) / 1e6)


async def test_sends_several_images_in_order(agent, server):
    images = [bar_chart(title=title, size=(200, 150)) for title in "AB"]
    await solve(images, "Which is taller?", model=agent(), strategy="direct")
    assert server.requests[0].images == images


async def test_a_search_carries_the_image_in_every_request(ask, server, chart):
    result = await ask("vrest")
    assert result.answer == "42"
    assert result.steps[-1].reward == pytest.approx(0.9)
    assert all(seen.images == [chart] for seen in server.requests)
    assert result.usage.requests == server.count


async def test_a_vote_gets_all_its_samples(ask, server):
    result = await ask(Vote(samples=12))
    assert result.votes == {"42": 12}
    assert sum(seen.n for seen in server.requests) == 12


async def test_the_judge_picks_between_answers(ask, server):
    texts = iter(["The answer is 24.", "The answer is 42.", "The answer is 24."])

    def script(seen):
        if seen.is_verdict:
            return verdict(0.9 if "is 42" in seen.text else 0.2)
        return [next(texts) for _ in range(seen.n)]

    server.script = script
    assert (await ask(BestOfN(samples=3))).answer == "42"


async def test_passes_headers_and_body_fields_through(ask, server):
    await ask(headers={"X-Route": "blue"}, extra_body={"top_k": 7})
    (seen,) = server.requests
    assert (seen.headers["x-route"], seen.body["top_k"]) == ("blue", 7)


@without_clients
async def test_reads_its_own_key_variable(server, service, chart, monkeypatch):
    for name, variable in KEY_VARIABLES.items():
        monkeypatch.setenv(variable or "UNUSED", f"key-of-{name}")
    await solve(chart, "How many?", model=server.agent(service), strategy="direct")
    sent = {name: value for name, value in server.requests[0].headers.items() if "key-of" in value}
    expected = {
        "anthropic": {"x-api-key": "key-of-anthropic"},
        "azure": {"api-key": "key-of-azure"},
    }.get(service, {"authorization": f"Bearer key-of-{service}"})
    assert sent == (expected if KEY_VARIABLES[service] else {})
    assert "unused" not in str(server.requests[0].headers)


@without_clients
async def test_the_sdks_settings_reach_no_other_host(ask, server, monkeypatch):
    with Server() as elsewhere:
        urls = dict.fromkeys(["OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"], elsewhere.url)
        for name, value in (SDK_SETTINGS | urls).items():
            monkeypatch.setenv(name, value)
        await ask()
    assert "ambient" not in str(server.requests[0].headers)
    assert KEY in str(server.requests[0].headers)
    assert elsewhere.count == 0


@without_clients
async def test_a_redirect_is_not_followed(ask, server):
    with Server() as elsewhere:
        server.script = Raw(307, headers={"location": f"{elsewhere.url}/chat/completions"})
        with pytest.raises(NoAnswerError, match="base_url"):
            await ask()
    assert (server.count, elsewhere.count) == (1, 0)


@without_clients
async def test_a_missing_key_is_named_before_anything_is_sent(ask, server, monkeypatch):
    monkeypatch.delenv("TEST_KEY")
    with pytest.raises(ConfigError, match="TEST_KEY"):
        await ask()
    assert server.count == 0


async def test_no_secret_image_or_address_is_passed_on(ask, agent, server, chart, caplog, tmp_path):
    def echo(seen):
        if seen.number == 0:
            return error(500, f"Upstream {server.url} failed on {seen.headers} {seen.raw}")
        return error(400, f"{server.url} says no to {seen.headers} {seen.raw}")

    server.script = echo
    caplog.set_level(logging.INFO, "botocore.auth")  # it logs the headers that it signs
    caplog.set_level(logging.DEBUG)
    for name in ("openai", "anthropic", "httpx2"):
        caplog.set_level(logging.DEBUG, name)
    settings = {"headers": {"X-Token": "token-93"}}
    for url in agent().base_url:
        settings["base_url"] = url.replace("//", "//me:password-71@")
    with pytest.raises(NoAnswerError, match="says no") as raised:
        await ask(cache=tmp_path / "calls.jsonl", **settings)
    server.script = helpful
    result = await ask("cot", cache=tmp_path / "calls.jsonl", **settings)

    recording = (tmp_path / "calls.jsonl").read_text()
    solver = Solver(model=agent(**settings))
    shown = f"{caplog.text} {raised.value!r} {recording} {result!r} {solver.config!r}"
    login = b64encode(b"me:password-71").decode()
    for secret in (KEY, "token-93", "password-71", login, b64encode(chart).decode()[:32]):
        assert secret not in shown
    assert "says no" in recording
    assert "127.0.0.1" not in recording
    assert f":{server.port}" not in recording


async def test_retries_each_passing_fault_once_and_counts_it(ask, server):
    faults = [error(500), error(429), error(529), error(408), RESET, Raw(200), Raw(502, b"<html>")]
    server.script = in_turn(*faults, Say())
    result = await ask()
    assert (result.answer, result.notes) == ("42", [])
    assert result.usage.requests == server.count == 8


async def test_there_is_one_retry_layer(ask, server):
    server.script = error(500, "The GPU fell over.")
    with pytest.raises(NoAnswerError, match="The GPU fell over"):
        await ask(retries=2)
    assert server.count == 3


async def test_a_request_that_hangs_is_tried_again(ask, server):
    async def script(seen):
        await asyncio.sleep(60 if seen.number == 0 else 0)
        return Say()

    server.script = script
    assert (await ask(timeout=2)).usage.requests >= 2


@pytest.mark.parametrize(
    ("reply", "advice"),
    [(error(401), "API key"), (error(404), "model's name"), (error(402), "billing")],
)
async def test_a_hopeless_request_fails_at_once_with_advice(ask, server, reply, advice):
    server.script = reply
    with pytest.raises(NoAnswerError, match=advice) as raised:
        await ask("cot")
    assert (server.count, raised.value.usage.requests) == (1, 1)


@pytest.mark.parametrize(("finish", "note"), [("length", "cut off"), ("content_filter", "refused")])
async def test_an_unfinished_reply_is_no_answer(ask, server, finish, note):
    server.script = Say("The answer is 4", finish=finish)
    with pytest.raises(NoAnswerError, match=note):
        await ask()


async def test_thinking_is_kept_out_of_the_answer(ask, server):
    server.script = Say(thinking="Perhaps the answer is 7.")
    result = await ask("cot")
    assert result.answer == "42"
    assert "Perhaps" not in result.model_dump_json()


@without_clients
def test_works_on_one_event_loop_after_another(agent, server, chart):
    solver = Solver(model=agent(), strategy="direct")
    for _ in range(2):
        assert asyncio.run(solver.solve(chart, "How many?")).usage.requests == 1
        assert server.becomes(lambda: server.connections == 0)


async def test_replays_with_no_server_and_no_key(ask, server, tmp_path, monkeypatch):
    recorded = await ask("vrest", tmp_path)
    sent = server.count
    monkeypatch.delenv("TEST_KEY")
    replayed = await ask("vrest", {"dir": tmp_path, "mode": "replay"})
    assert replayed.model_dump(exclude={"usage"}) == recorded.model_dump(exclude={"usage"})
    assert server.count == sent


def test_the_model_must_be_named(agent):
    with pytest.raises(ConfigError, match="Name the model"):
        Solver(model=agent().model_copy(update={"model": agent().service}))
