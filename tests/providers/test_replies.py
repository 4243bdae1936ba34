"""How services end a reply, file it and bill it, and what they need to be reached."""

import asyncio
import json
import shutil
import ssl
import subprocess
from dataclasses import replace

import pytest
from asynctree.providers.anthropic import Anthropic
from asynctree.providers.openai import OpenAICompatible
from asynctree.providers.services import SERVICES

from asynctree import (
    Agent,
    ConfigError,
    Message,
    NoAnswerError,
    ProviderError,
    Request,
    Solver,
    solve,
)
from asynctree.strategies import Vote
from tests.support.server import Raw, Say, Server, error, helpful, in_turn, verdict

HELLO = Request((Message("user", ("Hello",)),), max_tokens=16)


@pytest.fixture
def server():
    with Server() as server:
        yield server


async def complete(agent):
    provider = (Anthropic if agent.service == "anthropic" else OpenAICompatible)(agent)
    try:
        return await provider.complete(HELLO)
    finally:
        await provider.aclose()


@pytest.mark.parametrize("reason", [None, "repetition", "tool_calls", "brand_new"])
async def test_a_reply_with_an_unknown_end_does_not_vote(server, chart, reason):
    server.script = in_turn(Say("The answer is 12.", finish=reason), Say())
    agent = server.agent(profile={"n": 1})
    result = await solve(chart, "How many?", model=agent, strategy=Vote(samples=3))
    assert result.votes == {"42": 2}
    assert "cut off by the server" in result.notes[0]


@pytest.mark.parametrize("reason", [None, "pause_turn", "schema_enforcement_failed"])
async def test_nor_does_one_from_the_messages_api(server, chart, reason):
    server.script = Raw(200, {"content": [{"type": "text", "text": "12"}], "stop_reason": reason})
    with pytest.raises(NoAnswerError, match="cut off by the server"):
        await solve(chart, "How many?", model=server.agent("anthropic"), strategy="cot")


async def test_nor_does_a_verdict(server, chart):
    server.script = lambda seen: Say("Yes 9", finish="repetition") if seen.is_verdict else Say()
    agent = server.agent(profile={"logprobs": 0})
    result = await solve(chart, "How many?", model=agent, strategy="best-of-n")
    assert any("cut off by the server" in note for note in result.notes)


@pytest.mark.parametrize("strategy", ["cot", "vrest"])
async def test_a_reply_that_is_filed_as_reasoning_is_read(server, chart, strategy):
    def script(seen):
        if seen.is_verdict:
            return Say("", verdict(0.9).top, "length", "Yes", output_tokens=1)
        return Say("", thinking="The answer is 42.")

    server.script = script
    result = await solve(chart, "How many?", model=server.agent("vllm"), strategy=strategy)
    assert (result.answer, result.notes) == ("42", [])
    assert all("chat_template_kwargs" in seen.body for seen in server.requests)


async def test_thinking_that_meets_a_stop_string_is_not_taken_for_the_reply(server, chart):
    stopped = Say("", thinking="The answer is 7.")
    server.script = lambda seen: stopped if "stop" in seen.body else helpful(seen)
    result = await solve(chart, "How many?", model=server.agent("vllm"), strategy="vrest")
    assert list(result.votes) == ["42"]


@pytest.mark.parametrize(
    ("service", "usage", "cost"),
    [
        ("openrouter", {"cost": 0.0122}, 0.0122),
        ("openrouter", {"cost": 0}, 0),
        ("openrouter", {"cost": "free"}, None),
        ("openrouter", {"cost": -1}, None),
        ("openrouter", {"cost": 1, "is_byok": True}, None),
        (
            "openrouter",
            {"cost": 1, "is_byok": True, "cost_details": {"upstream_inference_cost": 20}},
            21,
        ),
        ("compatible", {"cost": 7}, None),
    ],
)
async def test_openrouters_own_bill_is_reported(server, monkeypatch, service, usage, cost):
    monkeypatch.setenv("OPENROUTER_API_KEY", "test-key")
    choice = {"message": {"content": "42"}, "finish_reason": "stop"}
    server.script = Raw(200, {"choices": [choice], "usage": usage})
    assert (await complete(server.agent(service))).cost == cost
    assert ("usage" in server.requests[0].body) == (service == "openrouter")


