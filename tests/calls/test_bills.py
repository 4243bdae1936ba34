"""Every request that was sent is paid for, whatever became of it."""

import asyncio
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asynctree import (
    Agent,
    Budget,
    Completion,
    NoAnswerError,
    Price,
    ProviderError,
    Question,
    Reply,
    Solver,
    solve,
)
from asynctree.strategies import Vote, VReST
from asynctree.testing import FakeProvider
from tests.support.charts import bar_chart
from tests.support.server import RESET, Say, Server, error, in_turn, verdict

PRICE = Price(input=2, output=10)
CAPS = {"requests": 30, "tokens": 25_000, "usd": 0.2}


class Billing:
    """A server that does the work, and bills it, before anything goes wrong."""

    def __init__(self, seed):
        self.luck = random.Random(seed)
        self.tokens = self.usd = 0

    async def __call__(self, seen):
        fate = self.luck.choice([*["reply"] * 5, "hang", error(500), error(504), RESET, error(429)])
        if fate == error(429):
            return fate
        say = verdict(0.8) if seen.is_verdict else Say(output_tokens=seen.max_tokens)
        say.input_tokens = 360 * len(seen.images) + len(seen.text) // 4
        self.tokens += say.input_tokens + seen.n * say.output_tokens
        self.usd += PRICE.of(say.input_tokens, seen.n * say.output_tokens)
        await asyncio.sleep(60 if fate == "hang" else self.luck.random() / 100)
        return say if fate == "reply" else fate


@pytest.mark.parametrize("limit", CAPS)
@pytest.mark.parametrize("whose", ["total", "own"])
@settings(max_examples=10)
@given(seed=st.integers(0, 999), part=st.floats(0.2, 1))
def test_what_the_server_generated_never_passes_a_cap(chart, limit, whose, seed, part):
    luck, model = random.Random(seed), Billing(seed)
    cap = {limit: type(CAPS[limit])(part * CAPS[limit])}
    strategy = luck.choice(["cot", Vote(samples=3), Vote(samples=30), VReST(rollouts=2, width=2)])

    def question():  # equal ones merge, and a deadline aborts what is out
        limits = {"seconds": luck.choice([0.05, 0.1, 60]), **(cap if whose == "own" else {})}
        return Question(chart, f"Bar {luck.randrange(2)}?", {"budget": Budget(**limits)})

    async def play(server):
        agent = server.agent(luck.choice(["vllm", "compatible"]), price=PRICE, timeout=0.08)
        total = Budget(**cap) if whose == "total" else None
        async with Solver(model=agent, strategy=strategy) as solver:
            batch = solver.solve_many([question() for _ in range(3)], total=total)
            return [outcome.usage async for _, outcome in batch]

    with Server(model) as server:
        usages = asyncio.run(play(server))

    generated = {"requests": server.count, "tokens": model.tokens, "usd": model.usd}[limit]
    reported = [
        {"requests": one.requests, "tokens": one.input_tokens + one.output_tokens, "usd": one.cost}
        for one in usages
    ]
    amounts = [one[limit] for one in reported]
    assert generated <= sum(amounts) + 1e-9
    assert (sum if whose == "total" else max)(amounts) <= cap[limit] + 1e-9


@pytest.mark.parametrize(
    ("fault", "billed"), [(error(504), True), (RESET, True), (error(429), False)]
)
async def test_a_bill_that_never_came_is_shown_as_estimated(chart, fault, billed):
    with Server(in_turn(fault, Say())) as server:
        usage = (await solve(chart, "?", model=server.agent(price=PRICE), strategy="cot")).usage
    assert (usage.requests, usage.output_tokens) == (2, 5 + 1024 * billed)
    assert usage.cost == pytest.approx(PRICE.of(usage.input_tokens, usage.output_tokens))
    if billed:
        assert (usage.estimated.requests, usage.estimated.output_tokens) == (1, 1024)
        assert usage.cost - usage.estimated.cost == pytest.approx(PRICE.of(300, 5))
    else:
        assert usage.estimated is None


async def test_a_server_that_is_down_costs_no_tokens(chart):
    with Server() as server, pytest.raises(NoAnswerError) as raised:
        server.stop()
        await solve(chart, "?", model=server.agent(price=PRICE, retries=1), strategy="cot")
    assert (raised.value.usage.input_tokens, raised.value.usage.cost) == (0, 0)


async def test_a_failure_that_states_its_tokens_is_charged_those(chart):
    model = FakeProvider(ProviderError("the reply is empty", tokens=(700, 3)))
    with pytest.raises(NoAnswerError) as raised:
        await solve(chart, "?", model=model, strategy="cot")
    usage = raised.value.usage
    assert (usage.input_tokens, usage.output_tokens, usage.estimated) == (700, 3, None)


