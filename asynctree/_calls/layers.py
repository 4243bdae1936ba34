"""The layers between the cache and the provider. Each has one method, `sample(job)`."""

import zlib
from collections.abc import Mapping
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from functools import partial

from .._concurrency import Once, PerLoop, now
from .._provider import Provider, Reply, Request
from ..errors import ProviderError
from .adapt import Fitter
from .agent import Agent
from .call import Outcome, Sample
from .copies import Race
from .endpoints import Endpoint
from .job import Job, Layer, as_failure
from .limits import Turns
from .meter import Exhausted, Reservation
from .prices import Price, listed_price
from .replicas import Replica
from .retry import retry_after
from .tokens import TokenEstimator, estimate
from .tracing import is_traced, request_span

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

    def __init__(
        self, agent: Agent, endpoint: Endpoint, providers: Mapping[str, Provider], fitter: Fitter
    ) -> None:
        self._agent = agent
        self._endpoint = endpoint
        self._providers = providers  # by URL
        self._worth_copying = not any(getattr(one, "in_process", 0) for one in providers.values())
        self._fitter = fitter
        self._estimator = TokenEstimator()
        self._turns = PerLoop(Turns)
        self._listed: Once[Price | None] | None = None
        if (service := fitter.profile.priced_as) and not agent.price:
            self._listed = Once(partial(listed_price, service, agent.model_name))

    async def price(self) -> Price | None:
        return await self._listed.get() if self._listed else self._agent.price

    async def sample(self, job: Job) -> list[Outcome]:
        """Where a refusal or a reply shows that the profile is wrong, mend it and ask again."""
        started, fitter, endpoint = now(), self._fitter, self._endpoint
        while True:
            request = await fitter.request(job)
            race = Race(self._send, job, request, endpoint.replicas, endpoint.peers)
            try:
                async with race.running():
                    race.finish(await self._send(job, request, race))
            except ProviderError as error:
                if not fitter.take_refusal(job, request, error):
                    raise
                continue
            request, reply = race.results[0]
            if samples := fitter.read(job, request, reply, now() - started):
                return samples

    async def _send(
        self, job: Job, request: Request, race: Race, copy_to: Replica | None = None
    ) -> tuple[Request, Reply]:
        """The request as sent, since a tight budget may lower `n` or the length, and its reply."""
        agent, replicas = self._agent, self._endpoint.replicas
        held = self._reservation(job, request, await self.price())
        held.is_copy = bool(copy_to)
        turn = nullcontext() if copy_to else (await self._turns.get()).take(request)
        # A replica that hangs may hold every slot, so a copy to another shares its original's.
        slots = 0 if copy_to and copy_to is not race.home else 1
        group = self, bool(request.pictures)  # a model that takes no images may still take text
        with job.meter.failing_together(group) as check, ExitStack() as after_the_bill:
            slot = self._endpoint.limits.slot(agent, held, check, bool(copy_to), slots)
            async with job.meter.reserve(held), turn, slot:
                if (held.samples, held.max_tokens) != (request.n, request.max_tokens):
                    request = replace(request, n=held.samples, max_tokens=held.max_tokens)
                replica = copy_to or replicas.pick(request, job.tried)
                if self._worth_copying and not copy_to:
                    race.begin(replica)
                provider = self._providers[replica.url]
                if is_traced():
                    after_the_bill.enter_context(request_span(agent, provider, request, held))
                with replicas.using(replica, job.tried, agent.max_wait):
                    held.sent = True
                    reply = _counted(await provider.complete(request), request)
                held.reply = reply
                self._estimator.observe(request.messages, reply.input_tokens or 0)
        if held.cut_by and any(one.finish == "length" for one in reply.completions):
            raise Exhausted(held.cut_by)  # not the model's doing
        return request, reply

    def _reservation(self, job: Job, request: Request, price: Price | None) -> Reservation:
        most, least = request.max_tokens, min(job.call.max_tokens, request.max_tokens)
        if length := self._agent.length_limit:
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
        failure = replace(as_failure(error), cut_off=True)
    elif error.retry or error.fatal:
        failure = as_failure(error)
    else:
        return outcomes
    return [failure if one in cut else one for one in outcomes]
