"""The searches on the simulator. Run it again to resume.

    python -m benchmarks.simulated round-trips
    python -m benchmarks.simulated parallel --questions 500
    python -m benchmarks.simulated stragglers --questions 45
    python -m benchmarks.simulated auto --questions 1000
    python -m benchmarks.simulated searches --questions 500

Strategies were tuned on questions numbered from a million. These are numbered from 0.
"""

import argparse
import asyncio
import json
import math
import random
import time
from pathlib import Path
from statistics import fmean, stdev

from asynctree import Agent, Solver
from asynctree._settings import digest
from asynctree.search import Branch, propose, score, tally
from asynctree.strategies import Auto, BestOfN, CoT, Pheromone, Vote, VReST
from tests.support.virtual_time import VirtualLoop

from .simulator import VERIFIERS, World, question

CHART = Path(__file__).parents[1] / "cookbook/chart.png"


async def play(args, world, strategy):
    """The rights and the mean tokens, kept on disk."""
    file = args.out / f"{digest(repr(world), repr(strategy), args.questions)}.json"
    if not file.exists():
        rows = [await world.solve(strategy, number) for number in range(args.questions)]
        file.write_text(json.dumps([[right for right, _ in rows], fmean(t for _, t in rows)]))
    return json.loads(file.read_text())


def table(*columns):
    row(*columns)
    print("|---" * len(columns) + "|")


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def cell(rights, tokens):
    return f"{100 * fmean(rights):.1f}%, {tokens / 1000:.1f}k"


def difference(ours, theirs):
    gains = [100 * (a - b) for a, b in zip(ours, theirs, strict=True)]
    return f"{fmean(gains):+.1f} ± {1.96 * stdev(gains) / math.sqrt(len(gains)):.1f}"


async def round_trips(args, latency=0.2):
    """Through the whole call stack. A call's depth is one more than any that preceded it."""
    table("Calls at once", "Calls", "Serial round trips", "Seconds")
    for concurrency in (64, 1):
        model = _Timed(World().provider(lambda: latency))
        solver = Solver(model=Agent(model=model, max_concurrency=concurrency), strategy="vrest")
        started = time.perf_counter()
        result = await solver.solve(CHART, question(0))
        row(concurrency, result.usage.requests, model.depth, f"{time.perf_counter() - started:.2f}")


class _Timed:
    def __init__(self, model):
        self.depth, self._model = 0, model

    async def complete(self, request):
        depth = self.depth + 1
        reply = await self._model.complete(request)
        self.depth = max(self.depth, depth)
        return reply


class InRounds(VReST):
    """The same descents without `fork`: each round waits for the slowest call of all of them."""

    async def _descend(self, node, rollouts, run):
        ends, expanded = [node] * rollouts, set()
        while True:
            for here in {end.id: end for end in ends}.values():
                self._advance(run, here, ends)
            leaves = {e.id: e for e in ends if e.answer is None and e.id not in expanded}
            if not leaves:
                return ends
            expanded |= leaves.keys()
            branches = [Branch(leaf, run.team.agents[0], self.width) for leaf in leaves.values()]
            await propose(run, branches, self.style, self.depth)
            await self._score(run, [c for leaf in leaves.values() for c in run.tree.children(leaf)])

    def _advance(self, run, node, ends):
        places = [index for index, end in enumerate(ends) if end is node]
        if places and (children := run.tree.children(node)):
            for place, pick in zip(places, self._select(children, len(places)), strict=True):
                ends[place] = children[pick]
            for child in children:
                self._advance(run, child, ends)


def shape(tree, node):
    """A tree without its ids."""
    children = [shape(tree, child) for child in tree.children(node)]
    return node.text, node.count, node.reward, node.value, node.visits, children


class _Delayed:
    """A step takes 2 s and a verdict 0.5 s, times log-normal noise. Some take 10 s more."""

    def __init__(self, sigma, slow):
        self._model, self._sigma, self._slow = World().provider(), sigma, slow

    async def complete(self, request):
        luck = random.Random(f"latency {request.seed}")
        seconds = (0.5 if request.logprobs else 2) * luck.lognormvariate(0, self._sigma)
        await asyncio.sleep(seconds + 10 * (luck.random() < self._slow))
        return await self._model.complete(request)


