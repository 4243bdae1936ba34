"""Tuning from end to end: split the questions, draw, choose, calibrate and test."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean

from .._calibration import Calibration, Curve, along
from .._calls.meter import Budget
from .._calls.tokens import estimate
from .._config import Config, build_clients, setup_of
from .._evaluation.folder import Folder
from .._evaluation.items import Item
from .._evaluation.runs import Evaluation
from .._question import Options
from .._settings import digest
from .._solver import Solver
from ..errors import AsyncTreeError, ConfigError
from ..strategies import Auto
from ..strategies.plans import Plan, Turn
from .choosing import FOLDS, Choice, choose, graded, replay
from .confidence import Cut, Graded, Promise, fit_curve
from .drawing import Answered, Drawer, Progress, question_of
from .replies import Cost, Pool, Replies, Trial

HELD_OUT = 0.4
"""For a threshold's test."""
OWN = "[strategy]"
"""Names the config's own strategy among its variants."""

_HELD_OUT_TO_REPORT = 0.2
_LEAST_LABELS = 25
_SAMPLED_PROMPTS = 8
_GUESSED_TOKENS = {True: 20, False: 300}  # of a direct answer, and of an attempt
_GUESSED_CALLS = 3  # of `auto` or a plan, beyond the turns that it shares


@dataclass(frozen=True)
class Fit:
    """All that is settled before the held-out questions are seen."""

    choice: Choice
    answers: Graded
    curve: Curve
    thresholds: list[float]

    @classmethod
    async def on(
        cls,
        questions: Sequence[Replies],
        promise: Promise | None,
        tests: int,
        budget: Budget | None = None,
    ) -> "Fit":
        """`tests` is how many questions will test a threshold."""
        scale = tests / len(questions)
        choice = await choose(questions, promise, scale, budget)
        if not (answers := graded(await replay(choice.chosen.plan, questions))):
            raise AsyncTreeError("No reply held an answer, so there is nothing to tune.")
        curve = fit_curve(answers)
        thresholds = promise.worth_testing(calibrated(curve, answers), scale) if promise else []
        return cls(choice, answers, curve, thresholds)


@dataclass(frozen=True)
class Tuned:
    """
    Attributes:
        config: With the chosen strategy, its agents and its calibration.
        trials: What `solve` made of each held-out question.
        answers: Those of them that a calibration applies to, with the strategy's own confidence.
        tested: The answers that the threshold was tested on, with their probability.
        failures: The questions that were left out, and why.
        scoring: How answers were judged.
    """

    config: Config
    fit: Fit
    promise: Promise | None
    trials: list[Trial]
    answers: Graded
    tested: Graded
    failures: list[str]
    scoring: str

    @property
    def probabilities(self) -> Graded:
        """The held-out answers, on a curve that they had no part in."""
        return calibrated(self.fit.curve, self.answers)

    @property
    def accepted(self) -> Cut | None:
        threshold = self.config.calibration.threshold if self.config.calibration else None
        return None if threshold is None else Cut.at(threshold, self.probabilities)

    @property
    def labels_needed(self) -> int | None:
        """About how many would pass a threshold, at the rates that the test saw."""
        needed = []
        for cut in (Cut.at(one, self.tested) for one in self.fit.thresholds):
            assert self.promise
            if cut.accepted:
                size = self.promise.needs(cut.wrong / cut.accepted, len(self.fit.thresholds))
                needed += [size * len(self.trials) / cut.accepted / HELD_OUT] if size else []
        return math.ceil(min(needed)) if needed else None


