"""Every error that asynctree raises, by what the caller does next.

AsyncTreeError
├── ConfigError     mend the config, the arguments or the environment
├── ImageError      supply another image
├── ReplayMiss      record again
├── NoAnswerError   raise the budget or mend the provider; holds the usage and the tree
└── ProviderError   raised by adapters; `solve` reports it in `notes` or a NoAnswerError
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._tree import Tree
    from ._usage import StopReason, Usage


class AsyncTreeError(Exception):
    """The root of asynctree's errors."""


class ConfigError(AsyncTreeError, ValueError):
    """A setting or an argument is wrong, or a key or an extra is missing."""


class ImageError(AsyncTreeError, ValueError):
    """An image cannot be read or drawn, or is past a limit."""


class ReplayMiss(AsyncTreeError):
    """Replay met a call that was never recorded."""


class NoAnswerError(AsyncTreeError):
    """The search ended with no answer."""

    def __init__(self, message: str, usage: Usage, tree: Tree, stop_reason: StopReason) -> None:
        super().__init__(message, usage, tree, stop_reason)  # so that it can cross processes
        self.usage = usage
        self.tree = tree
        self.stop_reason = stop_reason
        self._images: tuple[Any, ...] = ()  # `Picture`s for its report, as a result has
        self._drawings: dict[str, Any] = {}
        self._failures: list[Any] = []  # of its calls

    def __str__(self) -> str:
        return str(self.args[0])


class ProviderError(AsyncTreeError):
    """One request failed.

    `retry` says that the same request may succeed later, after `retry_after` seconds if given.
    `fatal` says that the endpoint can serve no request: once any retries fail, it is given up.
    `tokens` is the input and output that it was billed for, if known: (0, 0) if it never arrived.
    """

    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        retry: bool = False,
        retry_after: float | None = None,
        fatal: bool = False,
        tokens: tuple[int, int] | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.retry = retry
        self.retry_after = retry_after
        self.fatal = fatal
        self.tokens = tokens


def missing_extra(extra: str, purpose: str) -> ConfigError:
    return ConfigError(
        f"{purpose} needs the `{extra}` extra, asynctree[{extra}]. "
        f'In a checkout, run: pip install ".[{extra}]"'
    )