class DearRoute:
    """It charges three times the listed price, and says so."""

    usd = 0

    async def complete(self, request):
        cost = 3 * PRICE.of(400, request.max_tokens)
        self.usd += cost
        return Reply([Completion("<answer>42</answer>")], 400, request.max_tokens, cost=cost)


@pytest.mark.parametrize("cap", [0.01, 0.06, 0.1])
async def test_a_services_own_figure_is_charged_reserved_and_replayed(chart, tmp_path, cap):
    route = DearRoute()
    setup = {"model": Agent(model=route, price=PRICE), "strategy": "vote"}
    setup["budget"] = Budget(usd=cap)
    usage = (await solve(chart, "?", cache=tmp_path, **setup)).usage
    replayed = await solve(chart, "?", cache={"dir": tmp_path, "mode": "replay"}, **setup)
    assert usage.cost == pytest.approx(route.usd) and route.usd <= cap
    assert replayed.usage.full.cost == pytest.approx(route.usd)


async def test_a_route_suffix_has_its_models_price(chart, monkeypatch):
    monkeypatch.setenv("OPENROUTER_API_KEY", "test-key")
    with Server() as server:
        agents = [server.agent("openrouter", f"openai/gpt-4o{end}") for end in ("", ":nitro")]
        plain, nitro = [await solve(chart, "?", model=one, strategy="direct") for one in agents]
    assert nitro.usage.cost == plain.usage.cost > 0


class CountsPatches:
    def __init__(self, most=10**9):
        self.most, self.tokens = most, 0

    async def complete(self, request):
        patches = sum(one.size[0] * one.size[1] // 28**2 for one in request.pictures)
        input = min(patches, self.most) + len(request.text) // 4
        self.tokens += input + 5
        return Reply([Completion("<answer>42</answer>")], input, 5)


@pytest.fixture(scope="module")
def poster():
    return bar_chart(size=(4000, 3000))


@pytest.mark.parametrize("budget", [Budget(tokens=6000), Budget(usd=0.013)], ids=["tokens", "usd"])
async def test_an_image_that_passes_the_budget_is_shrunk(poster, budget):
    model = CountsPatches()
    result = await solve(poster, "?", model=Agent(model=model, price=PRICE), budget=budget)
    assert result.answer == "42" and model.tokens <= 6500
    assert "the images were shrunk to fit the budget" in result.notes


async def test_a_service_that_scales_images_down_gets_its_whole_budget(poster):
    model = CountsPatches(most=1600)
    result = await solve(poster, "?", model=model, strategy="vote", budget=Budget(tokens=20_000))
    assert (result.votes, result.stop_reason) == ({"42": 10}, "finished")


@pytest.mark.parametrize("budget", [Budget(requests=6), Budget(usd=0.015)], ids=["requests", "usd"])
async def test_recording_again_does_not_spend_the_budget_again(chart, tmp_path, budget):
    with Server() as server:
        agent = server.agent("compatible", price=PRICE, profile={"n": 1})
        setup = {"model": agent, "strategy": Vote(samples=40), "cache": tmp_path, "budget": budget}
        first, *later = [await solve(chart, "?", **setup) for _ in range(3)]
    assert first.stop_reason in budget.model_fields_set
    assert [(one.votes, one.usage.requests) for one in later] == [(first.votes, 0)] * 2


async def test_a_budget_that_an_outage_used_up_is_tried_again(chart, tmp_path):
    with Server(in_turn(error(500), error(500), Say())) as server:
        setup = {"model": server.agent(), "cache": tmp_path, "budget": Budget(requests=2)}
        with pytest.raises(NoAnswerError, match="`requests` ran out"):
            await solve(chart, "?", strategy="cot", **setup)
        assert (await solve(chart, "?", strategy="cot", **setup)).answer == "42"


async def test_every_timeout_is_charged(chart):
    async def hang(_):
        await asyncio.sleep(60)

    with Server(hang) as server, pytest.raises(NoAnswerError) as raised:
        await solve(chart, "?", model=server.agent(timeout=0.05), strategy="cot")
    usage = raised.value.usage
    assert usage.estimated.requests == usage.requests > 1


async def test_waiting_for_a_server_to_load_costs_no_tokens(chart):
    with Server(in_turn(*[error(503, "Loading model")] * 4, Say())) as server:
        budget = Budget(tokens=2000)
        result = await solve(chart, "?", model=server.agent(), strategy="cot", budget=budget)
    assert (result.answer, result.usage.estimated) == ("42", None)
