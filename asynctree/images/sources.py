"""The ways in which a user hands over an image."""

from __future__ import annotations

import base64
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, TypeAlias, Union

import anyio

from ..errors import ImageError
from .picture import Picture

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_BYTES = 512 * 2**20

OneImage: TypeAlias = Union[str, "os.PathLike[str]", bytes, IO[bytes], "Image", Picture]
ImageSource: TypeAlias = OneImage | Sequence[OneImage]


async def load_pictures(source: ImageSource) -> tuple[Picture, ...]:
    """Read, check and prepare each image, off the event loop."""
    sources = source if isinstance(source, list | tuple) else [source]
    pictures = await anyio.to_thread.run_sync(
        lambda: tuple(load_picture(one) for one in sources), abandon_on_cancel=True
    )
    if not pictures:
        raise ImageError("The list of images is empty.")
    return pictures


async def fetch_image(url: str, *, max_bytes: int = 50 * 2**20, seconds: float = 30) -> bytes:
    """Download an image. It goes wherever the URL points, so pass only URLs that you trust."""
    import httpx2

    body = bytearray()
    try:
        with anyio.fail_after(seconds):
            client = await anyio.to_thread.run_sync(httpx2.AsyncClient)
            async with client, client.stream("GET", url, follow_redirects=True) as response:
                if response.is_error:
                    raise ImageError(f"The image's server answered {response.status_code}.")
                async for chunk in response.aiter_bytes():
                    body += chunk
                    if len(body) > max_bytes:
                        raise ImageError(f"The download is past the limit of {max_bytes} bytes.")
    except TimeoutError:
        raise ImageError(f"The download took longer than {seconds:g} seconds.") from None
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise ImageError(f"The download failed: {type(error).__name__}: {error}") from None
    return bytes(body)


def load_picture(source: OneImage) -> Picture:
    """Read, check and prepare one image. This blocks, so call it in a thread."""
    from PIL.Image import Image

    from .decode import from_file, from_pillow

    if isinstance(source, Picture):
        return source
    try:
        return from_pillow(source) if isinstance(source, Image) else from_file(_read(source))
    except (ImageError, OSError) as error:
        cause = getattr(error, "strerror", None) or error
        raise ImageError(f"Cannot use {_name(source)}: {cause}.") from None


def _read(source: object) -> bytes:
    if isinstance(source, str) and source.startswith("data:"):
        return _read_data_url(source)
    if isinstance(source, str) and re.match(r"(?i)https?://", source):
        raise ImageError("a URL is fetched only on request, so pass `await fetch_image(url)`")
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        if not path.is_file():  # opening a pipe or a device may never return
            raise ImageError("it is a folder" if path.is_dir() else "there is no such file")
        with path.open("rb") as file:
            return _read(file)
    if hasattr(source, "read"):
        source = _read_file(source)  # type: ignore[arg-type]
    if not isinstance(source, bytes | bytearray | memoryview):
        kinds = "a path, bytes, a binary file, a PIL image or a data URL"
        raise ImageError(f"expected {kinds}, not {type(source).__name__}")
    if len(source) > MAX_BYTES:
        raise ImageError(f"it is past the limit of {MAX_BYTES // 2**20} MiB")
    return bytes(source)


def _read_file(file: IO[bytes]) -> bytes:
    if "b" not in str(getattr(file, "mode", "b")):
        raise ImageError("the file is open in text mode")
    if hasattr(file, "seekable") and file.seekable():
        if file.seek(0, os.SEEK_END) > MAX_BYTES:
            raise ImageError(f"it is past the limit of {MAX_BYTES // 2**20} MiB")
        file.seek(0)  # a buffer that was just written, or is being asked about again
        return file.read()
    return file.read(MAX_BYTES + 1)


def _read_data_url(url: str) -> bytes:
    header, _, payload = url.partition(",")
    try:
        return base64.b64decode(payload) if header.endswith(";base64") else payload.encode()
    except ValueError:
        raise ImageError("its base64 is damaged") from None


def _name(source: object) -> str:
    """A path is worth quoting. A long string may be base64, and a URL may hold a token."""
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else ""
    quotable = 0 < len(name) < 300 and not re.match(r"(?i)data:|https?:|[\w+/=]{80,}$", name)
    return f"the image {name!r}" if quotable else "the image"
