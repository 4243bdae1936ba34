"""`solve_many` under a total, and when the user's own code fails."""

import asyncio

import pytest

from asynctree import Agent, AsyncTreeError, Budget, Price, Question, Result, Solver
from asynctree.strategies import BestOfN, Vote
from asynctree.testing import FakeProvider
from benchmarks.simulator import World, question

PRICE = Price(input=2, output=10)


def numbered(chart, count=200):
    return (Question(chart, question(number), id=number) for number in range(count))


@pytest.mark.parametrize("strategy", ["auto", "vote", "cantor", "vrest"])
@pytest.mark.parametrize(
    "total", [Budget(requests=150), Budget(tokens=80_000), Budget(usd=0.2)], ids=str
)
async def test_every_question_that_a_total_starts_gets_an_answer(chart, strategy, total):
    solver = Solver(model=Agent(model=World("weak").provider(), price=PRICE), strategy=strategy)
    questions = numbered(chart)

    outcomes = [outcome async for _, outcome in solver.solve_many(questions, total=total)]

    assert all(isinstance(outcome, Result) for outcome in outcomes)
    assert next(questions).id == len(outcomes)
    if strategy in ("vote", "cantor"):  # their questions all cost about the same
        assert {outcome.stop_reason for outcome in outcomes} == {"finished"}


async def test_an_ample_total_holds_no_question_back(chart):
    together = asyncio.Barrier(8)

    async def reply(request):
        await asyncio.wait_for(together.wait(), 20)
        return "42"

    solver = Solver(model=FakeProvider(reply), strategy="direct")
    batch = solver.solve_many(numbered(chart, 8), total=Budget(requests=100))

    assert [outcome.answer async for _, outcome in batch] == ["42"] * 8


async def test_a_batch_replays_to_where_its_total_ended_it(chart, tmp_path):
    async def answered(mode):
        cache = {"dir": tmp_path, "mode": mode}
        solver = Solver(model=FakeProvider("42"), strategy=Vote(samples=3), cache=cache)
        batch = solver.solve_many(numbered(chart, 7), total=Budget(requests=10))
        return sorted([one.id async for one, outcome in batch if outcome.votes == {"42": 3}])

    assert await answered("record") == await answered("replay") == [0, 1, 2]
    assert await answered("record") == await answered("replay") == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize("score", [lambda: 1 / 0, lambda: 7], ids=["raises", "out of range"])
async def test_a_reward_that_fails_costs_only_its_question(chart, score):
    async def reward(task, chain):
        return score() if task.question == question(1) else 0.5

    solver = Solver(model=FakeProvider("42"), strategy=BestOfN(samples=2, reward=reward))
    outcomes = {one.id: outcome async for one, outcome in solver.solve_many(numbered(chart, 4))}

    failure = outcomes.pop(1)
    assert isinstance(failure, AsyncTreeError)
    assert isinstance(failure.__cause__, ZeroDivisionError) or "not 7" in str(failure)
    assert [one.answer for one in outcomes.values()] == ["42"] * 3
