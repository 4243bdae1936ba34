"""Compare plans by cross-validation, and pick the cheapest that is within noise of the best."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import gt

import anyio

from .._calls.meter import Budget
from .._evaluation.stats import Paired
from ..strategies.plans import Plan, rounds
from .confidence import Graded, Promise
from .recipes import Recipe, Skills, plans
from .replies import Cost, Replies, Trial

FOLDS = 5

_STANDARD_ERRORS_IN_AN_INTERVAL = 2 * 1.96
_MOST_GIVEN_UP = 0.02  # with few labels, even a far worse plan is within noise
_ABOUT_AS_CHEAP = 1.25  # a smaller saving is not worth even a doubtful loss of accuracy
_ACCEPTS_ABOUT_AS_MANY = 0.8
_SELDOM = 0.02


@dataclass(frozen=True, eq=False)
class Candidate:
    """A plan, or the name of a strategy in the config.

    Attributes:
        plan: As fitted to all the questions.
        trials: For each question, from the plan as it was fitted without that question.
    """

    plan: Plan | str
    trials: list[Trial]

    @cached_property
    def accuracy(self) -> float:
        return sum(trial.right for trial in self.trials) / len(self.trials)

    @cached_property
    def cost(self) -> Cost:
        """For a question."""
        return Cost.sum([trial.cost for trial in self.trials], over=len(self.trials))

    @property
    def is_one_call(self) -> bool:
        return not isinstance(self.plan, str) and sum(one.samples for one in self.plan) == 1

    def stays_within(self, budget: Budget) -> bool:
        """On nearly all questions, with room for the short call that a tight budget adds."""
        calls = min(budget.samples or math.inf, budget.requests or math.inf) - 1
        limits = Cost(budget.usd or math.inf, budget.tokens or math.inf, calls)
        over = sum(any(map(gt, trial.cost, limits)) for trial in self.trials)
        return over <= _SELDOM * len(self.trials)

    def against(self, other: "Candidate") -> Paired:
        paired = Paired()
        for ours, theirs in zip(self.trials, other.trials, strict=True):
            paired.add(ours.right, theirs.right)
        return paired

    def is_within_noise_of(self, best: "Candidate") -> bool:
        """No more than one standard error behind, question by question, and two points."""
        paired = self.against(best)
        low, high = paired.interval()
        noise = (high - low) / _STANDARD_ERRORS_IN_AN_INTERVAL
        return -paired.difference <= min(noise, _MOST_GIVEN_UP)


@dataclass(frozen=True)
class Choice:
    """
    Attributes:
        unit: The field of `Cost` that tells what is cheap: the first that is known.
        close: The candidates within noise of the best.
    """

    candidates: list[Candidate]
    unit: int
    close: list[Candidate]
    chosen: Candidate

    @property
    def best(self) -> Candidate:
        return _best(self.candidates, self.unit)

    @property
    def is_for_its_confidence(self) -> bool:
        """Whether a cheaper candidate was passed over, since it would accept fewer answers."""
        least = min(one.cost[self.unit] for one in self.close)
        return self.chosen.cost[self.unit] > _ABOUT_AS_CHEAP * least

    @property
    def best_single(self) -> Candidate:
        return _best([one for one in self.candidates if one.is_one_call], self.unit)


async def choose(
    questions: Sequence[Replies],
    promise: Promise | None = None,
    scale: float = 1,
    budget: Budget | None = None,
) -> Choice:
    """With a `promise`, to be tested on `scale` times as many, a plan must also accept enough."""
    spent = Cost.sum([cost for one in questions for cost in one.all_costs])
    unit = next((index for index, amount in enumerate(spent) if amount > 0), len(spent) - 1)
    candidates = await _cross_validate(questions, unit)
    for name in questions[0].choices:
        candidates.append(Candidate(name, [one.trial(*one.choices[name]) for one in questions]))
    if budget:  # a search that it cuts short is another plan than the one replayed
        candidates = [one for one in candidates if one.is_one_call or one.stays_within(budget)]
    best = _best(candidates, unit)
    floor = min(one.accuracy for one in candidates if one.is_within_noise_of(best))
    fit = close = [one for one in candidates if one.accuracy >= floor]
    if promise:  # a single reply may be as accurate, but it seldom tells when it is wrong
        accepted = {one: promise.expected(graded(one.trials), scale) for one in close}
        enough = _ACCEPTS_ABOUT_AS_MANY * max(accepted.values())
        fit = [one for one in close if accepted[one] >= enough]
    least = min(one.cost[unit] for one in fit)
    cheap = [one for one in fit if one.cost[unit] <= _ABOUT_AS_CHEAP * least]
    return Choice(candidates, unit, close, _best(cheap, unit))


async def replay(plan: Plan | str, questions: Sequence[Replies]) -> list[Trial]:
    if isinstance(plan, str):
        return [one.trial(*one.choices[plan]) for one in questions]
    await anyio.lowlevel.checkpoint()
    played = list(rounds(plan))
    return [await one.replay(played) for one in questions]


def graded(trials: Sequence[Trial]) -> Graded:
    return [(one.confidence, one.right) for one in trials if one.confidence is not None]


async def _cross_validate(questions: Sequence[Replies], unit: int) -> list[Candidate]:
    final = plans(Skills.on(questions, unit))
    recipes: dict[Plan, Recipe] = {}
    for recipe, plan in final.items():
        recipes.setdefault(plan, recipe)
    trials: dict[Plan, list[Trial]] = {plan: [] for plan in recipes}
    for fold in range(FOLDS):  # whole runs, since questions about one image are neighbours
        start, end = (len(questions) * edge // FOLDS for edge in (fold, fold + 1))
        fitted = plans(Skills.on([*questions[:start], *questions[end:]], unit))
        for plan, recipe in recipes.items():
            trials[plan] += await replay(fitted[recipe], questions[start:end])
    return [Candidate(plan, own) for plan, own in trials.items()]


def _best(candidates: Sequence[Candidate], unit: int) -> Candidate:
    return max(candidates, key=lambda one: (one.accuracy, -one.cost[unit], -one.cost.tokens))
