"""Profiles, learning what a server cannot do, prompt caches, and adapters of your own."""

import asyncio
import io
import os
import random
import runpy
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image

from asynctree import Agent, Completion, ConfigError, NoAnswerError, Reply, Solver, solve
from asynctree.strategies import Vote
from tests.support.charts import bar_chart
from tests.support.server import Raw, Say, Server, error, helpful, in_turn


@pytest.fixture
def server(monkeypatch):
    for service in ("OPENAI", "AZURE_OPENAI", "ANTHROPIC", "GEMINI", "OPENROUTER"):
        monkeypatch.setenv(f"{service}_API_KEY", "test-key")
    with Server() as server:
        yield server


def has(field):
    return lambda seen: field in seen.body


def prefilled(seen):
    return seen.body["messages"][-1]["role"] == "assistant"


def unsupported(field):
    message = f"Unsupported parameter: '{field}' is not supported with this model."
    return error(400, message, param=field, code="unsupported_parameter")


def gemini(message):
    return Raw(400, [{"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}])


def not_permitted(field):
    problem = {"type": "extra_forbidden", "loc": ["body", field], "msg": "Extra inputs"}
    return Raw(422, {"detail": [problem]})


OPENAI_FIELDS = ["n", "stop", "temperature", "top_p", "seed", "logprobs", "max_completion_tokens"]
REFUSALS = {
    **{f"openai {name}": ("openai:new", has(name), unsupported(name)) for name in OPENAI_FIELDS},
    "openai n above a cap": (
        "openai:new",
        lambda seen: seen.n > 2,
        error(400, "Invalid 'n': integer above maximum value. Expected a value <= 2, but got 5."),
    ),
    "openai logprobs as a 403": (
        "openai:new",
        has("logprobs"),
        error(403, "You are not allowed to request logprobs from this model"),
    ),
    "openai effort": (
        "openai:gpt-7",
        has("reasoning_effort"),
        error(
            400, "Unsupported value: 'reasoning_effort' does not support 'none' with this model."
        ),
    ),
    "openai thinks unannounced": (
        "openai:new",
        lambda seen: seen.max_tokens < 2000,
        error(
            400, "Could not finish the message because max_tokens or model output limit was hit."
        ),
    ),
    "openai as compatible": (
        "compatible:new",
        has("max_tokens"),
        error(
            400,
            "Unsupported parameter: 'max_tokens' is not supported with this model. "
            "Use 'max_completion_tokens' instead.",
        ),
    ),
    "openai one token": (
        "compatible:new",
        lambda seen: seen.max_tokens < 16,
        error(400, "Invalid 'max_output_tokens': integer below minimum value. Expected >= 16."),
    ),
    "azure logprobs cap": (
        "compatible:new",
        lambda seen: seen.body.get("top_logprobs", 0) > 5,
        error(400, "Invalid value for 'top_logprobs': must be less than or equal to 5."),
    ),
    "azure breakpoints": (
        "azure:gpt-6-luna",
        has("prompt_cache_options"),
        error(400, "Unrecognized request argument supplied: prompt_cache_options"),
    ),
    "anthropic prefill": (
        "anthropic:claude-opus-4-5",
        prefilled,
        error(400, "This model does not support assistant message prefill."),
    ),
    "anthropic thinking": (
        "anthropic:claude-new",
        has("thinking"),
        error(400, '"thinking.type.disabled" is not supported for this model.'),
    ),
    "anthropic length": (
        "anthropic:claude-new",
        lambda seen: seen.max_tokens > 4096,
        error(400, "max_tokens: 8704 > 4096, which is the maximum allowed number of output tokens"),
    ),
    "vllm logprobs cap": (
        "vllm:new",
        lambda seen: seen.body.get("top_logprobs", 0) > 10,
        error(400, "Requested sample logprobs of 20, which is greater than max allowed: 10"),
    ),
    "vllm mistral template": (
        "vllm:new",
        has("chat_template_kwargs"),
        error(400, "chat_template is not supported for Mistral tokenizers."),
    ),
    "vllm prefill": (
        "vllm:new",
        prefilled,
        error(400, "continue_final_message is set but the final message does not appear."),
    ),
    "llama.cpp slots": (
        "compatible:new",
        lambda seen: seen.n > 2,
        error(400, "n_cmpl cannot be greater than the number of slots, please increase -np"),
    ),
    "old llama.cpp n": (
        "compatible:new",
        has("n"),
        error(500, "Only one completion choice is allowed", type="server_error"),
    ),
    "llama.cpp prefill": (
        "llamacpp:new",
        prefilled,
        error(500, "Assistant response prefill is incompatible with enable_thinking."),
    ),
    "ollama thinking": (
        "ollama:new",
        has("reasoning_effort"),
        error(400, '"new" does not support thinking'),
    ),
    "gemini seed": (
        "compatible:new",
        has("seed"),
        gemini('Invalid JSON payload received. Unknown name "seed": Cannot find field.'),
    ),
    "gemini logprobs": ("compatible:new", has("logprobs"), gemini("Logprobs is not enabled.")),
    "gemini n": ("compatible:new", has("n"), gemini("Only one candidate can be specified.")),
    "openrouter routing": (
        "openrouter:new",
        has("provider"),
        error(404, "No endpoints found that can handle the requested parameters.", code=404),
    ),
    "groq n": ("compatible:new", has("n"), error(400, "'n' : number must be at most 1")),
    "fastapi stop": ("compatible:new", has("stop"), not_permitted("stop")),
    "not both": (
        "compatible:new",
        has("top_p"),
        error(400, "`temperature` and `top_p` cannot both be specified for this model."),
    ),
}


@pytest.fixture(scope="module")
def large():
    """Large enough for a prompt cache."""
    return bar_chart(size=(1200, 800))


@pytest.mark.parametrize(("model", "offends", "refusal"), REFUSALS.values(), ids=REFUSALS)
async def test_a_refused_feature_is_dropped_and_remembered(server, large, model, offends, refusal):
    server.script = lambda seen: refusal if offends(seen) else helpful(seen)
    async with Solver(model=server.agent(*model.split(":")), strategy="vrest") as solver:
        first = await solver.solve(large, "How many in 2022?")
        learning = server.count
        second = await solver.solve(large, "And in 2021?")
    assert (first.answer, first.notes, second.notes) == ("42", [], [])
    assert first.steps[-1].reward == pytest.approx(0.9)
    assert any(map(offends, server.requests[:learning]))
    assert not any(map(offends, server.requests[learning:]))
    assert all(len(seen.images) == 1 for seen in server.requests)


async def test_a_cap_keeps_the_feature(server, chart):
    _, offends, refusal = REFUSALS["vllm logprobs cap"]
    server.script = lambda seen: refusal if offends(seen) else helpful(seen)
    result = await solve(chart, "How many?", model=server.agent("vllm"), strategy="vrest")
    assert result.steps[-1].method == "logprobs"
    assert server.requests[-1].body["top_logprobs"] == 10


async def test_a_server_that_refuses_everything_optional_still_answers(server, chart):
    def script(seen):
        extra = sorted(seen.body.keys() - {"model", "messages", "max_completion_tokens"})
        return unsupported(extra[0]) if extra else helpful(seen)

    server.script = script
    result = await solve(chart, "How many?", model=server.agent("vllm"), strategy="vrest")
    assert (result.answer, result.notes) == ("42", [])


async def test_an_error_that_only_mentions_features_teaches_nothing(server, chart):
    server.script = error(400, "Bad input in {'n': 4, 'temperature': 0.7, 'seed': 1}")
    async with Solver(model=server.agent("vllm"), strategy=Vote(samples=4)) as solver:
        with pytest.raises(NoAnswerError, match="Bad input"):
            await solver.solve(chart, "How many?")
        server.script = helpful
        await solver.solve(chart, "How many?")
    assert {"n", "temperature", "seed"} <= server.requests[-1].body.keys()


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "Invalid content type. image_url is only supported by certain models."),
        error(400, "Qwen/Qwen3-8B is not a multimodal model"),
        error(400, "At most 0 image(s) may be provided in one prompt."),
        error(500, "image input is not supported - hint: you may need to provide the mmproj"),
        error(500, "this model is missing data required for image input"),
        error(404, "No endpoints found that support image input"),
    ],
)
async def test_the_image_is_never_dropped(server, chart, refusal):
    server.script = lambda seen: refusal if seen.images else Say()
    with pytest.raises(NoAnswerError, match="Choose a model that accepts images"):
        await solve(chart, "How many?", model=server.agent(), strategy="vrest")
    assert server.count == 1


