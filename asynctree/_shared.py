"""Bare `solve` calls with equal settings share a solver, and so its connections and weights."""

import threading
from collections import deque
from pathlib import Path

from ._config import CacheLike, Config, ConfigLike, ModelLike, resolve
from ._question import Options
from ._solver import Solver

_recent: deque[Solver] = deque(maxlen=16)
_lock = threading.Lock()


class Setup(Options, total=False):
    """`Options`, and what picks the solver."""

    model: ModelLike | None
    config: ConfigLike | None
    cache: CacheLike | None


def shared_solver(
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
    return solver.config, [member.endpoint for member in solver.team().members]
