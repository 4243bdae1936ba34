"""Places on an image. A search has them in percent, x first. Each model has a way of its own."""

import json
import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from .._answers.actions import Json, first_call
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
        return self._converted(reply, to_model=True)

    def from_model(self, reply: str) -> str:
        return self._converted(reply, to_model=False)

    @property
    def _unit(self) -> str:
        if (scale := self.profile.box_scale) == "pixels":
            sizes = (f"image {n} is {w} by {h}" for n, (w, h) in enumerate(self.sizes, 1))
            return f"pixels ({', '.join(sizes)})"
        return "percent" if scale == 100 else f"units from 0 to {scale}"

    def _reordered(self, names: re.Match[str]) -> str:
        listed = names[0].split(", ")
        return ", ".join(self._in_order(listed))

    def _in_order(self, values: list[T]) -> list[T]:
        """The swap of x and y is its own inverse."""
        return [values[i ^ 1] for i in range(len(values))] if self.profile.y_first else values

    def _converted(self, reply: str, to_model: bool) -> str:
        """What is no valid place stays as it is, for the tool to complain about."""
        as_searches_do = self.profile.box_scale == 100 and not self.profile.y_first
        if as_searches_do or not (found := first_call(reply)):
            return reply
        call, start, end = found
        size = self._size(call)
        for name in self.arguments.get(str(call["tool"]), ()):
            if size and _is_place(place := call.get(name)):
                call[name] = self._outward(place, size) if to_model else self._inward(place, size)
        return reply[:start] + json.dumps(call, ensure_ascii=False) + reply[end:]

    def _outward(self, place: Any, size: Size) -> list[int]:
        return self._in_order([round(one * size[i % 2] / 100) for i, one in enumerate(place)])

    def _inward(self, place: Any, size: Size) -> list[float]:
        return [_tidy(100 * one / size[i % 2]) for i, one in enumerate(self._in_order(place))]

    def _size(self, call: Json) -> Size | None:
        """What the model calls the far corner of the image that a call picks."""
        if (scale := self.profile.box_scale) != "pixels":
            return scale, scale
        number = call.get("image", 1)
        return (
            self.sizes[number - 1]
            if type(number) is int and 0 < number <= len(self.sizes)
            else None
        )


def seen_side(size: Size, profile: Profile) -> int:
    """The longer side at which a service leaves an image as it is, so that its pixels are known."""
    side, ratio = min(max(size), profile.resolution, profile.max_side), min(size) / max(size)
    while (
        profile.patches
        and math.ceil(side / _PATCH) * math.ceil(side * ratio / _PATCH) > profile.patches
    ):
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
