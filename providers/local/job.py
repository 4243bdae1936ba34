"""What the adapter hands to the engine. Nothing here imports torch."""

from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field

from pydantic import PositiveInt

from asynctree import Reply, Request
from asynctree._settings import Settings

SMOLVLM_EDGE = 1024


class LocalOptions(Settings):
    """An agent's `options`."""

    device: str | None = None
    """By default a GPU if there is one."""
    dtype: str | None = None
    """By default bfloat16 where the hardware has it, else float32."""
    longest_edge: PositiveInt | None = None
    """The resolution, for processors that take one. SmolVLM gets 1024."""
    cache_mb: PositiveInt = 1024
    """Memory for the prefixes of recent images."""
    reuse: bool = True
    """If off, every request is a plain `generate`."""


@dataclass
class Job:
    request: Request
    future: Future[Reply]
    started: Future[None] = field(default_factory=Future)

    def start(self) -> None:
        with suppress(InvalidStateError):
            self.started.set_result(None)

    def finish(self, outcome: Reply | Exception) -> None:
        with suppress(InvalidStateError):  # the caller was cancelled
            if isinstance(outcome, Reply):
                self.future.set_result(outcome)
            else:
                self.future.set_exception(outcome)
        self.start()  # it may have failed before its turn
