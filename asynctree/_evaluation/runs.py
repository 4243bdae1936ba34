"""Put a folder's items to the strategies, and score what comes back."""

import asyncio
import copy
import json
from collections.abc import AsyncGenerator, Iterable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TypeAlias

from .._answers import reader_for
from .._batch import admitted
from .._calls.meter import Budget, Exhausted
from .._calls.total import Share, Total
from .._concurrency import as_completed
from .._config import Config
from .._preparing import check_prices
from .._question import Options, Question
from .._result import Result
from .._settings import digest
from .._solver import Outcome, Solver
from .._usage import Spend
from ..errors import ConfigError, NoAnswerError, ProviderError
from ..prompts import VERSION as PROMPTS_VERSION
from ..report.markup import redrawn
from ..strategies import Strategy, VisuoThink
from ..strategies._identity import identity
from ..strategies.named import StrategyLike
from .folder import Folder, Manifest, Record
from .grader import Grader
from .items import Benchmark, Item
from .pages import save_search
from .puzzles import PlanQuestion, environment, plan_question
from .shards import selected, size
from .spending import spending

_MAX_FAILURES_IN_A_ROW = 20

Strategies: TypeAlias = str | Strategy | Sequence[StrategyLike] | Mapping[str, StrategyLike]


def solver_for(config: Config, out: Path) -> Solver:
    """Without a cache, a search that a kill interrupts would be paid for twice."""
    return Solver(config, cache=config.cache or out / "cache")


