"""A request's body: JSON with each image's base64 spliced in, as serialising it costs the most."""

import base64
import json
import secrets
import threading
from collections.abc import AsyncIterator
from typing import Any
from weakref import WeakKeyDictionary

from asynctree import Picture, Request

IMAGE_DATA = f"<{secrets.token_hex(16)}>"
"""Marks where base64 goes. No prompt can guess it."""

_KEPT_BYTES = 8 * 2**20
_recent: WeakKeyDictionary[Picture, bytes] = WeakKeyDictionary()
_lock = threading.Lock()


class Body:
    """It is a stream so that an SDK's debug log cannot print it."""

    def __init__(self, fields: dict[str, Any], pictures: list[Picture]) -> None:
        text = json.dumps(fields, separators=(",", ":")).encode()
        self._first, *self._rest = text.split(IMAGE_DATA.encode())
        self._pictures = pictures
        encoded = sum(4 * ((len(picture.data) + 2) // 3) for picture in self._pictures)
        self.length = len(self._first) + sum(map(len, self._rest)) + encoded

    async def __aiter__(self) -> AsyncIterator[bytes]:
        yield self._first
        for picture, text in zip(self._pictures, self._rest, strict=True):
            yield _encoded(picture)
            yield text


def breakpoints(request: Request) -> set[int]:
    """The parts of the first message that end a prefix worth caching.

    One ends the text that a search shares. One ends the images, for other questions about them.
    """
    if request.shared is None:
        return set()
    parts = request.messages[0].parts[: request.shared]
    images = [index for index, part in enumerate(parts) if isinstance(part, Picture)]
    return {*images[-1:], len(parts) - 1}


def _encoded(picture: Picture) -> bytes:
    """Only recent images keep their base64, so that waiting questions do not double in size."""
    with _lock:
        if (data := _recent.pop(picture, None)) is None:
            data = base64.b64encode(picture.data)
            while sum(map(len, _recent.values())) > _KEPT_BYTES:
                _recent.pop(next(iter(_recent), picture), None)
        _recent[picture] = data
    return data
