"""A budget is never exceeded, and even a small one buys an answer."""

import asyncio
import time

import pytest

from asynctree import Budget, ConfigError, NoAnswerError, Price, Question, Solver, solve
from asynctree.strategies import Vote
from tests.support.server import Say, Server, error, flaky, verdict

PRICE = Price(input=2, output=10)


class Wordy:
    """A model that reasons in steps without end, and keeps its own account of what it gave."""

    def __init__(self, image_tokens=300):
        self.image_tokens = image_tokens
        self.samples = self.tokens = self.usd = 0

    def __call__(self, seen):
        say = verdict(0.8) if seen.is_verdict else Say(output_tokens=min(seen.max_tokens, 60))
        if "Write step" in seen.text and not seen.is_verdict:
            bars = (f"{seen.number}x{index}" for index in range(seen.n))
            say.text = [f"Sub-question 1: How tall is bar {bar}?\nAnswer 1: {bar}" for bar in bars]
        say.input_tokens = self.image_tokens + len(seen.text) // 4
        self.samples += seen.n
        self.tokens += say.input_tokens + seen.n * say.output_tokens
        self.usd += PRICE.of(say.input_tokens, seen.n * say.output_tokens)
        return say


@pytest.fixture
def model():
    return Wordy()


@pytest.fixture
def server(model):
    with Server(model) as server:
        yield server


@pytest.mark.parametrize("service", ["vllm", "ollama"], ids=["with n", "without n"])
@pytest.mark.parametrize("strategy", ["vrest", "pheromone", Vote(samples=100)], ids=str)
@pytest.mark.parametrize(
    ("limit", "cap"),
    [
        ("samples", 1),
        ("samples", 23),
        ("requests", 1),
        ("requests", 17),
        ("tokens", 600),
        ("tokens", 6000),
        ("usd", 0.002),
        ("usd", 0.02),
    ],
)
async def test_a_cap_holds_and_an_answer_comes(server, model, chart, service, strategy, limit, cap):
    agent = server.agent(service, price=PRICE, profile={"n": 5} if service == "vllm" else {})
    async with Solver(model=agent, strategy=strategy) as solver:
        result = await solver.solve(chart, "How many?", budget=Budget(**{limit: cap}))
    usage = result.usage
    assert (result.answer, result.stop_reason) == ("42", limit)
    assert cap / 3 < {**vars(model), "requests": server.count}[limit] <= cap
    assert (usage.requests, usage.input_tokens + usage.output_tokens) == (
        server.count,
        model.tokens,
    )
    assert usage.cost == pytest.approx(model.usd)


@pytest.mark.parametrize("cap", [1, 2, 3, 5, 8, 13, 21, 34])
async def test_retries_count_against_the_request_budget(server, model, chart, cap):
    server.script = flaky(0.4, model, seed=cap)
    async with Solver(model=server.agent("ollama"), strategy=Vote(samples=40)) as solver:
        try:
            usage = (await solver.solve(chart, "How many?", budget=Budget(requests=cap))).usage
        except NoAnswerError as failure:
            usage = failure.usage
    assert usage.requests == server.count == cap


@pytest.mark.parametrize("budget", [Budget(tokens=9000), Budget(usd=0.02)], ids=["tokens", "usd"])
async def test_a_model_that_counts_images_dearly_is_found_out(server, model, chart, budget):
    model.image_tokens = 2500
    agent = server.agent("ollama", price=PRICE)
    await solve(chart, "How many?", model=agent, strategy=Vote(samples=16), budget=budget)
    assert model.tokens <= 9000
    assert model.usd <= 0.02


async def test_what_an_image_costs_is_remembered_between_questions(server, model, chart):
    model.image_tokens = 25_000
    async with Solver(model=server.agent(price=PRICE), strategy="direct") as solver:
        await solver.solve(chart, "How many?")
        with pytest.raises(NoAnswerError, match="`usd` ran out"):
            await solver.solve(chart, "And now?", budget=Budget(usd=0.01))
    assert server.count == 1