class Tuner:
    """One config, on the labelled items of a folder."""

    def __init__(self, evaluation: Evaluation, folder: Folder, promise: Promise | None) -> None:
        if evaluation._reader.is_long:
            raise ConfigError("Plans and calibrations are for short answers, not records or text.")
        self._evaluation, self._folder, self._promise = evaluation, folder, promise
        self._solver = evaluation._solver
        self._config, self._pool = self._solver.config, pool_of(self._solver)
        self.has_grader = bool(evaluation._grader)
        self.fitting, self.held_out = _split(list(folder.items()), promise)

    async def expected(self) -> Cost:
        """A guess at what the agents will spend with an empty cache. It asks no model."""
        agents = self._solver.team().agents
        prompts = []
        for item in self.fitting[:_SAMPLED_PROMPTS]:
            question = question_of(self._evaluation, self._folder, item, Options())
            task = await question.prepare(self._config)
            prompts.append(estimate(task.prompt(task.prompts.chain)[0].parts))
        own = sum(
            _GUESSED_CALLS if isinstance(one, Auto) else one.max_samples(len(agents))
            for one in self._pool.own.values()
        )
        shared = (own * len(self.fitting) + _GUESSED_CALLS * len(self.held_out)) / len(agents)
        costs = []
        for agent in agents:
            price = await agent.price()
            turns = [turn for turn in self._pool.turns if turn.agent == agent.name]
            amounts = [(turn.attempt is None, float(len(self.fitting))) for turn in turns]
            for direct, calls in [*amounts, (False, shared)]:
                tokens = fmean(prompts), _GUESSED_TOKENS[direct]
                dollars = price.of(*tokens) if price else math.nan
                costs.append(Cost(calls * dollars, calls * sum(tokens), calls))
        return Cost.sum(costs)

    async def tune(
        self,
        total: Budget | None = None,
        concurrency: int = 16,
        progress: Progress = lambda _: None,
    ) -> Tuned:
        promise = self._promise
        opened = Drawer.open(self._evaluation, self._folder, total, concurrency, progress)
        async with opened as drawer:
            questions = await drawer.replies(self._solver, self._pool, self.fitting)
            tests = len({_image_of(item) for item in self.held_out})
            fit = await Fit.on(questions, promise, tests, self._config.budget)
            config = self._with(fit.choice.chosen.plan)
            kinds = sorted({kind for one in questions for kind in one.kinds})
            finish = partial(_with_calibration, config, kinds=kinds)
            async with Solver(finish(curve=[(0, 0), (1, 1)], max_error=1, threshold=0)) as solver:
                held_out = await drawer.answers(solver, self.held_out)
        trials, answers = [one.trial for one in held_out], _usable(held_out)
        # Questions about one image fail together, and the test counts on their not doing so.
        independent = {_image_of(one.item): one for one in held_out}.values()
        tested = calibrated(fit.curve, _usable(independent))
        if promise:
            threshold = promise.test(fit.thresholds, tested)
            config = finish(curve=fit.curve, threshold=threshold, **vars(promise))
        else:  # no test needs the held-out answers to itself
            config = finish(curve=fit_curve([*fit.answers, *answers]))
        scoring = self._folder.manifest.scoring
        return Tuned(config, fit, promise, trials, answers, tested, drawer.failures, scoring)

    def _with(self, plan: Plan | str) -> Config:
        """The config for one candidate. A plan keeps only the agents that it asks."""
        if isinstance(plan, str):
            return self._config.model_copy(
                update={"strategy": self._pool.own[plan], "variants": {}}
            )
        asked = {stage.agent for stage in plan}
        agents = tuple(
            agent if client.name == agent.model else agent.model_copy(update={"name": client.name})
            for agent, client in zip(self._config.agents, self._solver.team().agents, strict=True)
            if client.name in asked
        )
        unused = dict.fromkeys(["judge", "text_model", "reward_model"])
        strategy = self._pool.auto.model_copy(update={"plan": plan})
        return self._config.model_copy(
            update={"agents": agents, "strategy": strategy, "variants": {}, **unused}
        )


def pool_of(solver: Solver) -> Pool:
    """Each agent's direct answer and its first attempts. Many agents need fewer of those."""
    config, names = solver.config, [agent.name for agent in solver.team().agents]
    attempts = [None, *range(3 if len(names) <= 3 else 2)]
    return Pool(
        auto=config.strategy if type(config.strategy) is Auto else Auto(),
        turns=tuple(Turn(name, attempt) for name in names for attempt in attempts),
        own={OWN: config.strategy, **config.variants},
    )


def calibrated(curve: Curve, answers: Graded) -> Graded:
    return [(along(curve, confidence), right) for confidence, right in answers]


def _usable(answers: Iterable[Answered]) -> Graded:
    return graded([one.trial for one in answers if one.is_calibrated])


def _with_calibration(config: Config, **fields: object) -> Config:
    setup = setup_of(config, config.strategy, build_clients(config))
    calibration = Calibration.model_validate({**fields, "fitted_for": setup})
    return config.model_copy(update={"calibration": calibration})


def _split(items: list[Item], promise: Promise | None) -> tuple[list[Item], list[Item]]:
    """Shuffled, always alike, with the questions about one image kept together."""
    if any(item.puzzle for item in items):
        raise ConfigError("A puzzle's environment checks its answers, so there is nothing to tune.")
    items = [item for item in items if item.gold is not None]
    items.sort(key=lambda one: (digest([Path(i).name for i in _image_of(one)]), digest(one.id)))
    images = list(dict.fromkeys(map(_image_of, items)))
    least = math.ceil((promise.needs() or 0) / HELD_OUT) if promise else FOLDS
    if len(items) < _LEAST_LABELS or len(images) < least:
        goal = (
            f" for --max-error {promise.max_error:g}, even if no answer is wrong" if promise else ""
        )
        raise ConfigError(
            f"Tuning needs at least {max(least, _LEAST_LABELS):,} labelled questions about "
            f"{least:,} different images{goal}. There are {len(items):,} about {len(images):,}."
        )
    held = set(images[-math.ceil((HELD_OUT if promise else _HELD_OUT_TO_REPORT) * len(images)) :])
    fitting = [one for one in items if _image_of(one) not in held]
    return fitting, [one for one in items if _image_of(one) in held]


def _image_of(item: Item) -> tuple[str, ...]:
    return tuple(map(str, item.images))
