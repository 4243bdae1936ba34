"""Choose the answer from the chains that reached one, and tell when more would not change it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..tree import Node
from .run import Run

Ballot = tuple[Node, float]


@dataclass(frozen=True)
class Tally:
    winner: Node
    """The end of the chosen chain."""
    votes: dict[str, float]
    confidence: float


def by_count(nodes: Iterable[Node]) -> list[Ballot]:
    """One vote for each sample."""
    return [(node, node.count) for node in nodes]


def tally(run: Run, ballots: Sequence[Ballot], winner: Node | None = None) -> Tally | None:
    """The heaviest answer wins unless `winner` is given. A tie goes to the earlier ballot."""
    if not ballots:
        return None
    if not any(weight for _, weight in ballots):
        ballots = by_count(node for node, _ in ballots)
    groups = _groups(run, ballots)
    key = run.task.reader.key
    faces = {name: max(group, key=lambda ballot: ballot[1])[0] for name, group in groups.items()}
    winner = winner or next(iter(faces.values()))
    won = key(winner.answer or "")
    faces[won] = winner
    votes = {faces[name].answer or "": _weight(group) for name, group in groups.items()}
    share = _weight(groups.get(won, [])) / _weight(ballots)
    voters = sum(node.count for node, _ in ballots)
    # The extra voter stands for the samples not drawn, so that agreement is never certainty.
    return Tally(winner, votes, share * voters / (voters / _usable_share(run) + 1))


def independent(run: Run) -> list[Ballot]:
    """Votes that do not count one piece of luck twice.

    Each sample drawn at the root has one vote, which the answers below it divide.
    """
    below: dict[int, list[Node]] = defaultdict(list)
    for node in run.tree.answered():
        below[run.tree.chain(node)[0].id].append(node)
    return [
        (node, run.tree.nodes[top].count * node.count / sum(end.count for end in ends))
        for top, ends in below.items()
        for node in ends
    ]


def lead_probability(first: int, second: int) -> float:
    """The chance that an answer seen `first` times is likelier than one seen `second` times.

    With a uniform prior this is P(Beta(first + 1, second + 1) > 1/2), as in Adaptive-Consistency.
    """
    trials = first + second + 1
    return float(sum(math.comb(trials, k) for k in range(first + 1)) / 2**trials)


def likelihood(run: Run, answer: str) -> float:
    """The probability of the distinct replies seen with this answer: a floor under its own."""
    key = run.task.reader.key
    replies = [node for node in run.tree.children(run.tree.root) if node.answer is not None]
    masses = [
        math.exp(node.logprob)
        for node in replies
        if node.logprob is not None and key(node.answer or "") == key(answer)
    ]
    return min(sum(masses), 1)


def settled(run: Run, certainty: float) -> bool:
    """Whether more samples are unlikely to change the leading answer."""
    groups = list(_groups(run, independent(run)).values())
    if not groups:
        return False
    first, second = _weight(groups[0]), _weight(groups[1]) if groups[1:] else 0
    # An answer that holds over half of a model's probability is that model's mode for certain.
    alone = len(run.team.agents) == 1
    if alone and first > second and likelihood(run, groups[0][0][0].answer or "") > 0.5:
        return True
    return lead_probability(round(first), round(second)) >= certainty


def _groups(run: Run, ballots: Sequence[Ballot]) -> dict[str, list[Ballot]]:
    """Ballots by answer, heaviest first."""
    groups = defaultdict(list)
    for ballot in ballots:
        groups[run.task.reader.key(ballot[0].answer or "")].append(ballot)
    return dict(sorted(groups.items(), key=lambda item: -_weight(item[1])))


def _weight(ballots: Sequence[Ballot]) -> float:
    return sum(weight for _, weight in ballots)


def _usable_share(run: Run) -> float:
    usable = sum(node.count for node in run.tree.nodes[1:])
    return usable / (usable + sum(node.lost for node in run.tree.nodes))
