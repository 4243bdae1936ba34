"""A request's body: JSON with each image's base64 spliced in, as serialising it costs the most."""

import base64
import json
import secrets
from collections.abc import AsyncIterator
from typing import Any

import anyio

from asynctree import Picture, Request

IMAGE_DATA = f"<{secrets.token_hex(16)}>"
"""Marks where base64 goes. No prompt can guess it."""

_KEPT_BYTES = 2 * 2**20


class Encoder:
    """Keeps the base64 of recent images only, so that waiting questions do not double in size."""

    def __init__(self) -> None:
        self._recent: dict[tuple[bytes, Picture], bytes] = {}
        self._turn = anyio.Lock(fast_acquire=True)

    async def encode(self, before: bytes, picture: Picture) -> bytes:
        """The image, joined to the text `before` it: that seldom varies, and it saves a write."""
        if (data := self._recent.get((before, picture))) is None:
            # One for each turn of the loop, or a burst of requests would hold all their copies.
            async with self._turn:
                data = self._recent.get((before, picture)) or before + base64.b64encode(
                    picture.data
                )
                while sum(map(len, self._recent.values())) > _KEPT_BYTES:
                    del self._recent[next(iter(self._recent))]
                self._recent[before, picture] = data
                await anyio.lowlevel.checkpoint()
        return data


class Body:
    """It is a stream so that an SDK's debug log cannot print it."""

    def __init__(self, fields: dict[str, Any], pictures: list[Picture], encoder: Encoder) -> None:
        text = json.dumps(fields, separators=(",", ":")).encode()
        *self._texts, self._last = text.split(IMAGE_DATA.encode())
        self._pictures = pictures
        self._encoder = encoder
        encoded = sum(4 * ((len(picture.data) + 2) // 3) for picture in pictures)
        self.length = sum(map(len, self._texts)) + len(self._last) + encoded

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for text, picture in zip(self._texts, self._pictures, strict=True):
            yield await self._encoder.encode(text, picture)
        yield self._last


def breakpoints(request: Request) -> set[int]:
    """The parts of the first message that end a prefix worth caching.

    One ends the text that a search shares. One ends the images, for other questions about them.
    One ends the instructions and examples, for questions about other images.
    """
    if request.shared is None:
        return set()
    parts = request.messages[0].parts[: request.shared]
    images = [index for index, part in enumerate(parts) if isinstance(part, Picture)]
    background = len(parts) - len(request.messages[0].subject) - 2
    return {*images[-1:], len(parts) - 1, background} - {-1}