@pytest.mark.parametrize(
    ("service", "reply", "tokens"),
    [
        ("vllm", {"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 4}}, (9, 4)),
        ("vllm", {"error": "Broke.", "usage": {"prompt_tokens": 9, "total_tokens": 30}}, (9, 21)),
        ("vllm", {"choices": [], "usage": {"prompt_tokens": 0}}, None),
        ("anthropic", {"usage": {"input_tokens": 2, "cache_read_input_tokens": 7}}, (9, 0)),
        ("vllm", None, (0, 0)),
    ],
)
async def test_a_failure_says_what_it_was_billed(server, service, reply, tokens):
    server.script = Raw(200, reply)
    if reply is None:
        server.stop()
    with pytest.raises(ProviderError) as raised:
        await complete(server.agent(service))
    assert raised.value.tokens == tokens


async def test_transformers_is_told_to_sample(server, chart):
    await solve(chart, "How many?", model=server.agent("transformers"), strategy=Vote(samples=2))
    configs = [json.loads(seen.body["generation_config"]) for seen in server.requests]
    assert configs == [{"do_sample": True}] * 2


@pytest.mark.parametrize("model", ["smol", "claude-haiku-4-5", "claude-sonnet-4-6"])
async def test_direct_is_greedy_on_a_model_that_does_not_think(server, chart, model):
    await solve(chart, "How many?", model=server.agent("anthropic", model), strategy="direct")
    (seen,) = server.requests
    assert (seen.body["temperature"], seen.max_tokens) == (0, 256)
    assert "x-api-key" not in seen.headers


async def test_anthropic_itself_still_needs_a_key(server, monkeypatch):
    monkeypatch.setitem(SERVICES, "anthropic", replace(SERVICES["anthropic"], url=server.root))
    with pytest.raises(ConfigError, match="ANTHROPIC_API_KEY"):
        await complete(Agent(model="anthropic:claude-sonnet-5"))


async def test_azure_takes_an_entra_token(server, chart):
    agent = server.agent("azure", headers={"Authorization": "Bearer entra"})
    await solve(chart, "How many?", model=agent, strategy="direct")
    headers = server.requests[0].headers
    assert (headers["authorization"], headers.get("api-key")) == ("Bearer entra", None)


@pytest.mark.parametrize("strategy", ["auto", "vote", "vrest"])
async def test_an_error_is_told_once(server, chart, strategy):
    server.script = error(503, "The GPU fell over.")
    with pytest.raises(NoAnswerError) as raised:
        await solve(chart, "How many?", model=server.agent(retries=0), strategy=strategy)
    assert str(raised.value).count("The GPU fell over") == 1


async def test_a_dead_proxy_is_named(server, chart, monkeypatch):
    with Server() as proxy:
        proxy.stop()
        for name, value in {"http_proxy": proxy.root, "no_proxy": "", "NO_PROXY": ""}.items():
            monkeypatch.setenv(name, value)
        async with Solver(model=server.agent(retries=0), strategy="direct") as solver:
            with pytest.raises(NoAnswerError, match="Check the proxy in HTTP_PROXY"):
                await solver.solve(chart, "How many?")


async def solve_over_https(chart, protocol, tls=None):
    loop = asyncio.get_running_loop()
    async with await loop.create_server(protocol, "127.0.0.1", 0, ssl=tls) as listener:
        url = f"https://127.0.0.1:{listener.sockets[0].getsockname()[1]}/v1"
        await solve(chart, "?", model=Agent(model="compatible:x", base_url=url), strategy="direct")


async def test_https_to_a_plain_server_is_named(chart):
    class Plain(asyncio.Protocol):
        def connection_made(self, transport):
            transport.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    with pytest.raises(NoAnswerError, match="does not speak TLS"):
        await solve_over_https(chart, Plain)


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
async def test_a_bad_certificate_is_named(chart, tmp_path):
    pem = tmp_path / "self-signed.pem"
    key = ["-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost"]
    files = ["-keyout", pem, "-out", pem]
    subprocess.run(["openssl", "req", "-x509", *key, *files], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)

    with pytest.raises(NoAnswerError, match="certificate is not trusted") as raised:
        await solve_over_https(chart, asyncio.Protocol, tls)
    assert raised.value.usage.requests == 1
