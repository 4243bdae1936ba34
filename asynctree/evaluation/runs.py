"""Put a folder's items to the strategies, and score what comes back."""

import json
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing
from typing import Any

from ..calls.backend import Backend
from ..calls.budget import Budget
from ..concurrency import as_completed
from ..errors import AsyncTreeError, NoAnswerError, ProviderError
from ..prompts import VERSION as PROMPTS_VERSION
from ..question import Options, Question
from ..result import Result, Spend, StopReason, Usage
from ..settings import digest
from ..solver import Solver
from ..strategies import VisuoThink
from .folder import Folder, Manifest, Record
from .grader import Grader
from .items import Benchmark, Item
from .own_data import OWN_DATA
from .pages import save_search
from .puzzles import environment, plan_question

Outcome = Result[Any] | AsyncTreeError

_MAX_FAILURES_IN_A_ROW = 20


class Evaluation:
    """Some strategies of one solver, on one benchmark."""

    def __init__(self, solver: Solver, benchmark: Benchmark, strategies: Sequence[str]) -> None:
        self.strategies = {name: solver.config.strategy_for(name) for name in strategies}
        self._solver = solver
        self._benchmark = benchmark
        self._grader = None
        if solver.config.grader and benchmark.grading:
            self._grader = Grader(solver.config.grader, benchmark.grading, solver.recording)

    def manifest(self, shard: tuple[int, int] = (0, 1)) -> Manifest:
        config = self._solver.config
        backends = {member.role: member.backend for member in self._solver.team().members}
        setup = {
            "models": {role: backend.identity for role, backend in backends.items()},
            "endpoints": digest([backend.endpoint for backend in backends.values()]),
            "grader": self._grader and _identity(self._grader.backend),
            "seed": config.seed,
            "budget": config.budget.model_dump(exclude_none=True),
            "prompts": [PROMPTS_VERSION, config.prompts.model_dump(exclude_defaults=True)],
        }
        return Manifest(
            benchmark=self._benchmark.name,
            scoring=self._scoring(),
            shard=shard,
            setup=json.loads(json.dumps(setup)),  # as it will be read back
            strategies={name: strategy.identity() for name, strategy in self.strategies.items()},
        )

    def pending(self, folder: Folder) -> Iterator[tuple[Item, str]]:
        """Item by item, so that a run that ends early can still compare its strategies."""
        for item in folder.items():
            for name in self.strategies:
                record = folder.record(item, name)
                if not record or record.status != "answered":
                    yield item, name

    async def run(
        self, folder: Folder, *, concurrency: int = 16, total: Budget | None = None
    ) -> AsyncGenerator[Record, None]:
        """Solve what is pending, and yield each record once it is in the folder."""

        async def finish(solved: tuple[Question, Outcome]) -> Record:
            (item, name), outcome = solved[0].id, solved[1]
            record = await self._record(folder.manifest.key(item, name), item, name, outcome)
            if total and self._ended_by(total, outcome):
                record.status = "unfinished"
            save_search(folder, record.key, outcome)
            folder.add(record)
            return record

        questions = (self._question(folder, item, name) for item, name in self.pending(folder))
        solving = self._solver.solve_many(questions, concurrency=concurrency, total=total)
        finishing = as_completed(finish, solving, concurrency, lambda: True)
        failures = 0
        try:
            async with self._solver, aclosing(solving), aclosing(finishing):
                async for record in finishing:
                    yield record
                    failures = failures + 1 if _is_outage(record) else 0
                    if failures >= _MAX_FAILURES_IN_A_ROW:
                        raise ProviderError(f"{failures} items failed in a row. {record.error}")
        finally:
            if self._grader:
                await self._grader.backend.aclose()

    def _scoring(self) -> str:
        if self._grader:
            return f"graded by {self._grader.backend.model.name}"
        if self._benchmark is OWN_DATA:
            return "exact match"
        return "approximate" if self._benchmark.grading else "official rule"

    def _question(self, folder: Folder, item: Item, name: str) -> Question:
        strategy = self.strategies[name]
        options = Options(strategy=strategy, choices=item.choices or None)
        text, puzzle = item.question, environment(item.puzzle) if item.puzzle else None
        if isinstance(strategy, VisuoThink):
            options.update({"environment": puzzle, "figure_source": item.figure_source})
        elif puzzle:
            text = plan_question(puzzle)
        return Question(folder.images(item), text, options, id=(item, name))

    async def _record(self, key: str, item: Item, name: str, outcome: Outcome) -> Record:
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
        record.notes = outcome.notes
        if outcome.stop_reason == "error":
            record.error = f"The search broke off: {'; '.join(outcome.notes)}"
            return record
        try:
            record.correct = None if item.gold is None else await self._score(item, outcome.answer)
            record.status = "answered"
        except ProviderError as error:
            record.error, record.stop_reason = str(error), "error"
        return record

    async def _score(self, item: Item, answer: str) -> bool:
        if self._grader and answer != item.gold and not item.choices:
            return await self._grader.accepts(item, answer)
        return self._benchmark.rule(item, answer)

    def _ended_by(self, total: Budget, outcome: Outcome) -> bool:
        """Whether the run's budget stopped a search, and not the one that each question has."""
        if not isinstance(outcome, Result | NoAnswerError):
            return False
        limit = outcome.stop_reason
        own = getattr(self._solver.config.budget, limit, None)
        return bool(getattr(total, limit, None)) and not (
            own and _reach(outcome.usage, limit) >= own
        )


def _reach(usage: Usage, limit: StopReason) -> float:
    """How much of a limit a search claimed. Tokens and dollars are reserved well before use."""
    full = usage.full or usage
    reserved = {"tokens": full.input_tokens + full.output_tokens, "usd": full.cost or 0}
    return 2 * reserved[limit] if limit in reserved else float(getattr(usage, limit))


def _is_outage(record: Record) -> bool:
    """The model or the grader failed, as against giving a reply that held no answer."""
    return record.status == "failed" and (record.stop_reason == "error" or not record.full.requests)


def _identity(backend: Backend) -> list[Any]:
    return [backend.identity, backend.endpoint]
