"""The arithmetic of choosing a branch and of learning from a rollout."""

import math
from collections import Counter
from collections.abc import Iterator

from .._tree import Node


def ucb(value: float, parent_visits: int, visits: int, c: float) -> float:
    """value + c · sqrt(ln N(parent) / N): VReST's UCT, and the local signal of Eq. 3."""
    return value + c * math.sqrt(math.log(parent_visits) / visits)


def running_mean(mean: float, visits: int, reward: float) -> float:
    """Eq. 6. `visits` already counts this one (Eq. 5)."""
    return mean + (reward - mean) / visits


def reinforce(trail: float, reward: float, *, beta: float, rho: float, threshold: float) -> float:
    """Eq. 7 and 8: a trail evaporates, and a good enough rollout adds to it."""
    return (1 - rho) * trail + (beta * reward if reward >= threshold else 0)


def waves(total: int, size: int, first: int = 0) -> Iterator[range]:
    """The numbers of the rollouts that run together."""
    return (range(start, min(start + size, total)) for start in range(first, total, size))


class PendingVisits:
    """Counts a wave's unfinished rollouts as visits, so that they spread out (WU-UCT)."""

    def __init__(self) -> None:
        self._passing: Counter[int] = Counter()

    def enter(self, node: Node) -> Node:
        self._passing[node.id] += 1
        return node

    def visits(self, node: Node) -> int:
        return node.visits + self._passing[node.id]
