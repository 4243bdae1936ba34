"""What `solve` returns."""

from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, PrivateAttr

from .images import ImageSource, Picture
from .tree import Node, Tree

T = TypeVar("T")

Limit = Literal["samples", "tokens", "requests", "usd", "seconds"]
StopReason = Literal["finished", "confident", "solved", "stopped", "unreadable", "error"] | Limit


class Spend(BaseModel):
    """What some model calls took."""

    model_config = ConfigDict(defer_build=True)

    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    """In US dollars. None when a model's price is unknown."""
    seconds: float = 0


class Usage(Spend):
    """What was really sent, retries included. Only this differs between a run and its replay."""

    samples: int = 0
    """Replies that the search used, wherever they came from."""
    cached: int = 0
    """Samples served by the cache, or by an equal call in flight."""
    cached_input_tokens: int = 0
    """Input tokens that the provider read from its own prompt cache."""
    full: Spend | None = None
    """What the run would have taken with an empty cache and no retries."""


class Result(BaseModel, Generic[T]):
    """An answer, and the search that led to it."""

    model_config = ConfigDict(defer_build=True)

    version: Literal[1] = 1
    """The version of this format."""
    question: str
    strategy: str
    answer: str
    value: T
    """The answer as `answer_type`, or as text if none was given."""
    confidence: float
    steps: list[Node]
    """The chosen chain."""
    votes: dict[str, float]
    """The weight behind each answer, heaviest first."""
    stop_reason: StopReason
    notes: list[str]
    """What went less well than planned: failed samples, dropped agents, an unsuitable judge."""
    tree: Tree
    usage: Usage

    _images: tuple[Picture, ...] = PrivateAttr(())
    _drawings: dict[str, Picture] = PrivateAttr(default_factory=dict)

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, Result) and self.__dict__ == other.__dict__

    def to_html(self, images: ImageSource | None = None) -> str:
        """The whole search as one offline page. JSON holds no pixels, so pass `images` again."""
        from .report.document import result_page

        return result_page(self, self._images if images is None else images, self._drawings)

    def _repr_html_(self) -> str:
        from .report.document import notebook_card

        return notebook_card(self)
