"""Spans for a question, its requests and its tools."""

import asyncio
import json
import subprocess
import sys
from base64 import b64encode
from contextlib import suppress
from types import SimpleNamespace

import httpx2
import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes

from asynctree import Agent, Budget, NoAnswerError, Price, Question, Solver, solve, solve_sync
from asynctree._serving.app import Policy, create_app
from asynctree.strategies import VisuoThink, Vote
from asynctree.testing import FakeProvider
from tests.support import clients, load
from tests.support.server import Say, Server, error, flaky, helpful, in_turn
from tests.support.serving import user

PRICE = Price(input=2, output=10)
CALCULATE = '{"tool": "calculate", "expression": "1234 + 4321"}'


class Spans(InMemorySpanExporter):
    def of(self, operation):
        return [one for one in self.get_finished_spans() if one.name.split()[0] == operation]

    def add_up_to(self, usage, trace_id=None):
        """As a backend would, over all spans."""
        spans = [
            one for one in self.get_finished_spans() if trace_id in (None, one.context.trace_id)
        ]
        for name in ("input_tokens", "output_tokens", "cost"):
            total = sum(one.attributes.get(f"gen_ai.usage.{name}", 0) for one in spans)
            assert total == pytest.approx(getattr(usage, name) or 0)
        assert sum(one.name.startswith("chat") for one in spans) == usage.requests

    def __str__(self):
        return "".join(one.to_json() for one in self.get_finished_spans())


@pytest.fixture
def spans(monkeypatch):
    """The API lets a provider be set only once, so this one is put in place by hand."""
    provider, spans = TracerProvider(shutdown_on_exit=False), Spans()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)
    monkeypatch.delenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", raising=False)
    return spans


@pytest.fixture
def server():
    with Server() as server:
        yield server


def reasoner(seen):
    if seen.is_verdict or not seen.body.get("stop"):
        return helpful(seen)
    return [
        load.reasoner(SimpleNamespace(text=seen.text, stop=True, seed=i)) for i in range(seen.n)
    ]


@pytest.mark.parametrize("failures", [0, 0.3])
async def test_a_vrest_search_is_one_trace_whose_tokens_add_up(spans, server, chart, failures):
    server.script = flaky(failures, reasoner)
    with trace.get_tracer("app").start_as_current_span("caller") as caller:
        result = await solve(chart, "How many?", model=server.agent(price=PRICE), strategy="vrest")
        assert trace.get_current_span() is caller
    (question,) = spans.of("invoke_agent")
    assert (question.name, question.parent) == ("invoke_agent vrest", caller.get_span_context())
    assert {one.parent.span_id for one in spans.of("chat")} == {question.context.span_id}
    assert len(spans.of("chat")) == server.count > 20
    assert bool(result.usage.estimated) == bool(failures)
    spans.add_up_to(result.usage, question.context.trace_id)
    assert question.attributes["asynctree.usage.input_tokens"] == result.usage.input_tokens
    assert question.attributes["asynctree.confidence"] == result.confidence


async def test_a_request_is_described_by_the_conventions(spans, server, chart):
    server.script = in_turn(error(429), Say(cached_tokens=100, written_tokens=50))
    agent = server.agent("azure", api_key="made-up", price=PRICE)
    await solve(chart, "How many?", model=agent, strategy=Vote(samples=2))
    refused, answered = spans.of("chat")
    assert (refused.status.is_ok, refused.attributes["error.type"]) == (False, "429")
    assert "gen_ai.usage.input_tokens" not in refused.attributes
    assert (answered.name, answered.kind) == ("chat test", trace.SpanKind.CLIENT)
    expected = {
        "gen_ai.provider.name": "azure.ai.openai",
        "gen_ai.request.model": "test",
        "gen_ai.request.choice.count": 2,
        "gen_ai.response.finish_reasons": ("stop", "stop"),
        "gen_ai.usage.cache_read.input_tokens": 100,
        "gen_ai.usage.cache_creation.input_tokens": 50,
        "server.port": server.port,
    }
    assert expected.items() <= dict(answered.attributes).items()


@pytest.mark.parametrize("name", ["anthropic", "bedrock", "vertex"])
async def test_a_clients_own_span_does_not_count_tokens_twice(spans, server, chart, name):
    async with getattr(clients, name)(server.root) as client:
        agent = Agent(model="anthropic:test", client=client)
        result = await solve(chart, "How many?", model=agent, strategy="direct")
    spans.add_up_to(result.usage)
    vendor = {"bedrock": "aws.bedrock", "vertex": "gcp.vertex_ai"}.get(name, name)
    assert spans.of("chat")[0].attributes["gen_ai.provider.name"] == vendor


async def test_a_merged_request_is_in_the_trace_that_pays(spans, server, chart):
    server.latency = 0.3
    async with Solver(model=server.agent(), strategy="direct") as solver:
        results = await asyncio.gather(*(solver.solve(chart, "How many?") for _ in "ab"))
    assert server.count == 1
    questions = {one.attributes["asynctree.usage.cached"]: one for one in spans.of("invoke_agent")}
    for result in results:
        spans.add_up_to(result.usage, questions[result.usage.cached].context.trace_id)


async def test_a_cached_question_has_no_request(spans, server, chart, tmp_path):
    for _ in range(2):
        spans.clear()
        result = await solve(chart, "How?", model=server.agent(), strategy="vote", cache=tmp_path)
        spans.add_up_to(result.usage)
    assert [one.name for one in spans.get_finished_spans()] == ["invoke_agent vote"]


