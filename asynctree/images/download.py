"""Fetch an image from the web, within limits."""

from __future__ import annotations

import importlib
from contextlib import aclosing
from typing import TYPE_CHECKING

import anyio

from ..errors import ImageError

if TYPE_CHECKING:
    from httpx2 import AsyncClient, Response

_MAX_REDIRECTS = 10


async def fetch_image(url: str, *, max_bytes: int = 50 * 2**20, seconds: float = 30) -> bytes:
    """Download an image. It goes wherever the URL points, so pass only URLs that you trust.

    Args:
        url: An http or https address. Up to ten redirects are followed.
        max_bytes: The largest body to accept.
        seconds: The time limit for the whole download.

    Returns:
        The file's bytes, which `solve` takes as an image.

    Raises:
        ImageError: The download failed, or passed a limit.
    """
    httpx2 = await anyio.to_thread.run_sync(importlib.import_module, "httpx2")
    # Making a client reads the certificates from disk.
    client = await anyio.to_thread.run_sync(lambda: httpx2.AsyncClient(timeout=None))
    try:
        async with client:
            with anyio.fail_after(seconds):
                return await _download(client, url, max_bytes)
    except TimeoutError:
        raise ImageError(f"The download took longer than {seconds:g} seconds.") from None
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise ImageError(f"The download failed: {type(error).__name__}: {error}") from None


async def _download(client: AsyncClient, url: str, max_bytes: int) -> bytes:
    """Follow redirects here, because the client would read their bodies with no limit."""
    request = client.build_request("GET", url)
    for _ in range(_MAX_REDIRECTS + 1):
        async with aclosing(await client.send(request, stream=True)) as response:
            if not response.next_request:
                return await _body(response, max_bytes)
            request = response.next_request
    raise ImageError(f"The download was redirected more than {_MAX_REDIRECTS} times.")


async def _body(response: Response, max_bytes: int) -> bytes:
    if not response.is_success:
        raise ImageError(f"The image's server answered {response.status_code}.")
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > max_bytes:
            raise ImageError(f"The download is past the limit of {max_bytes} bytes.")
    return bytes(body)
