"""Figures that are kept up as results stream past, in memory that does not grow with them."""

import math
from collections import Counter
from dataclasses import dataclass

_Z = 1.96


@dataclass
class Share:
    right: int = 0
    n: int = 0

    def add(self, correct: bool) -> None:
        self.right += correct
        self.n += 1

    @property
    def accuracy(self) -> float | None:
        return self.right / self.n if self.n else None

    def interval(self) -> tuple[float, float] | None:
        """Wilson's 95% interval."""
        if not self.n:
            return None
        middle = self.right + _Z**2 / 2
        half = _Z * math.sqrt(self.right * (self.n - self.right) / self.n + _Z**2 / 4)
        scale = self.n + _Z**2
        return max((middle - half) / scale, 0), min((middle + half) / scale, 1)


@dataclass
class Paired:
    """One strategy against another, on the items that both finished."""

    wins: int = 0
    losses: int = 0
    n: int = 0

    def add(self, ours: bool, theirs: bool) -> None:
        self.wins += ours and not theirs
        self.losses += theirs and not ours
        self.n += 1

    @property
    def difference(self) -> float:
        return (self.wins - self.losses) / self.n

    def interval(self) -> tuple[float, float]:
        """Agresti and Min's 95% interval, which keeps its coverage when few items differ."""
        n, lead = self.n + 2, self.wins - self.losses
        half = _Z * math.sqrt(self.wins + self.losses + 1 - lead**2 / n)
        return max((lead - half) / n, -1), min((lead + half) / n, 1)

    def p_value(self) -> float:
        """McNemar's exact test: the chance of so uneven a split between equals, either way."""
        differing, ways, term = self.wins + self.losses, 0, 1
        for count in range(min(self.wins, self.losses) + 1):
            ways, term = ways + term, term * (differing - count) // (count + 1)
        return min(2 * ways / (1 << differing), 1)


class Calibration:
    """How well confidence predicts correctness."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[float, bool]] = Counter()

    def add(self, confidence: float, correct: bool) -> None:
        self._counts[round(confidence, 3), correct] += 1

    def auroc(self) -> float | None:
        """The chance that a right answer is more confident than a wrong one. A tie is half."""
        counts, wrong, ordered = self._counts, 0, 0.0
        for level in sorted({confidence for confidence, _ in counts}):
            ordered += counts[level, True] * (wrong + counts[level, False] / 2)
            wrong += counts[level, False]
        pairs = wrong * (counts.total() - wrong)
        return ordered / pairs if pairs else None

    def brier(self) -> float | None:
        errors = (n * (level - correct) ** 2 for (level, correct), n in self._counts.items())
        return sum(errors) / self._counts.total() if self._counts else None


class Quantiles:
    """Exact to three significant digits."""

    def __init__(self) -> None:
        self._counts: Counter[float] = Counter()

    def add(self, value: float) -> None:
        self._counts[float(f"{value:.3g}")] += 1

    def at(self, share: float) -> float | None:
        left = share * self._counts.total()
        for value in sorted(self._counts):
            if (left := left - self._counts[value]) <= 0:
                return value
        return None