async def test_a_budget_too_small_for_one_call_sends_nothing(server, chart):
    with pytest.raises(NoAnswerError, match="`tokens` ran out") as raised:
        await solve(chart, "How many?", model=server.agent(), budget=Budget(tokens=50))
    assert (server.count, raised.value.stop_reason) == (0, "tokens")


async def test_a_small_budget_buys_a_thinking_model_one_whole_reply(server, chart):
    def thinker(seen):
        if seen.max_tokens < 2000:
            return Say("", thinking="Hmm", finish="length", output_tokens=seen.max_tokens)
        return Say(thinking="Hmm", output_tokens=2000)

    server.script = thinker
    agent = server.agent("vllm", price=PRICE, profile={"thinking": True})
    result = await solve(chart, "How many?", model=agent, strategy="vote", budget=Budget(usd=0.03))
    assert (result.answer, result.stop_reason) == ("42", "usd")
    assert result.usage.cost <= 0.03


@pytest.mark.parametrize("stall", ["hang", "backoff"])
async def test_a_deadline_returns_what_has_arrived(server, model, chart, stall):
    async def script(seen):
        if seen.number < 5:  # a warm-up, the short call and three votes
            return model(seen)
        await asyncio.sleep(60 if stall == "hang" else 0)
        return error(429, headers={"retry-after": "50"})

    server.script = script
    async with Solver(model=server.agent("ollama")) as solver:
        await solver.solve(chart, "Warm?", strategy="direct")
        started = time.monotonic()
        result = await solver.solve(chart, "How many?", strategy="vote", budget=Budget(seconds=0.6))
        assert 0.6 <= time.monotonic() - started < 10
        assert server.becomes(lambda: server.active == 0)
    assert (result.votes, result.stop_reason) == ({"42": 3}, "seconds")
    assert result.usage.requests == server.count - 1


async def test_dollars_need_a_price(server, chart):
    with pytest.raises(ConfigError, match="needs a price"):
        await solve(chart, "How many?", model=server.agent("vllm"), budget=Budget(usd=1))
    assert server.count == 0


async def test_prices_come_from_the_list_or_are_unknown(server, chart, monkeypatch):
    from genai_prices import Usage, calc_price

    monkeypatch.setenv("OPENAI_API_KEY", "test-key")
    server.script = Say(input_tokens=2000, cached_tokens=1024, output_tokens=50)
    listed, unlisted = [
        await solve(chart, "How many?", model=server.agent("openai", name), strategy="cot")
        for name in ("gpt-6-luna", "unheard-of")
    ]
    used = Usage(input_tokens=2000, cache_read_tokens=1024, output_tokens=50)
    expected = calc_price(used, "gpt-6-luna", provider_id="openai").total_price
    assert listed.usage.cost == pytest.approx(float(expected))
    assert unlisted.usage.cost is None


@pytest.mark.parametrize(
    ("limit", "cap"), [("requests", 30), ("samples", 30), ("tokens", 9000), ("usd", 0.05)]
)
async def test_a_total_holds_over_questions_at_once(server, model, chart, limit, cap):
    questions = (Question(chart, f"Number {number}?") for number in range(200))
    async with Solver(
        model=server.agent("ollama", price=PRICE), strategy=Vote(samples=4)
    ) as solver:
        outcomes = [one async for one in solver.solve_many(questions, total=Budget(**{limit: cap}))]
    assert cap / 2 < {**vars(model), "requests": server.count}[limit] <= cap
    assert len(outcomes) < 40


async def test_a_length_in_extra_body_is_what_is_reserved(server, chart):
    server.script = lambda seen: Say(output_tokens=seen.max_tokens)
    agent = server.agent("ollama", extra_body={"max_tokens": 4000})
    result = await solve(
        chart, "How many?", model=agent, strategy="vote", budget=Budget(tokens=9900)
    )
    assert (result.answer, result.stop_reason) == ("42", "tokens")
    assert result.usage.input_tokens + result.usage.output_tokens <= 9900
