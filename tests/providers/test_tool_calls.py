"""Tool calls on the wire: native or as text, in each family's convention."""

import json

import pytest
from PIL import Image

from asynctree import Cache, NoAnswerError, solve
from asynctree.strategies import VisuoThink, Vote
from asynctree.tools import Observation
from tests.support import zoomer as z
from tests.support.server import Say, Server, error, in_turn

SMALL = Image.new("RGB", (280, 200), "white")
SMALL.paste("red", [side // 10 for side in z.SQUARE])
ONE_CHAIN = VisuoThink(rollouts=False)
NO_PARSER = '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'
USE_RESPONSES = (
    "Function tools with reasoning_effort are not supported for gpt-5.6 in /v1/chat/completions. "
    "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
)
NOT_CHAT = "This is not a chat model and thus not supported in the v1/chat/completions endpoint."


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    for service in ("OPENAI", "AZURE_OPENAI", "ANTHROPIC", "GEMINI", "OPENROUTER"):
        monkeypatch.setenv(f"{service}_API_KEY", "test-key")


def paths(server):
    return [seen.path.rpartition("/")[2] for seen in server.requests]


@pytest.mark.parametrize(
    ("model", "script", "native", "said"),
    [
        ("anthropic:claude-sonnet-5", z.zoomer(z.pixels, 4784), True, "image 1 is 2273 by 1624"),
        ("anthropic:claude-haiku-4-5", z.zoomer(z.pixels, 1568), True, "pixels"),
        ("openrouter:anthropic/claude-sonnet-4.5", z.zoomer(z.pixels, 1568), True, "pixels"),
        ("openai:gpt-4.1", z.zoomer(z.to_999), True, "from 0 to 999"),
        ("openai:gpt-6-luna", z.zoomer(z.to_999), True, "from 0 to 999"),
        ("gemini:gemini-3-flash", z.zoomer(z.y_first), True, "[top, left, bottom, right]"),
        ("vllm:Qwen/Qwen3-VL-8B-Instruct", z.zoomer(z.thousandths), True, "from 0 to 1000"),
        ("llamacpp:Qwen2.5-VL-7B", z.zoomer(z.pixels, 4096), False, "pixels"),
        ("compatible:unknown", z.zoomer(z.percent), False, "percent"),
    ],
)
async def test_a_model_that_needs_the_crop_ends_right(model, script, native, said):
    with Server(script) as server:
        result = await solve(z.page(), "What is the label?", model=server.agent(*model.split(":")))

    assert (result.answer, result.stop_reason, result.notes) == ("8", "confident", [])
    assert result.source.box == pytest.approx(z.SQUARE, abs=2 if native else 15)
    assert {"tools" in seen.body for seen in server.requests} == {native}
    assert said.encode() in server.requests[0].raw
    assert result.usage.samples == 4


async def test_the_script_is_wrong_in_another_convention():
    with Server(z.zoomer(z.y_first)) as server:
        assert (await solve(SMALL, "Q?", model=server.agent("vllm", "qwen3"))).answer == "3"


@pytest.mark.parametrize(
    ("model", "convention", "path"),
    [
        ("anthropic:claude-sonnet-5", z.pixels, "messages"),
        ("openai:gpt-6-luna", z.to_999, "responses"),
        ("gemini:gemini-3-flash", z.y_first, "completions"),
    ],
)
async def test_thinking_goes_back_intact_even_from_a_recording(model, convention, path, tmp_path):
    zoom = z.zoomer(convention)
    with Server(lambda seen: error(400, "flagged") if seen.number == 1 else zoom(seen)) as server:
        options = {"model": server.agent(*model.split(":")), "cache": tmp_path / "calls.jsonl"}
        with pytest.raises(NoAnswerError, match="flagged"):
            await solve(SMALL, "Q?", strategy=ONE_CHAIN, **options)
        result = await solve(SMALL, "Q?", strategy=ONE_CHAIN, **options)

    assert (result.answer, paths(server)) == ("8", [path] * 3)
    last = server.requests[-1]
    assert b"signed-0" in last.raw and last.raw.count(b'"call_0_0"') == 2
    assert b"signed" not in result.model_dump_json().encode()


async def test_another_model_gets_a_turn_as_text_in_its_own_convention():
    def script(seen):
        return z.zoomer(z.pixels if seen.path.endswith("messages") else z.y_first)(seen)

    with Server(script) as server:
        team = [server.agent("anthropic", "claude-sonnet-5"), server.agent("gemini", "gemini-3")]
        result = await solve(SMALL, "Q?", model=team, strategy=VisuoThink(width=2))

    assert result.answer == "8"
    last = [seen for seen in server.requests if seen.path.endswith("completions")][-1]
    assert json.loads(last.body["messages"][1]["content"])["box"] == [100, 750, 200, 821]
    assert b"signed" not in last.raw


@pytest.mark.parametrize(
    "refusal",
    [error(400, NO_PARSER), error(500, "tools param requires --jinja flag"), error(400, "No.")],
)
async def test_a_server_that_refuses_tools_gets_text_and_the_recording_replays(refusal, tmp_path):
    zoom = z.zoomer(z.thousandths)
    with Server(lambda seen: refusal if "tools" in seen.body else zoom(seen)) as server:
        agent = server.agent("vllm", "qwen3-vl")
        live = await solve(SMALL, "Q?", model=agent, cache=tmp_path)
        replayed = await solve(SMALL, "Q?", model=agent, cache=Cache(dir=tmp_path, mode="replay"))

    assert (live.answer, live.notes, replayed.usage.requests) == ("8", [], 0)
    assert replayed.model_dump(exclude={"usage"}) == live.model_dump(exclude={"usage"})
    assert json.loads(server.requests[-1].body["messages"][1]["content"][13:])["box"][0] == 750


async def test_a_server_that_refuses_only_tool_results_gets_text():
    zoom = z.zoomer(z.thousandths)
    refusal = error(400, "Conversation roles must alternate user/assistant/user/assistant/...")
    with Server(lambda seen: refusal if b'"role":"tool"' in seen.raw else zoom(seen)) as server:
        assert (await solve(SMALL, "Q?", model=server.agent("vllm", "qwen3-vl"))).answer == "8"


@pytest.mark.parametrize(("status", "said"), [(400, USE_RESPONSES), (404, NOT_CHAT)])
async def test_a_deployment_that_needs_the_responses_api_gets_it(status, said):
    zoom = z.zoomer(z.percent)
    with Server(
        lambda s: zoom(s) if s.path.endswith("responses") else error(status, said)
    ) as server:
        agent = server.agent(
            "azure", "ours", profile={"native_tools": True}, extra_body={"reasoning_effort": "low"}
        )
        result = await solve(SMALL, "Q?", model=agent, strategy=ONE_CHAIN)

    assert (result.answer, paths(server)) == ("8", ["completions", "responses", "responses"])
    assert result.usage.cached_input_tokens == 14
    body = server.requests[-1].body
    assert (body["reasoning"], body["store"]) == ({"effort": "low"}, False)


@pytest.mark.parametrize(
    ("model", "path"), [("gpt-6-luna", "completions"), ("gpt-5.5-pro", "responses")]
)
async def test_without_tools_only_a_model_with_no_other_api_gets_responses(model, path):
    with Server(z.zoomer(z.to_999)) as server:
        result = await solve(SMALL, "Q?", model=server.agent("openai", model), strategy="direct")

    assert (result.answer, paths(server)) == ("3", [path])


async def test_a_response_that_is_cut_off_gets_more_room():
    with Server(in_turn(Say("I see", finish="length"), Say())) as server:
        agent = server.agent("openai", "gpt-5.5-pro")
        result = await solve(SMALL, "Q?", model=agent, strategy="direct")

    first, second = server.requests
    assert result.answer == "42" and second.max_tokens > first.max_tokens


async def test_a_gateway_without_the_responses_api_gets_text():
    zoom = z.zoomer(z.to_999)
    with Server(lambda s: error(404, "Not Found") if "input" in s.body else zoom(s)) as server:
        agent = server.agent("openai", "gpt-6-luna")
        result = await solve(SMALL, "Q?", model=agent, strategy=ONE_CHAIN)

    assert (result.answer, paths(server)) == ("8", ["responses", "completions", "completions"])


@pytest.mark.parametrize("model", ["anthropic:claude-sonnet-5", "openai:gpt-6-luna", "vllm:qwen3"])
async def test_calls_past_the_first_are_declined_and_the_last_reply_may_make_none(model):
    def script(seen):
        calls = [("calculate", json.dumps({"expression": f"{seen.number} + {n}"})) for n in (1, 7)]
        return z.reply(seen, "", calls) if not seen.number else z.reply(seen, z.RIGHT)

    with Server(script) as server:
        agent = server.agent(*model.split(":"))
        await solve(SMALL, "Q?", model=agent, strategy=VisuoThink(rollouts=False, steps=2))

    last = server.requests[-1]
    assert b"0 + 1 = 1" in last.raw and b"0 + 7 =" not in last.raw
    assert last.raw.count(b'"call_0_1"') == 2
    assert last.body["tool_choice"] in ("none", {"type": "none"})


@pytest.mark.parametrize(
    ("call", "feedback"),
    [
        (("crop", '{"box": [1, 2'), "no valid action"),
        (("crop", "[]"), "no valid action"),
        (("crop", '{"box": [0, 0, 9000, 9000]}'), "within the image"),
        (("crop", '{"box": [0, 0, NaN, 1e999], "image": []}'), "within the image"),
        (("shell", "{}"), "no such tool"),
    ],
)
async def test_a_bad_native_call_is_feedback(call, feedback):
    with Server(lambda s: z.reply(s, z.RIGHT) if s.number else z.reply(s, "", [call])) as server:
        await solve(SMALL, "Q?", model=server.agent("vllm", "qwen3"), strategy=ONE_CHAIN)

    assert feedback in server.requests[-1].body["messages"][-1]["content"]


async def test_own_tools_keep_their_line_and_their_arguments():
    class Ruler:
        name, usage = "ruler", '{"tool": "ruler", "box": [left, right]} measures, in percent'

        def use(self, arguments, context):
            return Observation(f"Got {arguments}.")

    replies = ['{"tool": "ruler", "box": [10, 20]}', z.RIGHT]
    with Server(lambda seen: replies[seen.number]) as server:
        strategy = VisuoThink(tools=["crop", Ruler()], rollouts=False)
        await solve(SMALL, "Q?", model=server.agent("gemini", "gemini-3"), strategy=strategy)

    last = server.requests[-1]
    assert "tools" not in last.body and Ruler.usage in last.text
    assert "Got {'box': [10, 20]}." in last.text and "[top, left, bottom, right]" in last.text


async def test_a_call_in_the_thinking_does_not_hide_the_real_one():
    call = '{"tool": "crop", "box": [0, 0, 500, 250]}'
    with Server(lambda seen: z.RIGHT if seen.number else f"<think>{call}</think>{call}") as server:
        agent = server.agent("vllm", "qwen3", profile={"native_tools": False})
        result = await solve(SMALL, "Q?", model=agent, strategy=ONE_CHAIN)

    assert result.source.box == (0, 0, 140, 50)


@pytest.mark.parametrize("model", ["vllm:qwen3-vl", "anthropic:claude-sonnet-5", "compatible:any"])
async def test_offering_tools_costs_less_than_a_third_chain(model, chart):
    def script(seen):
        """A token is four characters of JSON, or 750 pixels. A chain is 200 tokens."""
        words = len(seen.text) + len(json.dumps(seen.body.get("tools", "")))
        return Say(z.WRONG, input_tokens=words // 4 + 640 * 440 // 750, output_tokens=200)

    with Server(script) as server:
        agent = server.agent(*model.split(":"))
        auto = (await solve(chart, "Q?", model=agent)).usage
        three = (await solve(chart, "Q?", model=agent, strategy=Vote(samples=3))).usage

    assert auto.input_tokens + auto.output_tokens < three.input_tokens + three.output_tokens


async def test_a_vote_holds_no_native_turn():
    def script(seen):
        if b"Candidate 1" in seen.raw:
            return z.reply(seen, "Best: 1")
        first = len(seen.body["messages"]) == 1
        calls = [("calculate", '{"expression": "1"}')] if first else []
        return z.reply(seen, "" if first else f"<answer>{seen.number}</answer>", calls)

    with Server(script) as server:
        await solve(SMALL, "Q?", model=server.agent("anthropic", "claude-5"), strategy="visuothink")

    vote = server.requests[-1]
    assert b"Candidate 1" in vote.raw and b"tool_use" not in vote.raw
