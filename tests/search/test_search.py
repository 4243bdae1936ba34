"""What holds for every search, on a simulated reasoner and verifier."""

import asyncio
import json
import random
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asynctree import Agent, Budget, NoAnswerError, ProviderError, Solver
from asynctree.strategies import BY_NAME, CoT, Pheromone, Strategy, Vote, VReST
from benchmarks.simulator import World, question
from tests.support.charts import bar_chart

IMAGE = bar_chart()


class Nested(Strategy):
    """Forks, delegates inside the branches, and forks again inside those."""

    name = "nested"

    def max_samples(self, agents):
        return 1000

    async def search(self, run):
        async def cascade(agents, branch):
            cheap = await branch.delegate(Vote(samples=3), agents=agents)
            if not cheap or cheap.confidence < 0.7:
                await branch.delegate(VReST(rollouts=2, width=2))

        async def split(branch):
            await branch.fork([Vote(samples=2).search] * 2)
            await branch.fork([CoT().search] * 2, distinct=False)

        agents = run.team.agents
        await run.fork([partial(cascade, agents[:1]), split, partial(cascade, agents[1:])])
        await run.delegate(Vote(samples=6, early_stop=True, wave=2))


STRATEGIES = [
    "auto",
    "best-of-n",
    "visuothink",
    Vote(samples=12, early_stop=True),
    Nested(),
    VReST(rollouts=4, width=3, parallel=3),
    Pheromone(iterations=7, share_trails=True),
]


class Unreliable:
    """A simulated model whose replies come in any order, and whose calls may fail by chance."""

    def __init__(self, name, luck, fails=0, lives_for=10**9, hangs_after=10**9):
        self.name, self.requests = name, 0
        self._luck, self._fails = luck, fails
        self._lives_for, self._hangs_after = lives_for, hangs_after
        self._model = World("weak").provider()

    async def complete(self, request):
        self.requests += 1
        if self.requests > self._hangs_after:
            await asyncio.Event().wait()
        if self.requests > self._lives_for:
            raise ProviderError("the key was revoked", fatal=True)
        for _ in range(self._luck.randrange(12)):
            await asyncio.sleep(0)
        if self._luck.random() < self._fails:
            raise ProviderError("a bad sample")
        return await self._model.complete(request)


async def outcome(strategy, seed, concurrency, cache=None, budget=None, faults=({}, {})):
    """Everything but the usage, and the number of requests."""
    luck = random.Random(f"{seed} {concurrency}")
    models = [Unreliable(name, luck, **fault) for name, fault in zip("ab", faults, strict=True)]
    agents = [Agent(model=model, max_concurrency=concurrency) for model in models]
    solver = Solver({"seed": seed}, model=agents, strategy=strategy, cache=cache, budget=budget)
    try:
        result = await solver.solve(IMAGE, question(seed))
        fields = result.model_dump(mode="json", exclude={"usage"})
    except NoAnswerError as error:
        fields = {"error": str(error), "tree": repr(error.tree), "stop_reason": error.stop_reason}
    return fields, sum(model.requests for model in models)


MISHAPS = {
    "nothing": ({}, ({}, {})),
    "failed samples": ({}, ({"fails": 0.2}, {"fails": 0.2})),
    "a dropped agent": ({}, ({"lives_for": 1}, {})),
    "a deadline": ({"seconds": 0.15}, ({"hangs_after": 4}, {"hangs_after": 0})),
    "a request cap": ({"requests": 2}, ({}, {})),
}
concurrency = st.sampled_from([1, 2, 5, 64])


@pytest.mark.parametrize("mishap", MISHAPS)
@settings(max_examples=15)
@given(st.sampled_from(STRATEGIES), st.integers(0, 99), concurrency, concurrency)
def test_a_recording_replays_to_an_equal_result(tmp_path_factory, mishap, strategy, seed, a, b):
    budget, faults = MISHAPS[mishap]
    folder = tmp_path_factory.mktemp("cache")
    replay = {"dir": folder, "mode": "replay"}

    recorded, _ = asyncio.run(outcome(strategy, seed, a, folder, Budget(**budget), faults))
    replayed, requests = asyncio.run(outcome(strategy, seed, b, replay, Budget(**budget)))

    assert (replayed, requests) == (recorded, 0)
    if budget:
        assert recorded["stop_reason"] == next(iter(budget))


