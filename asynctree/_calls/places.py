"""Places on an image. A search has them in percent, x first. Each model has a way of its own."""

import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from .._answers.actions import Json, with_calls
from .._provider import Profile

T = TypeVar("T")
Size = tuple[int, int]

_PATCH = 28
_OVERSHOOT = 5  # percent: a box that ends just past an edge means the edge


@dataclass(frozen=True)
class Places:
    """Converts between the two, for the images of one request."""

    profile: Profile
    sizes: Sequence[Size]
    """Of the question's images, as they are sent."""
    arguments: Mapping[str, Collection[str]]
    """The arguments that hold places, for each tool."""

    def reword(self, usage: str) -> str:
        """A tool's line in the prompt, with the model's own units and order."""
        line = re.sub(r"(?<=\[)[\w, ]+(?=])", self._reordered, usage)
        return line.replace("percent", self._unit)

    def to_model(self, reply: str) -> str:
        return self._converted(reply, self._outward)

    def from_model(self, reply: str) -> str:
        return self._converted(reply, self._inward)

    @property
    def _unit(self) -> str:
        if (scale := self.profile.box_scale) == "pixels":
            sizes = (f"image {n} is {w} by {h}" for n, (w, h) in enumerate(self.sizes, 1))
            return f"pixels ({', '.join(sizes)})"
        return "percent" if scale == 100 else f"units from 0 to {scale}"

    def _reordered(self, names: re.Match[str]) -> str:
        return ", ".join(self._in_order(names[0].split(", ")))

    def _in_order(self, values: list[T]) -> list[T]:
        """The swap of x and y is its own inverse."""
        return [values[i ^ 1] for i in range(len(values))] if self.profile.y_first else values

    def _converted(self, reply: str, convert: Callable[[Any, Size], object]) -> str:
        """What is no valid place stays as it is, for the tool to complain about."""

        def change(call: Json) -> Json:
            size = self._size(call)
            for name in self.arguments.get(str(call["tool"]), ()):
                if size and _is_place(call.get(name)):
                    call[name] = convert(call[name], size)
            return call

        differs = self.profile.box_scale != 100 or self.profile.y_first
        return with_calls(reply, change) if differs else reply

    def _outward(self, place: Any, size: Size) -> list[int]:
        return self._in_order([round(one * size[i % 2] / 100) for i, one in enumerate(place)])

    def _inward(self, place: Any, size: Size) -> list[float]:
        return [_tidy(100 * one / size[i % 2]) for i, one in enumerate(self._in_order(place))]

    def _size(self, call: Json) -> Size | None:
        """What the model calls the far corner of the image that a call picks."""
        if (scale := self.profile.box_scale) != "pixels":
            return scale, scale
        sizes = (size for n, size in enumerate(self.sizes, 1) if n == call.get("image", 1))
        return next(sizes, None)


def seen_side(size: Size, profile: Profile) -> int:
    """The longer side at which a service leaves an image as it is, so that its pixels are known."""

    def patches(side: int) -> int:
        return math.ceil(side / _PATCH) * math.ceil(side * min(size) / max(size) / _PATCH)

    side = min(max(size), profile.resolution, profile.max_side)
    while profile.patches and patches(side) > profile.patches:
        side -= 1
    return side


def _is_place(value: Any) -> bool:
    is_pairs = isinstance(value, list) and len(value) % 2 == 0
    return is_pairs and all(type(one) in (int, float) and abs(one) < 1e9 for one in value)


def _tidy(percent: float) -> float:
    if -_OVERSHOOT <= percent <= 100 + _OVERSHOOT:
        percent = min(max(percent, 0.0), 100.0)
    percent = round(percent, 2)
    return int(percent) if percent.is_integer() else percent
