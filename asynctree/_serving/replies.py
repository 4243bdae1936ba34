"""Write a search's outcome as a chat completion, whole or as a stream of chunks."""

import json
import time
import uuid
from dataclasses import asdict
from typing import Any, get_args

import anyio
from starlette.responses import JSONResponse
from starlette.types import Send

from .._events import Event, LeaderEvent
from .._result import Result
from .._usage import Limit, Usage
from ..errors import NoAnswerError

Json = dict[str, Any]
Outcome = Result[Any] | NoAnswerError

_HEARTBEAT_SECONDS = 10.0
_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),
]
_EXTRA = {"confidence", "fields", "accepted", "votes", "strategy", "stop_reason", "notes", "usage"}


class Rejection(Exception):
    """An error in OpenAI's format. It has a `usage` if a search was paid for."""

    def __init__(self, status: int, message: str, usage: Usage | None = None) -> None:
        self.status = status
        kinds = {401: "authentication_error", 429: "rate_limit_error"}
        kind = kinds.get(status, "server_error" if status >= 500 else "invalid_request_error")
        self.body: Json = {"error": {"message": message, "type": kind, "param": None, "code": None}}
        if usage:
            self.body["error"]["usage"] = _tokens(usage)

    def response(self) -> JSONResponse:
        # A search has made its own retries. An SDK that tried again would spend a second budget.
        headers = {"retry-after": "1"} if self.status == 429 else {"x-should-retry": "false"}
        return Reply(self.body, self.status, headers)


class Reply(JSONResponse):
    def render(self, content: Any) -> bytes:
        return json.dumps(content).encode()  # in ASCII, since a model may write half a character


def completion(model: str, outcome: Outcome) -> Json:
    choice = {"index": 0, "message": _message(outcome), "finish_reason": _finish(outcome)}
    rest = {"usage": _tokens(outcome.usage), "asynctree": _extra(outcome)}
    return {**_head("chat.completion", model), "choices": [choice], **rest}


class Stream:
    """Server-sent events. They begin when the search does, so that bad input still gets its 400.

    A client cannot take content back, so the answer comes last, and the leaders in a field apart.
    """

    def __init__(self, send: Send, model: str) -> None:
        self.begun = False
        self._send = send
        self._head = _head("chat.completion.chunk", model)
        self._leader: LeaderEvent | None = None
        self._news = anyio.Event()

    def listen(self, event: Event) -> None:
        if isinstance(event, LeaderEvent):
            self._leader = event
            self._news.set()

    async def keep_posted(self) -> None:
        """Send each new leader, and a comment while there is none, or a proxy would hang up."""
        while True:
            with anyio.move_on_after(_HEARTBEAT_SECONDS):
                await self._news.wait()
            leader, self._leader, self._news = self._leader, None, anyio.Event()
            if leader:
                leading = {"answer": leader.answer, "confidence": leader.confidence}
                await self._write(self._chunk({}, leading=leading))
            else:
                await self._write(": searching")

    async def finish(self, outcome: Outcome, with_usage: bool) -> None:
        delta = {name: text for name, text in _message(outcome).items() if name != "role"}
        ending: Json = {"asynctree": _extra(outcome), "usage": _tokens(outcome.usage)}
        await self._write(self._chunk(delta))
        if with_usage:  # OpenAI's format then has a last chunk with no choices
            await self._write(self._chunk({}, _finish(outcome), asynctree=ending["asynctree"]))
            await self._write(_data({**self._head, "choices": [], "usage": ending["usage"]}))
        else:
            await self._write(self._chunk({}, _finish(outcome), **ending))
        await self._write("data: [DONE]", more=False)

    async def fail(self, rejection: Rejection) -> None:
        await self._write(_data(rejection.body), more=False)

    def _chunk(self, delta: Json, finish: str | None = None, **fields: Any) -> str:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return _data({**self._head, "choices": [choice], **fields})

    async def _write(self, event: str, more: bool = True) -> None:
        send, body = self._send, f"{event}\n\n"
        if not self.begun:
            await send({"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS})
            self.begun, body = True, f"{self._chunk({'role': 'assistant'})}\n\n{body}"
        await send({"type": "http.response.body", "body": body.encode(), "more_body": more})


def why_no_answer(error: NoAnswerError) -> str:
    """Without the addresses of the models' servers, with which the message ends."""
    return str(error).partition(" (at http")[0]


def _data(body: Json) -> str:
    return f"data: {json.dumps(body)}"


def _head(kind: str, model: str) -> Json:
    name = f"chatcmpl-{uuid.uuid4().hex}"
    return {"id": name, "object": kind, "created": int(time.time()), "model": model}


def _message(outcome: Outcome) -> Json:
    if isinstance(outcome, NoAnswerError):
        return {"role": "assistant", "content": None, "refusal": why_no_answer(outcome)}
    return {"role": "assistant", "content": outcome.answer, "refusal": None}


def _finish(outcome: Outcome) -> str:
    """An answer is whole even if a limit ended its search."""
    cut_off = isinstance(outcome, NoAnswerError) and outcome.stop_reason in get_args(Limit)
    return "length" if cut_off else "stop"


def _tokens(usage: Usage) -> Json:
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens + usage.output_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_input_tokens},
    }


def _extra(outcome: Outcome) -> Json:
    if isinstance(outcome, NoAnswerError):
        usage = outcome.usage.model_dump()
        return {"confidence": 0.0, "stop_reason": outcome.stop_reason, "usage": usage}
    source = outcome.source and asdict(outcome.source)
    return {**outcome.model_dump(include=_EXTRA), "source": source}
