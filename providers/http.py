"""What the two HTTP adapters share: an SDK client for each loop, and one way to post to it."""

from __future__ import annotations

import importlib
import json
import math
from abc import ABC, abstractmethod
from functools import cache, partial
from typing import TYPE_CHECKING, Any, ClassVar

import anyio

from asynctree import Agent, ConfigError, ProviderError, Reply, Request
from asynctree.concurrency import Once, PerLoop

from .access import Access
from .body import Body
from .failures import failure
from .services import SERVICES

if TYPE_CHECKING:
    import ssl

    import httpx2

_CONNECT_SECONDS = 10
_PLAIN_HEADERS = {
    "accept": "application/json",
    "accept-encoding": "gzip",
    "content-type": "application/json",
    "user-agent": "asynctree",
}


class HttpProvider(ABC):
    """An adapter on a vendor's SDK. Subclasses say how to write a body and how to read one."""

    sdk_name: ClassVar[str]
    client_name: ClassVar[str]
    path: ClassVar[str]
    protocol_headers: ClassVar[dict[str, str]] = {}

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
        self._clients = PerLoop(self._connect, lambda client: client.close())

    @abstractmethod
    def write(self, request: Request) -> dict[str, Any]:
        """The request's body, with `IMAGE_DATA` in place of each image's base64."""

    @abstractmethod
    def read(self, body: dict[str, Any]) -> Reply: ...

    async def complete(self, request: Request) -> Reply:
        fields = {**self.write(request), **request.body, **self.agent.extra_body}
        body = Body({k: v for k, v in fields.items() if v is not None}, request.pictures)
        response = await self._post(body)
        parsed = _parse(response)
        if response.is_success and not (isinstance(parsed, dict) and parsed.get("error")):
            if reply := self._usable(parsed, request):
                return reply
            parsed = f"the reply is not a completion: {response.text or 'it is empty'}"
        raise failure(response.status_code, parsed, response.headers, self._access.scrub)

    async def aclose(self) -> None:
        await self._clients.aclose()

    def _usable(self, body: Any, request: Request) -> Reply | None:
        try:
            reply = self.read(body)
        except (LookupError, TypeError, AttributeError, ValueError):
            return None
        # A model may say nothing, but that takes a token or a stop string. This is a server's slip.
        blank = all(
            one.finish == "stop" and not (one.text or one.thought or one.first_token)
            for one in reply.completions
        )
        silent = blank and not (reply.output_tokens or request.stop)
        return reply if reply.completions and not silent else None

    async def _post(self, body: Body) -> Any:
        self._access.headers()  # a missing key is the caller's error, which an SDK would wrap
        self._sdk, self._tls = await _loader(self.sdk_name).get()
        import httpx2

        client = await self._clients.get()
        options = {"headers": {"Content-Length": str(body.length)}}
        try:
            with anyio.fail_after(self.agent.timeout):
                return await client.post(
                    self.path, cast_to=httpx2.Response, content=body, options=options
                )
        except self._sdk.APIStatusError as error:
            return error.response
        except (TimeoutError, self._sdk.APIConnectionError) as error:
            problem = self._unreached(error)
        raise problem  # outside `except`, so that it does not carry the SDK's request along

    def _unreached(self, error: Exception) -> ProviderError:
        import httpx2

        if isinstance(error, TimeoutError):
            return ProviderError(f"no reply within {self.agent.timeout:g} s", retry=True)
        cause = error.__cause__ or error
        detail = self._access.scrub(f"{type(cause).__name__} {cause}")
        if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout):
            advice = "Check that the server is running, and `base_url`"
            return ProviderError(f"cannot connect ({detail}). {advice}", retry=True, fatal=True)
        return ProviderError(f"the connection broke ({detail})", retry=True)

    def _connect(self) -> Any:
        import httpx2

        size = self.agent.max_concurrency
        http_client = httpx2.AsyncClient(
            verify=self._tls,
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=size),
            follow_redirects=False,  # they would take a key to another host
            event_hooks={"request": [partial(_sign, self._access, self.protocol_headers)]},
        )
        return getattr(self._sdk, self.client_name)(
            api_key="unused",  # keeps the SDK from looking for one
            base_url=self._access.url,
            default_query=self._access.query,
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            http_client=http_client,
        )


async def _sign(access: Access, protocol_headers: dict[str, str], request: httpx2.Request) -> None:
    """Set the headers after the SDK has logged its own, and drop those from its environment."""
    import httpx2

    if access.is_sdk_account:
        kept = {k: v for k, v in request.headers.items() if v not in ("unused", "Bearer unused")}
    else:
        kept = {"host": request.url.netloc.decode(), **_PLAIN_HEADERS, **protocol_headers}
        kept["content-length"] = request.headers["content-length"]
    request.headers = httpx2.Headers(kept | access.headers())


def _parse(response: httpx2.Response) -> Any:
    try:
        return json.loads(response.content)
    except (ValueError, RecursionError):
        return response.text


@cache
def _loader(sdk_name: str) -> Once[tuple[Any, ssl.SSLContext]]:
    """Importing an SDK and reading the certificates are both too slow for the event loop."""

    def load() -> tuple[Any, ssl.SSLContext]:
        import httpx2

        return importlib.import_module(sdk_name), httpx2.create_ssl_context()

    return Once(load)


def count(usage: Any, *path: str) -> int | None:
    """A token count from a usage object in which any level may be null."""
    for name in path:
        usage = usage.get(name) if isinstance(usage, dict) else None
    return int(usage) if isinstance(usage, int | float) and 0 <= usage < math.inf else None
