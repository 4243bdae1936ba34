"""Get one request through: the only retry layer, over replicas, budgets and limits."""

import logging
import random
import time
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial

import anyio
import tenacity

from ..concurrency import Once, PerLoop
from ..errors import ProviderError
from ..settings import digest
from .agent import Agent
from .budget import Exhausted, Meter, Ticket
from .limits import Pace, Slots
from .prices import Price, listed_price
from .provider import Profile, Provider, Reply, Request, estimate_input

log = logging.getLogger("asynctree")

_UNREACHABLE_TRIES = 4
_AVOID_SECONDS = 15.0
_jitter = random.Random()  # only waits depend on it, and the app's own generator is left alone


@dataclass
class Replica:
    provider: Provider
    name: str
    failed_at: float = float("-inf")


class Sender:
    """Sends one agent's requests."""

    def __init__(self, agent: Agent, replicas: Sequence[Replica], profile: Profile) -> None:
        self._agent = agent
        self._replicas = replicas
        self._pace = Pace(agent)
        self._slots = PerLoop(partial(Slots, agent, self._pace))
        self._listed: Once[Price | None] | None = None
        if profile.priced_as and not agent.price:
            self._listed = Once(partial(listed_price, profile.priced_as, agent.model_name))

    async def price(self) -> Price | None:
        return await self._listed.get() if self._listed else self._agent.price

    async def send(self, request: Request, meter: Meter, min_tokens: int) -> tuple[Request, Reply]:
        """The request as sent, since a tight budget may lower `n` or the length, and its reply.

        Raises `ProviderError` or `Exhausted`.
        """
        retrying = tenacity.AsyncRetrying(
            retry=self._should_retry, wait=self._wait, sleep=anyio.sleep, reraise=True
        )
        return await retrying(self._attempt, request, meter, min_tokens)

    async def _attempt(
        self, request: Request, meter: Meter, min_tokens: int
    ) -> tuple[Request, Reply]:
        estimate = estimate_input([request.text, *request.pictures])
        price = await self.price() if meter.needs_price else None
        ticket = Ticket(price, request.n, estimate, request.max_tokens, min_tokens)
        slots = await self._slots.get()
        async with (
            meter.reserve(self._replicas[0].name, ticket),
            self._turn(slots, request),
            slots.slot(estimate + ticket.samples * ticket.max_tokens) as paced,
        ):
            ticket.sent = True
            sent = replace(request, n=ticket.samples, max_tokens=ticket.max_tokens)
            try:
                reply = ticket.reply = _counted(await self._complete(sent), estimate)
            except ProviderError:
                paced[1] = estimate
                raise
            paced[1] = (reply.input_tokens or 0) + (reply.output_tokens or 0)
            with anyio.CancelScope(shield=True):
                ticket.price = await self.price()
        cut = sent.max_tokens < request.max_tokens
        if cut and any(one.finish == "length" for one in reply.completions):
            raise Exhausted("usd" if meter.needs_price else "tokens")  # not the model's doing
        return sent, reply

    def _turn(self, slots: Slots, request: Request) -> AbstractAsyncContextManager[None]:
        width = request.profile.per_image
        if request.pictures and (width or request.shared is not None):
            return slots.turn(request.pictures[0].key, width)
        return nullcontext()

    async def _complete(self, request: Request) -> Reply:
        replica = self._pick(request)
        if self._listed:
            self._listed.start()  # load the price list while the model works
        try:
            reply = await replica.provider.complete(request)
            if not reply.completions:
                raise ProviderError("the reply holds no choices", retry=True)
        except ProviderError as error:
            log.debug("%s: %s", replica.name, error)
            if error.status != 429 and (error.retry or error.fatal):
                replica.failed_at = time.monotonic()
            raise
        return reply

    def _pick(self, request: Request) -> Replica:
        """The replica whose prefix cache holds this image, unless it has just failed."""
        if len(self._replicas) == 1:
            return self._replicas[0]
        image = request.pictures[0].key if request.pictures else request.text[:200]
        long_ago = time.monotonic() - _AVOID_SECONDS
        return min(
            self._replicas, key=lambda one: (max(one.failed_at, long_ago), digest(image, one.name))
        )

    def _should_retry(self, state: tenacity.RetryCallState) -> bool:
        error = state.outcome and state.outcome.exception()
        if not isinstance(error, ProviderError) or (error.retry_after or 0) > self._agent.max_wait:
            return False
        tries = 1 + self._agent.retries if error.retry else 1
        if error.fatal:
            tries = min(tries, _UNREACHABLE_TRIES) + len(self._replicas) - 1
        return state.attempt_number < tries

    def _wait(self, state: tenacity.RetryCallState) -> float:
        error = state.outcome and state.outcome.exception()
        assert isinstance(error, ProviderError)
        longest = self._agent.backoff * 2.0 ** min(state.attempt_number - 1, 5)
        wait = (error.retry_after or 0) + min(
            _jitter.uniform(0.25, 1) * longest, self._agent.max_wait
        )
        if error.status == 429:
            self._pace.pause(wait if error.retry_after is None else error.retry_after)
        elif state.attempt_number < len(self._replicas):
            return 0  # another replica is waiting
        return wait


def _counted(reply: Reply, estimate: int) -> Reply:
    """Fill in the counts that a server left out, so that budgets still bind."""
    written = estimate_input([one.text for one in reply.completions]) + len(reply.completions)
    return replace(
        reply,
        input_tokens=estimate if reply.input_tokens is None else reply.input_tokens,
        output_tokens=written if reply.output_tokens is None else reply.output_tokens,
    )