async def test_an_image_shrinks_to_a_limit_that_the_server_names(server, large):
    def width(seen):
        return Image.open(io.BytesIO(seen.images[0])).width

    refusal = error(400, "At least one of the image dimensions exceed max allowed size: 600 pixels")
    server.script = lambda seen: refusal if width(seen) > 600 else Say()
    await solve(large, "How many?", model=server.agent("anthropic"), strategy="direct")
    assert list(map(width, server.requests)) == [1200, 600]


async def test_an_image_shrinks_for_a_proxy_that_limits_the_body(server):
    noise = Image.frombytes("RGB", (400, 400), random.Random(0).randbytes(480_000))
    refusal = Raw(413, b"<html><h1>413 Request Entity Too Large</h1></html>")
    server.script = lambda seen: refusal if len(seen.raw) > 400_000 else Say()
    result = await solve(noise, "How many?", model=server.agent(), strategy="direct")
    assert (result.answer, server.count) == ("42", 2)


async def test_an_ignored_n_is_made_up_for_and_remembered(server, chart):
    server.script = ["The answer is 42."]
    async with Solver(model=server.agent(), strategy=Vote(samples=3)) as solver:
        result = await solver.solve(chart, "How many?")
        await solver.solve(chart, "How many then?")
    assert result.votes == {"42": 3}
    assert (result.usage.input_tokens, result.usage.output_tokens) == (900, 15)
    assert [seen.n for seen in server.requests] == [3, 1, 1, 1, 1, 1]
    assert len({seen.body["seed"] for seen in server.requests}) == 6


