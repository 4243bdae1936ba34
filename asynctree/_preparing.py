"""What comes before a search and inside its deadline: the prices and the images."""

import time
from collections.abc import Iterable

from ._calls.client import ModelClient
from ._calls.meter import Meter
from ._calls.recording import Recording
from ._settings import digest
from ._tree import Tree
from ._usage import Spend, Usage
from .errors import ConfigError, NoAnswerError


async def check_prices(models: Iterable[ModelClient], meter: Meter) -> None:
    for model in models if "usd" in meter.limits else ():
        if not await model.price():
            raise ConfigError(
                f"A budget in dollars needs a price, and none is known for {model.name}. Give "
                "the agent `price = {input = ..., output = ...}`, in dollars a million tokens."
            )


class LateStart:
    """The journal of a question whose time ran out before its images were ready.

    The images have no key by then, so it is named without them and only ever explains a miss.
    """

    def __init__(self, question: str, meter: Meter, recording: Recording | None) -> None:
        self._question = question
        self._recording = recording
        self._key = digest("late", question, meter.budget.model_dump(exclude_none=True))

    async def record(self) -> None:
        if self._recording:
            async with self._recording:
                await self._recording.put(self._key, {"journal": {}})

    async def was_recorded(self) -> bool:
        if not self._recording:
            return False
        async with self._recording:
            return bool(await self._recording.get([self._key]))

    def error(self, started: float) -> NoAnswerError:
        usage = Usage(cost=0, seconds=time.monotonic() - started, full=Spend(cost=0))
        message = "No answer: the budget's `seconds` ran out before the images were ready"
        return NoAnswerError(message, usage, Tree.of(self._question), "seconds")
