"""What `solve` returns."""

from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr

from ._tree import Node, Source, Tree
from ._usage import StopReason, Usage
from .images import ImageSource, Picture

T = TypeVar("T")


class Result(BaseModel, Generic[T]):
    """An answer, and the search that led to it.

    Attributes:
        version: The version of this format.
        question: As it was asked.
        strategy: The name of the strategy that ran.
        answer: What the model said, less markup. With `choices`, the text of one.
        value: The answer as `answer_type`, or as text if none was given.
        confidence: From 0 to 1. It ranks answers. Under a tuned config, it is a probability.
        fields: For a record, the confidence of each leaf, by its dotted path.
        accepted: Under a config tuned with `--max-error`, whether the confidence is high enough.
        steps: The chosen chain.
        votes: The weight behind each answer, heaviest first.
        stop_reason: Why the search ended, such as the budget's key that ran out.
        notes: What went less well than planned: failed samples, dropped agents, an unsuitable
            judge.
        tree: Every node of the search.
        usage: What it spent.
    """

    model_config = ConfigDict(defer_build=True)

    version: Literal[1] = 1
    question: str
    strategy: str
    answer: str
    value: T
    confidence: float
    fields: dict[str, float] = Field(default_factory=dict)
    accepted: bool | None = None
    steps: list[Node]
    votes: dict[str, float]
    stop_reason: StopReason
    notes: list[str]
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
