"""A scriptable model server on a loopback port. It speaks every API that an adapter does.

    with Server(lambda seen: "The answer is 42.") as server:
        await solve(chart, "How many?", model=server.agent("vllm"))
        assert server.requests[0].images

A script gets a `Seen` and gives text, a `Say`, a `Raw` or `RESET`. It may be async. The server has
its own thread, so it outlives any event loop and serves subprocesses too.
"""

import asyncio
import base64
import inspect
import json
import math
import random
import socket
import struct
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

ANSWER = "The answer is 42."
RESET = object()
"""Drop the connection without a reply."""


@dataclass
class Seen:
    """A request as it arrived."""

    path: str
    headers: dict
    raw: bytes = field(repr=False)
    number: int
    """How many came before it."""
    when: float

    @cached_property
    def body(self):
        return json.loads(self.raw)

    @property
    def route(self):
        """The path without its query."""
        return self.path.partition("?")[0]

    @property
    def n(self):
        return self.body.get("n", 1)

    @property
    def max_tokens(self):
        if self.path.endswith("/api/chat"):
            return self.body["options"]["num_predict"]
        if self.route.endswith("/responses"):
            return self.body["max_output_tokens"]
        return self.body.get("max_tokens") or self.body["max_completion_tokens"]

    @property
    def parts(self):
        parts = []
        for message in self.body.get("messages") or self.body["input"]:
            content = message.get("content", [])
            parts += [{"type": "image", "source": {"data": x}} for x in message.get("images", ())]
            parts += [{"text": content}] if isinstance(content, str) else content
        return parts

    @property
    def text(self):
        return "".join(part.get("text", "") for part in self.parts)

    @property
    def images(self):
        """Each image's bytes."""
        sources = [part.get("image_url") or part.get("source") for part in self.parts]
        sources = [{"url": one} if isinstance(one, str) else one for one in sources]
        encoded = [one.get("data") or one["url"].partition(",")[2] for one in sources if one]
        return [base64.b64decode(one, validate=True) for one in encoded]

    @property
    def is_verdict(self):
        return "Reply Yes or No." in self.text


@dataclass
class Say:
    """A good reply, in the format that the request's path calls for."""

    text: str | list = ANSWER
    """One text for each of the `n` choices, or a list of exactly the choices to give."""
    top: list | None = None
    """The first token's alternatives as (token, logprob), given if logprobs were asked for."""
    finish: str = "stop"
    thinking: str | None = None
    input_tokens: int = 300
    output_tokens: int = 5
    """For each choice."""
    cached_tokens: int = 0
    written_tokens: int = 0


@dataclass
class Raw:
    """Any reply at all. The body is JSON unless it is bytes."""

    status: int
    body: object = b""
    headers: dict = field(default_factory=dict)


def error(status, message="Something went wrong.", headers=None, **fields):
    return Raw(status, {"error": {"message": message, **fields}}, headers or {})


def verdict(yes):
    """A Yes or No that reads the same from logprobs and from words."""
    word = "Yes" if yes >= 0.5 else "No"
    top = [("Yes", math.log(yes)), ("No", math.log(1 - yes))]
    return Say(f"{word} {100 * max(yes, 1 - yes):.0f}", top, output_tokens=1)


def in_turn(*replies):
    """A script that gives these replies in order, and then the last one for ever."""
    return lambda seen: replies[min(seen.number, len(replies) - 1)]


def helpful(seen):
    """The default script: it answers 42, and approves of everything."""
    return verdict(0.9) if seen.is_verdict else Say()


def flaky(rate, script=helpful, seed=0):
    """A script that fails at random, with a 500, a 429, a reset or an empty 200."""
    luck = random.Random(seed)
    faults = [error(500), error(429), RESET, Raw(200, {"choices": []})]
    return lambda seen: luck.choice(faults) if luck.random() < rate else script(seen)


