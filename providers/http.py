"""What the HTTP adapters share: a connection for each loop, and the checks on a reply."""

import gc
import importlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar

import anyio

from asynctree import Agent, ConfigError, Picture, ProviderError, Reply, Request
from asynctree._concurrency import Once, PerLoop

from .access import Access
from .failures import failure
from .services import Api, service_for

if TYPE_CHECKING:
    from httpx2 import Response

    from .transport import Channel


class HttpProvider(ABC):
    """An adapter on a vendor's SDK. Subclasses say how to write a body and how to read one."""

    api: ClassVar[Api]

    def __init__(self, agent: Agent) -> None:
        if not agent.model_name:
            raise ConfigError(f'Name the model too, as in "{agent.service}:model-name".')
        if agent.options:
            raise ConfigError(f"{agent.model} takes no `options`. Use `extra_body` or `profile`.")
        self.agent = agent
        self.service = service_for(agent)
        self.vendor = self.service.vendor or agent.service
        self.profile = self.service.profile_for(agent.model_name)
        self._access = Access(agent, self.service)
        self.endpoint = self._access.url
        self.chat_url = self.endpoint + self.api.path  # whole, since an SDK takes long to join one
        self.account = self._access.account
        self._connections = PerLoop(self._connect, lambda connection: connection.aclose())

    @abstractmethod
    def write(self, request: Request) -> dict[str, Any]:
        """The request's body, with `IMAGE_DATA` in place of each image's base64."""

    @abstractmethod
    def read(self, body: dict[str, Any]) -> Reply: ...

    async def complete(self, request: Request) -> Reply:
        response = await self.send(*self.route(request), request.pictures)
        return self.reply(response, request)

    async def aclose(self) -> None:
        await self._connections.aclose()

    def route(self, request: Request) -> tuple[str, dict[str, Any]]:
        """The URL that a request goes to, and its body."""
        return self.chat_url, self.fields(request)

    def fields(self, request: Request) -> dict[str, Any]:
        """The body as it is sent: the agent's own fields win, and None takes a field out."""
        fields = {**self.write(request), **request.body, **self.agent.extra_body}
        return {name: value for name, value in fields.items() if value is not None}

    async def send(self, url: str, fields: dict[str, Any], pictures: list[Picture]) -> "Response":
        """One HTTP request, with a picture for each `IMAGE_DATA`. No fields make it a GET."""
        await self._access.sign()  # a missing key is an error before anything is loaded
        await _loading(self.api.sdk, self._access.is_secure).get()
        connection = await self._connections.get()
        try:
            with anyio.fail_after(self.agent.timeout):
                return await connection.send(url, fields, pictures)
        except connection.errors as error:
            response: Response | ProviderError = connection.explain(error, self.agent.timeout)
        if isinstance(response, ProviderError):
            raise response  # outside `except`, so that it does not carry the SDK's request along
        return response

    def reply(self, response: "Response", request: Request) -> Reply:
        """The completions in a response. It raises `ProviderError` if there are none."""
        parsed = self.parse(response)
        if reply := self._usable(parsed, request):
            return reply
        raise failure(response, parsed, self._access)

    def parse(self, response: "Response") -> Any:
        """A response's JSON, or else its text. It raises `ProviderError` if that is an error."""
        try:
            parsed = json.loads(response.content)
        except (ValueError, RecursionError):
            parsed = response.text
        if not response.is_success or (isinstance(parsed, dict) and parsed.get("error")):
            raise failure(response, parsed, self._access)
        return parsed

    def _usable(self, body: Any, request: Request) -> Reply | None:
        try:
            reply = self.read(body)
        except (LookupError, TypeError, AttributeError, ValueError, OverflowError):
            return None
        # A model may say nothing, but that takes a token or a stop string. This is a server's slip.
        blank = all(
            one.finish == "stop" and not (one.text or one.thought or one.first_token or one.calls)
            for one in reply.completions
        )
        silent = blank and not (reply.output_tokens or request.stop)
        return reply if reply.completions and not silent else None

    def _connect(self) -> "Channel":
        from .borrowed import Borrowed
        from .transport import Connection

        if self.agent.client is not None:
            return Borrowed(self.api, self._access, self.agent)
        return Connection(self.api, self._access)


@cache
def _loading(sdk: str, is_secure: bool) -> Once[object]:
    """What is too slow for the event loop. A replay needs none of it."""

    def load() -> object:
        with _collector_paused():
            for name in (sdk, ".borrowed"):
                importlib.import_module(name, __package__)
        return importlib.import_module(".transport", __package__).tls(is_secure)

    return Once(load)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """An SDK defines thousands of classes, which would be scanned many times as it loads."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def count(usage: Any, *path: str) -> int | None:
    """A token count from a usage object in which any level may be null."""
    for name in path:
        usage = usage.get(name) if isinstance(usage, dict) else None
    return int(usage) if isinstance(usage, int | float) and 0 <= usage < 1e12 else None
