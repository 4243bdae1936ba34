"""Spread requests over the copies of one model, and steer round those that fail."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from .._provider import Provider, Request
from .._settings import digest
from ..errors import ProviderError

log = logging.getLogger("asynctree")

_AVOID_SECONDS = 15.0
_FAILURES_TO_AVOID = 3


@dataclass(eq=False)
class Replica:
    provider: Provider
    name: str
    failures: int = 0
    """In a row."""
    fatal: bool = False
    """Whether the last of them was."""
    avoid_until: float = 0

    @property
    def dead(self) -> bool:
        return self.fatal and time.monotonic() < self.avoid_until

    @property
    def unhealthy(self) -> bool:
        return self.failures >= _FAILURES_TO_AVOID and time.monotonic() < self.avoid_until


@contextmanager
def use_replica(
    replicas: Sequence[Replica], request: Request, tried: list[str]
) -> Iterator[Replica]:
    """Pick a replica, add it to `tried`, and note how it does. Only the last to die is fatal."""
    replica = _pick(request, replicas, tried)
    tried.append(replica.name)
    # This matters only after failures: while one request tests for recovery, others stay away.
    replica.avoid_until = time.monotonic() + _AVOID_SECONDS
    try:
        yield replica
    except ProviderError as error:
        log.debug("%s: %s", replica.name, error)
        if error.fatal or (error.retry and error.status != 429):
            replica.failures, replica.fatal = replica.failures + 1, error.fatal
            replica.avoid_until = time.monotonic() + _AVOID_SECONDS
        elif not error.retry:
            tried.pop()  # the request was at fault, so its mended form can come here again
        if error.fatal and not all(one.dead for one in replicas):
            raise ProviderError(str(error), status=error.status, retry=True) from None
        raise
    replica.failures, replica.fatal = 0, False
    tried.pop()


def _pick(request: Request, replicas: Sequence[Replica], tried: list[str]) -> Replica:
    """Rendezvous hashing keeps an image with its prefix cache, whichever other replicas fail."""
    if len(replicas) == 1:
        return replicas[0]
    image = request.pictures[0].key if request.pictures else request.text[:200]
    return min(
        replicas,
        key=lambda one: (one.dead, tried.count(one.name), one.unhealthy, digest(image, one.name)),
    )
