"""When a failed request is worth sending again, and after how long."""

import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio
import tenacity

from ..errors import ProviderError
from .agent import Agent

T = TypeVar("T")

_UNREACHABLE_TRIES = 4
_TIMED_OUT_TRIES = 3
_jitter = random.Random()  # only waits depend on it, and the app's own generator is left alone


def backoff(agent: Agent, failures: int) -> float:
    """The longest wait after this many failures in a row."""
    return min(agent.backoff * 2.0 ** min(failures - 1, 5), agent.max_wait)


async def retry_after(first: ProviderError, attempt: Callable[[], Awaitable[T]], agent: Agent) -> T:
    """Go on from a `first` try that failed. Each other replica adds a try that needs no wait."""
    spares = max(len(agent.base_url) - 1, 0)
    errors: list[ProviderError] = []

    def should_retry(state: tenacity.RetryCallState) -> bool:
        error = state.outcome and state.outcome.exception()
        if not isinstance(error, ProviderError):
            return False
        errors.append(error)
        return _worth_retrying(errors, agent, spares)

    async def resume() -> T:
        if not errors:
            raise first
        return await attempt()

    return await tenacity.AsyncRetrying(
        retry=should_retry, wait=lambda _: _wait(errors, agent, spares), sleep=anyio.sleep
    )(resume)


def _worth_retrying(errors: list[ProviderError], agent: Agent, spares: int) -> bool:
    last = errors[-1]
    too_long = (last.retry_after or 0) > agent.max_wait and not _fails_over(errors, spares)
    if not last.retry or too_long:
        return False
    return (
        len(errors) - spares <= agent.retries
        and sum(error.fatal for error in errors) < _UNREACHABLE_TRIES
        and sum(error.status == 408 for error in errors) - spares < _TIMED_OUT_TRIES
    )


def _fails_over(errors: list[ProviderError], spares: int) -> bool:
    """Whether the next try goes straight to another replica."""
    return errors[-1].status != 429 and len(errors) <= spares


def _wait(errors: list[ProviderError], agent: Agent, spares: int) -> float:
    if _fails_over(errors, spares):
        return 0
    return (errors[-1].retry_after or 0) + _jitter.uniform(0.25, 1) * backoff(agent, len(errors))