class Evaluation:
    """Some strategies of one solver, on one benchmark."""

    def __init__(self, solver: Solver, benchmark: Benchmark, strategies: Strategies | None) -> None:
        self.strategies = _by_name(strategies, solver.config)
        self._solver = solver
        self._untuned = copy.copy(solver)  # for baselines, to which no calibration applies
        self._untuned.config = solver.config.model_copy(update={"calibration": None})
        self._reader = reader_for(None, benchmark.answer_type)
        self._benchmark = benchmark
        self._grader = None
        if solver.config.grader and benchmark.grading:
            self._grader = Grader(solver.config.grader, benchmark.grading, solver._recording_in_use)

    def manifest(self, shard: tuple[int, int] = (0, 1)) -> Manifest:
        config = self._solver.config
        members, grader = self._solver.team().members, self._grader and self._grader.client
        setup = {
            "models": {member.role: member.identity for member in members},
            "endpoints": digest([member.endpoint for member in members]),
            "grader": grader and [grader.identity, grader.endpoint],
            "seed": config.seed,
            "budget": config.budget.model_dump(exclude_none=True),
            "prompts": [PROMPTS_VERSION, config.prompts.model_dump(exclude_defaults=True)],
        }
        if config.instructions:
            setup["instructions"] = digest(config.instructions)
        if config.calibration:
            setup["calibration"] = digest(config.calibration.model_dump())
        if self._benchmark.answer_type:
            setup["type"] = digest(self._reader.form, self._reader.kind, self._reader.choices)
        return Manifest(
            benchmark=self._benchmark.name,
            scoring=self._scoring(),
            shard=shard,
            setup=json.loads(json.dumps(setup)),  # as it will be read back
            strategies={name: identity(strategy) for name, strategy in self.strategies.items()},
        )

    def select(self, folder: Folder, items: Iterable[Item], limit: int | None) -> None:
        """Give the folder its questions. Those past the limit stay if they have results."""
        folder.select(
            selected(map(self._scorable, items), limit, folder.manifest, folder.has_result)
        )

    def pending(self, folder: Folder, limit: int | None = None) -> Iterator[tuple[Item, str]]:
        """Item by item, so that a run that ends early can still compare its strategies."""
        for item in islice(folder.items(), size(limit, folder.manifest)):
            for name in self.strategies:
                record = folder.record(item, name)
                if not record or record.status != "answered":
                    yield item, name

    async def run(
        self,
        folder: Folder,
        *,
        limit: int | None = None,
        concurrency: int = 16,
        total: Budget | None = None,
    ) -> AsyncGenerator[Record, None]:
        """Solve what is pending, and yield each record once it is in the folder.

        `total` covers the grader, and all that earlier commands spent on this folder.
        """
        await self._score_again(folder)
        pending = self.pending(folder, limit)
        questions = (self._question(folder, item, name) for item, name in pending)
        graders = [self._grader.client] if self._grader else []
        failures = 0
        async with AsyncExitStack() as stack:
            whole = Total(total or Budget(), *stack.enter_context(spending(folder)))
            await check_prices(graders, whole)
            for grader in graders:
                stack.push_async_callback(grader.aclose)
            await stack.enter_async_context(self._solver)
            pairs = admitted(questions, whole, self._untuned._kind, self._solver.recording)
            finishing = as_completed(
                partial(self._finish, folder), pairs, concurrency, lambda: True
            )
            stack.push_async_callback(pairs.aclose)
            stack.push_async_callback(finishing.aclose)
            async for record, earlier in finishing:
                yield record
                if not _is_outage(record):
                    failures = 0
                elif not (earlier and _is_outage(earlier)):
                    failures += 1  # on resuming, the items that always fail all come first
                if failures >= _MAX_FAILURES_IN_A_ROW:
                    raise ProviderError(f"{failures} items failed in a row. {record.error}")

    async def _finish(
        self, folder: Folder, pair: tuple[Question, Share | None]
    ) -> tuple[Record, Record | None]:
        """Solve, score and store one question. Gives its record, and the one that it replaces."""
        question, share = pair
        assert share
        item, name = question.id
        with share:
            is_tuned = self.strategies[name] == self._solver.config.strategy
            outcome = await (self._solver if is_tuned else self._untuned)._attempt(question, share)
            record = await self._record(folder.manifest.key(item, name), question, outcome, share)
        if share.ran_out_of(record.stop_reason):
            record.status = "unfinished"
        record.cells = self._cells(item, record)
        earlier = folder.record(item, name)
        drawings = await redrawn(getattr(outcome, "_drawings", {}))
        await asyncio.to_thread(save_search, folder, item, record, outcome, drawings)
        folder.add(record)
        return record, earlier

    async def _score_again(self, folder: Folder) -> None:
        """A rule costs nothing, so stored answers follow it when it changes."""
        for item, records in () if self._grader else folder.outcomes():
            await asyncio.sleep(0)
            for record in records.values():
                if record and record.has_answer and item.gold is not None:
                    correct = self._benchmark.rule(item, record.answer or "")
                    scores = {"correct": correct, "cells": self._cells(item, record)}
                    if (scored := record.model_copy(update=scores)) != record:
                        folder.add(scored)

    def _cells(self, item: Item, record: Record) -> tuple[int, int] | None:
        if not self._benchmark.cells or item.gold is None:
            return None
        return self._benchmark.cells(item, record.answer if record.has_answer else None)

    def _scorable(self, item: Item) -> Item:
        by_rule = self._scoring().startswith("exact match")
        if by_rule and self._reader.form == "text" and item.gold is not None:
            raise ConfigError("Free text never equals its label. Add a [grader], or a `scorer`.")
        return item

    def _scoring(self) -> str:
        if self._grader:
            return f"graded by {self._grader.client.identity['model']}"
        official = "approximate" if self._benchmark.grading else "official rule"
        return self._benchmark.scoring or official

    def _question(self, folder: Folder, item: Item, name: str) -> Question:
        strategy = self.strategies[name]
        options = Options(strategy=strategy, choices=item.choices or None)
        images, puzzle = folder.images(item), environment(item.puzzle) if item.puzzle else None
        if isinstance(strategy, VisuoThink):
            options.update({"environment": puzzle, "figure_source": item.figure_source})
        elif puzzle:
            text = plan_question(puzzle)
            return PlanQuestion(images, text, options, id=(item, name), fields=puzzle.fields)
        return Question(images, item.question, options, self._benchmark.answer_type, (item, name))

    async def _record(self, key: str, question: Question, outcome: Outcome, share: Share) -> Record:
        item, name = question.id
        wrong = None if item.gold is None else False
        record = Record(key=key, id=item.id, strategy=name, status="failed", correct=wrong)
        if isinstance(outcome, Result | NoAnswerError):
            record.stop_reason = outcome.stop_reason
            record.full = outcome.usage.full or record.full
            record.sent = Spend(**outcome.usage.model_dump())
        if not isinstance(outcome, Result):
            record.error = str(outcome)
            if self._benchmark.guess and not _is_outage(record):
                record.guess = self._benchmark.guess(item)
            return record
        record.answer, record.confidence = outcome.answer, outcome.confidence
        record.accepted, record.notes = outcome.accepted, outcome.notes
        if outcome.stop_reason == "error":
            record.error = f"The search broke off: {'; '.join(outcome.notes)}"
            return record
        try:
            if item.gold is not None:
                record.correct = await self._score(item, outcome.answer, share)
            record.status = "answered"
            record.mark_lost_calls()
        except Exhausted as error:
            record.stop_reason = error.limit
        except ProviderError as error:
            record.error, record.stop_reason = str(error), "error"
        return record

    async def _score(self, item: Item, answer: str, share: Share) -> bool:
        if self._grader and answer != item.gold and not item.choices:
            return await self._grader.accepts(item, answer, share)
        return self._benchmark.rule(item, answer)


def _by_name(strategies: Strategies | None, config: Config) -> dict[str, Strategy]:
    """By default, the config's strategy and its variants."""
    if isinstance(strategies, str | Strategy):
        strategies = [strategies]
    if isinstance(strategies, Mapping) and strategies:
        return {name: config.strategy_for(one) for name, one in strategies.items()}
    found: dict[str, Strategy] = {}
    for one in strategies or [config.strategy.name, *config.variants]:
        strategy = config.strategy_for(one)
        name = one if isinstance(one, str) else strategy.name
        if found.setdefault(name, strategy) != strategy:
            raise ConfigError(f"Two strategies are called {name}. Name each, in a dict.")
    return found


def _is_outage(record: Record) -> bool:
    """The model or the grader failed, as against giving a reply that held no answer."""
    return record.status == "failed" and (record.stop_reason == "error" or not record.full.requests)
