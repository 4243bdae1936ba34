"""Read and draw a PDF with pdfium. Everything here blocks."""

import math
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

from PIL import Image

from ..errors import ImageError, missing_extra
from .decode import MAX_PIXELS
from .documents import Sheet
from .picture import Area, scaled

try:
    import pypdfium2 as pdfium
except ImportError:
    raise missing_extra("pdf", "Reading a PDF") from None

MAX_POINTS = 14_400

_SCALE = 2  # 144 dots an inch
_LEAST_SIDE, _MOST_SIDE = 1024, 4096
_END = 2048
_SAMPLED_CHARACTERS = 200
_SIDEWAYS_SHARE = 0.95  # the slanted labels of an upright chart can be most of its text

_lock = threading.Lock()  # pdfium is not thread-safe, even across documents


class Pdf:
    """It is opened for each piece of work, as pdfium keeps all that it parses until it closes."""

    is_drawn = True

    def __init__(self, data: bytes) -> None:
        self.data = data
        with self._opened() as pdf:
            # pdfium makes do with what is left of a file, and shows the lost parts as blank.
            whole = pdfium.raw.FPDF_DocumentHasValidCrossReferenceTable(pdf)
            if not whole and b"%%EOF" not in data.rstrip(b"\0")[-_END:]:
                raise ImageError("the PDF is truncated")
            self.count: int = len(pdf)

    def sheet(self, number: int) -> Sheet:
        with self._opened() as pdf:
            page = pdf[number - 1]
            _check_size(page)
            width, height = page.get_size()
            turn = _upright_turn(page)
        side = max(width, height)
        scale = min(max(_SCALE, _LEAST_SIDE / side), _MOST_SIDE / side)
        size = (height, width) if turn % 180 else (width, height)
        return Sheet(number, scaled(size, scale), scale, turn)

    def draw(self, sheet: Sheet, area: Area, size: tuple[int, int]) -> Image.Image:
        left, top, right, bottom = area
        zoom = min(size[0] / (right - left), size[1] / (bottom - top))
        width, height = scaled((right - left, bottom - top), zoom)
        x, y, scale = round(left * zoom), round(top * zoom), sheet.scale * zoom
        with self._opened() as pdf:
            page = pdf[sheet.number - 1]
            full = [math.ceil(side * scale) for side in page.get_size()]
            across, down = reversed(full) if sheet.turn % 180 else full
            margins = x, down - y - height, across - x - width, y
            crop = [(pixels - 0.5) / scale for pixels in margins]  # it rounds them up
            with closing(page.render(scale, sheet.turn, crop)) as bitmap:
                image: Image.Image = bitmap.to_pil().convert("RGB")
        return image.resize(size, Image.Resampling.LANCZOS)

    def texts(self, numbers: Sequence[int]) -> list[str]:
        with self._opened() as pdf:
            return [_text(pdf, number) for number in numbers]

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            with _lock, pdfium.PdfDocument(self.data) as pdf:
                pdf.init_forms()  # or what was typed into a form is not drawn
                yield pdf
        except pdfium.PdfiumError as error:
            if error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
                raise ImageError("the PDF is encrypted; save a copy without a password") from None
            raise ImageError("the PDF is truncated or damaged") from None


def _text(pdf: Any, number: int) -> str:
    """A damaged page has none, and fails only a question that comes to look at it."""
    try:
        with closing(pdf[number - 1]) as page, closing(page.get_textpage()) as text:
            return str(text.get_text_range())
    except pdfium.PdfiumError:
        return ""


def _check_size(page: Any) -> None:
    width, height = page.get_size()
    if not 0 < min(width, height) <= max(width, height) <= MAX_POINTS:
        raise ImageError(
            f"the page is {width:.0f}x{height:.0f} points, and the limit is {MAX_POINTS} a side"
        )
    for image in page.get_objects([pdfium.raw.FPDF_PAGEOBJ_IMAGE]):
        if math.prod(image.get_px_size()) > MAX_PIXELS:
            raise ImageError(f"the page has an image of over {MAX_PIXELS // 10**6} megapixels")


def _upright_turn(page: Any) -> int:
    """Wide tables are often printed sideways, which models read badly."""
    with closing(page.get_textpage()) as text:
        count = text.count_chars()
        angles = [
            _angle(text, index)
            for index in range(0, count, count // _SAMPLED_CHARACTERS + 1)
            if not pdfium.raw.FPDFText_IsGenerated(text, index)
        ]
    shown = (angle + page.get_rotation() for angle in angles)
    turns = Counter(round(-degrees / 90) % 4 * 90 for degrees in shown)
    return next((turn for turn, n in turns.items() if n >= _SIDEWAYS_SHARE * len(angles)), 0)


def _angle(text: Any, index: int) -> float:
    """A character's, in degrees clockwise. A negative font size turns it over."""
    is_over: bool = pdfium.raw.FPDFText_GetFontSize(text, index) < 0
    return math.degrees(pdfium.raw.FPDFText_GetCharAngle(text, index)) + 180 * is_over
