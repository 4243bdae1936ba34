"""Fit a confidence to be a probability, and test a threshold on it."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, count, groupby
from typing import NamedTuple

from .._calibration import Curve
from ..errors import ConfigError

Graded = Sequence[tuple[float, bool]]
"""The confidence of some answers, and whether each was right."""

_LEAST_BLOCK = 10
_MAX_CUTS = 50
_MAX_TESTS = 3
_MAX_NEEDED = 100_000


class _Block(NamedTuple):
    confidence: float
    """Summed, like `right`."""
    right: int
    size: int

    @property
    def height(self) -> float:
        return (self.right + 1) / (self.size + 2)  # no number of answers proves certainty

    def joined(self, other: "_Block") -> "_Block":
        return _Block(
            self.confidence + other.confidence, self.right + other.right, self.size + other.size
        )


def fit_curve(answers: Graded) -> Curve:
    """Isotonic regression on blocks too large to be luck, with a point at each block's centre."""
    least = max(_LEAST_BLOCK, math.isqrt(len(answers)))
    rising: list[_Block] = []
    for block in _blocks(answers, least):
        while rising and rising[-1].height >= block.height:
            block = block.joined(rising.pop())
        rising.append(block)
    return [(round(one.confidence / one.size, 4), round(one.height, 4)) for one in rising]


def _blocks(answers: Graded, least: int) -> list[_Block]:
    """Neighbours in confidence, at least `least` together. Equals are never parted."""
    blocks: list[_Block] = []
    for level, equals in groupby(sorted(answers), key=lambda one: round(one[0], 4)):
        rights = [right for _, right in equals]
        block = _Block(level * len(rights), sum(rights), len(rights))
        blocks.append(block.joined(blocks.pop()) if blocks and blocks[-1].size < least else block)
    if len(blocks) > 1 and blocks[-1].size < least:
        blocks.append(blocks.pop().joined(blocks.pop()))
    return blocks


class Bin(NamedTuple):
    confidence: float
    right: int
    size: int


def bins(answers: Graded) -> list[Bin]:
    """The answers in each tenth of the range of confidence."""
    found = []
    for _, group in groupby(sorted(answers), key=lambda one: min(int(one[0] * 10), 9)):
        levels, rights = zip(*group, strict=True)
        found.append(Bin(sum(levels) / len(levels), sum(rights), len(rights)))
    return found


def calibration_error(answers: Graded) -> float:
    """The mean gap between the bins' confidence and their accuracy."""
    gaps = (abs(one.confidence * one.size - one.right) for one in bins(answers))
    return sum(gaps) / (len(answers) or 1)


class Cut(NamedTuple):
    """The answers at or above a threshold."""

    threshold: float
    accepted: int
    wrong: int

    @classmethod
    def at(cls, threshold: float, answers: Graded) -> "Cut":
        rights = [right for confidence, right in answers if confidence >= threshold]
        return cls(threshold, len(rights), rights.count(False))


def cuts(answers: Graded) -> list[Cut]:
    """At thresholds that are spread evenly over the answers, lowest first."""
    levels, rights = zip(*sorted(answers), strict=True) if answers else ((), ())
    below = [0, *accumulate(not right for right in rights)]
    starts = {bisect_left(levels, level) for level in levels[:: len(levels) // _MAX_CUTS + 1]}
    return [Cut(levels[i], len(levels) - i, below[-1] - below[i]) for i in sorted(starts)]


@dataclass(frozen=True)
class Promise:
    """Accepted answers err at most `max_error`, unless the test was unlucky, at chance `risk`.

    This is Learn then Test (Angelopoulos et al., 2021), with a Bonferroni correction.
    """

    max_error: float
    risk: float = 0.1

    def __post_init__(self) -> None:
        for flag, share in ("--max-error", self.max_error), ("--risk", self.risk):
            if not 0.0001 <= share < 1:
                raise ConfigError(f"{flag} is a share from 0.0001 to under 1, such as 0.05.")

    def worth_testing(self, answers: Graded, scale: float) -> list[float]:
        """A few thresholds, chosen on `answers`, for a test on `scale` times as many others."""
        chances = self._chances(answers, scale)
        safest = min(chances, key=chances.__getitem__)
        likely = [cut for cut, chance in chances.items() if chance <= self.risk / _MAX_TESTS]
        hopeful = [cut for cut, chance in chances.items() if likely and chance <= 0.3]
        return sorted({cut.threshold for cut in (safest, *likely[:1], *hopeful[:1])})

    def expected(self, answers: Graded, scale: float) -> int:
        """How many of `answers` lie above a threshold that should pass such a test."""
        chances = self._chances(answers, scale).items()
        return max((cut.accepted for cut, chance in chances if chance <= self.risk), default=0)

    def test(self, thresholds: Sequence[float], answers: Graded) -> float | None:
        """The lowest threshold that passes. The `answers` must have played no part in choosing."""
        level = self.risk / len(thresholds)
        tested = (Cut.at(threshold, answers) for threshold in sorted(thresholds))
        return next(
            (c.threshold for c in tested if self._chance(c.wrong, c.accepted) <= level), None
        )

    def needs(self, error: float = 0, tests: int = 1) -> int | None:
        """How many accepted answers pass, if this share of them is wrong. None if none would."""
        size = 1
        while error < self.max_error and size <= _MAX_NEEDED:
            if self._chance(math.ceil(error * size), size) <= self.risk / tests:
                return size
            size += 1 + size // 200
        return None

    def _chances(self, answers: Graded, scale: float) -> dict[Cut, float]:
        return {
            cut: self._chance(round(cut.wrong * scale), round(cut.accepted * scale))
            for cut in cuts(answers)
        }

    def _chance(self, wrong: int, size: int) -> float:
        """Of so few errors or fewer, if their true rate were `max_error`: the binomial's tail."""
        log_odds = math.log(self.max_error / (1 - self.max_error))
        term, chance = size * math.log1p(-self.max_error), 0.0
        for errors in count():
            chance += math.exp(term)
            if errors >= min(wrong, size):
                break
            term += log_odds + math.log((size - errors) / (errors + 1))
        return min(chance, 1)
