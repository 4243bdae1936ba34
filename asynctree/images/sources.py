"""The ways in which a user hands over an image."""

from __future__ import annotations

import base64
import hashlib
import inspect
import os
import re
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeAlias, Union, cast
from urllib.parse import unquote_to_bytes

import anyio

from .._concurrency import PerLoop
from ..errors import ConfigError, ImageError
from .documents import Document
from .picture import Photo, Picture
from .recent import remembered

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_BYTES = 512 * 2**20

_PDF_HEADER = re.compile(rb".{0,1024}?%PDF-", re.DOTALL)

OneImage: TypeAlias = Union[str, "os.PathLike[str]", bytes, IO[bytes], "Image", Picture]
ImageSource: TypeAlias = OneImage | Sequence[OneImage]
"""One image or a list: paths, bytes, binary files, Pillow images, data URLs or `Picture`s."""

_decoders = PerLoop(lambda: anyio.CapacityLimiter(4))  # a decoded image can take a gigabyte
_position_lock = threading.Lock()  # two questions may share a file object


async def load_pictures(source: ImageSource) -> tuple[Picture, ...]:
    """Read, check and prepare each image, off the event loop.

    Args:
        source: One image or a list. Each is a path, bytes, a binary file, a Pillow image, a data
            URL or a `Picture`.

    Raises:
        ImageError: The list is empty, or an image cannot be read or is past a limit.
    """
    sources: Sequence[Any] = source if isinstance(source, list | tuple) else [source]
    pictures = await anyio.to_thread.run_sync(
        lambda: tuple(load_picture(one) for one in sources),
        abandon_on_cancel=True,
        limiter=await _decoders.get(),
    )
    if not pictures:
        raise ImageError("The list of images is empty.")
    return pictures


def load_picture(source: OneImage) -> Picture:
    """Read, check and prepare one image. This blocks, so call it in a thread.

    The picture of a PDF or a multi-page TIFF shows its first page, and gives `solve` all of them.

    Args:
        source: A path, bytes, a binary file, a Pillow image or a data URL. A `Picture` is
            returned as it is.

    Raises:
        ImageError: The image cannot be read, or is past a limit.
    """
    from PIL.Image import Image

    from .decode import from_pillow

    if isinstance(source, Picture):
        return source
    try:
        if isinstance(source, Image):
            key, seen = from_pillow(source)
            return remembered(key, lambda: Picture.encode(key, seen))
        data = _read(source)
        key = hashlib.sha256(data).hexdigest()[:24]
        return remembered(key, lambda: _from_file(key, data))
    except ConfigError:
        raise
    except (ImageError, OSError, ValueError, RuntimeError) as error:  # a closed file, a bad `~name`
        cause = getattr(error, "strerror", None) or error
        raise ImageError(f"Cannot use {_name(source)}: {cause}.") from None


def _from_file(key: str, data: bytes) -> Picture:
    from .decode import format_of, from_file

    kind = format_of(data)
    if not kind and _PDF_HEADER.match(data):
        from .pdf import Pdf

        return Document(key, Pdf(data))
    if kind == "Tiff":
        from .tiff import Tiff

        if (tiff := Tiff(data)).count > 1:
            return Document(key, tiff)
    size, data, ready, turn = from_file(data)
    return Picture(key, size, data) if ready else Photo(key, size, data, turn)


def _read(source: object) -> bytes:
    if isinstance(source, str) and re.match(r"(?i)data:", source):
        return _read_data_url(source)
    if isinstance(source, str) and re.match(r"(?i)https?://", source):
        raise ImageError("a URL is fetched only on request, so pass `await fetch_image(url)`")
    if isinstance(source, str | os.PathLike):
        return _read_path(Path(source).expanduser())
    if isinstance(source, bytes | bytearray | memoryview):
        _check_length(len(source))
        return bytes(source)
    if hasattr(source, "read"):
        return _read_file(cast(IO[bytes], source))
    kinds = "a path, bytes, a binary file, a PIL image or a data URL"
    raise ImageError(f"expected {kinds}, not {type(source).__name__}")


def _read_path(path: Path) -> bytes:
    if not path.is_file():  # opening a pipe or a device may never return
        raise ImageError("it is a folder" if path.is_dir() else "there is no such file")
    _check_length(path.stat().st_size)
    return path.read_bytes()


def _read_file(file: IO[bytes]) -> bytes:
    if inspect.iscoroutinefunction(file.read):
        raise ImageError("the file is async, so pass `await file.read()`")
    if not isinstance(file.read(0), bytes):
        raise ImageError("the file is open in text mode")
    if not (hasattr(file, "seekable") and file.seekable()):
        return _read_to_end(file)
    with _position_lock:
        file.seek(0)  # a buffer that was just written, or is being asked about again
        return _read_to_end(file)


def _read_to_end(file: IO[bytes]) -> bytes:
    data = bytearray()
    while chunk := file.read(2**20):
        data += chunk
        _check_length(len(data))
    return bytes(data)


def _read_data_url(url: str) -> bytes:
    header, _, quoted = url.partition(",")
    payload = unquote_to_bytes(quoted)
    if not header.lower().endswith(";base64"):
        return payload
    try:
        return base64.urlsafe_b64decode(payload + b"==")  # either alphabet, padded or not
    except ValueError:
        raise ImageError("its base64 is damaged") from None


def _check_length(length: int) -> None:
    if length > MAX_BYTES:
        raise ImageError(f"it is past the limit of {MAX_BYTES // 2**20} MiB")


def _name(source: object) -> str:
    """A path is worth quoting. A long string may be base64, and a URL may hold a token."""
    name = os.fsdecode(source) if isinstance(source, str | os.PathLike) else ""
    quotable = 0 < len(name) < 300 and not re.match(r"(?i)data:|https?:|[\w+/=\s]{80,}$", name)
    return f"the image {name!r}" if quotable else "the image"
