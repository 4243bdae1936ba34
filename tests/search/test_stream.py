import asyncio
from contextlib import aclosing

import pytest

from asynctree import (
    ImageError,
    LeaderEvent,
    NoAnswerError,
    ResultEvent,
    ScoreEvent,
    Solver,
    StepEvent,
    ToolEvent,
)
from asynctree.search import Run
from asynctree.strategies import Direct, Vote, VReST
from asynctree.testing import FakeProvider

QUESTION = "Which year sold most?"
SMALL_TREE = VReST(rollouts=2, width=2, depth=3)
ONE_BY_ONE = Vote(samples=9, early_stop=True, wave=1)


def stepwise(request):
    if "step 1 only" in request.text:
        return f"How tall is bar {request.seed}?\nAnswer 1: 58"
    return "Now we can answer the question.\nAnswer 2: The answer is 2021."


class Stalling:
    """Answers once, and then waits to be cancelled."""

    def __init__(self):
        self.model = FakeProvider(self.reply)
        self.waiting = asyncio.Event()
        self.cancelled = asyncio.Event()

    async def reply(self, request):
        if len(self.model.requests) == 1:
            return "The answer is 2021."
        self.waiting.set()
        try:
            await asyncio.Future()
        finally:
            self.cancelled.set()


def of(kind, events):
    return [event for event in events if isinstance(event, kind)]


async def test_events_tell_the_whole_search_and_end_with_its_result(chart):
    solver = Solver(model=FakeProvider(stepwise), strategy=SMALL_TREE)
    events = [event async for event in solver.stream(chart, QUESTION, answer_type=int)]

    result = events[-1].result
    assert of(ResultEvent, events) == events[-1:]
    assert result.tree == (await solver.solve(chart, QUESTION, answer_type=int)).tree
    assert result.value == 2021
    nodes = result.tree.nodes[1:]
    assert [event.node.id for event in of(StepEvent, events)] == [node.id for node in nodes]
    assert {e.node.id: e.node.reward for e in of(ScoreEvent, events)} == {
        node.id: node.reward for node in nodes
    }
    leader = of(LeaderEvent, events)[-1]
    assert (leader.answer, leader.confidence) == (result.answer, result.confidence)
    requests = [event.usage.requests for event in events]
    assert requests == sorted(requests)
    assert requests[0] < requests[-1] == result.usage.requests


async def test_an_event_keeps_its_node_as_it_stood(chart):
    solver = Solver(model=FakeProvider(stepwise), strategy=SMALL_TREE)
    first, *_, last = [event async for event in solver.stream(chart, QUESTION)]
    assert (first.node.reward, first.node.children) == (None, [])
    assert last.result.tree.nodes[first.node.id].children


async def test_a_tool_event_carries_the_picture(chart):
    class Look(Direct):
        async def search(self, run: Run):
            await super().search(run)
            run.observed(run.tree.nodes[1], "a closer look", run.task.pictures[0])

    solver = Solver(model=FakeProvider("2021"), strategy=Look())
    (event,) = of(ToolEvent, [event async for event in solver.stream(chart, QUESTION)])
    assert event.node.observation == "a closer look"
    assert event.picture.key == event.node.image


async def test_a_listener_hears_what_the_stream_yields(chart):
    heard, solver = [], Solver(model=FakeProvider("2021"), strategy="vote")
    assert [event async for event in solver.stream(chart, QUESTION, on_event=heard.append)] == heard


async def test_breaking_out_of_the_loop_cancels_the_requests(chart):
    stalling = Stalling()
    async for _ in Solver(model=stalling.model, strategy=ONE_BY_ONE).stream(chart, QUESTION):
        await stalling.waiting.wait()
        break
    await asyncio.wait_for(stalling.cancelled.wait(), 30)
    assert len(stalling.model.requests) == 2


async def test_closing_the_stream_waits_until_nothing_is_left(chart):
    stalling, before = Stalling(), asyncio.all_tasks()
    solver = Solver(model=stalling.model, strategy=ONE_BY_ONE)
    async with aclosing(solver.stream(chart, QUESTION)) as events:
        await anext(events)
        await stalling.waiting.wait()
    assert stalling.cancelled.is_set()
    assert asyncio.all_tasks() == before


async def test_cancelling_the_consumer_cancels_the_requests(chart):
    stalling = Stalling()

    async def consume():
        async for _ in Solver(model=stalling.model, strategy=ONE_BY_ONE).stream(chart, QUESTION):
            pass

    consumer = asyncio.create_task(consume())
    await stalling.waiting.wait()
    consumer.cancel()
    with pytest.raises(asyncio.CancelledError):
        await consumer
    assert stalling.cancelled.is_set()


async def test_stop_ends_the_stream_with_the_best_so_far(chart):
    stalling, stop = Stalling(), asyncio.Event()
    solver = Solver(model=stalling.model, strategy=ONE_BY_ONE)
    async for event in solver.stream(chart, QUESTION, stop=stop):
        if isinstance(event, LeaderEvent):
            await stalling.waiting.wait()
            stop.set()
    assert (event.result.answer, event.result.stop_reason) == ("2021", "stopped")
    assert stalling.cancelled.is_set()


async def test_errors_are_raised_from_the_loop(chart):
    solver = Solver(model=FakeProvider("I cannot help with that."), strategy="cot")
    with pytest.raises(NoAnswerError):
        _ = [event async for event in solver.stream(chart, QUESTION)]
    with pytest.raises(ImageError):
        await anext(solver.stream(b"no image", QUESTION))
