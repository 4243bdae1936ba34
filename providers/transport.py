"""An SDK's client, and the HTTP client under it. Import this in a thread: it is slow."""

import importlib
import ssl
from abc import ABC, abstractmethod
from functools import cache, partial
from typing import Any, cast
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import httpx2

from asynctree import Picture, ProviderError

from .access import Access
from .body import Body, Encoder
from .failures import after_client_retries
from .services import Api

CONNECT_SECONDS = 10.0

_NO_KEY = "unused"  # keeps an SDK from looking for one; ours is added where it cannot log it
_TIMEOUT = {"connect": CONNECT_SECONDS, "read": None, "write": None, "pool": None}
_PLAIN_HEADERS = {
    "accept": "application/json",
    "accept-encoding": "gzip",
    "content-type": "application/json",
    "user-agent": "asynctree",
}


@cache
def tls(is_secure: bool) -> ssl.SSLContext:
    """Loading the authorities is slow, and plain HTTP needs none."""
    return httpx2.create_ssl_context() if is_secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class Channel(ABC):
    """A way to one endpoint through an SDK, from one event loop."""

    def __init__(self, api: Api, access: Access) -> None:
        self._sdk = importlib.import_module(api.sdk)
        self._access = access
        self.errors = self._sdk.APIStatusError, self._sdk.APIConnectionError, TimeoutError

    @abstractmethod
    async def send(
        self, url: str, fields: dict[str, Any], pictures: list[Picture]
    ) -> httpx2.Response: ...

    async def aclose(self) -> None:  # noqa: B027
        """Close what it opened itself."""

    def explain(self, error: Any, seconds: float) -> Any:
        """The server's response behind one of `errors`, or a ProviderError if there was none."""
        if isinstance(error, self._sdk.APIStatusError):
            return error.response
        if isinstance(error, TimeoutError):
            return ProviderError(f"no reply within {seconds:g} s", status=408, retry=True)
        cause = error.__cause__ or error
        detail = self._access.scrub(f"{type(cause).__name__} {cause}", error.request.headers)
        problem = ProviderError(f"the connection broke ({detail})", retry=True)
        if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
            problem = _unreachable(detail, self._access.url)
        return after_client_retries(problem, error.request.headers)


class Connection(Channel):
    """Posts through a client of our own."""

    def __init__(self, api: Api, access: Access) -> None:
        super().__init__(api, access)
        self._encoder = Encoder()
        self._client = getattr(self._sdk, api.client)(
            api_key=_NO_KEY,
            base_url=access.url,
            max_retries=0,
            http_client=_Lanes(access, api.headers),
        )

    async def send(
        self, url: str, fields: dict[str, Any], pictures: list[Picture]
    ) -> httpx2.Response:
        send = self._client.get
        if fields:
            send = partial(self._client.post, content=Body(fields, pictures, self._encoder))
        return cast(httpx2.Response, await send(url, cast_to=httpx2.Response))

    async def aclose(self) -> None:
        await self._client.close()


def _unreachable(detail: str, url: str) -> ProviderError:
    advice, retry = "Check that the server is running, and `base_url`", True
    parts, proxies = urlsplit(url), getproxies()
    if "CERTIFICATE_VERIFY_FAILED" in detail:
        advice = "Its certificate is not trusted: check it, or name its authority in SSL_CERT_FILE"
        retry = False
    elif "WRONG_VERSION_NUMBER" in detail or "RECORD_LAYER_FAILURE" in detail:
        advice, retry = "The server does not speak TLS: start `base_url` with http://", False
    elif proxies.keys() & {parts.scheme, "all"} and not proxy_bypass(parts.netloc):
        variable = f"{parts.scheme if parts.scheme in proxies else 'all'}_proxy".upper()
        advice = f"Check the proxy in {variable}, or list the server in NO_PROXY"
    message = f"cannot connect ({detail}). {advice}"
    return ProviderError(message, retry=retry, fatal=True, tokens=(0, 0))


class _Lanes(httpx2.AsyncClient):
    """Signs each request, and sends it on a connection that has a pool to itself.

    One shared pool would scan all of its connections twice for every request.
    """

    def __init__(self, access: Access, protocol_headers: dict[str, str]) -> None:
        super().__init__(transport=httpx2.AsyncBaseTransport())
        self._access = access
        self._plain_headers = _PLAIN_HEADERS | protocol_headers
        self._lanes: list[httpx2.AsyncClient] = []
        self._idle: list[httpx2.AsyncClient] = []

    def build_request(self, method: str, url: Any, **parts: Any) -> httpx2.Request:
        """The SDK's headers come partly from its environment, so only its own service gets them."""
        headers = self._plain_headers
        if self._access.is_sdk_account:
            own = httpx2.Headers(parts["headers"]).items()
            headers = headers | {k: v for k, v in own if v.removeprefix("Bearer ") != _NO_KEY}
        body = parts.get("content")
        length = {"content-length": str(body.length)} if body else {}
        return httpx2.Request(
            method,
            url,
            params=self._access.query or None,
            headers={**headers, **self._access.headers, **length},
            content=body,
            extensions={"timeout": _TIMEOUT},
        )

    async def send(self, request: httpx2.Request, **_: Any) -> httpx2.Response:
        if not self._idle:
            self._lanes.append(httpx2.AsyncClient(verify=tls(self._access.is_secure)))
            self._idle.append(self._lanes[-1])
        lane = self._idle.pop()
        try:
            return await lane.send(request, follow_redirects=False)  # a key must not follow one
        finally:
            self._idle.append(lane)

    async def aclose(self) -> None:
        for lane in self._lanes:
            await lane.aclose()
        await super().aclose()