async def test_one_short_batch_does_not_lower_n(server, chart):
    server.script = in_turn(Say(), Say(["The answer is 42."]), Say())
    async with Solver(model=server.agent(), strategy=Vote(samples=4)) as solver:
        for question in "ABC":
            await solver.solve(chart, question)
    assert [seen.n for seen in server.requests] == [4, 4, 3, 4]


async def test_an_ignored_length_field_is_swapped(server, chart):
    server.script = lambda seen: Say(output_tokens=5 if "max_tokens" in seen.body else 5000)
    async with Solver(model=server.agent("openai"), strategy="direct") as solver:
        for question in "AB":
            await solver.solve(chart, question)
    assert list(map(has("max_tokens"), server.requests)) == [False, True]


@pytest.mark.parametrize(
    "starved",
    [Say("", thinking="Hmm"), Say("<think>Let me look at"), Say("")],
    ids=["apart", "in tags", "hidden"],
)
async def test_a_model_that_turns_out_to_think_gets_room(server, chart, starved):
    server.script = lambda s: (
        helpful(s) if s.max_tokens > 4000 else replace(starved, finish="length")
    )
    async with Solver(model=server.agent("vllm"), strategy="vrest") as solver:
        result = await solver.solve(chart, "How many?")
    assert (result.answer, result.notes) == ("42", [])
    assert [seen.max_tokens > 4000 for seen in server.requests[:2]] == [False, True]
    assert not any(has("stop")(seen) or prefilled(seen) for seen in server.requests[1:])


async def test_a_reply_cut_off_after_a_space_is_not_taken_for_thinking(server, chart):
    server.script = lambda seen: Say(" ", finish="length") if seen.max_tokens == 1 else Say()
    async with Solver(model=server.agent("vllm"), strategy="direct") as solver:
        await solver.solve(chart, "A", strategy={"name": "direct", "max_tokens": 1})
        await solver.solve(chart, "B")
    assert [seen.max_tokens for seen in server.requests] == [1, 2, 256]


