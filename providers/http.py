"""What the two HTTP adapters share: a connection for each loop, and the checks on a reply."""

import importlib
import json
from abc import ABC, abstractmethod
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar

import anyio

from asynctree import Agent, ConfigError, ProviderError, Reply, Request
from asynctree._concurrency import Once, PerLoop

from .access import Access
from .failures import failure
from .services import SERVICES, Api

if TYPE_CHECKING:
    from .transport import Connection


class HttpProvider(ABC):
    """An adapter on a vendor's SDK. Subclasses say how to write a body and how to read one."""

    api: ClassVar[Api]

    def __init__(self, agent: Agent) -> None:
        if not agent.model_name:
            raise ConfigError(f'Name the model too, as in "{agent.service}:model-name".')
        if agent.options:
            raise ConfigError(f"{agent.model} takes no `options`. Use `extra_body` or `profile`.")
        self.agent = agent
        self.service = SERVICES.get(agent.service, SERVICES["compatible"])
        self.profile = self.service.profile_for(agent.model_name)
        self._access = Access(agent, self.service)
        self.endpoint = self._access.url
        self.account = self._access.account
        self._connections = PerLoop(self._connect, lambda connection: connection.aclose())

    @abstractmethod
    def write(self, request: Request) -> dict[str, Any]:
        """The request's body, with `IMAGE_DATA` in place of each image's base64."""

    @abstractmethod
    def read(self, body: dict[str, Any]) -> Reply: ...

    async def complete(self, request: Request) -> Reply:
        self._access.headers()  # a missing key is an error before anything is loaded
        await _imports(self.api.sdk).get()
        connection = await self._connections.get()
        fields = {**self.write(request), **request.body, **self.agent.extra_body}
        fields = {name: value for name, value in fields.items() if value is not None}
        try:
            with anyio.fail_after(self.agent.timeout):
                response = await connection.post(content=connection.body(fields, request.pictures))
        except connection.errors as error:
            response = connection.explain(error, self.agent.timeout)
        if isinstance(response, ProviderError):
            raise response  # outside `except`, so that it does not carry the SDK's request along
        parsed = _parse(response)
        ok = response.is_success and not (isinstance(parsed, dict) and parsed.get("error"))
        if ok and (reply := self._usable(parsed, request)):
            return reply
        raise failure(response, parsed, self._access)

    async def aclose(self) -> None:
        await self._connections.aclose()

    def _usable(self, body: Any, request: Request) -> Reply | None:
        try:
            reply = self.read(body)
        except (LookupError, TypeError, AttributeError, ValueError, OverflowError):
            return None
        # A model may say nothing, but that takes a token or a stop string. This is a server's slip.
        blank = all(
            one.finish == "stop" and not (one.text or one.thought or one.first_token)
            for one in reply.completions
        )
        silent = blank and not (reply.output_tokens or request.stop)
        return reply if reply.completions and not silent else None

    def _connect(self) -> "Connection":
        from .transport import Connection

        return Connection(self.api, self._access)


def _parse(response: Any) -> Any:
    try:
        return json.loads(response.content)
    except (ValueError, RecursionError):
        return response.text


@cache
def _imports(sdk: str) -> Once[object]:
    """They are too slow for the event loop, and a replay needs none of them."""
    return Once(lambda: [importlib.import_module(one, __package__) for one in (sdk, ".transport")])


def count(usage: Any, *path: str) -> int | None:
    """A token count from a usage object in which any level may be null."""
    for name in path:
        usage = usage.get(name) if isinstance(usage, dict) else None
    return int(usage) if isinstance(usage, int | float) and 0 <= usage < 1e12 else None
