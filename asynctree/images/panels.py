"""Find an image's panels from the gaps between them. Everything here blocks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from statistics import median

from PIL import Image, ImageChops

from .._tree import Box

_WORKING_SIDE = 3000
_CONTRAST = 24  # less is a JPEG's noise, or a card on its ground
_LEAST_SHARE = 0.18  # a thinner piece is a title, a legend or a side bar
_LEAST_PIXELS = 150
_MOST_STRETCHED = 3.5
_LEAST_GAP = 1.6  # times the text's height: words and bars stand closer
_MAX_PEELS = 6
_MAX_DEPTH = 8
_PADDING = 12
_STRIP = 24
_GLYPH_HEIGHTS = range(5, 100)


@dataclass(frozen=True)
class _Gap:
    """Rows or columns of one colour each, that run across a whole region."""

    axis: int
    """0 if the pieces lie left and right of it, 1 if above and below."""
    start: int
    end: int

    def sides(self, box: Box) -> tuple[Box, Box]:
        left, top, right, bottom = box
        if self.axis == 0:
            return (left, top, self.start, bottom), (self.end, top, right, bottom)
        return (left, top, right, self.start), (left, self.end, right, bottom)


class Layout:
    """Where an image has ink, and where it has none."""

    def __init__(self, image: Image.Image) -> None:
        self._size = image.size
        self._scale = max(image.size) // _WORKING_SIDE + 1
        grey = image.convert("L").reduce(self._scale)
        # A column is a gap if nothing changes on the way down it, and a row likewise.
        self._changes = _changes(grey, 0, 1), _changes(grey, 1, 0)
        self.text_height = self._text_height()
        self._least_gap = _LEAST_GAP * self.text_height / self._scale

    def panels(self, side: int) -> list[Box]:
        """In reading order. Cuts go on until no piece is longer than `side`, or has a gap."""
        whole = (0, 0, *self._changes[0].size)
        boxes = self._split(whole, side // self._scale, _MAX_DEPTH)
        return [self._in_full(box) for box in boxes] if len(boxes) > 1 else []

    def _text_height(self) -> float:
        """In pixels: the usual height of a run of ink, in strips about a word wide."""
        mask, heights = self._changes[1], []
        for left in range(0, mask.width, _STRIP):
            rows = mask.crop((left, 0, left + _STRIP, mask.height)).getprojection()[1]
            heights += [end - start for start, end in _runs(rows, 1)]
        return self._scale * median([one for one in heights if one in _GLYPH_HEIGHTS] or [10])

    def _split(self, box: Box, side: int, depth: int) -> list[Box]:
        box = self._trimmed(box)
        fits = max(_length(box, 0), _length(box, 1)) <= side and depth < _MAX_DEPTH
        if fits or not depth or not (pieces := self._halves(box)):
            return [box]
        found = [one for piece in pieces for one in self._split(piece, side, depth - 1)]
        panels = list(filter(self._is_panel, found))
        # Cutting a chart from its own labels leaves one panel, and a strip.
        return panels if len(panels) > 1 else [box]

    def _is_panel(self, box: Box) -> bool:
        short, long = sorted((_length(box, 0), _length(box, 1)))
        return short * self._scale >= _LEAST_PIXELS and long <= _MOST_STRETCHED * short

    def _halves(self, box: Box) -> tuple[Box, Box] | None:
        """Cut at the widest gap with a panel on each side, behind any title or side bar."""
        for _ in range(_MAX_PEELS):
            peeled = []
            for gap in sorted(self._gaps(box), key=lambda gap: gap.start - gap.end):
                least = max(_LEAST_SHARE * _length(box, gap.axis), _LEAST_PIXELS / self._scale)
                thin, thick = sorted(gap.sides(box), key=partial(_length, axis=gap.axis))
                if _length(thin, gap.axis) < least:
                    peeled.append(thick)
                elif gap.end - gap.start >= self._least_gap:
                    return gap.sides(box)
            if not peeled:
                break
            box = self._trimmed(peeled[0])
        return None

    def _gaps(self, box: Box) -> Iterator[_Gap]:
        for axis in (0, 1):
            lines = self._inked(box, axis)
            for start, end in _runs(lines, 0):
                if start > 0 and end < len(lines):
                    yield _Gap(axis, box[axis] + start, box[axis] + end)

    def _trimmed(self, box: Box) -> Box:
        """Without its margins. Taking off one pair of them can bare a frame's other sides."""
        edges = list(box)
        for axis in (0, 1, 0, 1):
            if runs := _runs(self._inked((edges[0], edges[1], edges[2], edges[3]), axis), 1):
                edges[axis + 2] = edges[axis] + runs[-1][1]
                edges[axis] += runs[0][0]
        return edges[0], edges[1], edges[2], edges[3]

    def _inked(self, box: Box, axis: int) -> Sequence[int]:
        """For each column or row, whether it changes. Its ends do not count: a frame is there."""
        left, top, right, bottom = box
        ends = min(4, _length(box, 1 - axis) // 3)
        dx, dy = (0, ends) if axis == 0 else (ends, 0)
        return (
            self._changes[axis]
            .crop((left + dx, top + dy, right - dx, bottom - dy))
            .getprojection()[axis]
        )

    def _in_full(self, box: Box) -> Box:
        left, top, right, bottom = (edge * self._scale for edge in box)
        width, height = self._size
        low = max(left - _PADDING, 0), max(top - _PADDING, 0)
        return *low, min(right + _PADDING, width), min(bottom + _PADDING, height)


def _changes(grey: Image.Image, dx: int, dy: int) -> Image.Image:
    shifted = grey.copy()
    shifted.paste(grey, (dx, dy))
    return ImageChops.difference(grey, shifted).point(lambda level: 255 * (level > _CONTRAST))


def _runs(flags: Sequence[int], wanted: int) -> list[tuple[int, int]]:
    """The start and end of each run of the `wanted` flag."""
    runs, start = [], 0
    for flag, group in groupby(flags):
        end = start + len(list(group))
        if flag == wanted:
            runs.append((start, end))
        start = end
    return runs


def _length(box: Box, axis: int) -> int:
    return box[axis + 2] - box[axis]