@settings(max_examples=40)
@given(
    st.integers(0, 99),
    concurrency,
    concurrency,
    st.builds(Budget, samples=st.integers(1, 60))
    | st.builds(Budget, tokens=st.integers(1000, 30_000))
    | st.builds(Budget, requests=st.integers(1, 60))
    | st.just(Budget(seconds=0.1)),
    st.integers(0, 40),
)
def test_nested_branches_replay_wherever_a_limit_strikes(tmp_path_factory, seed, a, b, budget, at):
    faults = ({"fails": 0.1, "hangs_after": at if budget.seconds else 10**9}, {"lives_for": at})
    folder = tmp_path_factory.mktemp("cache")

    recorded, _ = asyncio.run(outcome(Nested(), seed, a, folder, budget, faults))
    replayed = asyncio.run(outcome(Nested(), seed, b, {"dir": folder, "mode": "replay"}, budget))

    assert replayed == (recorded, 0)


@pytest.mark.parametrize("hash_seed", ["1", "2"])
def test_recordings_replay_under_another_hash_seed(tmp_path, monkeypatch, hash_seed):
    recorded = asyncio.run(every_mishap(tmp_path, "record"))
    code = (
        "import asyncio, json, sys; from tests.search.test_search import every_mishap\n"
        "print(json.dumps(asyncio.run(every_mishap(sys.argv[1], 'replay'))))"
    )
    monkeypatch.setenv("PYTHONHASHSEED", hash_seed)

    out = subprocess.check_output(
        [sys.executable, "-c", code, tmp_path], cwd=Path(__file__).parents[2]
    )

    assert json.loads(out) == [[fields, 0] for fields, _ in recorded]
    assert all(text in str(recorded) for text in ("was dropped", "a sample failed", "'seconds'"))


async def every_mishap(folder, mode):
    cache = {"dir": folder, "mode": mode}
    return [
        await outcome(strategy, seed, 3, cache, Budget(**budget), faults)
        for seed, (budget, faults) in enumerate(MISHAPS.values())
        for strategy in STRATEGIES[-3:]
    ]


async def test_recording_again_retries_what_failed(tmp_path):
    flaky, _ = await outcome(Vote(), 0, 4, tmp_path, faults=MISHAPS["failed samples"][1])
    mended, requests = await outcome(Vote(), 0, 4, tmp_path)
    replayed, _ = await outcome(Vote(), 0, 4, {"dir": tmp_path, "mode": "replay"})

    assert 0 < requests == 10 - sum(flaky["votes"].values())
    assert replayed == mended != flaky


@settings(max_examples=30)
@given(
    st.sampled_from(STRATEGIES),
    st.integers(0, 99),
    st.just(Budget())
    | st.builds(Budget, samples=st.integers(1, 60))
    | st.builds(Budget, tokens=st.integers(1000, 30_000)),
)
def test_concurrency_changes_only_the_speed(strategy, seed, budget):
    one, many = (asyncio.run(outcome(strategy, seed, n, budget=budget)) for n in (1, 64))

    assert one == many
    assert one[1] <= (budget.samples or 10**9)
    assert "answer" in one[0]


@settings(max_examples=30)
@given(st.sampled_from(list(BY_NAME)), st.integers(0, 99))
def test_every_tree_is_sound(name, seed):
    solver = Solver(model=World("weak").provider(), strategy=name)

    result = asyncio.run(solver.solve(IMAGE, question(seed)))

    tree = result.tree
    for node in tree.nodes[1:]:
        parent = tree.nodes[node.parent]
        assert node.id in parent.children and node.depth == parent.depth + 1 <= 10
        assert parent.answer is None and node.agent
        assert node.reward is None or 0 <= node.reward <= 1
    assert result.steps == tree.chain(result.steps[-1])
    assert result.steps[-1].answer == result.answer
    assert 0 <= result.confidence < 1
    assert result.usage.samples <= solver.config.strategy.max_samples(1)


@pytest.mark.parametrize("name", ["vrest", "pheromone", "auto"])
async def test_a_search_beats_one_chain(name):
    async def accuracy(strategy):
        return sum([(await World().solve(strategy, number))[0] for number in range(150)]) / 150

    assert await accuracy(BY_NAME[name]()) > await accuracy(CoT()) + 0.08
