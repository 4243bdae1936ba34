"""The routes: who may ask, how many at once, and what a failure tells them."""

import hmac
import logging
import re
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import anyio
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from .._answers.cells import written
from .._calls.overflow import is_about_size
from .._calls.tracing import continuing
from .._concurrency import task_group
from .._question import Question
from .._solver import Solver
from ..errors import AsyncTreeError, ConfigError, ImageError, NoAnswerError
from ..strategies import BY_NAME
from .chat import Chat, read_chat
from .replies import Outcome, Rejection, Reply, Stream, completion, why_no_answer

log = logging.getLogger("asynctree")

_UPLOAD_SECONDS = 60.0
_LOOPBACK = re.compile(r"(localhost|127(\.\d+){3}|\[::1])(:\d+)?", re.IGNORECASE)


@dataclass(frozen=True)
class Policy:
    """Who is served, and how much. With no `key`, only programs on this machine are."""

    key: str = field(repr=False)
    concurrency: int
    queue: int
    max_body: int

    def check(self, headers: Headers) -> None:
        if self.key:
            scheme, _, key = headers.get("authorization", "").partition(" ")
            matches = hmac.compare_digest(key.strip().encode(), self.key.encode())
            if not (matches and scheme.lower() == "bearer"):
                raise Rejection(401, "Send the server's key as `Authorization: Bearer KEY`.")
        # Any page can post to loopback, and can read the reply too by pointing its own name here.
        elif "origin" in headers or not _LOOPBACK.fullmatch(headers.get("host", "")):
            raise Rejection(403, "A server with no key refuses browsers and other host names.")


def create_app(solver: Solver, policy: Policy) -> Starlette:
    completions = _Completions(solver, policy)
    created = int(time.time())

    async def models(request: Request) -> Response:
        policy.check(request.headers)
        model = {"object": "model", "created": created, "owned_by": "asynctree"}
        data = [{"id": name, **model} for name in completions.strategies]
        return Reply({"object": "list", "data": data})

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        async with solver:
            yield

    routes = [
        Route("/v1/chat/completions", completions, methods=["POST"]),
        Route("/v1/models", models),
        Route("/health", Response()),
    ]
    handlers = dict.fromkeys([Rejection, HTTPException], _reject)
    return Starlette(routes=routes, exception_handlers=handlers, lifespan=lifespan)


async def _reject(_: Request, error: Any) -> Response:
    if isinstance(error, HTTPException):
        hint = "The API is POST /v1/chat/completions and GET /v1/models."
        error = Rejection(error.status_code, f"{error.detail}. {hint}")
    response: Response = error.response()
    return response


class _Completions:
    """An ASGI endpoint, since a plain one would go on searching for a client that has left."""

    def __init__(self, solver: Solver, policy: Policy) -> None:
        config = solver.config
        # A request only ever looks a name up in here. A config's names can import code.
        self.strategies = {"asynctree": config.strategy} | {
            name: config.strategy_for(name) for name in (*config.variants, *BY_NAME)
        }
        self._solver = solver
        self._policy = policy
        self._searches = anyio.Semaphore(policy.concurrency)
        self._parsers = anyio.CapacityLimiter(2)  # more threads would only share the GIL
        self._room = policy.concurrency + policy.queue

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        self._policy.check(request.headers)
        with self._place(), continuing(request.headers), suppress(ClientDisconnect):
            chat, question = await self._read(request)
            async with task_group() as tasks:
                tasks.start_soon(_raise_on_disconnect, receive)
                if chat.stream:
                    await self._stream(Stream(send, chat.model), question, bool(chat.include_usage))
                else:
                    outcome = await self._search(question)
                    await Reply(completion(chat.model, outcome))(scope, receive, send)
                tasks.cancel_scope.cancel()

    @contextmanager
    def _place(self) -> Iterator[None]:
        """It is taken before the body is read, so that the queue bounds the memory too."""
        if not self._room:
            raise Rejection(429, "The server's queue is full.")
        self._room -= 1
        try:
            yield
        finally:
            self._room += 1

    async def _read(self, request: Request) -> tuple[Chat, Question]:
        body, limit = bytearray(), self._policy.max_body
        declared = int(request.headers.get("content-length", 0))
        try:
            with anyio.fail_after(_UPLOAD_SECONDS):
                async for chunk in request.stream():
                    body += chunk
                    if max(declared, len(body)) > limit:
                        raise Rejection(413, f"The body is past the limit of {limit >> 20} MiB.")
            read = partial(read_chat, body, self.strategies)
            return await anyio.to_thread.run_sync(read, limiter=self._parsers)
        except TimeoutError:
            raise Rejection(408, f"The body took over {_UPLOAD_SECONDS:g} s to arrive.") from None
        except ConfigError as error:
            raise Rejection(400, str(error)) from None

    async def _stream(self, stream: Stream, question: Question, with_usage: bool) -> None:
        question.options["on_event"] = stream.listen
        try:
            async with task_group() as tasks:
                tasks.start_soon(stream.keep_posted)
                outcome = await self._search(question)
                tasks.cancel_scope.cancel()
        except Rejection as rejection:
            if not stream.begun:
                raise
            await stream.fail(rejection)
        else:
            await stream.finish(outcome, with_usage)

    async def _search(self, question: Question) -> Outcome:
        """A model that gives no answer is a reply. One that cannot be reached is an error."""
        try:
            async with self._searches:
                result = await self._solver._solve(question, time.monotonic())
        except ImageError as error:
            raise Rejection(400, str(error)) from None
        except NoAnswerError as error:
            _reject_if_unheard(error)
            return error
        except Exception as error:
            # Its text may quote the config, or another client's recorded prompt.
            log.error("%s", error, exc_info=not isinstance(error, AsyncTreeError))
            raise Rejection(500, "The search failed. The server's log has the cause.") from None
        if isinstance(question.answer_type, dict):  # a record is JSON already, but `Yes` is not
            result.answer = written(result.value)
        return result


def _reject_if_unheard(error: NoAnswerError) -> None:
    """Raise unless a model replied, or the budget allowed no request."""
    if error.usage.samples or any(one.cut_off for one in error._failures):
        return
    causes = [one.message for one in error._failures if one.reason == "error"]
    if causes and all(map(is_about_size, causes)):
        raise Rejection(400, why_no_answer(error), error.usage) from None
    if causes or error.usage.requests:
        log.warning("%s", error)  # a provider's words may name the account
        message = "No model gave a reply. The server's log has the cause."
        raise Rejection(502, message, error.usage) from None


async def _raise_on_disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
    raise ClientDisconnect
