"""VReST: Monte Carlo tree search over sub-questions, rewarded by the model itself.

Also tree of thoughts, which the paper defines as one greedy descent with the same reward.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import ClassVar, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from .._tree import Node
from ..search.rewards import Reward, Verdict, score, score_with
from ..search.run import Run, Tally
from ..search.selection import ucb, waves
from ..search.steps import Branch, propose
from ..search.strategy import Stepwise, Stoppable
from ..search.voting import Ballot, by_count, tally

_NO_PROCESS_REWARD = 0.5
_EXPANSION_TRIES = 2


class _SelfRewarded(Stepwise):
    """Expands a node into `width` steps, and scores each by the model's own verdicts."""

    width: PositiveInt = 5
    max_tokens: PositiveInt = 512
    verdicts: tuple[Literal["r1", "r2"], ...] = Field(
        default=("r1", "r2"), min_length=1, max_length=2
    )
    normalize: bool = False
    process_reward: bool = True
    text_only: tuple[Literal["steps", "r1", "r2"], ...] = ()
    reward: Reward | None = None

    @property
    def _samples_to_expand(self) -> int:
        """A step, perhaps its answer apart, and verdicts that may each be asked again in words."""
        return self.width * (2 * _EXPANSION_TRIES + 2 * len(self.verdicts))

    async def _children(self, run: Run, node: Node) -> list[Node]:
        """A node's children, after expanding it if it is a new leaf."""
        if node.answer is not None or node.lost or run.stopped or run.tree.children(node):
            return run.tree.children(node)
        blind = "steps" in self.text_only
        for attempt in range(_EXPANSION_TRIES):  # one bad request must not end a rollout
            shares = run.team.spread(self.width, node.depth * self.width)
            branches = [
                Branch(node, agent, n, (attempt,) if attempt else ())
                for agent, n in ([(run.team.text_model, self.width)] if blind else shares)
            ]
            await propose(run, branches, replace(self.style, images=not blind), self.depth)
            if run.tree.children(node) or run.stopped:
                break
        await self._score(run, run.tree.children(node))
        return run.tree.children(node)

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


class VReST(_SelfRewarded, Stoppable):
    """Tree search over sub-questions. The defaults are the paper's, except for `parallel`.

    Attributes:
        rollouts: K, which is also the number of chains that vote.
        parallel: Rollouts that overlap. 1 is the paper's order.
        width: Steps that are drawn at each expansion.
        c: The weight of exploration.
        select: How the answer is chosen from the finished chains.
        verdicts: R1 asks whether the steps are useful, and R2 whether the last answer is correct.
        normalize: Whether to use Yes / (Yes + No) in place of the raw probability of Yes.
        process_reward: If off, only final steps are scored.
        text_only: Roles that go to the config's `text_model`, without the image.
        reward: Your own reward, in place of the verdicts.
    """

    name: ClassVar[str] = "vrest"

    rollouts: PositiveInt = 10
    parallel: PositiveInt = 5
    c: NonNegativeFloat = 1
    select: Literal["trace-vote", "best-trace", "greedy-trace"] = "trace-vote"

    def max_samples(self, agents: int) -> int:
        return (1 + self.rollouts * (self.depth - 1)) * self._samples_to_expand

    async def search(self, run: Run) -> None:
        for wave in waves(self.rollouts, self.parallel):
            if self.should_stop(run):
                return
            for end in await self._descend(run.tree.root, len(wave), run):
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

    async def _descend(self, node: Node, rollouts: int, run: Run) -> list[Node]:
        """Take rollouts from a node to their ends. Once they part ways, none waits for another."""
        if not (children := await self._children(run, node)):
            return [node] * rollouts
        picks = self._select(children, rollouts)
        shares = Counter(picks)
        jobs = [partial(self._descend, children[index], count) for index, count in shares.items()]
        # Their prompts differ, so the branches need nothing more to tell their draws apart.
        results = await run.fork(jobs, distinct=False) if jobs[1:] else [await jobs[0](run)]
        ends = dict(zip(shares, results, strict=True))
        return [ends[index].pop(0) for index in picks]

    def _select(self, children: list[Node], rollouts: int) -> list[int]:
        """Each rollout's child, by UCT. One that is under way counts as a visit (WU-UCT)."""
        visits, picks = [child.visits for child in children], []
        for _ in range(rollouts):
            # Being scored counts as a first visit, which defines UCT for an unvisited child.
            pairs = zip(children, visits, strict=True)
            bounds = [ucb(child.worth, sum(visits) + 1, own + 1, self.c) for child, own in pairs]
            picks.append(bounds.index(max(bounds)))
            visits[picks[-1]] += 1
        return picks


class ToT(_SelfRewarded):
    """Tree of thoughts: one descent by the best of `width` steps, with no way back.

    Its other options are those of `VReST` for rewards.
    """

    name: ClassVar[str] = "tot"

    width: PositiveInt = 10

    def max_samples(self, agents: int) -> int:
        return self.depth * self._samples_to_expand

    async def search(self, run: Run) -> None:
        node = run.tree.root
        while children := await self._children(run, node):
            node = max(children, key=lambda child: child.worth)
        backpropagate(run.tree.root, run.tree.chain(node))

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
