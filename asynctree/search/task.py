"""One question, and the prompts about it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from .._answers import Reader
from .._provider import Message
from .._settings import digest
from .._tree import Box, Source
from ..images import Picture
from ..images.documents import Document, Page
from ..prompts import Prompts, was_default
from ..tools.protocol import Environment
from .background import Background


class Place(NamedTuple):
    """Which of the user's images or documents, and which page of a document. Both count from 1."""

    image: int
    page: int = 0

    def source(self, picture: Picture, box: Box) -> Source:
        """A `box` of this place's `picture`, in the user's terms."""
        if isinstance(picture, Page):
            return Source(self.image, picture.locate(box), self.page)
        return Source(self.image, box)


@dataclass(frozen=True)
class Task:
    """All that a search knows. The true answer is not part of it.

    Attributes:
        pictures: The question's images. Of a document, the pages that were chosen.
        question: As the user wrote it.
        reader: Reads answers from replies, and tells which are equal.
        prompts: The templates, with the config's overrides.
        environment: A puzzle to act in, if any.
        figure_source: The code that drew a geometry figure, if any.
        sizes: The images' own sizes, if `pictures` were shrunk to fit a budget.
        background: Instructions, examples and earlier turns, which open every prompt.
        documents: The PDFs and multi-page TIFFs, by their number among the user's images.
        pages: Those of their pages that may be looked at.
        places: Where each of the `pictures` comes from, if there are documents.
    """

    pictures: tuple[Picture, ...]
    question: str
    reader: Reader
    prompts: Prompts
    environment: Environment | None = None
    figure_source: str | None = None
    sizes: tuple[tuple[int, int], ...] = ()
    background: Background = Background()  # noqa: RUF009 (it is frozen)
    documents: Mapping[int, Document] = field(default_factory=dict)
    pages: tuple[Place, ...] = ()
    places: Mapping[Place, Picture] = field(default_factory=dict)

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

    def showing(self, pages: Mapping[Place, Page], *, with_images: bool) -> "Task":
        """This task about some `pages`, alone or `with_images` that came beside the documents."""
        places = dict(sorted({**(self.places if with_images else {}), **pages}.items()))
        return replace(self, pictures=tuple(places.values()), places=places, sizes=())

    def locate(self, source: Source) -> Source:
        """Turn a `source` among the `pictures` into one among the user's images and pages."""
        if not self.places:
            return source
        place, picture = list(self.places.items())[source.image - 1]
        return place.source(picture, source.box)

    @property
    def document_keys(self) -> list[str]:
        """What names the documents and the choice of pages, in recordings."""
        keys = [document.key for document in self.documents.values()]
        return [*keys, digest(self.pages)] if keys else []

    def identity(self, *, first_version: bool = False) -> list[Any]:
        """What tells this task from others, in recordings.

        Args:
            first_version: As version 1 of the prompts saw it, whose defaults were no overrides.
        """
        keys = [picture.key for picture in self.pictures] + self.document_keys
        overrides = self.prompts.model_dump(exclude_defaults=True)
        if first_version:
            overrides = {k: text for k, text in overrides.items() if not was_default(k, text)}
        environment = self.environment and self.environment.key
        background = self.background.identity(self.prompts)
        return [keys, self.text, overrides, environment, self.figure_source, *background]
