"""One-call entry points. Calls with equal settings share a solver, and so limits and weights."""

import threading
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar, Unpack, overload

import anyio

from .config import CacheLike, Config, ConfigLike, ModelLike, resolve
from .errors import ConfigError, NoAnswerError
from .images import ImageSource
from .question import Options
from .result import Result
from .search.task import Task
from .solver import Solver
from .strategies import Pheromone
from .tree import Node

T = TypeVar("T")

_recent: deque[Solver] = deque(maxlen=16)
_lock = threading.Lock()


class Setup(Options, total=False):
    """`Options`, and what picks the solver."""

    model: ModelLike | None
    config: ConfigLike | None
    cache: CacheLike | None


@overload
async def solve(
    image: ImageSource, question: str, *, answer_type: None = None, **options: Unpack[Setup]
) -> Result[str]: ...


@overload
async def solve(
    image: ImageSource, question: str, *, answer_type: type[T], **options: Unpack[Setup]
) -> Result[T]: ...


@overload
async def solve(
    image: ImageSource, question: str, *, answer_type: Any, **options: Unpack[Setup]
) -> Result[Any]: ...


async def solve(
    image: ImageSource, question: str, *, answer_type: Any = None, **options: Unpack[Setup]
) -> Result[Any]:
    """Answer a question about an image.

    Name a `model` or a `config`, or set ASYNCTREE_MODEL or ASYNCTREE_CONFIG. The other keywords
    are `cache`, `strategy`, `budget`, `choices`, `environment`, `figure_source`, `on_event` and
    `stop`. Raises `NoAnswerError` if the search reaches no answer.
    """
    rest: dict[str, Any] = dict(options)
    setup = rest.pop("config", None), rest.pop("model", None), rest.pop("cache", None)
    solver = await anyio.to_thread.run_sync(_shared_solver, *setup)
    return await solver.solve(image, question, answer_type=answer_type, **rest)


async def mine_chains(
    image: ImageSource, question: str, known_answer: str, **options: Unpack[Setup]
) -> list[list[Node]]:
    """Find chains of reasoning that reach a known answer, as training data.

    This is pheromone search with its paper's own reward (Eq. 1), which reads the label. It
    therefore says nothing about accuracy, and returns no `Result`.
    """
    strategy = options.get("strategy") or Pheromone()
    if not isinstance(strategy, Pheromone):
        raise ConfigError("`mine_chains` takes a Pheromone object as its strategy.")

    async def matches_label(task: Task, chain: Sequence[Node]) -> float:
        label = task.reader.read(f"Answer: {known_answer}") or str(known_answer)
        return float(task.reader.key(chain[-1].answer or "") == task.reader.key(label))

    options["strategy"] = strategy.model_copy(update={"reward": matches_label})
    try:
        tree = (await solve(image, question, **options)).tree
    except NoAnswerError as error:
        if error.stop_reason == "error":
            raise
        return []
    return [tree.chain(end) for end in tree.answered() if end.reward == 1]


def _shared_solver(
    config: ConfigLike | None, model: ModelLike | None, cache: CacheLike | None
) -> Solver:
    wanted = resolve(config, model=model, cache=cache)
    if wanted.cache:
        wanted = wanted.model_copy(update={"cache": wanted.cache.within(Path.cwd())})
    solver = Solver(wanted)
    with _lock:
        if equal := next((one for one in _recent if _setup(one) == _setup(solver)), None):
            _recent.remove(equal)
            solver = equal
        _recent.append(solver)
    return solver


def _setup(solver: Solver) -> tuple[Config, list[str]]:
    """Endpoints can also come from the environment, so equal configs are not enough."""
    return solver.config, [member.backend.endpoint for member in solver.team().members]
