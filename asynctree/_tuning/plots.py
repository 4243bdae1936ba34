"""Small plots as inline SVG, so that the page needs no package and follows the colour scheme."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from ..report.markup import Content, Html, tag
from .findings import percent

_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 356, 12, 236
_VIEW = "0 0 380 280"
_MAX_TICKS = 6

Point = tuple[float, float]


@dataclass(frozen=True)
class Axis:
    label: str
    ticks: Sequence[float]
    """The first and the last are its ends."""
    form: Callable[[float], str] = percent

    @classmethod
    def over(
        cls, label: str, values: Sequence[float], form: Callable[[float], str] = percent
    ) -> "Axis":
        """With round ticks that span the values."""
        low, high = min(values), max(values)
        least = (high - low or high / 10 or 0.1) / (_MAX_TICKS - 1)
        decade = 10 ** math.floor(math.log10(least))
        step = next(decade * size for size in (1, 2, 5, 10) if decade * size >= least * 0.999)
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        return cls(label, [step * n for n in range(min(first, last - 1), last + 1)], form)

    def place(self, value: float, start: float, end: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(start + (end - start) * share, 1)


@dataclass(frozen=True)
class Plot:
    x: Axis
    y: Axis

    def dot(self, point: Point, kind: str, title: str, radius: float = 3) -> Html:
        x, y = self._at(point)
        return tag("circle", tag("title", title), cx=x, cy=y, r=radius, class_=kind)

    def line(self, points: Iterable[Point], kind: str) -> Html:
        places = " ".join(f"{x},{y}" for x, y in map(self._at, points))
        return tag("polyline", points=places, class_=kind)

    def svg(self, *marks: Content) -> Html:
        x, y = self.x, self.y
        frame = []
        for tick in x.ticks:
            frame.append(self.line([(tick, y.ticks[0]), (tick, y.ticks[-1])], "grid"))
            frame.append(tag("text", x.form(tick), x=x.place(tick, _LEFT, _RIGHT), y=_BOTTOM + 16))
        for tick in y.ticks:
            frame.append(self.line([(x.ticks[0], tick), (x.ticks[-1], tick)], "grid"))
            height = y.place(tick, _BOTTOM, _TOP) + 4
            frame.append(tag("text", y.form(tick), x=_LEFT - 6, y=height, class_="end"))
        frame.append(tag("text", x.label, x=(_LEFT + _RIGHT) / 2, y=_BOTTOM + 36))
        frame.append(tag("text", y.label, x=-(_TOP + _BOTTOM) / 2, y=11, transform="rotate(-90)"))
        name = f"{y.label} against {x.label}"
        return tag("svg", frame, marks, viewBox=_VIEW, role="img", aria_label=name)

    def _at(self, point: Point) -> Point:
        return self.x.place(point[0], _LEFT, _RIGHT), self.y.place(point[1], _BOTTOM, _TOP)
