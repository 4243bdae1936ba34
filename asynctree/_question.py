"""A question and its options, as the user gives them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypedDict

from pydantic_core import to_json

from ._answers import Reader, reader_for
from ._calls.meter import Budget
from ._config import Config
from ._events import Event
from ._result import Result
from .errors import ConfigError, ImageError
from .images import ImageSource, Picture, load_pictures
from .images.documents import MAX_PAGES, Document
from .search._runner import Stop
from .search.background import Background, Example, Exchange
from .search.task import Place, Task
from .strategies.named import StrategyLike
from .tools.protocol import Environment

MAX_QUESTION = 100_000

_EXAMPLE_PAGES = 3


class Options(TypedDict, total=False):
    """What can differ from one `solve` to the next."""

    strategy: StrategyLike | None
    budget: Budget | None
    choices: Sequence[str] | None
    """The answer is then the text of one of these."""
    pages: Sequence[int] | int | None
    """The pages of a PDF or a multi-page TIFF to search, counted from 1. By default, all."""
    instructions: str | None
    """What every call is told first, after the config's own."""
    examples: Sequence[Example | tuple[ImageSource | None, str, Any]] | None
    """Each is an image, a question and its right answer."""
    history: Sequence[Result[Any] | tuple[str, str]] | None
    """Earlier results, or pairs of a question and its answer, oldest first."""
    environment: Environment | None
    """A puzzle for `visuothink` to act in."""
    figure_source: str | None
    """The matplotlib code that drew a geometry figure, for `visuothink`."""
    on_event: Callable[[Event], None] | None
    """Called with each event as it happens."""
    stop: Stop | None
    """An `asyncio.Event`. Set it to end the search with the best answer so far."""


@dataclass(frozen=True)
class Question:
    """One item for `Solver.solve_many`.

    Attributes:
        image: One image or several, as for `solve`.
        text: The question.
        options: Keywords of `Solver.solve`, such as `{"choices": [...]}`.
        answer_type: The type of `result.value`.
        id: Yours, to tell the results apart.
    """

    image: ImageSource = field(repr=False)
    text: str
    options: Options = field(default_factory=Options)
    answer_type: Any = None
    id: Any = None

    def check(self) -> Reader:
        """Raise if the question cannot be asked. Otherwise give the reader of its answers."""
        if unknown := self.options.keys() - Options.__annotations__.keys():
            raise TypeError(f"solve() got an unexpected keyword argument {min(unknown)!r}")
        if not isinstance(self.text, str) or not 0 < len(self.text.strip()) <= MAX_QUESTION:
            raise ConfigError(f"The question must be text of 1 to {MAX_QUESTION} characters.")
        if not isinstance(self.options.get("environment"), Environment | None):
            raise ConfigError("An `environment` needs `key`, `usage`, `fields`, `start`, `step`.")
        if not isinstance(self.options.get("figure_source"), str | None):
            raise ConfigError("`figure_source` must be the text of the code.")
        _check_background(self.options)
        _page_numbers(self.options)
        return reader_for(self.options.get("choices"), self.answer_type)

    async def prepare(self, config: Config) -> Task:
        reader = self.check()
        task = Task(
            await load_pictures(self.image),
            _text(self.text),
            reader,
            config.prompts.asking_for(reader.form),
            self.options.get("environment"),
            self.options.get("figure_source"),
            background=await _background(self.options, config.instructions),
        )
        return _with_documents(task, _page_numbers(self.options))


def _page_numbers(options: Options) -> range | set[int]:
    if (pages := options.get("pages")) is None:
        return range(1, MAX_PAGES + 1)
    if isinstance(pages, range) and pages and min(pages[0], pages[-1]) > 0:
        return pages
    numbers: Any = pages if isinstance(pages, list | tuple | set) else [pages]
    if not (numbers and all(type(one) is int and one > 0 for one in numbers)):
        raise ConfigError("`pages` must be a page number, or a list or range of them, from 1 up.")
    return set(numbers)


def _with_documents(task: Task, wanted: range | set[int]) -> Task:
    """Documents leave the pictures, to which the pages that are chosen will be added."""
    numbered = dict(enumerate(task.pictures, 1))
    documents = {number: one for number, one in numbered.items() if isinstance(one, Document)}
    last = max((one.count for one in documents.values()), default=1)
    # Like a slice, a range may run past the end.
    needed = min(wanted[0], wanted[-1]) if isinstance(wanted, range) else max(wanted)
    if needed > last:
        raise ImageError(f"There is no page {needed}: the last is page {last}.")
    if not documents:
        return task
    places = {Place(number): one for number, one in numbered.items() if number not in documents}
    pages = tuple(
        Place(number, page)
        for number, document in documents.items()
        for page in range(1, document.count + 1)
        if page in wanted
    )
    images = tuple(places.values())
    return replace(task, pictures=images, places=places, documents=documents, pages=pages)


def _check_background(options: Options) -> None:
    instructions = options.get("instructions") or ""
    if not isinstance(instructions, str) or len(instructions) > MAX_QUESTION:
        raise ConfigError(f"`instructions` must be text of at most {MAX_QUESTION} characters.")
    if not _is_list_of(options.get("examples"), lambda one: _is_tuple(one, 3)):
        raise ConfigError("`examples` must be a list of `Example(image, question, answer)`.")
    if not _is_list_of(options.get("history"), lambda t: isinstance(t, Result) or _is_tuple(t, 2)):
        raise ConfigError("`history` must be a list of results, or of (question, answer) pairs.")


def _is_list_of(items: object, fits: Callable[[object], bool]) -> bool:
    return items is None or (isinstance(items, list | tuple) and all(map(fits, items)))


def _is_tuple(item: object, length: int) -> bool:
    """Whether it has this length, and ends with a question and its answer."""
    return isinstance(item, list | tuple) and len(item) == length and isinstance(item[-2], str)


async def _background(options: Options, configured: str) -> Background:
    instructions = _text(f"{configured}\n\n{options.get('instructions') or ''}")
    examples = []
    for image, question, answer in options.get("examples") or ():
        pictures = () if image is None else await _example_pictures(image)
        examples.append(Exchange(_text(question), _text(answer), pictures))
    history = []
    for turn in options.get("history") or ():
        question, answer = (turn.question, turn.answer) if isinstance(turn, Result) else turn
        history.append(Exchange(_text(question), _text(answer)))
    return Background(instructions, tuple(examples), tuple(history))


async def _example_pictures(image: ImageSource) -> tuple[Picture, ...]:
    """An example is shown whole, in every call."""
    pictures: list[Picture] = []
    for one in await load_pictures(image):
        if not isinstance(one, Document):
            pictures.append(one)
        elif one.count <= _EXAMPLE_PAGES:
            pictures += [await one.page(number) for number in range(1, one.count + 1)]
        else:
            raise ImageError(
                f"An example has {one.count} pages, and the limit is {_EXAMPLE_PAGES}."
            )
    return tuple(pictures)


def _text(value: object) -> str:
    """As a prompt shows it. A lone surrogate could not be sent."""
    text = value if isinstance(value, str) else to_json(value, fallback=str).decode()
    return text.strip().encode(errors="replace").decode()
