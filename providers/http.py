"""What the two HTTP adapters share: a client for each loop, and a body that is encoded once."""

import importlib
import json
import secrets
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from functools import cache
from typing import Any, ClassVar

import anyio

from asynctree import Agent, ConfigError, Picture, ProviderError, Reply, Request
from asynctree.concurrency import Once, PerLoop

from .failures import failure, scrub
from .services import SERVICES

_CONNECT_SECONDS = 10
_SLOT = secrets.token_hex(16)  # marks where base64 goes; no prompt can guess it
IMAGE_DATA = f"<{_SLOT}>"


class HttpProvider(ABC):
    """An adapter on a Stainless SDK. Subclasses say how to write a body and how to read one."""

    sdk_name: ClassVar[str]
    path: ClassVar[str]

    def __init__(self, agent: Agent) -> None:
        if not agent.model_name:
            raise ConfigError(f'Name the model too, as in "{agent.service}:model-name".')
        if agent.options:
            raise ConfigError(f"{agent.model} takes no `options`. Use `extra_body` or `profile`.")
        self.agent = agent
        self.service = SERVICES[agent.service]
        self.profile = self.service.profile_for(agent.model_name)
        self.endpoint = self.service.url_for(agent)
        self._headers = {name: value.get_secret_value() for name, value in agent.headers.items()}
        self._clients = PerLoop(self._connect, lambda client: client.close())
        self._sdk: Any = None
        self._tls: Any = None

    @abstractmethod
    def client(self, sdk: Any, **settings: Any) -> Any:
        """The SDK's async client."""

    @abstractmethod
    def write(self, request: Request) -> dict[str, Any]:
        """The request's body, with `IMAGE_DATA` in place of each image's base64."""

    @abstractmethod
    def read(self, body: dict[str, Any]) -> Reply: ...

    async def complete(self, request: Request) -> Reply:
        key = self.service.key_for(self.agent)
        self._sdk, self._tls = await _loader(self.sdk_name).get()
        body = {**self.write(request), **request.body, **self.agent.extra_body}
        response = await self._post(_Body(body, request.pictures), key)
        try:
            parsed = json.loads(response.content)
        except ValueError:
            parsed = response.text or "the reply is empty"
        if response.status_code == 200 and isinstance(parsed, dict) and not parsed.get("error"):
            try:
                return self.read(parsed)
            except (LookupError, TypeError, AttributeError, ValueError):
                parsed = f"the reply is not a completion: {response.text[:300]}"
        raise failure(response.status_code, parsed, response.headers, self._secrets(key))

    async def aclose(self) -> None:
        await self._clients.aclose()

    async def _post(self, body: "_Body", key: str | None) -> Any:
        import httpx2

        client, name = await self._clients.get(), self.service.key_header
        headers = {"Authorization": self._sdk.Omit(), "Content-Length": str(body.length)}
        if key:
            headers[name] = f"Bearer {key}" if name == "Authorization" else key
        options = {"headers": headers | self._headers}
        try:
            with anyio.fail_after(self.agent.timeout):
                return await client.post(
                    self.path, cast_to=httpx2.Response, content=body, options=options
                )
        except self._sdk.APIStatusError as error:
            return error.response
        except TimeoutError:
            problem = ProviderError(f"no reply within {self.agent.timeout:g} s", retry=True)
        except self._sdk.APIConnectionError as error:
            cause = error.__cause__ or error
            detail = scrub(f"{type(cause).__name__} {cause}", self._secrets(key))
            if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout):
                advice = "Check that the server is running, and `base_url`"
                problem = ProviderError(
                    f"cannot connect ({detail}). {advice}", retry=True, fatal=True
                )
            else:
                problem = ProviderError(f"the connection broke ({detail})", retry=True)
        raise problem  # outside `except`, so that it does not carry the SDK's request along

    def _connect(self) -> Any:
        import httpx2

        # No redirects: they would take a key to another host.
        size = self.agent.max_concurrency
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=size)
        client = self.client(
            self._sdk,
            api_key="unused",  # keeps the SDK from looking for one; `_post` sends ours
            base_url=self.endpoint,
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            http_client=httpx2.AsyncClient(verify=self._tls, limits=limits),
        )
        client.api_key = None
        return client

    def _secrets(self, key: str | None) -> list[str]:
        values = self._headers.values()
        return [key or "", *values, *(value.rpartition(" ")[2] for value in values)]


class _Body:
    """JSON with each image's base64 spliced in as bytes, since serialising it costs the most.

    It is a stream so that an SDK's debug log cannot print it.
    """

    def __init__(self, body: dict[str, Any], pictures: list[Picture]) -> None:
        first, *rest = json.dumps(body, separators=(",", ":")).encode().split(IMAGE_DATA.encode())
        self._chunks = [first]
        for picture, text in zip(pictures, rest, strict=True):
            self._chunks += [picture.base64, text]
        self.length = sum(map(len, self._chunks))

    async def __aiter__(self) -> AsyncIterator[bytes]:
        yield b"".join(self._chunks)


@cache
def _loader(sdk_name: str) -> Once[tuple[Any, Any]]:
    """Importing an SDK and reading the certificates are both too slow for the event loop."""

    def load() -> tuple[Any, Any]:
        import httpx2

        return importlib.import_module(sdk_name), httpx2.create_ssl_context()

    return Once(load)


def count(usage: Any, *path: str) -> int | None:
    """A token count from a usage object in which any level may be null."""
    for name in path:
        usage = usage.get(name) if isinstance(usage, dict) else None
    return int(usage) if isinstance(usage, int | float) and usage >= 0 else None