async def stragglers(args):
    """Through the whole call stack, on a clock that jumps to the next reply."""
    table("Latency", "In rounds", "Forked", "Time saved", "Equal trees")
    cases = {"Constant": (0, 0), "Log-normal": (0.5, 0), "And 2% take 10 s more": (0.5, 0.02)}
    clock = asyncio.get_running_loop().time
    for name, latency in cases.items():
        seconds, equal = [0, 0], 0
        solver = Solver(model=_Delayed(*latency))
        for number in range(args.questions):
            shapes = []
            for side, strategy in enumerate([InRounds(), VReST()]):
                started = clock()
                tree = (await solver.solve(CHART, question(number), strategy=strategy)).tree
                seconds[side] += (clock() - started) / args.questions
                shapes.append(shape(tree, tree.root))
            equal += shapes[0] == shapes[1]
        times = [f"{one:.1f} s" for one in seconds]
        row(name, *times, f"{1 - seconds[1] / seconds[0]:.0%}", f"{equal} of {args.questions}")


async def parallel(args):
    table("Verifier", "`parallel = 1`", "`parallel = 5`", "Difference")
    for verifier in VERIFIERS:
        one, five = [await play(args, World(verifier=verifier), VReST(parallel=n)) for n in (1, 5)]
        row(verifier, cell(*one), cell(*five), difference(five[0], one[0]))


class WithoutComparing(Auto):
    async def _compare(self, run, ballots):
        return []


class HandsOver(Auto):
    async def _compare(self, run, ballots):
        found = await run.delegate(VReST(rollouts=3, width=3))
        return [found.winner] if found else []


class WeightedVote(Vote):
    """Each chain's vote is the judge's Yes for it."""

    async def search(self, run):
        await super().search(run)
        await score(run, run.tree.answered())
        return tally(run, [(end, end.count * end.reward) for end in run.tree.answered()])


async def auto(args):
    """The stages that follow the first attempts."""
    setups = {
        "`auto`": (Auto(), False),
        "Without the comparison": (WithoutComparing(), False),
        "With a tree search in its place": (HandsOver(), False),
        "With a separate judge": (Auto(), True),
        "The same at high effort": (Auto(effort="high"), True),
        "A weighted vote of 12": (WeightedVote(samples=12), True),
    }
    table("Strategy", *(f"{verifier} verifier" for verifier in VERIFIERS))
    for name, (strategy, judged) in setups.items():
        worlds = [World(verifier=one, separate_judge=judged) for one in VERIFIERS]
        row(name, *[cell(*await play(args, world, strategy)) for world in worlds])


async def searches(args):
    strategies = {
        "`cot`": CoT(),
        "`vote`": Vote(),
        "`best-of-n`": BestOfN(),
        "`auto`": Auto(),
        "`vrest`": VReST(),
        "`pheromone`": Pheromone(),
        "`pheromone`, α = 0": Pheromone(alpha=0),
    }
    table("Strategy", *(f"{verifier} verifier" for verifier in VERIFIERS))
    for name, strategy in strategies.items():
        row(name, *[cell(*await play(args, World(verifier=one), strategy)) for one in VERIFIERS])
    print()
    table("α", "Share of iterations through the most visited first step")
    for alpha in (1, 0):
        solver = Solver(model=World().provider(), strategy=Pheromone(alpha=alpha))
        trees = [(await solver.solve(CHART, question(number))).tree for number in range(200)]
        top = [max(n.visits for n in tree.children(tree.root)) / tree.root.visits for tree in trees]
        row(alpha, f"{fmean(top):.0%}")


def main():
    parts = {"round-trips": round_trips, "parallel": parallel, "auto": auto, "searches": searches}
    parts["stragglers"] = stragglers
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--questions", type=int, default=500)
    parser.add_argument("--out", type=Path, default=Path("runs/simulated"))
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    with asyncio.Runner(loop_factory=VirtualLoop if args.part == "stragglers" else None) as runner:
        runner.run(parts[args.part](args))


if __name__ == "__main__":
    main()
