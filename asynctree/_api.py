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

    Args:
        image: A path, bytes, a data URL, a file or a Pillow image, or a list of them.
        question: What to find out.
        answer_type: Any type that pydantic validates, a JSON Schema, or `FreeText`.
        model: "provider:name", an `Agent` or your own adapter, or a list of them. By default
            the config's agents, or else ASYNCTREE_MODEL.
        config: A TOML file, a dict or a `Config`. With no model, ASYNCTREE_CONFIG by default.
        cache: A folder, a `.jsonl` file or a `Cache`, where calls are recorded.
        strategy: A name such as "vrest", a table of a name and options, or a `Strategy`.
        budget: Limits for this question.
        choices: Texts, of which the answer is then one.
        pages: The pages of a PDF or a multi-page TIFF to search, counted from 1.
        instructions: What every call is told first, after the config's own.
        examples: `Example`s, each an image, a question and its right answer.
        history: Earlier results, or pairs of a question and its answer, for a follow-up.
        environment: A puzzle for `visuothink` to act in.
        figure_source: The matplotlib code that drew a geometry figure, for `visuothink`.
        on_event: Called with each event as it happens.
        stop: An `asyncio.Event`. Set it to end with the best answer so far.

    Raises:
        NoAnswerError: The search reached no answer.
        ConfigError: A setting or an argument is wrong.
        ImageError: An image cannot be read.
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
