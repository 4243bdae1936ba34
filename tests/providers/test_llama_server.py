"""llama-server, through both its APIs, with a real and very small vision model."""

import pytest

from asynctree import Agent, Solver, solve
from asynctree.strategies import VisuoThink, Vote, VReST
from tests.support import zoomer
from tests.support.charts import SALES, one_bar
from tests.support.real_servers import llama_server, relay
from tests.support.server import Server

pytestmark = [pytest.mark.model, pytest.mark.real_server]

QUESTION = "Which year has the highest bar?"


@pytest.fixture(scope="module")
def url():
    with llama_server(slots=2) as url:
        yield url


async def test_vrest_pays_for_the_image_once(url, chart):
    agent = Agent(model="llamacpp:smolvlm", base_url=url)
    strategy = VReST(rollouts=2, width=3, depth=2, max_tokens=48)
    async with Solver(model=agent, strategy=strategy) as solver:
        result = await solver.solve(chart, QUESTION)
    assert not any("failed" in note for note in result.notes)
    assert any(text in result.answer for pair in SALES.items() for text in map(str, pair))
    assert all(node.method == "logprobs" and 0 < node.reward < 1 for node in result.steps)
    assert result.usage.cached_input_tokens > result.usage.input_tokens / 2


async def test_its_limit_on_n_is_learned(url, chart):
    agent = Agent(model="compatible:smolvlm", base_url=url, profile={"per_image": 1})
    async with Solver(model=agent, strategy=Vote(samples=3, max_tokens=48)) as solver:
        result = await solver.solve(chart, QUESTION)
    assert (result.usage.samples, result.usage.requests) == (3, 4)


async def test_a_search_runs_on_its_messages_api_with_no_key(url):
    agent = Agent(
        model="anthropic:smolvlm",
        base_url=url.removesuffix("/v1"),
        profile={"per_image": 1, "max_reply_tokens": 32},
        extra_body={"min_p": 0.1},
    )
    strategy = VReST(rollouts=2, width=3, depth=2, max_tokens=32)
    async with Solver(model=agent, strategy=strategy) as solver:
        result = await solver.solve(one_bar(), "What is the value of the bar?")
    assert result.answer == "58"
    assert not any("failed" in note or "dropped" in note for note in result.notes)
    assert {node.method for node in result.steps} == {"stated"}


@pytest.mark.parametrize(
    ("service", "responses"),
    [("llamacpp", "never"), ("compatible", "always"), ("anthropic", "never")],
)
async def test_native_tool_requests_pass_on_each_api(url, service, responses):
    """The model is too small to call a tool, so its first reply is replaced by a call."""
    call = ("crop", '{"box": [0, 0, 100, 50]}')

    async def script(seen):
        real = await relay(url, seen)
        assert real.status == 200, real.body
        return real if seen.number else zoomer.reply(seen, "", [call])

    profile = {"native_tools": True, "responses": responses, "resolution": 512}
    with Server(script) as proxy:
        agent = proxy.agent(service, "smolvlm", profile=profile)
        strategy = VisuoThink(rollouts=False, steps=2, max_tokens=48)
        result = await solve(
            one_bar(), "What is the value of the bar?", model=agent, strategy=strategy
        )

    assert result.answer == "58"
    assert all("tools" in seen.body for seen in proxy.requests[:2])
    assert b"call_0_0" in proxy.requests[1].raw and len(zoomer.images(proxy.requests[1])) == 2
