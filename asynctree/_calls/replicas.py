"""Spread requests over the copies of one model, and steer round those that fail."""

import logging
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from .._concurrency import now
from .._provider import Request
from .._settings import digest
from ..errors import ProviderError
from .retry import Wait, recast

log = logging.getLogger("asynctree")

_FAILURES_TO_LEAVE = 3
_DEAD_SECONDS = 15.0
_FIRST_PROBE_SECONDS, _LAST_PROBE_SECONDS = 2.0, 15.0


@dataclass(eq=False)
class Replica:
    """What is known of one server's health. Times are the event loop's."""

    url: str
    name: str
    answered: float = -math.inf
    """When it last did."""
    failures: int = 0
    """In a row."""
    dead_until: float = -math.inf
    timed_out: float = math.inf
    """When it first let a request time out, since it last answered."""
    left: float | None = None
    """Since when it gets only probes, while there are others."""
    probed: float = -math.inf
    suspected: float = -math.inf
    """When a request was last copied to find out if it hangs."""

    @property
    def dead(self) -> bool:
        return now() < self.dead_until

    @property
    def in_use(self) -> bool:
        return self.left is None

    def leave(self) -> None:
        if self.in_use:
            self.left = self.probed = now()

    def succeed(self) -> None:
        self.answered, self.failures, self.left = now(), 0, None
        self.dead_until, self.timed_out = -math.inf, math.inf

    def fail(self, fatal: bool) -> None:
        self.failures += 1
        self.dead_until = now() + _DEAD_SECONDS if fatal else -math.inf
        if fatal or self.failures >= _FAILURES_TO_LEAVE:
            self.leave()


class Replicas:
    """The servers of one endpoint."""

    def __init__(self, model: str, urls: Iterable[str]) -> None:
        self.all = [Replica(url, f"{model} {url}") for url in urls]

    def pick(self, request: Request, tried: list[str]) -> Replica:
        """Rendezvous hashing keeps an image with its prefix cache, whichever others fail."""
        if len(self.all) == 1:
            return self.all[0]
        subject = request.messages[0].subject
        image = subject[0].key if subject else request.messages[0].text

        def rank(one: Replica) -> tuple[bool, int, bool, str]:
            return one.dead, tried.count(one.name), not one.in_use, digest(image, one.name)

        return min(self.all, key=rank)

    def due_a_probe(self, picked: Replica) -> Replica | None:
        """Another replica that was left, and may be back. The wait between its probes doubles."""
        for one in self.all:
            if one.left is not None and one is not picked:
                wait = min(one.probed - one.left + _FIRST_PROBE_SECONDS, _LAST_PROBE_SECONDS)
                if now() >= one.probed + wait:
                    one.probed = now()
                    return one
        return None

    @contextmanager
    def using(self, replica: Replica, tried: list[str], max_wait: float) -> Iterator[None]:
        """Note how a request to this replica goes. It stays in `tried` if it is to blame."""
        sent = now()
        tried.append(replica.name)
        try:
            yield
        except ProviderError as error:
            log.debug("%s: %s", replica.name, error)
            if not (error.fatal or error.status == 501 or (error.retry and error.status != 429)):
                tried.remove(replica.name)
                raise
            error = _notice_hang(replica, error, sent)
            replica.fail(error.fatal)
            raise self._outlook(error, tried, max_wait) from None
        replica.succeed()
        tried.remove(replica.name)

    def _outlook(self, error: ProviderError, tried: list[str], max_wait: float) -> ProviderError:
        """What one replica's failure means for the request, given the state of the others."""
        if _means_down(error) and not any(one.in_use for one in self.all):
            # Only a server that has answered can be restarting. Otherwise the URL is wrong.
            answered = max(one.answered for one in self.all)
            if now() - answered < max_wait:
                return recast(error, Wait, retry=True)
        one_lives = error.fatal and not all(one.dead for one in self.all)
        one_may_serve = error.status == 501 and any(one.name not in tried for one in self.all)
        return recast(error, ProviderError, retry=True) if one_lives or one_may_serve else error


def _notice_hang(replica: Replica, error: ProviderError, sent: float) -> ProviderError:
    """A server hangs if it answers nothing through two timeouts, one after the other."""
    if error.status != 408 or replica.answered > sent:
        return error
    if replica.timed_out <= sent:
        return recast(error, ProviderError, retry=False, fatal=True)
    replica.timed_out = min(replica.timed_out, now())
    return error


def _means_down(error: ProviderError) -> bool:
    # A proxy's own 502. A 200 that holds no reply has that status too, and is paid for.
    return error.retry and (error.fatal or error.status == 503 or "HTTP 502" in str(error))
