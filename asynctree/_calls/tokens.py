"""Estimate a prompt's tokens without a tokenizer."""

import copy
from collections.abc import Sequence

from .._provider import Message
from ..images import Picture

_PIXELS_PER_TOKEN = 750
_SIZES_REMEMBERED = 1024

_Sizes = tuple[tuple[int, int], ...]


def estimate(parts: Sequence[str | Picture]) -> int:
    """A guess that holds for most models, also those that keep an image's full size."""
    tokens = 0
    for part in parts:
        if isinstance(part, str):
            tokens += len(part.encode(errors="replace")) // 3
        else:
            tokens += part.size[0] * part.size[1] // _PIXELS_PER_TOKEN + 10
    return tokens


class TokenEstimator:
    """Corrects the guess by one model's own counts, since models count images very differently.

    Attributes:
        markup: The most that its service has charged, as a multiple of the listed price.
    """

    def __init__(self) -> None:
        self.markup = 1.0
        self._by_sizes: dict[_Sizes, int] = {}
        self._by_count: dict[int, int] = {}  # the worst error, for sizes that are yet to be seen

    def estimate(self, messages: Sequence[Message]) -> int:
        guess, sizes = _measure(messages)
        return guess + self._by_sizes.get(sizes, self._by_count.get(len(sizes), 0))

    def has_seen(self, messages: Sequence[Message]) -> bool:
        """Whether the model has counted a prompt with as many images."""
        return len(_measure(messages)[1]) in self._by_count

    def observe(self, messages: Sequence[Message], counted: int) -> None:
        guess, sizes = _measure(messages)
        error = max(counted - guess, 0)
        self._by_count[len(sizes)] = max(self._by_count.get(len(sizes), 0), error)
        if not error:  # a service that scales images down counts less than they alone would take
            images = guess - estimate([message.text for message in messages])
            error = min(counted - images, 0)
        if len(self._by_sizes) >= _SIZES_REMEMBERED:
            self._by_sizes.clear()
        self._by_sizes[sizes] = max(self._by_sizes.get(sizes, error), error)

    def copy(self) -> "TokenEstimator":
        return copy.deepcopy(self)


def _measure(messages: Sequence[Message]) -> tuple[int, _Sizes]:
    parts = [part for message in messages for part in message.parts]
    return estimate(parts), tuple(part.size for part in parts if not isinstance(part, str))
