"""`solve`. Importing it is cheap: the first call loads the engine, in a thread."""

from __future__ import annotations

import asyncio
import time
from typing import TYPE_CHECKING, Any, TypeVar, Unpack, overload

if TYPE_CHECKING:
    from ._result import Result
    from ._shared import Setup
    from ._solver import Solver
    from .images import ImageSource

T = TypeVar("T")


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
    started = time.monotonic()
    rest: Any = dict(options)
    setup = {name: rest.pop(name, None) for name in ("config", "model", "cache")}
    solver = await asyncio.to_thread(_solver, setup)
    from ._question import Question  # loaded by now

    return await solver._solve(Question(image, question, rest, answer_type), started)


def _solver(setup: dict[str, Any]) -> Solver:
    from ._shared import shared_solver

    return shared_solver(**setup)
