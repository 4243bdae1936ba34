"""The layers between the cache and the provider. Each has one method, `sample(job)`."""

import time
import zlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from .._concurrency import Once, PerLoop
from .._provider import Reply, Request
from ..errors import ProviderError
from .adapt import Fitter
from .agent import Agent
from .call import Failure, Outcome, Sample
from .job import Job, Layer
from .limits import ConcurrencyLimiter, RateLimiter
from .meter import Exhausted, Reservation
from .prices import Price, listed_price
from .replicas import Replica, use_replica
from .retry import retry_after
from .tokens import TokenEstimator, estimate

_LOOP_RATIO = 0.12  # prose compresses to about a half


class MoreRoom:
    """Draws a job again with twice the length limit if a reply is cut off, and remembers that.

    All its samples are drawn again: keeping those that ended would favour short replies.
    """

    def __init__(self, inner: Layer, fitter: Fitter) -> None:
        self._inner = inner
        self._fitter = fitter
        self._needed: dict[int, int] = {}  # by the limit that calls ask for

    async def sample(self, job: Job) -> list[Outcome]:
        asked = job.call.max_tokens
        first = job.room = self._needed.get(asked, asked)
        outcomes = await self._inner.sample(job)
        while cut := [
            one for one in outcomes if isinstance(one, Sample) and one.finish == "length"
        ]:
            loops = job.room > first and all(_repeats_itself(one.text) for one in cut)
            if loops or job.room >= self._fitter.profile.max_reply_tokens:
                return outcomes
            job = job.only(job.keys, 2 * job.room)
            try:
                outcomes = await self._inner.sample(job)
            except (Exhausted, ProviderError) as error:
                return _without_room(outcomes, cut, error)
        self._needed[asked] = max(job.room, self._needed.get(asked, 0))
        return outcomes


class Retry:
    """The only layer that sends a failed request again."""

    def __init__(self, inner: Layer, agent: Agent) -> None:
        self._inner = inner
        self._agent = agent

    async def sample(self, job: Job) -> list[Outcome]:
        try:
            return await self._inner.sample(job)  # most succeed, and tenacity is slow to set up
        except ProviderError as error:
            first = error
        return await retry_after(first, partial(self._inner.sample, job), self._agent)


class Send:
    """Fits a job to the model, and sends it past the budget and the limits to a replica."""

    def __init__(self, agent: Agent, replicas: Sequence[Replica], fitter: Fitter) -> None:
        self._agent = agent
        self._replicas = replicas
        self._fitter = fitter
        self._estimator = TokenEstimator()
        self._limiter = PerLoop(partial(ConcurrencyLimiter, agent, RateLimiter(agent)))
        self._listed: Once[Price | None] | None = None
        if (service := fitter.profile.priced_as) and not agent.price:
            self._listed = Once(partial(listed_price, service, agent.model_name))

    async def price(self) -> Price | None:
        return await self._listed.get() if self._listed else self._agent.price

    async def sample(self, job: Job) -> list[Outcome]:
        """Where a refusal or a reply shows that the profile is wrong, mend it and ask again."""
        started, fitter = time.monotonic(), self._fitter
        while True:
            request = await fitter.request(job)
            try:
                request, reply = await self._send(job, request)
            except ProviderError as error:
                if not fitter.take_refusal(job, request, error):
                    raise
                continue
            if samples := fitter.read(job, request, reply, time.monotonic() - started):
                return samples

    async def _send(self, job: Job, request: Request) -> tuple[Request, Reply]:
        """The request as sent, since a tight budget may lower `n` or the length, and its reply."""
        held = self._reservation(job, request, await self.price())
        limiter = await self._limiter.get()
        # A model that takes no images may still take text.
        with job.meter.failing_together((self, bool(request.pictures))) as check:
            async with job.meter.reserve(held), limiter.slot(request, held, check):
                if (held.samples, held.max_tokens) != (request.n, request.max_tokens):
                    request = replace(request, n=held.samples, max_tokens=held.max_tokens)
                with use_replica(self._replicas, request, job.tried) as replica:
                    held.sent = True
                    reply = _counted(await replica.provider.complete(request), request)
                held.reply = reply
                self._estimator.observe(request.messages, reply.input_tokens or 0)
        if held.cut_by and any(one.finish == "length" for one in reply.completions):
            raise Exhausted(held.cut_by)  # not the model's doing
        return request, reply

    def _reservation(self, job: Job, request: Request, price: Price | None) -> Reservation:
        body = self._agent.extra_body
        most, least = request.max_tokens, min(job.call.max_tokens, request.max_tokens)
        if isinstance(length := body.get("max_completion_tokens", body.get("max_tokens")), int):
            most = least = length  # it wins over ours
        return Reservation(request.messages, self._estimator, price, request.n, most, least)


def _counted(reply: Reply, request: Request) -> Reply:
    """Fill in the counts that a server left out, so that budgets still bind."""
    if not reply.completions:
        raise ProviderError("the reply holds no choices", retry=True)
    if reply.input_tokens is None:
        reply = replace(reply, input_tokens=estimate([request.text, *request.pictures]))
    if reply.output_tokens is None:
        texts = [one.text for one in reply.completions]
        reply = replace(reply, output_tokens=estimate(texts) + len(texts))
    return reply


def _repeats_itself(text: str) -> bool:
    tail = text[-1000:].encode()
    return len(tail) > 100 and len(zlib.compress(tail)) - 20 < _LOOP_RATIO * len(tail)


def _without_room(
    outcomes: list[Outcome], cut: list[Sample], error: Exhausted | ProviderError
) -> list[Outcome]:
    """Unless the context is full, a cut reply is a failure, so that it is not cached."""
    if isinstance(error, Exhausted):
        failure = Failure(error.limit, cut_off=True)
    elif error.retry or error.fatal:
        failure = Failure("error", str(error), error.fatal)
    else:
        return outcomes
    return [failure if one in cut else one for one in outcomes]
