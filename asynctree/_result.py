"""What `solve` returns."""

from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, PrivateAttr

from ._tree import Node, Source, Tree
from ._usage import StopReason, Usage
from .images import ImageSource, Picture

T = TypeVar("T")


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

    @property
    def source(self) -> Source | None:
        """The part of an image in which the answer was found, if the search looked closer."""
        return next((step.source for step in reversed(self.steps) if step.source), None)

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, Result) and self.__dict__ == other.__dict__

    def to_html(self, images: ImageSource | None = None) -> str:
        """The whole search as one offline page. JSON holds no pixels, so pass `images` again."""
        from .report.document import result_page

        return result_page(self, self._images if images is None else images, self._drawings)

    def _repr_html_(self) -> str:
        from .report.document import notebook_card

        return notebook_card(self)
