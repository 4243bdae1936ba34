"""An image that is ready to send."""

from __future__ import annotations

import base64
import math
from collections.abc import Awaitable, Callable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from .._settings import digest
from .._tree import Box
from ..errors import ImageError
from .workers import SharedWork, in_turn

if TYPE_CHECKING:
    from PIL.Image import Image, Transpose

Area = tuple[float, float, float, float]

_LEAST_QUALITY = 85


class Picture:
    """Upright, opaque pixels as PNG or JPEG bytes, with no metadata.

    `load_picture` makes one from an image.

    Attributes:
        key: Names the source and how this was derived from it. It is no hash of `data`, which
            differs between machines.
        size: The width and height in pixels.
        data: The PNG or JPEG file. It is empty for a tool's image in a replay. For a JPEG that
            must be turned or converted, the first reading blocks; that of `fit`'s result does not.
        redraw: Makes such a replayed image again, if its bytes are needed.
    """

    def __init__(
        self,
        key: str,
        size: tuple[int, int],
        data: bytes = b"",
        redraw: Callable[[], Awaitable[Picture]] | None = None,
    ) -> None:
        self.key = key
        self.size = size
        self._file = data
        self.redraw = redraw
        self._fitted: dict[tuple[int, int], SharedWork[Picture]] = {}

    def __repr__(self) -> str:
        return f"<Picture {self.key} {self.size[0]}x{self.size[1]}>"

    def __reduce__(self) -> tuple[type[Picture], tuple[Any, ...]]:
        """A result holds its pictures, and must cross processes. Locks and closures cannot."""
        return Picture, (self.key, self.size, self.data)

    @classmethod
    def encode(cls, key: str, image: Image, *, lossy: bool = False, quality: int = 95) -> Picture:
        """Encode pixels. This blocks, so call it in a thread.

        Args:
            key: The new picture's name in recordings.
            image: A Pillow image in RGB or grey.
            lossy: Whether to write JPEG in place of PNG.
            quality: The JPEG's quality, up to 100.
        """
        from .decode import encode

        return cls(key, image.size, encode(image, lossy=lossy, quality=quality))

    @property
    def data(self) -> bytes:
        """The PNG or JPEG file."""
        return self._file

    @property
    def media_type(self) -> str:
        """`image/png` or `image/jpeg`."""
        return "image/png" if self._file.startswith(b"\x89PNG") else "image/jpeg"

    @property
    def weight(self) -> int:
        """Roughly the bytes that it holds, once it has been shrunk and sent."""
        return 3 * len(self._file)

    @cached_property
    def base64(self) -> bytes:
        """`data` in base64, encoded once."""
        return base64.b64encode(self.data)

    def open(self) -> Image:
        """Decode to a Pillow image in RGB. This blocks, so call it in a thread."""
        return self._decode(max(self.size))

    def enlarge(self, area: Area, size: tuple[int, int]) -> Image:
        """The pixels of an `area`, as left, top, right and bottom, at this `size`. This blocks."""
        from PIL.Image import Resampling

        return self.open().resize(size, Resampling.LANCZOS, area)

    def crops(self, boxes: Sequence[Box], side: int) -> list[Picture]:
        """Each of the `boxes`. That of a PDF is drawn afresh, `side` pixels long. This blocks."""
        image, lossy = self.open(), self.media_type == "image/jpeg"
        return [
            Picture.encode(digest(self.key, box), image.crop(box), lossy=lossy) for box in boxes
        ]

    async def fit(self, max_side: int, max_bytes: int) -> Picture:
        """This picture within a service's limits, shrunk at most once.

        Args:
            max_side: The most pixels along the longer side.
            max_bytes: The most bytes, counted as base64.
        """
        if self.redraw:
            return await (await self.redraw()).fit(max_side, max_bytes)
        if self._fits(max_side, max_bytes):
            return self
        limits = max_side, max_bytes
        work = self._fitted.setdefault(limits, SharedWork())
        return await work.result(partial(self._shrink, *limits), self.size)

    def _decode(self, side: int) -> Image:
        """Its pixels, with at most `side` along the longer side."""
        from .decode import to_rgb

        try:
            return within(to_rgb(self._file, side), side)
        except ImageError as error:
            raise ImageError(f"Cannot use the image: {error}.") from None

    def _fits(self, max_side: int, max_bytes: int) -> bool:
        return max(self.size) <= max_side and 4 * math.ceil(len(self.data) / 3) <= max_bytes

    def _shrink(self, max_side: int, max_bytes: int) -> Picture:
        side = min(max_side, max(self.size))
        image, key = self._decode(side), digest(self.key, max_side, max_bytes)
        # Too many bytes at an allowed size: JPEG keeps more of the detail than shrinking would.
        lossy, quality = self.media_type == "image/jpeg" or side == max(self.size), 95
        while True:
            picture = Picture.encode(key, image, lossy=lossy, quality=quality)
            if picture._fits(max_side, max_bytes):
                return picture
            if not lossy:
                lossy = True
            elif quality > _LEAST_QUALITY:
                quality = _LEAST_QUALITY
            else:
                side = int(side * 0.95 * math.sqrt(0.75 * max_bytes / len(picture.data)))
                image = within(image, side)


class Deferred(Picture):
    """A picture whose file is yet to be made. That waits for `fit`, which knows the size."""

    _made: bytes | None = None

    @property
    def data(self) -> bytes:
        if self._made is None:
            self._made = in_turn(self._encode_whole, self.size)
        return self._made

    def _encode_whole(self) -> bytes:
        return Picture.encode(self.key, self.open(), lossy=self.media_type == "image/jpeg").data

    def _fits(self, max_side: int, max_bytes: int) -> bool:
        return False

    def _shrink(self, max_side: int, max_bytes: int) -> Picture:
        if self.media_type == "image/png" and max(self.size) <= max_side:
            whole = Picture(self.key, self.size, self._encode_whole())
            if whole._fits(max_side, max_bytes):
                return whole
        picture = super()._shrink(max_side, max_bytes)
        return Picture(self.key, self.size, picture.data) if picture.size == self.size else picture


class Photo(Deferred):
    """A JPEG that must be turned or converted."""

    def __init__(
        self, key: str, size: tuple[int, int], file: bytes, turn: Transpose | None
    ) -> None:
        super().__init__(key, size, file)
        self._turn = turn

    def __reduce__(self) -> tuple[type[Picture], tuple[Any, ...]]:
        return Photo, (self.key, self.size, self._file, self._turn)

    def _decode(self, side: int) -> Image:
        image = super()._decode(side)
        return image if self._turn is None else image.transpose(self._turn)


def within(image: Image, side: int) -> Image:
    """Shrink in proportion. Pillow's `thumbnail` can leave a sliver with no pixels."""
    from PIL.Image import Resampling

    if (scale := side / max(image.size)) >= 1:
        return image
    return image.resize(scaled(image.size, scale), Resampling.LANCZOS, reducing_gap=2)


def scaled(size: tuple[float, float], scale: float) -> tuple[int, int]:
    width, height = (max(round(length * scale), 1) for length in size)
    return width, height
