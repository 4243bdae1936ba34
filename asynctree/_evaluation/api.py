"""`evaluate`. Importing it is cheap: the first call loads the rest, in a thread."""

from __future__ import annotations

import asyncio
import importlib
import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack, aclosing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import anyio

from ..errors import ConfigError

if TYPE_CHECKING:
    from .._calls.meter import Budget
    from .._config import CacheLike, ConfigLike, ModelLike
    from .items import Row, Rule
    from .runs import Strategies

T = TypeVar("T")

_MODULES = (".catalog", ".runs", ".writeup")


async def evaluate(
    questions: str | os.PathLike[str] | Iterable[Row],
    *,
    out: str | os.PathLike[str],
    model: ModelLike | None = None,
    config: ConfigLike | None = None,
    cache: CacheLike | None = None,
    strategies: Strategies | None = None,
    answer_type: Any = None,
    tolerance: float = 0,
    scorer: Rule | None = None,
    data: str | os.PathLike[str] | None = None,
    limit: int | None = None,
    total: Budget | None = None,
    concurrency: int = 16,
) -> dict[str, dict[str, Any]]:
    """Run strategies on many questions, and score them. The same call resumes a run.

    Args:
        questions: A benchmark's name, a CSV or JSON Lines file, or dicts with such a file's
            columns. A dict's `image` may also be bytes or a Pillow image, and its `details` are
            for your scorer.
        out: The run's folder, as `asynctree eval` writes it.
        model: As for `solve`.
        config: As for `solve`.
        cache: As for `solve`. By default the config's, or else one in `out`.
        strategies: Names or `Strategy` objects, or a dict that gives each a name. By default the
            config's strategy and variants.
        answer_type: As for `solve`. A record is right if all its cells are.
        tolerance: The share of its label by which a number may be off, such as 0.05.
        scorer: Your own rule: from an `Item` and an answer to whether that is right.
        data: A benchmark's files. By default, the Hub.
        limit: Only the first so many questions.
        total: A budget for all the calls on this folder.
        concurrency: How many searches are under way at once.

    Returns:
        Each strategy's figures by its name, as in summary.json.

    Raises:
        ConfigError: A setting or a row is wrong, or `out` holds results of other settings.
        ProviderError: The model failed on 20 questions in a row.
    """
    if concurrency < 1 or (limit is not None and limit < 1):
        raise ConfigError("`concurrency` and `limit` must be at least 1.")
    if scorer and tolerance:
        raise ConfigError("Give a `scorer` or a `tolerance`, not both.")
    await _in_thread(lambda: [importlib.import_module(name, __package__) for name in _MODULES])
    from .._calls.meter import Budget
    from .._config import resolve
    from .catalog import load, scored_by
    from .folder import Folder
    from .runs import Evaluation, solver_for
    from .summary import check_replied
    from .writeup import write_up

    total = Budget(**total) if isinstance(total, dict) else total

    def prepare() -> tuple[Evaluation, Folder]:
        benchmark, items = load(questions, Path(data) if data else None, answer_type, tolerance)
        solver = solver_for(resolve(config, model=model, cache=cache), Path(out))
        evaluation = Evaluation(solver, scored_by(scorer, benchmark), strategies)
        folder = stack.enter_context(Folder.open(Path(out), evaluation.manifest()))
        evaluation.select(folder, items, limit)
        if scorer and all(item.gold is None for item in folder.items()):
            raise ConfigError("A `scorer` is called for rows with an `answer`, and none has one.")
        return evaluation, folder

    with ExitStack() as stack:
        evaluation, folder = await _in_thread(prepare)
        records = evaluation.run(folder, limit=limit, concurrency=concurrency, total=total)
        try:
            async with aclosing(records):
                async for _ in records:
                    pass
        finally:
            summary, _ = await _in_thread(partial(write_up, folder))
        check_replied(folder, summary)
    return summary


async def _in_thread(work: Callable[[], T]) -> T:
    """A cancellation waits for the work, which holds the folder."""
    future = asyncio.ensure_future(asyncio.to_thread(work))
    try:
        return await asyncio.shield(future)
    finally:
        with anyio.CancelScope(shield=True):
            await asyncio.wait([future])
