"""Spread requests over the copies of one model, and steer round those that fail."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass

from .._provider import Provider, Reply, Request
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
    def ailing(self) -> bool:
        return self.failures >= _FAILURES_TO_AVOID and time.monotonic() < self.avoid_until

    async def complete(self, request: Request) -> Reply:
        # Only matters after failures: while this request tests for recovery, others stay away.
        self.avoid_until = time.monotonic() + _AVOID_SECONDS
        try:
            reply = await self.provider.complete(request)
            if not reply.completions:
                raise ProviderError("the reply holds no choices", retry=True)
        except ProviderError as error:
            log.debug("%s: %s", self.name, error)
            if error.fatal or (error.retry and error.status != 429):
                self.failures, self.fatal = self.failures + 1, error.fatal
                self.avoid_until = time.monotonic() + _AVOID_SECONDS
            raise
        self.failures, self.fatal = 0, False
        return reply


async def route(request: Request, replicas: Sequence[Replica], tried: list[Replica]) -> Reply:
    """Send to the best replica, and add it to `tried`. No error is fatal while another lives."""
    tried.append(chosen := _pick(request, replicas, tried))
    try:
        return await chosen.complete(request)
    except ProviderError as error:
        if error.fatal and not all(replica.dead for replica in replicas):
            raise ProviderError(str(error), status=error.status, retry=True) from None
        raise


def _pick(request: Request, replicas: Sequence[Replica], tried: list[Replica]) -> Replica:
    """Rendezvous hashing keeps an image with its prefix cache, whichever other replicas fail."""
    if len(replicas) == 1:
        return replicas[0]
    image = request.pictures[0].key if request.pictures else request.text[:200]
    return min(
        replicas, key=lambda one: (one.dead, tried.count(one), one.ailing, digest(image, one.name))
    )