class Server:
    def __init__(self, script=helpful, *, latency=0.0, keep=True, tls=None):
        """`script` may also be one fixed reply. `keep=False` saves memory under load."""
        self.script = script
        self.latency = latency
        self.requests = []
        self.count = 0
        self.active = 0
        self.peak = 0
        """The most requests that were under way at once."""
        self.facts = {
            "/api/version": {"version": "0.24.0"},
            "/api/show": {"capabilities": ["completion", "vision"]},
        }
        """Replies to Ollama's look-ups, which reach neither the script nor `requests`."""
        self._keep = keep
        self._connections = set()
        self._crashes = []
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.port = self._socket.getsockname()[1]
        self._tls = tls
        self.root = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.url = f"{self.root}/v1"
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def agent(self, service="compatible", model="test", **settings):
        """An agent that reaches this server. A hosted service also needs its key to be set."""
        from asynctree import Agent

        url = self.root if service == "anthropic" else self.url
        return Agent(model=f"{service}:{model}", **{"base_url": url, "backoff": 0.002, **settings})

    @property
    def connections(self):
        """How many are open now."""
        return len(self._connections)

    def becomes(self, condition, seconds=5):
        """Block until the server's thread has caught up with something."""
        deadline = time.monotonic() + seconds
        while not condition() and time.monotonic() < deadline:
            time.sleep(0.002)
        return condition()

    def __enter__(self):
        self._thread.start()
        options = {"sock": self._socket, "backlog": 1024, "ssl": self._tls}
        start = self._loop.create_server(lambda: _Connection(self), **options)
        self._listener = asyncio.run_coroutine_threadsafe(start, self._loop).result()
        return self

    def __exit__(self, *_):
        self.stop()
        self._socket.close()
        if self._crashes:
            raise self._crashes[0]

    def stop(self):
        """Close every connection and refuse new ones. The port stays ours until the block ends."""
        if not self._loop.is_closed():
            asyncio.run_coroutine_threadsafe(self._shut_down(), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()
            self._socket = socket.socket()
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            with suppress(OSError):
                self._socket.bind(("127.0.0.1", self.port))

    async def _shut_down(self):
        self._loop.remove_reader(self._socket)
        for _ in range(4):  # connections that were just accepted take a few turns to appear
            await asyncio.sleep(0)
        self._listener.close()
        while self._connections or len(asyncio.all_tasks()) > 1:
            for connection in self._connections:
                connection.transport.abort()
            await asyncio.sleep(0)

    async def _answer(self, path, headers, raw):
        if fact := self.facts.get(path):
            return fact if isinstance(fact, Raw) else Raw(200, fact)
        seen = Seen(path, headers, raw, self.count, time.monotonic())
        self.count += 1
        if self._keep:
            self.requests.append(seen)
        self.active += 1
        self.peak = max(self.peak, self.active)
        try:
            await asyncio.sleep(self.latency)
            reply = self.script(seen) if callable(self.script) else self.script
            return as_raw(await reply if inspect.isawaitable(reply) else reply, seen)
        except Exception as crash:
            self._crashes.append(crash)
            return error(400, "The script crashed.")
        finally:
            self.active -= 1


class _Connection(asyncio.Protocol):
    def __init__(self, server):
        self._server = server
        self._buffer = bytearray()
        self._task = None

    def connection_made(self, transport):
        self.transport = transport
        self._server._connections.add(self)

    def connection_lost(self, _):
        self._server._connections.discard(self)
        if self._task:
            self._task.cancel()

    def data_received(self, data):
        self._buffer += data
        if (end := self._buffer.find(b"\r\n\r\n")) < 0:
            return
        first, *lines = self._buffer[:end].decode().split("\r\n")
        headers = {name.lower(): value for name, _, value in (x.partition(": ") for x in lines)}
        if len(self._buffer) - end - 4 >= int(headers.get("content-length", 0)):
            raw, self._buffer = bytes(self._buffer[end + 4 :]), bytearray()
            self._task = asyncio.create_task(self._reply(first.split()[1], headers, raw))

    async def _reply(self, path, headers, raw):
        reply = await self._server._answer(path, headers, raw)
        if reply is RESET:
            with suppress(OSError):
                sock = self.transport.get_extra_info("socket")
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.transport.abort()
            return
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        fields = {"content-type": "application/json", "content-length": len(body), **reply.headers}
        head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        self.transport.write(f"HTTP/1.1 {reply.status} Scripted\r\n{head}\r\n".encode() + body)


def as_raw(reply, seen):
    if isinstance(reply, str | list):
        reply = Say(reply)
    if not isinstance(reply, Say):
        return reply
    texts = [reply.text] * seen.n if isinstance(reply.text, str) else reply.text
    if seen.route.endswith(("/messages", "/invoke", ":rawPredict")):
        return Raw(200, _message(reply, texts[0]))
    if seen.route.endswith("/responses"):
        return Raw(200, _response(reply, texts[0]))
    completion = _chat_completion(reply, texts, seen)
    return Raw(200, _ollama_chat(completion) if seen.path.endswith("/api/chat") else completion)


def _chat_completion(say, texts, seen):
    def logprobs(text):
        top = [{"token": token, "logprob": value} for token, value in say.top or [(text, -0.1)]]
        return {"content": [{**top[0], "top_logprobs": top[: seen.body["top_logprobs"]]}]}

    choices = [
        {
            "index": index,
            "message": {"role": "assistant", "content": text, "reasoning": say.thinking},
            "finish_reason": say.finish,
            "logprobs": logprobs(text) if seen.body.get("logprobs") else None,
        }
        for index, text in enumerate(texts)
    ]
    cache = {"cached_tokens": say.cached_tokens, "cache_write_tokens": say.written_tokens}
    usage = {
        "prompt_tokens": say.input_tokens,
        "completion_tokens": say.output_tokens * len(texts),
        "prompt_tokens_details": cache,
    }
    return {"object": "chat.completion", "choices": choices, "usage": usage}


def _ollama_chat(completion):
    choice, usage = completion["choices"][0], completion["usage"]
    message = choice["message"]
    return {
        "message": {"content": message["content"], "thinking": message["reasoning"]},
        "done_reason": choice["finish_reason"],
        "logprobs": choice["logprobs"] and choice["logprobs"]["content"],
        "prompt_eval_count": usage["prompt_tokens"],
        "eval_count": usage["completion_tokens"],
    }


def _response(say, text):
    reason = {"length": "max_output_tokens"}.get(say.finish, say.finish)
    cache = {"cached_tokens": say.cached_tokens, "cache_write_tokens": say.written_tokens}
    return {
        "object": "response",
        "status": "completed" if reason == "stop" else "incomplete",
        "incomplete_details": {"reason": reason},
        "output": [{"type": "message", "content": [{"type": "output_text", "text": text}]}],
        "usage": {
            "input_tokens": say.input_tokens,
            "input_tokens_details": cache,
            "output_tokens": say.output_tokens,
        },
    }


def _message(say, text):
    reasons = {"stop": "end_turn", "length": "max_tokens", "content_filter": "refusal"}
    thinking = [{"type": "thinking", "thinking": say.thinking}] if say.thinking else []
    return {
        "type": "message",
        "role": "assistant",
        "content": thinking + ([{"type": "text", "text": text}] if text else []),
        "stop_reason": reasons[say.finish],
        "usage": {
            "input_tokens": say.input_tokens - say.cached_tokens - say.written_tokens,
            "cache_read_input_tokens": say.cached_tokens,
            "cache_creation_input_tokens": say.written_tokens,
            "output_tokens": say.output_tokens,
        },
    }
