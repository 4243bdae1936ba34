"""The default: a few attempts for an easy question, and a tree only for a hard one."""

import re
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean, pstdev
from typing import ClassVar, Literal, NamedTuple

from .._tree import Node
from ..search.rewards import CORRECT, score
from ..search.run import Run, Tally
from ..search.selection import PendingVisits, waves
from ..search.steps import Sampling, sample_chains
from ..search.strategy import Strategy
from ..search.voting import (
    PSEUDO_SAMPLES,
    Ballot,
    by_answer,
    is_terse,
    stop_if_settled,
    tally,
    with_likelihood,
)
from .baselines import Direct
from .pheromone import Pheromone, PheromoneSearch
from .visuothink import use_tools


class _Effort(NamedTuple):
    first: int
    """Attempts in the first round."""
    plain: int
    """Attempts before anything dearer is tried."""
    wave: int
    tool_calls: int
    samples: int
    certainty: float


_EFFORTS = {
    "low": _Effort(first=3, plain=5, wave=1, tool_calls=0, samples=15, certainty=0.8),
    "medium": _Effort(first=3, plain=9, wave=2, tool_calls=4, samples=40, certainty=0.9),
    "high": _Effort(first=6, plain=18, wave=4, tool_calls=8, samples=120, certainty=0.98),
}
_CONTINUATION = 0.5  # a chain that reuses another's opening is not independent of it
_CLEAR_GAP = 0.2


class Auto(Strategy):
    """The default. It stops as soon as a sequential test says that the leader will hold.

    Attributes:
        effort: How much it may spend, and how sure it must be to stop.
    """

    name: ClassVar[str] = "auto"
    answers_first: ClassVar[bool] = True

    effort: Literal["low", "medium", "high"] = "medium"

    def max_samples(self, agents: int) -> int:
        return _EFFORTS[self.effort].samples

    async def search(self, run: Run) -> None:
        effort = _EFFORTS[self.effort]
        drawn = min(max(effort.first, len(run.team.agents)), effort.plain)
        await sample_chains(run, range(drawn), self.style)
        terse = is_terse(run)
        await (self._poll if terse else self._reason)(run, drawn)
        # Bare answers leave no steps to build on, and their author is a poor judge of them.
        worth_growing = not terse or run.team.judge not in run.team.agents
        if not self._stop_if_settled(run) and worth_growing:
            await self._grow(run)

    def decide(self, run: Run) -> Tally | None:
        chosen = tally(run, _ballots(run))
        if not chosen or not is_terse(run):
            return chosen
        # Probability that no reply has accounted for counts against the winner too.
        drawn = sum(end.count for end in run.tree.answered()) + run.tree.root.lost + PSEUDO_SAMPLES
        total = max(sum(chosen.votes.values()), drawn)
        return replace(chosen, confidence=chosen.votes[chosen.winner.answer or ""] / (total + 1))

    @property
    def style(self) -> Sampling:
        return replace(super().style, logprob=True)

    def _stop_if_settled(self, run: Run) -> bool:
        return stop_if_settled(run, _ballots(run), _EFFORTS[self.effort].certainty)

    async def _poll(self, run: Run, drawn: int) -> None:
        """Ask a model that does not reason for the answer alone: its likeliest, then a sample."""
        direct = Direct(max_tokens=min(self.max_tokens, Direct().max_tokens))
        if not run.stopped:
            await direct.search(run)
        if not self._stop_if_settled(run):
            numbers = range(drawn, _EFFORTS[self.effort].plain)
            style = replace(self.style, max_tokens=direct.max_tokens)
            await sample_chains(run, numbers, style, run.task.prompts.direct)

    async def _reason(self, run: Run, drawn: int) -> None:
        """More chains in small waves, and then one with tools."""
        effort = _EFFORTS[self.effort]
        for numbers in waves(effort.plain, effort.wave, drawn):
            if self._stop_if_settled(run):
                return
            await sample_chains(run, numbers, self.style)
        if effort.tool_calls and not self._stop_if_settled(run):
            await use_tools(run, effort.tool_calls, self.style)

    async def _grow(self, run: Run) -> None:
        """Judge the attempts, continue the best openings by pheromone, and add fresh attempts."""
        effort = _EFFORTS[self.effort]
        sampling = self.model_dump(include={"temperature", "top_p", "max_tokens"})
        trails = PheromoneSearch(Pheromone(**sampling), run)
        judged: set[int] = set()

        def affords(samples: int) -> bool:
            return not self._stop_if_settled(run) and run.samples + samples <= effort.samples

        for numbers in waves(effort.samples, effort.wave, effort.plain):
            new = [
                end for end in run.tree.answered() if end.reward is None and end.id not in judged
            ]
            if not affords(2 * len(new)):  # a verdict may have to be asked again in words
                return
            judged |= {end.id for end in new}
            await score(run, new, [CORRECT])
            for end in new:
                _open(run, trails, end)
            if trails.steps(run.tree.root) and affords(3 * effort.wave):
                pending = PendingVisits()
                await trails.learn(
                    [trails.select(run.tree.root, pending) for _ in numbers], numbers
                )
            if not affords(effort.wave):
                return
            await sample_chains(run, numbers, self.style)


def _open(run: Run, trails: PheromoneSearch, end: Node) -> None:
    """Make the first half of an attempt a step that others can continue."""
    sentences = re.split(r"\n+|(?<=[^\d\s][.!?]) ", end.text)
    if end.depth == 1 and len(sentences) > 2 and end.reward is not None:
        text = " ".join(sentences[: len(sentences) // 2])
        opening = run.grow(run.tree.root, "step", text, run.team.named(end.agent))
        trails.backpropagate(opening, end.reward)


def _ballots(run: Run) -> list[Ballot]:
    """Votes weighted by evidence: by count, by likelihood and, where it is trusted, by verdict."""
    counted = [
        (end, end.count * (_CONTINUATION if run.tree.chain(end)[0].kind == "step" else 1))
        for end in run.tree.answered()
    ]
    plain = with_likelihood(run, counted)
    judged = [(end, weight * _trust(end)) for end, weight in plain]
    if judged == plain:
        return plain
    groups, (favourite, _) = by_answer(run, plain), by_answer(run, judged)[0][0]
    leader = groups[0]
    challenger = next(group for group in groups if any(end is favourite for end, _ in group))
    consensus = sum(w for _, w in leader) >= 2 * sum(w for _, w in challenger)
    return plain if consensus and not _tells_apart(challenger, leader) else judged


def _trust(end: Node) -> float:
    """From 1/3 for a rejected chain to 5/3 for an approved one."""
    return 1 if end.reward is None else (0.25 + end.reward) / 0.75


def _tells_apart(better: Sequence[Ballot], worse: Sequence[Ballot]) -> bool:
    """Whether the verdicts differ between two answers by much more than within either."""
    high, low = ([n.reward for n, _ in group if n.reward is not None] for group in (better, worse))
    if not high or not low:
        return False
    return fmean(high) - fmean(low) >= max(_CLEAR_GAP, 2 * pstdev(high), 2 * pstdev(low))
