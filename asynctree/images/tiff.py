"""The pages of a TIFF, as scanners and fax machines write them. Everything here blocks."""

from collections.abc import Sequence
from contextlib import suppress

from PIL import Image

from .decode import as_seen, check_size, decoding, open_image
from .documents import MAX_PAGES, Sheet
from .picture import Area

_SUBFILE_TYPE = 254
_PREVIEW_OR_MASK = 0b101


class Tiff:
    is_drawn = False

    def __init__(self, data: bytes) -> None:
        self.data = data
        with decoding(), suppress(EOFError):
            image = open_image(data)
            self._frames = [(0, image.size)]
            for frame in range(1, 2 * MAX_PAGES + 1):  # each page may have a preview
                image.seek(frame)
                if not image.getexif().get(_SUBFILE_TYPE, 0) & _PREVIEW_OR_MASK:
                    check_size(image)
                    self._frames.append((frame, image.size))
        self.count = len(self._frames)

    def sheet(self, number: int) -> Sheet:
        return Sheet(number, self._frames[number - 1][1])

    def draw(self, sheet: Sheet, area: Area, size: tuple[int, int]) -> Image.Image:
        with decoding():
            image = open_image(self.data)
            image.seek(self._frames[sheet.number - 1][0])
            return as_seen(image).resize(size, Image.Resampling.LANCZOS, area).convert("RGB")

    def texts(self, numbers: Sequence[int]) -> list[str]:
        return [""] * len(numbers)
