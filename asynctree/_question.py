"""A question and its options, as the user gives them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypedDict

from ._answers import Reader
from ._calls.meter import Budget
from ._config import StrategyLike
from ._events import Event
from .errors import ConfigError
from .images import ImageSource, load_pictures
from .prompts import Prompts
from .search._runner import Stop
from .search.task import Task
from .tools.protocol import Environment

MAX_QUESTION = 100_000


class Options(TypedDict, total=False):
    """What can differ from one `solve` to the next."""

    strategy: StrategyLike | None
    budget: Budget | None
    choices: Sequence[str] | None
    """The answer is then the text of one of these."""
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
        return Reader(self.options.get("choices"), self.answer_type)

    async def prepare(self, prompts: Prompts) -> Task:
        reader = self.check()
        return Task(
            await load_pictures(self.image),
            self.text.strip().encode(errors="replace").decode(),
            reader,
            prompts,
            self.options.get("environment"),
            self.options.get("figure_source"),
        )