def test_copies_of_slow_requests_and_what_they_abort_add_up(spans):
    solver = load.solver([load.Model(slow=0.02)], Vote(samples=10), price=PRICE)
    results, _ = load.simulate(load.batch(solver, load.pictures(2), 20, 1))
    for result, question in zip(results, spans.of("invoke_agent"), strict=True):
        spans.add_up_to(result.usage, question.context.trace_id)
    marks = {name for one in spans.of("chat") for name in one.attributes}
    assert {"asynctree.copy", "asynctree.aborted", "asynctree.estimated"} <= marks
    assert {one.parent.span_id for one in spans.of("chat")} == {
        one.context.span_id for one in spans.of("invoke_agent")
    }


async def test_a_question_with_no_answer_still_has_its_totals(spans, server, chart):
    server.latency = 60
    async with Solver(model=server.agent(), strategy="direct") as solver:
        with pytest.raises(NoAnswerError) as raised:
            await solver.solve(chart, "How many?", budget=Budget(seconds=2))
    spans.add_up_to(raised.value.usage)
    found = spans.of("invoke_agent")[0].attributes
    assert (found["error.type"], found["asynctree.stop_reason"]) == ("NoAnswerError", "seconds")


async def test_batches_and_streams_keep_their_callers_span(spans, chart):
    solver = Solver(model=FakeProvider("42"), strategy="direct")
    with trace.get_tracer("app").start_as_current_span("caller") as caller:
        async for _ in solver.solve_many(Question(chart, f"Bar {i}?") for i in range(3)):
            assert trace.get_current_span() is caller
        async for _ in solver.stream(chart, "How many?"):
            assert trace.get_current_span() is caller
    questions = spans.of("invoke_agent")
    assert [one.parent for one in questions] == [caller.get_span_context()] * 4
    assert {one.parent.span_id for one in spans.of("chat")} == {
        one.context.span_id for one in questions
    }


def test_sync_code_keeps_its_callers_span(spans, chart):
    with trace.get_tracer("app").start_as_current_span("caller") as caller:
        solve_sync(chart, "How many?", model=FakeProvider("42"), strategy="direct")
    assert spans.of("invoke_agent")[0].parent == caller.get_span_context()


async def use_a_tool_and_fail(server, chart):
    agent = server.agent(api_key="tenant-secret", headers={"X-Token": "token-93"})
    server.script = in_turn(CALCULATE, "The answer is plum.")
    strategy = VisuoThink(tools=["calculate"], width=1)
    await solve(chart, "Which fruit?", model=agent, strategy=strategy)
    server.script = lambda seen: error(400, f"No to {seen.text} {seen.headers} {seen.raw}")
    with suppress(NoAnswerError):
        await solve(chart, "Which fruit?", model=agent, strategy="direct")


async def test_no_prompt_reply_image_or_key_is_in_a_span(spans, server, chart):
    await use_a_tool_and_fail(server, chart)
    (tool,) = spans.of("execute_tool")
    assert tool.attributes["gen_ai.tool.name"] == "calculate"
    assert tool.parent == spans.of("invoke_agent")[0].context
    assert spans.of("chat")[-1].attributes["error.type"] == "400"
    for text in ("fruit", "plum", "1234 +", "tenant-", "token-93", b64encode(chart).decode()[:20]):
        assert text not in str(spans)


async def test_text_is_there_if_asked_for(spans, server, chart, monkeypatch):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
    await use_a_tool_and_fail(server, chart)
    first, tool = spans.of("chat")[0].attributes, spans.of("execute_tool")[0].attributes
    assert "Which fruit?" in first["gen_ai.input.messages"]
    assert json.loads(first["gen_ai.output.messages"])[0]["parts"][0]["content"] == CALCULATE
    assert "5555" in tool["gen_ai.tool.call.result"]
    assert "No to" in spans.of("chat")[-1].status.description
    for text in ("tenant-", "token-93", b64encode(chart).decode()[:20]):
        assert text not in str(spans)
    used = {name for one in spans.get_finished_spans() for name in one.attributes}
    unknown = {name for name in used if name.startswith("gen_ai.")}
    assert unknown <= {value for value in vars(gen_ai_attributes).values() if type(value) is str}


def test_an_app_that_does_not_trace_loads_no_opentelemetry(chart, tmp_path):
    (tmp_path / "chart.png").write_bytes(chart)
    code = (
        "import asyncio, sys, asynctree, asynctree.testing as t;"
        "asyncio.run(asynctree.solve('chart.png', 'How many?', model=t.FakeProvider('42')));"
        "assert 'opentelemetry' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


async def test_a_served_search_joins_its_callers_trace(spans, chart):
    app = create_app(Solver(model=FakeProvider(["42"])), Policy("", 1, 1, 2**20))
    parent = f"00-{7:032x}-{9:016x}-01"

    async with httpx2.AsyncClient(transport=httpx2.ASGITransport(app)) as client:
        body = {"model": "direct", "messages": [user("How many?", chart)]}
        url = "http://localhost/v1/chat/completions"
        await client.post(url, json=body, headers={"traceparent": parent})

    (question,) = spans.of("invoke_agent")
    assert (question.context.trace_id, question.parent.span_id) == (7, 9)
