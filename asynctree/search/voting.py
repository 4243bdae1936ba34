"""Choose the answer from the chains that reached one, and tell when more would not change it."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from .._answers import stem
from .._answers.cells import dotted
from .._answers.consensus import Poll
from .._answers.equality import with_currency
from .._answers.long import LongReader
from .._tree import Node
from .run import Run, Tally

Ballot = tuple[Node, float]

PSEUDO_SAMPLES = 20
_TERSE_WORDS = 12
_MOST_SURE = 0.999


def by_count(nodes: Iterable[Node]) -> list[Ballot]:
    """Ballots with one vote for each sample of these `nodes`."""
    return [(node, node.count) for node in nodes]


def tally(run: Run, ballots: Sequence[Ballot], winner: Node | None = None) -> Tally | None:
    """Count the votes, or give None if there are none. A tie goes to the earlier ballot.

    Args:
        run: The search.
        ballots: Pairs of a node that has an answer, and its weight.
        winner: A node that wins whatever the votes. By default the heaviest answer does.
    """
    if not ballots:
        return None
    if not any(weight for _, weight in ballots):
        ballots = by_count(node for node, _ in ballots)
    if isinstance(reader := run.task.reader, LongReader):
        ballots = [(node, weight) for node, weight in ballots if weight]
        samples = [(node.answer or "", weight) for node, weight in ballots]
        poll = reader.poll(samples, winner.answer if winner else None)
        return tally_poll(run, ballots, poll, winner)
    groups = by_answer(run, [*ballots, (winner, 0)] if winner else ballots)
    winner = winner or _representative(groups[0])
    votes = {_representative(group, winner).answer or "": _weight(group) for group in groups}
    share = votes[winner.answer or ""] / _weight(ballots)
    voters = _voters(run, ballots)
    # The extra voter stands for the samples not drawn, so that agreement is never certainty.
    return Tally(winner, votes, share * voters / (voters / _usable_share(run) + 1))


def tally_poll(
    run: Run, ballots: Sequence[Ballot], poll: Poll, winner: Node | None = None
) -> Tally:
    """The choice that a vote by cells makes. A record is as sure as its least sure part."""
    reader = run.task.reader
    assert isinstance(reader, LongReader)
    # The weight of the lost replies, and of one more voter, as in `tally`.
    unseen = poll.weight * (1 / _usable_share(run) - 1 + 1 / _voters(run, ballots))
    cells = poll.confidences(unseen)
    nearest = ballots[poll.closeness.index(max(poll.closeness))][0]
    return Tally(
        winner or nearest,
        {group[0][0].answer or "": _weight(group) for group in by_answer(run, ballots)},
        min(poll.completeness(unseen), *cells.values()),
        {dotted(path): confidence for path, confidence in cells.items() if path},
        reader.answer(poll.record),
    )


def by_likelihood(run: Run, ends: Sequence[Node]) -> Tally | None:
    """Pool short replies by their probability, which is then the confidence. Else count them."""
    if run.task.reader.is_long:
        return tally(run, by_count(ends))
    ballots = [(end, math.exp(end.logprob)) for end in ends if end.logprob is not None]
    if not ends or len(ballots) < len(ends):
        chosen, spare = tally(run, by_count(ends)), 1.0  # a vote for the samples not drawn
    else:
        chosen, spare = tally(run, ballots), max(1 - _weight(ballots), 0)
    if not chosen:
        return None
    total = sum(chosen.votes.values()) + spare
    return replace(chosen, confidence=min(max(chosen.votes.values()) / total, _MOST_SURE))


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


def is_terse(run: Run) -> bool:
    """Whether a lone model mostly replies without reasoning.

    A short reply with no log-probability does not count: hidden thinking may have preceded it.
    """
    replies = [one for one in run.tree.children(run.tree.root) if one.kind == "chain"]
    bare = [r for r in replies if r.logprob is not None and _words(r.text) <= _TERSE_WORDS]
    return len(run.team.agents) == 1 and 2 * _weight(by_count(bare)) > _weight(by_count(replies))


def with_likelihood(run: Run, ballots: Sequence[Ballot]) -> list[Ballot]:
    """A short reply's probability is how often it would recur, known without drawing it again.

    It counts as that share of `PSEUDO_SAMPLES` more samples. The probability of a long reply says
    little about its answer, and two models' probabilities cannot be compared.
    """
    if not is_terse(run):
        return list(ballots)
    return [
        (node, weight if node.logprob is None else weight + PSEUDO_SAMPLES * math.exp(node.logprob))
        for node, weight in ballots
    ]


def stop_if_settled(run: Run, ballots: Sequence[Ballot], certainty: float) -> bool:
    """Stop the run if more samples are unlikely to change the leader. Says if it has stopped."""
    first, second, *_ = [round(_weight(one)) for one in by_answer(run, ballots)] + [0, 0]
    lost = run.tree.root.lost  # they may all have gone to the runner-up
    if not run.stopped and lead_probability(first, second + lost) >= certainty:
        run.stop_reason = "confident"
    return run.stopped


def by_answer(run: Run, ballots: Sequence[Ballot]) -> list[list[Ballot]]:
    """Ballots by answer, heaviest first. `15 cm` joins `15` unless there is also a `15 km`."""
    reader = run.task.reader
    keys = [reader.key(node.answer or "") for node, _ in ballots]
    is_exact = reader.choices or reader.is_long
    if reader.type is str and not is_exact:
        pairs = zip(keys, ballots, strict=True)
        keys = [with_currency(key, node.answer or "") for key, (node, _) in pairs]
    stems = {} if is_exact else {key: stem(key) for key in keys}
    variants = Counter(stems.values())
    groups = defaultdict(list)
    for key, ballot in zip(keys, ballots, strict=True):
        short = stems.get(key)
        groups[short if short and variants[short] == 1 else key].append(ballot)
    return sorted(groups.values(), key=lambda group: -_weight(group))


def _representative(group: Sequence[Ballot], preferred: Node | None = None) -> Node:
    """The chain that stands for a group."""
    return max(group, key=lambda ballot: (ballot[0] is preferred, ballot[1]))[0]


def _words(text: str) -> int:
    """Numbers and signs do not count: a long sum is not reasoning."""
    return sum(any(map(str.isalpha, token)) for token in text.split())


def _weight(ballots: Sequence[Ballot]) -> float:
    return sum(weight for _, weight in ballots)


def _voters(run: Run, ballots: Sequence[Ballot]) -> int:
    """Chains that share their first step are not independent, however many of them agree."""
    tops = {run.tree.chain(node)[0].id for node, _ in ballots}
    return sum(run.tree.nodes[top].count for top in tops)


def _usable_share(run: Run) -> float:
    usable = sum(node.count for node in run.tree.nodes[1:])
    return usable / (usable + sum(node.lost for node in run.tree.nodes))
