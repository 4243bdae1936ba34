"""The entry points: solve, Solver and solve_many."""

import asyncio
import subprocess
import sys
from dataclasses import dataclass, field
from itertools import count

import pytest

import asynctree
from asynctree import (
    Agent,
    Budget,
    Completion,
    ConfigError,
    ImageError,
    Question,
    Reply,
    Result,
    Solver,
    solve,
)
from asynctree.strategies import Vote
from asynctree.testing import FakeProvider
from tests.support.server import Server


class Gauge:
    """A model that notes how many requests it holds at once."""

    def __init__(self):
        self.now = self.peak = 0
        self.model = FakeProvider(self._reply)

    async def _reply(self, request):
        self.now += 1
        self.peak = max(self.peak, self.now)
        try:
            return await asyncio.sleep(0.01, "42")
        finally:
            self.now -= 1


def test_the_public_names():
    assert " ".join(asynctree.__all__) == (
        "Agent AsyncTreeError Budget Cache Completion Config ConfigError Event Example "
        "FreeText ImageError Item "
        "LeaderEvent Message NoAnswerError Node Picture Price Profile Prompts Provider "
        "ProviderError Question ReplayMiss Reply Request Result ResultEvent ScoreEvent Solver "
        "Source StepEvent ToolEvent Tree Usage evaluate fetch_image mine_chains solve solve_sync"
    )
    assert all(getattr(asynctree, name) for name in asynctree.__all__)


def test_importing_loads_nothing_heavy():
    code = "import sys; from asynctree import Solver; import asynctree._cli; print(*sys.modules)"

    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())

    assert "asynctree._solver" in loaded
    assert not loaded & {
        "torch",
        "numpy",
        "matplotlib",
        "sympy",
        "openai",
        "anthropic",
        "PIL.Image",
    }


async def test_a_result_survives_json(chart):
    result = await solve(chart, "How many?", model=FakeProvider("42"), strategy="vrest")

    assert Result.model_validate_json(result.model_dump_json()) == result


async def test_bare_calls_with_equal_settings_share_their_limits(chart):
    gauge = Gauge()

    async def ask(question):
        agent = Agent(model=gauge.model, max_concurrency=3)
        await solve(chart, question, model=agent, strategy="vote")

    await asyncio.gather(*map(ask, "ABCD"))

    assert (gauge.peak, len(gauge.model.requests)) == (3, 40)


async def test_adapters_that_compare_equal_are_not_mixed_up(chart):
    @dataclass
    class Fixed:
        text: str = field(compare=False)

        async def complete(self, request):
            return Reply([Completion(self.text)])

    answers = [(await solve(chart, "?", model=Fixed(text))).answer for text in "12"]

    assert answers == ["1", "2"]


async def test_leaving_a_solver_does_not_close_it_under_another_task(chart):
    with Server(latency=0.2) as server:
        solver = Solver(model=server.agent(), strategy="direct")
        async with solver:
            asking = asyncio.create_task(solver.solve(chart, "How many?"))
            async with solver:
                assert await asyncio.to_thread(server.becomes, lambda: server.count)

            assert (await asking).usage.requests == 1


async def test_several_images_all_reach_the_model(chart):
    model = FakeProvider("42")

    await solve([chart, chart], "Which is taller?", model=model, strategy="direct")

    assert len(model.requests[0].pictures) == 2


@pytest.mark.parametrize("question", ["", "  ", None, "?" * 100_001], ids=range(4))
async def test_a_question_must_be_text_of_a_sane_length(chart, question):
    with pytest.raises(ConfigError, match="question"):
        await solve(chart, question, model=FakeProvider("42"))


async def test_a_misspelt_keyword_is_refused(chart):
    with pytest.raises(TypeError, match="stratgy"):
        await solve(chart, "How many?", model=FakeProvider("42"), stratgy="vote")


async def test_an_adapters_own_bug_is_raised_as_it_is(chart):
    with pytest.raises(ZeroDivisionError):
        await solve(chart, "?", model=FakeProvider(ZeroDivisionError()), budget=Budget(seconds=9))


async def test_solve_many_takes_questions_only_as_it_has_room(chart):
    gauge, numbers = Gauge(), count()
    endless = (Question(chart, f"Question {n}?", id=n) for n in numbers)
    results = Solver(model=gauge.model, strategy="direct").solve_many(endless, concurrency=4)

    answers = [(await anext(results))[1].answer for _ in range(20)]
    await results.aclose()

    assert answers == ["42"] * 20
    assert next(numbers) <= 24
    assert (gauge.peak <= 4, gauge.now) == (True, 0)


async def test_solve_many_reports_a_bad_item_and_goes_on(chart):
    async def questions():
        yield Question(b"not an image", "How many?", id="image")
        yield Question(chart, "", id="question")
        yield Question(chart, "How many?", answer_type=int, id="good")

    solver = Solver(model=FakeProvider("42"))
    outcomes = {item.id: outcome async for item, outcome in solver.solve_many(questions())}

    assert isinstance(outcomes["image"], ImageError)
    assert isinstance(outcomes["question"], ConfigError)
    assert outcomes["good"].value == 42


async def test_solve_many_stops_at_its_total_budget(chart):
    model = FakeProvider("42")
    endless = (Question(chart, f"Question {n}?") for n in count())
    solver = Solver(model=model, strategy=Vote(samples=3))

    outcomes = [one async for one in solver.solve_many(endless, total=Budget(requests=50))]

    assert len(model.requests) == sum(outcome.usage.requests for _, outcome in outcomes) == 48
