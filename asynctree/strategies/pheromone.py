"""Pheromone-guided MCTS: several agents grow one tree, and good rollouts leave a trail."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import ClassVar

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from .._answers.steps import same_step
from .._tree import Node
from ..search.rewards import CORRECT, Reward, score, score_with
from ..search.run import Run, Tally
from ..search.selection import PendingVisits, reinforce, running_mean, ucb, waves
from ..search.steps import Branch, finish, propose
from ..search.strategy import Stepwise, Stoppable
from ..search.voting import tally

_MIN_WIDTH = 3
_UNJUDGED = 0.5


class Pheromone(Stepwise, Stoppable):
    """Several agents grow one tree. The defaults are the paper's, except for `parallel`.

    Attributes:
        iterations: N, each with one expansion and one rollout.
        parallel: Iterations that overlap. 1 is the paper's order.
        tau0: The pheromone on a new step.
        alpha: The weight of pheromone in selection.
        beta: How much a good rollout lays.
        rho: How much evaporates on each visit.
        threshold: θ, the least reward that lays any. The paper gives no value for it, nor for `c`.
        c: The weight of exploration.
        width: Distinct children of an expanded node. By default one an agent, and at least 3.
        resamples: Further tries to fill that width when agents propose equal steps.
        share_trails: Whether equal steps on different branches share one trail.
        agent_trails: Whether each agent has a trail too, averaged with those of its steps.
        reward: Your own reward for finished chains, in place of the verifier.
    """

    name: ClassVar[str] = "pheromone"

    iterations: PositiveInt = 15
    parallel: PositiveInt = 5
    tau0: NonNegativeFloat = 1
    alpha: NonNegativeFloat = 1
    beta: NonNegativeFloat = 2
    rho: float = Field(default=0.1, ge=0, le=1)
    threshold: float = Field(default=0.5, ge=0, le=1)
    c: NonNegativeFloat = math.sqrt(2)
    width: PositiveInt | None = None
    resamples: NonNegativeInt = 1
    share_trails: bool = False
    agent_trails: bool = False
    reward: Reward | None = None

    def max_samples(self, agents: int) -> int:
        proposals = math.ceil(self.width_for(agents) / agents) * agents * (1 + self.resamples)
        # A step, perhaps its answer apart, and a verdict that may be asked again in words.
        return self.iterations * (4 * proposals + 3)

    async def search(self, run: Run) -> None:
        trails = PheromoneSearch(self, run)
        for wave in waves(self.iterations, self.parallel):
            if self.should_stop(run):
                return
            await trails.iterate(wave)

    def decide(self, run: Run) -> Tally | None:
        """Finished chains vote, each weighted by its reward."""
        return tally(run, [(end, end.count * _reward(end)) for end in run.tree.answered()])

    def width_for(self, agents: int) -> int:
        return self.width or max(agents, _MIN_WIDTH)


class PheromoneSearch:
    """Algorithm 1, with the state of one search."""

    def __init__(self, settings: Pheromone, run: Run) -> None:
        self._settings = settings
        self._run = run
        self._judged: Counter[int] = Counter()
        self._trails: dict[object, float] = {}

    async def iterate(self, wave: range) -> None:
        """Each iteration expands a leaf of its own. One that finds its leaf taken goes below it."""
        pending = PendingVisits()
        starts = dict.fromkeys(wave, self._run.tree.root)
        waiting = list(wave)
        expanded: set[int] = set()
        while waiting:
            owners: dict[int, int] = {}
            for number in waiting:
                leaf = starts[number] = self.select(starts[number], pending)
                if leaf.answer is None and leaf.id not in expanded:
                    owners.setdefault(leaf.id, number)
            await self._expand([starts[number] for number in owners.values()])
            expanded |= owners.keys()
            waiting = [n for n in waiting if owners.get(starts[n].id, n) != n]
            for number in owners.values():
                starts[number] = self.select(starts[number], pending)
        await self.learn(list(starts.values()), wave)

    async def learn(self, starts: Sequence[Node], wave: range) -> None:
        """Simulate from each start at once, then backpropagate in order."""
        for start, reward in zip(starts, await self._simulate(starts, wave), strict=True):
            self.backpropagate(start, reward)

    def select(self, node: Node, pending: PendingVisits) -> Node:
        """Follow Eq. 3 down to a node that is terminal or not yet expanded."""
        while steps := self.steps(node):
            visits = max(sum(map(pending.visits, steps)), 1)
            node = pending.enter(max(steps, key=lambda n: self._rank(n, visits, pending.visits(n))))
        return node

    async def _simulate(self, starts: Sequence[Node], wave: range) -> list[float | None]:
        """Let the agent that proposed each step finish its chain, and verify the result."""
        run, settings = self._run, self._settings
        unfinished = {
            number: Branch(node, run.team.named(node.agent), draw=(number,))
            for number, node in zip(wave, starts, strict=True)
            if node.answer is None
        }
        rollouts = [(one, settings.style, run.task.prompts.finish) for one in unfinished.values()]
        finished = dict(zip(unfinished, await finish(run, rollouts), strict=True))
        await self._verify([node for ends in finished.values() for node in ends])
        ends = [finished.get(number, [node]) for number, node in zip(wave, starts, strict=True)]
        return [end[0].reward if end else 0 for end in ends]

    def backpropagate(self, start: Node, reward: float | None) -> None:
        """Eq. 5 to 8, along the selected path only. With no verdict, only the visit counts."""
        settings, tree = self._settings, self._run.tree
        path = tree.chain(start)
        tree.root.visits += 1
        for node in path:
            node.visits += 1
        if reward is None:
            return
        for node in path:
            self._judged[node.id] += 1
            node.value = running_mean(node.value or 0, self._judged[node.id], reward)
        for name in {name for node in path for name in self._trail_names(node)}:
            self._trails[name] = reinforce(
                self._trails.get(name, settings.tau0),
                reward,
                beta=settings.beta,
                rho=settings.rho,
                threshold=settings.threshold,
            )
        for node in tree.nodes if settings.share_trails or settings.agent_trails else path:
            if node.kind == "step":
                node.pheromone = self._pheromone(node)

    def _rank(self, node: Node, parent_visits: int, visits: int) -> tuple[bool, float]:
        """Eq. 3. Its bonus is infinite for an untried step, so the step's own score ranks those."""
        trail = self._settings.alpha * self._pheromone(node)
        if not visits:
            return True, (node.reward or 0) + trail
        return False, ucb(node.worth, parent_visits, visits, self._settings.c) + trail

    async def _expand(self, leaves: Sequence[Node]) -> None:
        """All agents propose alike and at once, until each leaf has `width` distinct steps."""
        run, settings = self._run, self._settings
        for attempt in range(1 + settings.resamples):
            agents = len(run.team.agents)
            missing = [
                (leaf, settings.width_for(agents) - len(self.steps(leaf))) for leaf in leaves
            ]
            branches = [
                Branch(leaf, agent, math.ceil(count / agents), (attempt, leaf.visits))
                for leaf, count in missing
                if count > 0
                for agent in run.team.agents
            ]
            await propose(run, branches, settings.style, settings.depth)
        steps = [step for leaf in leaves for step in self.steps(leaf)]
        for step in steps:
            step.pheromone = self._pheromone(step)  # Eq. 4
        await self._verify(steps)

    async def _verify(self, nodes: Sequence[Node]) -> None:
        if reward := self._settings.reward:
            await score_with(self._run, [node for node in nodes if node.answer is not None], reward)
            nodes = [node for node in nodes if node.answer is None]
        await score(self._run, nodes, [CORRECT])

    def steps(self, node: Node) -> list[Node]:
        """The children that can be selected. Rollouts hang in the tree only to be voted on."""
        return [child for child in self._run.tree.children(node) if child.kind == "step"]

    def _trail_names(self, node: Node) -> list[object]:
        own = same_step(node.text) if self._settings.share_trails else node.id
        return [own, ("agent", node.agent)] if self._settings.agent_trails else [own]

    def _pheromone(self, node: Node) -> float:
        trails = [self._trails.get(name, self._settings.tau0) for name in self._trail_names(node)]
        return sum(trails) / len(trails)


def _reward(end: Node) -> float:
    """A verdict that failed, or that a budget cut off, says nothing against a chain."""
    return _UNJUDGED if end.reward is None else end.reward
