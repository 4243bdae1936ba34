"""What `asynctree tune` learned about a config's confidence."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ._settings import Settings
from .errors import ConfigError

Share = Annotated[float, Field(ge=0, le=1)]
Kind = Literal["open questions", "choices", "documents"]
Curve = Sequence[tuple[float, float]]


class Calibration(Settings):
    """Turns a strategy's confidence into a probability, and says which answers to accept.

    Attributes:
        version: The version of this format.
        curve: Pairs of a strategy's confidence and the share of such answers that were right.
        max_error: The most that accepted answers should err. Without it, `accepted` is None.
        risk: The chance that the test passed a threshold under which they err more.
        threshold: The least probability that is accepted. Without it, no answer is.
        kinds: What the questions that it was fitted on were like.
        fitted_for: A digest of each group of settings under which all this holds.
    """

    version: Literal[1] = 1
    curve: tuple[tuple[Share, Share], ...] = Field(min_length=1)
    max_error: Share | None = None
    risk: Share | None = None
    threshold: Share | None = None
    kinds: tuple[Kind, ...] = ("open questions",)
    fitted_for: dict[str, str]

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        if any(a[0] >= b[0] or a[1] > b[1] for a, b in pairwise(self.curve)):
            raise ValueError("`curve` must rise from each point to the next")
        if self.threshold is not None and self.max_error is None:
            raise ValueError("a `threshold` needs its `max_error`")
        return self

    def accepts(self, probability: float | None) -> bool | None:
        """None stands for an answer unlike those that were tested."""
        if self.max_error is None:
            return None
        return (
            probability is not None and self.threshold is not None and probability >= self.threshold
        )

    def check(self, setup: Mapping[str, str]) -> None:
        """Refuse settings other than its own."""
        if changed := [name for name in setup if setup[name] != self.fitted_for.get(name)]:
            raise ConfigError(
                f"The config's [calibration] does not hold here: it was fitted for other settings "
                f"({', '.join(changed)}). Restore those, and copy over any that its comments name. "
                "Or run `asynctree tune` again, or remove it."
            )


def kinds_of(*, has_choices: bool, has_pages: bool) -> set[Kind]:
    """A confidence means something else for each of these."""
    kinds: set[Kind] = {"choices" if has_choices else "open questions"}
    return kinds | {"documents"} if has_pages else kinds


def along(curve: Curve, confidence: float) -> float:
    """The curve's height. It is straight between its points, and level beyond them."""
    confidence = round(confidence, 4)
    index = bisect_left(curve, confidence, key=lambda point: point[0])
    if index in (0, len(curve)):
        return curve[min(index, len(curve) - 1)][1]
    (left, low), (right, high) = curve[index - 1], curve[index]
    return round(low + (high - low) * (confidence - left) / (right - left), 4)
