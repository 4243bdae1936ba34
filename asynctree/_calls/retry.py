"""When a failed request is worth sending again, and after how long."""

import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio

from ..errors import ProviderError
from .agent import Agent

T = TypeVar("T")

_UNREACHABLE_TRIES = 4
_TIMED_OUT_TRIES = 3
_REFUSED_TRIES = 50  # by then it is this request, and not the rate, that is refused
_jitter = random.Random()  # only waits depend on it, and the app's own generator is left alone


class Wait(ProviderError):
    """The endpoint is busy or restarting, so another try uses up no retry."""


def recast(
    error: ProviderError, kind: type[ProviderError], *, retry: bool, fatal: bool = False
) -> ProviderError:
    """The same failure with another outlook."""
    other = kind(str(error))
    vars(other).update(vars(error), retry=retry, fatal=fatal)
    return other


def backoff(agent: Agent, failures: int) -> float:
    """The longest wait after this many failures in a row."""
    return min(agent.backoff * 2.0 ** min(failures - 1, 5), agent.max_wait)


async def retry_after(first: ProviderError, attempt: Callable[[], Awaitable[T]], agent: Agent) -> T:
    """Go on from a `first` try that failed. Each other replica adds a try that needs no wait."""
    import tenacity  # most processes never need it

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
    faults = _faults(errors)
    return (
        len(faults) - spares <= agent.retries
        and sum(error.fatal for error in faults) < _UNREACHABLE_TRIES
        and sum(error.status == 408 for error in faults) - spares < _TIMED_OUT_TRIES
        and sum(error.status == 429 for error in errors) < _REFUSED_TRIES
    )


def _faults(errors: list[ProviderError]) -> list[ProviderError]:
    return [error for error in errors if not isinstance(error, Wait)]


def _fails_over(errors: list[ProviderError], spares: int) -> bool:
    """Whether the next try goes straight to another replica."""
    return not isinstance(errors[-1], Wait) and len(_faults(errors)) <= spares


def _wait(errors: list[ProviderError], agent: Agent, spares: int) -> float:
    last = errors[-1]
    if _fails_over(errors, spares):
        return 0
    if last.status == 429 and last.retry_after:
        return last.retry_after  # the endpoint's pace spreads those that resume together
    return (last.retry_after or 0) + _jitter.uniform(0.25, 1) * backoff(agent, len(errors))
