"""VReST: Monte Carlo tree search over sub-questions, rewarded by the model itself.

Also tree of thoughts, which the paper defines as one greedy descent with the same reward.
"""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import ClassVar, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from .._tree import Node
from ..search.rewards import Reward, Verdict, score, score_with
from ..search.run import Run
from ..search.selection import Traffic, ucb, waves
from ..search.steps import Branch, propose
from ..search.team import Member
from ..search.voting import Ballot, Tally, by_count, tally
from .base import Stepwise

_NO_PROCESS_REWARD = 0.5
_EXPANSION_TRIES = 2


class VReST(Stepwise):
    """The defaults are the paper's, except that `parallel` rollouts overlap."""

    name: ClassVar[str] = "vrest"

    rollouts: PositiveInt = 10
    """K, which is also the number of chains that vote."""
    width: PositiveInt = 5
    c: NonNegativeFloat = 1
    max_tokens: PositiveInt = 512
    select: Literal["trace-vote", "best-trace", "greedy-trace"] = "trace-vote"

    verdicts: tuple[Literal["r1", "r2"], ...] = Field(
        default=("r1", "r2"), min_length=1, max_length=2
    )
    """R1 asks whether the sub-questions are useful, and R2 whether the last answer is correct."""
    normalize: bool = False
    """Use Yes / (Yes + No) in place of the raw probability of Yes."""
    process_reward: bool = True
    """If off, only final steps are scored."""
    text_only: tuple[Literal["steps", "r1", "r2"], ...] = ()
    """Roles that go to the config's `text_model`, without the image."""
    reward: Reward | None = None
    """Your own reward, in place of the verdicts."""

    def max_samples(self, agents: int) -> int:
        expansions = 1 + self.rollouts * (self.depth - 1)
        # A step, perhaps its answer apart, and verdicts that may each be asked again in words.
        return expansions * self.width * (2 * _EXPANSION_TRIES + 2 * len(self.verdicts))

    async def search(self, run: Run) -> None:
        for wave in waves(self.rollouts, self.parallel):
            if self.should_stop(run):
                return
            for end in await self._descend(run, len(wave)):
                backpropagate(run.tree.root, run.tree.chain(end))

    def decide(self, run: Run) -> Tally | None:
        ranked = sorted(run.tree.answered(), key=lambda end: -trace_reward(run.tree.chain(end)))
        ballots: list[Ballot] = []
        places = self.rollouts
        for end in ranked:
            if places > 0:
                ballots.append((end, min(end.count, places)))
                places -= end.count
        if not ranked or self.select == "trace-vote":
            return tally(run, ballots)
        greedy = self.select == "greedy-trace"
        return tally(run, ballots, _greedy_trace(run) if greedy else ranked[0])

    async def _descend(self, run: Run, rollouts: int) -> list[Node]:
        """Take rollouts from the root to their ends, expanding together wherever they arrive."""
        traffic = Traffic()
        ends = [run.tree.root] * rollouts
        expanded: set[int] = set()
        while True:
            ends = [self._select(run, node, traffic) for node in ends]
            leaves = {
                n.id: n for n in ends if n.answer is None and not n.lost and n.id not in expanded
            }
            if not leaves or run.stopped:
                return ends
            expanded |= leaves.keys()
            await self._expand(run, list(leaves.values()))

    def _select(self, run: Run, node: Node, traffic: Traffic) -> Node:
        """Follow UCT to a leaf. Below a fresh expansion, that is the child with the best reward."""
        while children := run.tree.children(node):
            # Being scored counts as a first visit, which defines UCT for an unvisited child.
            visits = sum(map(traffic.visits, children)) + 1
            node = traffic.enter(
                max(children, key=lambda n: ucb(n.worth, visits, traffic.visits(n) + 1, self.c))
            )
        return node

    async def _expand(self, run: Run, leaves: Sequence[Node]) -> None:
        blind = "steps" in self.text_only
        style = replace(self.style, images=not blind)
        for attempt in range(_EXPANSION_TRIES):  # one bad request must not end a rollout
            branches = [
                Branch(leaf, agent, n, (attempt,) if attempt else ())
                for leaf in leaves
                if not leaf.children
                for agent, n in self._shares(run, leaf)
            ]
            await propose(run, branches, style, self.depth)
        await self._score(run, [child for leaf in leaves for child in run.tree.children(leaf)])

    def _shares(self, run: Run, leaf: Node) -> list[tuple[Member, int]]:
        if "steps" in self.text_only:
            return [(run.team.text_model, self.width)]
        return run.team.spread(self.width, leaf.depth * self.width)

    async def _score(self, run: Run, nodes: list[Node]) -> None:
        if not self.process_reward:
            for node in nodes:
                node.reward = _NO_PROCESS_REWARD if node.answer is None else None
            nodes = [node for node in nodes if node.answer is not None]
        if self.reward:
            await score_with(run, nodes, self.reward)
            return
        verdicts = [
            Verdict("useful" if name == "r1" else "correct", name in self.text_only)
            for name in dict.fromkeys(self.verdicts)
        ]
        await score(run, nodes, verdicts, normalize=self.normalize)


class ToT(VReST):
    """Tree of thoughts: one descent by the best of `width` steps, with no way back."""

    name: ClassVar[str] = "tot"

    rollouts: Literal[1] = 1
    width: PositiveInt = 10
    select: Literal["greedy-trace"] = "greedy-trace"

    def decide(self, run: Run) -> Tally | None:
        ends = run.tree.answered()
        return tally(run, by_count(ends), _greedy_trace(run)) if ends else None


def backpropagate(root: Node, chain: Sequence[Node]) -> None:
    """R(S_t) = Avg(R(S_t), ..., R(S_T)), kept as `value` beside each step's own `reward`."""
    root.visits += 1
    for index, node in enumerate(chain):
        node.visits += 1
        # A chain that broke off without an answer is not worth going down again.
        node.value = trace_reward(chain[index:]) if chain[-1].answer is not None else 0


def trace_reward(chain: Sequence[Node]) -> float:
    """The mean of the steps' own rewards. A step whose verdict failed is left out."""
    return fmean([node.reward for node in chain if node.reward is not None] or [0])


def _greedy_trace(run: Run) -> Node:
    """From the root, always the child of highest value that leads to an answer."""
    leading = {node.id for end in run.tree.answered() for node in run.tree.chain(end)}
    node = run.tree.root
    while node.answer is None:
        children = [child for child in run.tree.children(node) if child.id in leading]
        node = max(children, key=lambda child: child.worth)
    return node
