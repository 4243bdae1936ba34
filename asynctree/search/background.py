"""What a model is told besides the question: instructions, worked examples and earlier turns."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from ..images import ImageSource, Picture
from ..prompts import Prompts


class Example(NamedTuple):
    """A question with its right answer, which shows a model what is wanted.

    Attributes:
        image: One image or several, as for `solve`, or None.
        question: What was asked about it.
        answer: Text, or a value such as a record, which is shown as JSON.
    """

    image: ImageSource | None
    question: str
    answer: Any


class Exchange(NamedTuple):
    """A question and its answer, ready for a prompt."""

    question: str
    answer: str
    pictures: tuple[Picture, ...] = ()


@dataclass(frozen=True)
class Background:
    instructions: str = ""
    examples: tuple[Exchange, ...] = ()
    history: tuple[Exchange, ...] = ()

    def opening(self, prompts: Prompts) -> list[str | Picture]:
        """What comes before the question's images, and so is shared with other questions too."""
        parts: list[str | Picture] = [self.instructions] if self.instructions else []
        for number, (question, answer, pictures) in enumerate(self.examples, 1):
            parts += [prompts.example.format(number=number), *pictures]
            parts.append(prompts.worked.format(question=question, answer=answer))
        parts += [prompts.after_examples] if self.examples else []
        return [f"{part}\n\n" if isinstance(part, str) else part for part in parts]

    def earlier(self, prompts: Prompts) -> list[str]:
        """The turns that the question follows."""
        return [prompts.earlier.format(question=q, answer=a) for q, a, _ in self.history]

    def identity(self, prompts: Prompts) -> list[str]:
        return [getattr(part, "key", str(part)) for part in self.opening(prompts)]