@pytest.mark.parametrize(
    ("model", "step", "verdict"),
    [
        (
            "openai:gpt-6-luna",
            "max_completion_tokens seed",
            "max_completion_tokens seed temperature top_p logprobs top_logprobs reasoning_effort",
        ),
        ("openai:gpt-6.3-astra", "max_completion_tokens seed", "max_completion_tokens seed"),
        ("anthropic:claude-sonnet-5-5", "max_tokens", "max_tokens thinking"),
        (
            "anthropic:claude-haiku-4-5",
            "max_tokens stop_sequences temperature",
            "max_tokens temperature",
        ),
        ("gemini:gemini-3", "max_tokens temperature top_p", "max_tokens temperature top_p"),
    ],
)
async def test_a_known_model_is_sent_only_what_it_takes(server, chart, model, step, verdict):
    await solve(chart, "How many?", model=server.agent(*model.split(":")), strategy="vrest")
    for seen in server.requests:
        fields = seen.body.keys() - {"model", "messages"}
        assert fields == {*(verdict if seen.is_verdict else step).split()}


async def test_config_overrides_the_profile(server, chart):
    agent = server.agent("vllm", profile={"n": 3, "sampling": ["temperature"]})
    await solve(chart, "How many?", model=agent, strategy=Vote(samples=6))
    assert [seen.n for seen in server.requests] == [3, 3]
    assert not server.requests[0].body.keys() & {"seed", "top_p"}


async def test_vllm_continues_a_prefill_and_gets_no_greedy_batch(server, chart):
    await solve(chart, "How many?", model=server.agent("vllm"), strategy="vrest")
    body = server.requests[0].body
    assert (body["continue_final_message"], body["add_generation_prompt"]) == (True, False)
    await solve(chart, "Q", model=server.agent("vllm"), strategy=Vote(samples=2, temperature=0))
    assert [seen.n for seen in server.requests[-2:]] == [1, 1]


class PromptCache:
    """A marked prefix can be read only once a request that wrote it has been answered."""

    def __init__(self, mark):
        self.mark = mark
        self.stored = set()
        self.writes = 0

    async def __call__(self, seen):
        last = max(index for index, part in enumerate(seen.parts) if self.mark in part)
        prefix = str(seen.parts[: last + 1])
        hit = prefix in self.stored
        self.writes += not hit
        await asyncio.sleep(0.02)
        self.stored.add(prefix)
        tokens = {"cached_tokens" if hit else "written_tokens": 1300}
        return replace(helpful(seen), input_tokens=1400, **tokens)


@pytest.mark.parametrize(
    ("model", "mark"),
    [
        ("anthropic:claude-sonnet-5-5", "cache_control"),
        ("openai:gpt-6-luna", "prompt_cache_breakpoint"),
    ],
)
async def test_one_call_fills_the_prompt_cache_ahead_of_a_fan_out(server, large, model, mark):
    server.script = cache = PromptCache(mark)
    async with Solver(model=server.agent(*model.split(":")), strategy="vrest") as solver:
        for asked, question in enumerate(["How many in 2022?", "And in 2021?"], 1):
            usage = (await solver.solve(large, question)).usage
            assert cache.writes == asked
            assert usage.cached_input_tokens == 1300 * (usage.requests - 1)
    assert server.peak > 1
    assert all(
        [mark in part for part in s.parts[:3]] == [True, True, False] for s in server.requests
    )


async def test_nothing_is_marked_where_a_cache_would_not_pay(server, chart, large):
    agent = server.agent("anthropic", "claude-sonnet-5")
    await solve(large, "Asked once", model=agent, strategy="direct")
    await solve(chart, "Too short to cache", model=agent, strategy="vote")
    assert not any(b"cache_control" in seen.raw for seen in server.requests)


async def test_llama_cpp_gets_one_call_at_a_time_for_each_image(server):
    server.latency = 0.03
    charts = [bar_chart(title=title, size=(200, 150)) for title in "AB"]
    async with Solver(model=server.agent("llamacpp"), strategy=Vote(samples=4)) as solver:
        await asyncio.gather(*(solver.solve(one, "How many?") for one in charts))
    assert server.peak == 2


@pytest.mark.parametrize(
    ("service", "variable", "suffix", "path"),
    [
        ("openai", "OPENAI_BASE_URL", "/v1", "/v1/chat/completions"),
        ("anthropic", "ANTHROPIC_BASE_URL", "/", "/v1/messages"),
        ("azure", "AZURE_OPENAI_ENDPOINT", "/", "/openai/v1/chat/completions"),
        ("azure", "AZURE_OPENAI_ENDPOINT", "/openai/v1/", "/openai/v1/chat/completions"),
    ],
)
async def test_a_services_own_variable_names_its_endpoint(
    server, chart, monkeypatch, service, variable, suffix, path
):
    monkeypatch.setenv(variable, server.root + suffix)
    await solve(chart, "How many?", model=f"{service}:test", strategy="direct")
    assert server.requests[0].path == path


