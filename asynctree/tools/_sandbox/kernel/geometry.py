"""The figure of a geometry problem, and the auxiliary lines that a model can add to it."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

__all__ = ["connect", "mark", "open_figure", "parallel", "perpendicular"]

Point = Sequence[float]

_INK = "#e000b0"
_LINE: dict[str, Any] = {"color": _INK, "linestyle": "--", "linewidth": 2, "zorder": 10}
_axes: list[Axes] = []


def open_figure(source: str | None, names: dict[str, Any]) -> Axes:
    """Draw the figure from its source or else from its picture, and keep it open."""
    vars(plt).update(show=lambda *_, **__: None, close=lambda *_, **__: None)
    if source:
        exec(compile(source, "<block>", "exec"), names)
        if not plt.get_fignums():
            raise ValueError("`figure_source` draws no matplotlib figure")
    else:
        plt.figure(figsize=(8, 8))
        plt.imshow(names["image"].convert("RGB"))  # the axes stay, as a ruler in pixels
    _axes.append(plt.gca())
    return _axes[0]


def connect(a: Point, b: Point) -> None:
    ends = _complex(a), _complex(b)
    _axes[0].plot([end.real for end in ends], [end.imag for end in ends], clip_on=False, **_LINE)


def perpendicular(p: Point, a: Point, b: Point) -> tuple[float, float]:
    """From p to the line AB, which is extended if need be. If p is on it, the line crosses it."""
    along = _direction(a, b)
    offset = (_complex(p) - _complex(a)) / along
    foot = _pair(_complex(a) + offset.real * along)
    if abs(offset.imag) < 1e-6:
        _through(p, along * 1j)
    else:
        connect(p, foot)
    if not 0 <= offset.real <= 1:
        connect(a if offset.real < 0 else b, foot)
    return foot


def parallel(p: Point, a: Point, b: Point) -> None:
    _through(p, _direction(a, b))


def mark(p: Point, name: str = "") -> None:
    x, y = _pair(_complex(p))
    _axes[0].plot(x, y, "o", color=_INK, zorder=11, clip_on=False)
    _axes[0].annotate(
        name, (x, y), (6, 6), textcoords="offset points", color=_INK, size=16, annotation_clip=False
    )


def _through(p: Point, direction: complex) -> None:
    _axes[0].set(xlim=_axes[0].get_xlim(), ylim=_axes[0].get_ylim())  # keep the view as it is
    _axes[0].axline(_pair(_complex(p)), _pair(_complex(p) + direction), **_LINE)


def _direction(a: Point, b: Point) -> complex:
    if not (direction := _complex(b) - _complex(a)):
        raise ValueError("a line needs two different points")
    return direction


def _complex(point: Point) -> complex:
    if isinstance(point, str) or len(point) != 2:
        raise ValueError(f"a point is an (x, y) pair, not {point!r}")
    return complex(float(point[0]), float(point[1]))


def _pair(point: complex) -> tuple[float, float]:
    return point.real, point.imag
