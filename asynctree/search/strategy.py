"""What all strategies share."""

import json
from abc import abstractmethod
from typing import Any, ClassVar

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from .._settings import Settings
from .run import Run, Tally
from .steps import Sampling
from .voting import by_count, independent, stop_if_settled, tally, with_likelihood


class Strategy(Settings):
    """Settings, and a search that reads them. It decides what to ask and does no I/O itself.

    To write one, set `name`, and define `max_samples` and `search`. Its fields are its options.

    Attributes:
        temperature: For sampled replies. 0 is greedy.
        top_p: For sampled replies.
        max_tokens: The first length limit of a reply, not counting a reasoning model's thinking.
    """

    name: ClassVar[str]
    answers_first: ClassVar[bool] = False
    """Whether its first round yields answers. If not, a budgeted run secures one beforehand."""
    starts_short: ClassVar[bool] = False
    """Whether it begins by asking for the answer alone. If not, a deadline adds such a call."""

    temperature: NonNegativeFloat = 0.7
    top_p: float = Field(default=0.95, gt=0, le=1)
    max_tokens: PositiveInt = 1024

    @abstractmethod
    def max_samples(self, agents: int) -> int:
        """The most replies that a search with this many `agents` asks for, restatements aside."""

    @abstractmethod
    async def search(self, run: Run) -> Tally | None:
        """Grow `run.tree` until done, or until `run.stopped`.

        Return a choice, such as a delegate's, or None to leave the choice to `decide`.
        """

    def decide(self, run: Run) -> Tally | None:
        """Choose from `run.tree` as it stands, without changing it. The default is a majority."""
        return tally(run, by_count(run.tree.answered()))

    @property
    def style(self) -> Sampling:
        """These settings, as `finish` and `propose` take them."""
        return Sampling(self.temperature, self.top_p, self.max_tokens)

    def identity(self) -> Any:
        """These settings as JSON, where a function or a tool stands as its name."""
        settings = {name: getattr(self, name) for name in self.model_fields_set}
        fields = type(self).model_fields
        changed = {name: value for name, value in settings.items() if value != fields[name].default}
        return json.loads(json.dumps({"name": self.name, **changed}, default=name_of))


class Stoppable(Strategy):
    """A strategy that can end once its leading answer is unlikely to change."""

    early_stop: bool = False
    certainty: float = Field(default=0.9, gt=0.5, lt=1)
    """How sure the early stop must be that the leader will hold."""

    def should_stop(self, run: Run) -> bool:
        if not self.early_stop:
            return run.stopped
        return stop_if_settled(run, with_likelihood(run, independent(run)), self.certainty)


class Stepwise(Strategy):
    """A strategy that grows chains one sub-question at a time."""

    depth: PositiveInt = 8
    """The most steps in a chain."""
    lead: NonNegativeInt = 1
    """How many steps are started for the model. A small one that is led further rambles on."""

    @property
    def style(self) -> Sampling:
        return Sampling(self.temperature, self.top_p, self.max_tokens, lead=self.lead)


def name_of(value: object) -> object:
    named = getattr(value, "name", None) or getattr(value, "__qualname__", None)
    return named or type(value).__qualname__
