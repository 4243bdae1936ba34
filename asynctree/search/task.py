"""One question, and the prompts about it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from .._answers import Reader
from .._provider import Message
from ..images import Picture
from ..prompts import Prompts, was_default
from ..tools.protocol import Environment
from .background import Background


@dataclass(frozen=True)
class Task:
    """All that a search knows. The true answer is not part of it.

    Attributes:
        pictures: The question's images.
        question: As the user wrote it.
        reader: Reads answers from replies, and tells which are equal.
        prompts: The templates, with the config's overrides.
        environment: A puzzle to act in, if any.
        figure_source: The code that drew a geometry figure, if any.
        sizes: The images' own sizes, if `pictures` were shrunk to fit a budget.
        background: Instructions, examples and earlier turns, which open every prompt.
    """

    pictures: tuple[Picture, ...]
    question: str
    reader: Reader
    prompts: Prompts
    environment: Environment | None = None
    figure_source: str | None = None
    sizes: tuple[tuple[int, int], ...] = ()
    background: Background = Background()  # noqa: RUF009 (it is frozen)

    @cached_property
    def text(self) -> str:
        """The question with its choices and the kind of answer that it needs."""
        lines = self.background.earlier(self.prompts)
        lines.append(self.prompts.question.format(question=self.question))
        if self.reader.choices:
            lines.append(self.prompts.choices.format(choices=self.reader.options.listing()))
        elif self.reader.kind:
            lines.append(self.prompts.answer_type.format(kind=self.reader.kind))
        return "\n".join(lines)

    @cached_property
    def restate_prompt(self) -> str:
        """What asks a model for nothing but the answer of its last reply."""
        kind = self.reader.kind and self.prompts.answer_type.format(kind=self.reader.kind)
        return " ".join(filter(None, [self.prompts.restate, kind]))

    def prompt(self, *paragraphs: str, images: bool = True) -> tuple[Message, ...]:
        """The pictures (unless `images` is off), the question, and then the `paragraphs`."""
        tail = "".join(f"\n\n{paragraph}" for paragraph in paragraphs if paragraph)
        shared = (*self.background.opening(self.prompts), *self.pictures, self.text)
        if not images:
            shared = (Message("user", shared).text,)
        return (Message("user", (*shared, tail)),)

    def identity(self, *, first_version: bool = False) -> list[Any]:
        """What tells this task from others, in recordings.

        Args:
            first_version: As version 1 of the prompts saw it, whose defaults were no overrides.
        """
        keys = [picture.key for picture in self.pictures]
        overrides = self.prompts.model_dump(exclude_defaults=True)
        if first_version:
            overrides = {k: text for k, text in overrides.items() if not was_default(k, text)}
        environment = self.environment and self.environment.key
        background = self.background.identity(self.prompts)
        return [keys, self.text, overrides, environment, self.figure_source, *background]