async def test_openai_gets_its_own_settings_and_a_rotated_key(server, chart, monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "org-7")
    async with Solver(model=server.agent("openai"), strategy="direct") as solver:
        await solver.solve(chart, "How many?")
        monkeypatch.setenv("OPENAI_API_KEY", "new-key")
        await solver.solve(chart, "How many?")
    headers = server.requests[1].headers
    assert (headers["openai-organization"], headers["authorization"]) == ("org-7", "Bearer new-key")


async def test_a_login_and_a_query_in_the_url_are_sent(server, chart):
    url = server.url.replace("//", "//me:p%40ss@") + "?api-version=preview"
    await solve(chart, "How many?", model=server.agent(base_url=url), strategy="direct")
    assert server.requests[0].path == "/v1/chat/completions?api-version=preview"
    assert server.requests[0].headers["authorization"] == "Basic bWU6cEBzcw=="


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "vlm:x"}, "Did you mean vllm"),
        ({"model": "gpt-6-luna"}, "provider:name"),
        ({"model": "compatible:x"}, "needs a `base_url`"),
        ({"model": "vllm:x", "base_url": "gpu1:8000"}, "must start with http"),
        ({"model": "vllm:x", "base_url": "http://me:hush/word@gpu1"}, "must start with http"),
        ({"model": "vllm:x", "headers": {"X-Key": "hush\nword"}}, "no header may"),
        ({"model": "vllm:x", "api_key_env": "sk-hush-word"}, "api_key_env"),
        ({"model": "vllm:x", "extra_body": {"stream": True}}, "cannot set"),
        ({"model": "vllm:x", "extra_body": {"tags": {1}}}, "JSON"),
        ({"model": "vllm:x", "profile": {"logprob": 5}}, "did you mean `logprobs`"),
    ],
)
def test_a_bad_setting_is_explained_without_quoting_it(settings, message):
    with pytest.raises(ConfigError, match=message) as raised:
        Solver(model=Agent(**settings))
    assert "hush" not in str(raised.value)


async def test_an_adapter_is_one_method(chart):
    class Mine:
        async def complete(self, request):
            return Reply([Completion(f"{request.pictures[0].size[0]}")])

    result = await solve(chart, "How wide?", model=Mine(), strategy=Vote(samples=3))
    assert result.votes == {"640": 3}
    assert result.usage.input_tokens > 0
    assert result.usage.cost is None


def test_the_cookbooks_adapter(server, capsys, monkeypatch):
    done = {"message": {"content": "The answer is 2021."}, "done_reason": "stop", "eval_count": 6}
    server.script = in_turn(Raw(503, {"error": "server busy"}), Raw(200, done))
    monkeypatch.setattr(sys, "argv", ["", server.root, "llava"])
    runpy.run_path(Path(__file__).parents[2] / "cookbook/own_provider.py", run_name="__main__")
    assert capsys.readouterr().out == "'2021', from 3 samples in 4 requests\n"
    assert all(seen.body["messages"][0]["images"] for seen in server.requests)


def test_an_adapter_is_found_by_entry_point(tmp_path, chart):
    (tmp_path / "acme.py").write_text(
        "from asynctree import Completion, Reply\n"
        "class Acme:\n"
        "    def __init__(self, agent): self.agent = agent\n"
        "    async def complete(self, request): return Reply([Completion(self.agent.model_name)])\n"
    )
    (info := tmp_path / "acme-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: acme\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[asynctree.providers]\nacme = acme:Acme\n")
    app = (
        "import asyncio, sys, asynctree\n"
        "work = asynctree.solve(sys.stdin.buffer, 'Q', model='acme:Roadrunner', strategy='cot')\n"
        "print(asyncio.run(work).answer, 'openai' in sys.modules)"
    )
    paths = os.pathsep.join([str(tmp_path), *sys.path])
    env = {**os.environ, "PYTHONPATH": paths}
    printed = subprocess.check_output([sys.executable, "-c", app], input=chart, env=env)
    assert printed.split() == [b"Roadrunner", b"False"]
