"""Bare `solve` calls with equal settings share a solver, and so its connections and weights."""

import os
import threading
from collections import deque
from pathlib import Path

from ._calls.endpoints import forget_endpoints
from ._config import CacheLike, Config, ConfigLike, ModelLike, resolve
from ._question import Options
from ._solver import Solver

_recent: deque[Solver] = deque(maxlen=16)
lock = threading.Lock()
"""Guards what bare calls share. It is never held across a fork."""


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
    with lock:
        if equal := next((one for one in _recent if _setup(one) == _setup(solver)), None):
            _recent.remove(equal)
            solver = equal
        _recent.append(solver)
    return solver


def _setup(solver: Solver) -> tuple[Config, list[str]]:
    """Endpoints can also come from the environment, so equal configs are not enough."""
    return solver.config, [member.endpoint for member in solver.team().members]


def _start_afresh() -> None:
    """A child inherits the slots and connections of requests that only its parent will finish."""
    _recent.clear()
    forget_endpoints()
    lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=_start_afresh
    )
