"""A question and its options, as the user gives them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypedDict

from pydantic_core import to_json

from ._answers import Reader, reader_for
from ._calls.meter import Budget
from ._config import Config
from ._events import Event
from ._result import Result
from .errors import ConfigError
from .images import ImageSource, load_pictures
from .search._runner import Stop
from .search.background import Background, Example, Exchange
from .search.task import Task
from .strategies.named import StrategyLike
from .tools.protocol import Environment

MAX_QUESTION = 100_000


class Options(TypedDict, total=False):
    """What can differ from one `solve` to the next."""

    strategy: StrategyLike | None
    budget: Budget | None
    choices: Sequence[str] | None
    """The answer is then the text of one of these."""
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
        return reader_for(self.options.get("choices"), self.answer_type)

    async def prepare(self, config: Config) -> Task:
        reader = self.check()
        return Task(
            await load_pictures(self.image),
            _text(self.text),
            reader,
            config.prompts.asking_for(reader.form),
            self.options.get("environment"),
            self.options.get("figure_source"),
            background=await _background(self.options, config.instructions),
        )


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
        pictures = () if image is None else await load_pictures(image)
        examples.append(Exchange(_text(question), _text(answer), pictures))
    history = []
    for turn in options.get("history") or ():
        question, answer = (turn.question, turn.answer) if isinstance(turn, Result) else turn
        history.append(Exchange(_text(question), _text(answer)))
    return Background(instructions, tuple(examples), tuple(history))


def _text(value: object) -> str:
    """As a prompt shows it. A lone surrogate could not be sent."""
    text = value if isinstance(value, str) else to_json(value, fallback=str).decode()
    return text.strip().encode(errors="replace").decode()
