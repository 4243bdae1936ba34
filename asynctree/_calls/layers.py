"""Get one request through: each try passes the budget, then the limits, then a replica."""

from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import lru_cache, partial

from .._concurrency import Once, PerLoop
from .._provider import Profile, Reply, Request, estimate_input
from ..errors import ProviderError
from .agent import Agent
from .limits import Pace, Slots
from .meter import Exhausted, Meter, Ticket
from .prices import Price, listed_price
from .replicas import Replica, route
from .retry import retried


@dataclass
class _Surplus:
    """How far the model's last count exceeded our estimate, for images of certain sizes."""

    tokens: int = 0


class Sender:
    """Sends one agent's requests."""

    def __init__(self, agent: Agent, replicas: Sequence[Replica], profile: Profile) -> None:
        self._agent = agent
        self._replicas = replicas
        self._pace = Pace(agent)
        self._slots = PerLoop(partial(Slots, agent, self._pace))
        self._surplus: Callable[..., _Surplus] = lru_cache(1024)(lambda *sizes: _Surplus())
        self._listed: Once[Price | None] | None = None
        if profile.priced_as and not agent.price:
            self._listed = Once(partial(listed_price, profile.priced_as, agent.model_name))

    async def price(self) -> Price | None:
        return await self._listed.get() if self._listed else self._agent.price

    async def send(self, request: Request, meter: Meter, min_tokens: int) -> tuple[Request, Reply]:
        """The request as sent, since a tight budget may lower `n` or the length, and its reply.

        Raises `ProviderError` or `Exhausted`.
        """
        body = self._agent.extra_body
        if isinstance(length := body.get("max_completion_tokens", body.get("max_tokens")), int):
            request, min_tokens = replace(request, max_tokens=length), length  # it wins over ours
        key = self, bool(request.pictures)  # a model that takes no images may still take text
        earlier = meter.hopeless.get(key)

        def check() -> None:
            if (error := meter.hopeless.get(key)) and error is not earlier:
                raise error.with_traceback(None)

        attempt = partial(self._attempt, request, meter, min_tokens, [], check)
        try:
            return await retried(attempt, self._agent, spares=len(self._replicas) - 1)
        except ProviderError as error:
            if error.fatal and not error.retry:
                meter.hopeless[key] = error
            raise

    async def _attempt(
        self,
        request: Request,
        meter: Meter,
        min_tokens: int,
        tried: list[Replica],
        check: Callable[[], None],
    ) -> tuple[Request, Reply]:
        estimate = estimate_input([request.text, *request.pictures])
        surplus = self._surplus(*(picture.size for picture in request.pictures))
        ticket = Ticket(
            kind=(self._replicas[0].name, len(request.pictures)),
            price=await self.price(),
            samples=request.n,
            input_tokens=estimate + surplus.tokens,
            max_tokens=request.max_tokens,
            min_tokens=min_tokens,
        )
        slots = await self._slots.get()
        async with meter.reserve(ticket), _turn(slots, request), slots.slot(ticket, check):
            if (ticket.samples, ticket.max_tokens) != (request.n, request.max_tokens):
                request = replace(request, n=ticket.samples, max_tokens=ticket.max_tokens)
            ticket.sent = True
            reply = ticket.reply = _counted(await route(request, self._replicas, tried), estimate)
        surplus.tokens = max((reply.input_tokens or 0) - estimate, 0)
        if ticket.cut_by and any(one.finish == "length" for one in reply.completions):
            raise Exhausted(ticket.cut_by)  # not the model's doing
        return request, reply


def _turn(slots: Slots, request: Request) -> AbstractAsyncContextManager[None]:
    """Calls take turns by image where the server's cache is per slot, else by marked prefix."""
    width, parts = request.profile.per_image, request.messages[0].parts
    if width and request.pictures:
        return slots.turn(request.pictures[0].key, width)
    if request.shared is not None:
        prefix = (part if isinstance(part, str) else part.key for part in parts[: request.shared])
        return slots.turn(hash(tuple(prefix)), None)
    return nullcontext()


def _counted(reply: Reply, estimate: int) -> Reply:
    """Fill in the counts that a server left out, so that budgets still bind."""
    if reply.input_tokens is None:
        reply = replace(reply, input_tokens=estimate)
    if reply.output_tokens is None:
        texts = [one.text for one in reply.completions]
        reply = replace(reply, output_tokens=estimate_input(texts) + len(texts))
    return reply
