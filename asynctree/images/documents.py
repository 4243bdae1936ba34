"""A file of many pages, each of which is drawn only when it is looked at."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from .._settings import digest
from .._tree import Box
from ..errors import ImageError
from .picture import Area, Deferred, Picture, scaled
from .words import searchable
from .workers import SharedWork

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_PAGES = 5000

_PAGES_KEPT = 12
_READ_AT_ONCE = 50
_MOST_ENLARGED = 4
_NO_PIXELS = 0, 0


class Sheet(NamedTuple):
    """How one page is drawn."""

    number: int
    size: tuple[int, int]
    scale: float = 1
    """Pixels to one of the file's own units."""
    turn: int = 0
    """The degrees clockwise by which it is turned, to make its text upright."""


class File(Protocol):
    """One format of document. Every method blocks."""

    data: bytes
    count: int
    is_drawn: bool
    """Whether its pages are drawings, in which a closer look finds more detail."""

    def sheet(self, number: int) -> Sheet: ...

    def draw(self, sheet: Sheet, area: Area, size: tuple[int, int]) -> Image: ...

    def texts(self, numbers: Sequence[int]) -> list[str]: ...


class Page(Deferred):
    """A page of a document, or an `area` of one at any `size`."""

    def __init__(
        self,
        key: str,
        file: File,
        sheet: Sheet,
        area: Area | None = None,
        size: tuple[int, int] | None = None,
    ) -> None:
        super().__init__(key, size or sheet.size)
        self._source = file
        self._sheet = sheet
        self._area = area or (0, 0, *sheet.size)

    @property
    def media_type(self) -> str:
        return "image/jpeg" if self._source.is_drawn else "image/png"

    def enlarge(self, area: Area, size: tuple[int, int]) -> Image:
        try:
            return self._source.draw(self._sheet, self._on_sheet(area), size)
        except ImageError as error:
            raise ImageError(f"Cannot use page {self._sheet.number}: {error}.") from None

    def crops(self, boxes: Sequence[Box], side: int) -> list[Picture]:
        if not self._source.is_drawn:
            return super().crops(boxes, side)
        return [self._drawn_afresh(box, side) for box in boxes]

    def locate(self, box: Box) -> Box:
        """A box of this picture in the file's own units, on the page as a viewer shows it."""
        left, top, right, bottom = self._on_sheet(box)
        _, (width, height), scale, turn = self._sheet
        for _ in range(turn // 90):
            left, top, right, bottom = top, width - right, bottom, width - left
            width, height = height, width
        left, top, right, bottom = (round(edge / scale) for edge in (left, top, right, bottom))
        return left, top, right, bottom

    def _drawn_afresh(self, box: Box, side: int) -> Page:
        size = box[2] - box[0], box[3] - box[1]
        size = scaled(size, min(max(side / max(size), 1), _MOST_ENLARGED))
        key = digest(self.key, box, size)
        return Page(key, self._source, self._sheet, self._on_sheet(box), size)

    def _on_sheet(self, area: Area) -> Area:
        x, y, end, _ = self._area
        left, top, right, bottom = (edge * (end - x) / self.size[0] for edge in area)
        return x + left, y + top, x + right, y + bottom

    def _decode(self, side: int) -> Image:
        return self.enlarge((0, 0, *self.size), scaled(self.size, side / max(self.size)))


class Document(Page):
    """A PDF or a multi-page TIFF. `solve` searches its pages. As a picture, it is the first."""

    def __init__(self, key: str, file: File) -> None:
        if file.count > MAX_PAGES:
            raise ImageError(f"it has more than {MAX_PAGES} pages, which is the limit")
        super().__init__(key, file, file.sheet(1))
        self.count = file.count
        self._page = lru_cache(_PAGES_KEPT)(partial(_page, key, file))
        self._texts: dict[int, SharedWork[list[str]]] = {}

    def __reduce__(self) -> tuple[type[Picture], tuple[Any, ...]]:
        return Document, (self.key, self._source)

    @property
    def weight(self) -> int:
        return len(self._source.data) + min(self.count, _PAGES_KEPT) * 2**20

    def page_now(self, number: int) -> Page:
        """Pages count from 1. This blocks."""
        return self._page(number)

    async def page(self, number: int) -> Page:
        return await SharedWork[Page]().result(partial(self.page_now, number), _NO_PIXELS)

    async def text(self, number: int) -> str:
        """A page's text layer, as `searchable` gives it."""
        batch, index = divmod(number - 1, _READ_AT_ONCE)
        work = self._texts.setdefault(batch, SharedWork())
        return (await work.result(partial(self._read, batch * _READ_AT_ONCE), _NO_PIXELS))[index]

    def _read(self, after: int) -> list[str]:
        numbers = range(after + 1, min(after + _READ_AT_ONCE, self.count) + 1)
        return [searchable(text) for text in self._source.texts(numbers)]


def _page(key: str, file: File, number: int) -> Page:
    """The first page has the file's own key, as the first frame of any image has."""
    try:
        return Page(key if number == 1 else digest(key, number), file, file.sheet(number))
    except ImageError as error:
        raise ImageError(f"Cannot use page {number}: {error}.") from None
