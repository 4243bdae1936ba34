"""One strategy inside another, and branches that do not wait for each other."""

import asyncio
import inspect
from functools import partial
from itertools import count
from pathlib import Path

import pytest

import asynctree
from asynctree import Budget, ProviderError, StepEvent, solve
from asynctree.search import Ask, Call
from asynctree.strategies import CoT, Strategy, Vote, VReST
from asynctree.testing import FakeProvider


def strategy(search):
    class Own(Strategy):
        name = "own"
        answers_first = starts_short = True

        def max_samples(self, agents):
            return 100

        async def search(self, run):
            return await search(run)

    return Own()


def counting(**options):
    numbers = count()
    return FakeProvider(lambda _: f"The answer is {next(numbers)}.", **options)


async def say(prompt, run, draws=1):
    """Grow a chain of replies to this prompt."""
    node = run.tree.root
    for number in range(draws):
        ask = Ask(Call(run.task.prompt(prompt), 16), run.team.agents[0], draw=(number,))
        (drawn,) = await run.draw([ask])
        if not drawn.samples:
            break
        node = run.grow(node, "step", f"{prompt} {number}", drawn.agent)
    return run.grow(node, "chain", prompt, run.team.agents[0], answer=prompt)


async def test_each_delegate_draws_its_own_samples(chart):
    async def search(run):
        first, second = [await run.delegate(Vote(samples=n)) for n in (3, 5)]
        assert (sum(first.votes.values()), sum(second.votes.values()), run.samples) == (3, 5, 8)

    result = await solve(chart, "Which?", model=counting(), strategy=strategy(search))

    assert (len(result.votes), result.usage.requests) == (8, 8)


async def test_a_cascade_has_its_own_teams_and_stop_reasons_and_returns_a_choice(chart):
    async def search(run):
        cheap, dear = run.team.agents
        await run.delegate(Vote(early_stop=True), agents=[cheap])
        assert not run.stopped
        return await run.delegate(VReST(width=1, rollouts=1), agents=[dear])

    models = [FakeProvider("7", name="cheap"), FakeProvider("42", name="dear")]

    result = await solve(chart, "Which?", model=models, strategy=strategy(search))

    assert (result.answer, result.stop_reason) == ("42", "finished")
    assert [(node.agent, node.count) for node in result.tree.nodes[1:]] == [
        ("cheap", 4),
        ("dear", 1),
    ]
    assert result.steps == [result.tree.nodes[2]]
    assert "The answer is 42" in result.to_html()


async def test_a_delegate_whose_agent_dies_gives_none_and_the_parent_goes_on(chart):
    async def search(run):
        assert await run.delegate(Vote(), agents=run.team.agents[:1]) is None
        return await run.delegate(CoT())

    models = [FakeProvider(ProviderError("no key", fatal=True), name="dead"), FakeProvider("42")]

    result = await solve(chart, "Which?", model=models, strategy=strategy(search))

    assert (result.answer, result.notes) == ("42", ["dead was dropped: no key"])


async def test_a_limit_stops_the_parent_too(chart):
    async def search(run):
        while not run.stopped:
            await run.delegate(Vote(samples=3))

    result = await solve(
        chart, "Which?", model=counting(), strategy=strategy(search), budget=Budget(samples=7)
    )

    assert (result.usage.samples, result.stop_reason) == (7, "samples")


async def test_branches_do_not_wait_for_each_other_and_join_in_order(chart):
    quick_is_done, events = asyncio.Event(), []

    async def reply(request):
        if "slow" in request.text:
            await quick_is_done.wait()
        return "ok"

    async def quick(run):
        end = await say("quick", run, draws=3)
        quick_is_done.set()
        return end

    async def search(run):
        ends = await run.fork([partial(say, "slow"), quick])
        assert [run.tree.chain(end)[0].text for end in ends] == ["slow 0", "quick 0"]

    searching = solve(
        chart, "?", model=FakeProvider(reply), strategy=strategy(search), on_event=events.append
    )
    tree = (await asyncio.wait_for(searching, 30)).tree

    assert [node.text for node in tree.nodes[1:3]] == ["slow 0", "slow"]
    assert [node.id for node in tree.nodes] == list(range(7))
    heard = {one.node.id: one.node for one in events if isinstance(one, StepEvent)}
    assert {(n.text, n.parent and heard[n.parent].text) for n in heard.values()} == {
        (n.text, n.parent and tree.nodes[n.parent].text) for n in tree.nodes[1:]
    }


@pytest.mark.parametrize(("distinct", "requests"), [(True, 6), (False, 2)])
async def test_equal_jobs_draw_apart_unless_told_not_to(chart, distinct, requests):
    async def search(run):
        await run.fork([Vote(samples=2).search] * 3, distinct=distinct)

    result = await solve(chart, "Which?", model=counting(), strategy=strategy(search))

    assert result.usage.requests == len(result.votes) == requests


async def test_a_branch_that_runs_short_gets_what_the_others_left(chart):
    async def deep(run):
        await run.fork([partial(say, "a", draws=6), partial(say, "b", draws=1)])

    async def search(run):
        await run.fork([deep, partial(say, "c"), partial(say, "d")])

    result = await solve(
        chart, "Which?", model=counting(), strategy=strategy(search), budget=Budget(samples=9)
    )

    assert (result.usage.samples, result.stop_reason) == (9, "finished")


async def test_failures_in_one_branch_do_not_drop_an_agent_that_answers_in_another(chart):
    async def doomed(run):
        await say("bad", run)
        await say("bad again", run)

    async def search(run):
        await run.fork([doomed, partial(say, "good")])
        assert not run.stopped and not run.team.dropped

    model = FakeProvider(lambda one: ProviderError("too long") if "bad" in one.text else "ok")

    assert "too long" in (await solve(chart, "?", model=model, strategy=strategy(search))).notes[0]


async def test_two_things_at_once_on_one_run_point_to_fork(chart):
    async def search(run):
        await asyncio.gather(run.delegate(Vote()), run.delegate(Vote()))

    with pytest.raises(RuntimeError, match="use `fork`"):
        await solve(chart, "Which?", model=counting(), strategy=strategy(search))


def frames_of(coroutine):
    while frame := getattr(coroutine, "cr_frame", None):
        yield frame
        coroutine = coroutine.cr_await


@pytest.mark.parametrize("name", ["direct", "vote", "auto"])
async def test_the_way_to_the_provider_is_short_and_the_manual_names_each_stop(chart, name):
    package, stops = Path(asynctree.__file__).parent, set()

    class Tracer:
        profile = asynctree.Profile(n=16)

        async def complete(self, request):
            waiting = [
                frame for task in asyncio.all_tasks() for frame in frames_of(task.get_coro())
            ]
            for frame in [*waiting, *(one.frame for one in inspect.stack(0))]:
                file = Path(frame.f_code.co_filename)
                if file.is_relative_to(package) and file.name != "_concurrency.py":
                    stops.add((file.name, frame.f_code.co_qualname))
            return asynctree.Reply([asynctree.Completion("42")] * request.n)

    await solve(chart, "Which?", model=Tracer(), strategy=name)

    # The HTTP adapter adds two frames, in one file.
    assert 10 < len(stops) <= 14 and len({file for file, _ in stops}) <= 7
    manual = (package.parent / "docs/architecture.md").read_text("utf-8")
    assert not [stop for _, stop in stops if not stop.endswith("search") and stop not in manual]
