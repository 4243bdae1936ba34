"""What all strategies share."""

import json
from abc import abstractmethod
from typing import Any, ClassVar

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from .._settings import Settings
from ..search.run import Run
from ..search.steps import Style
from ..search.voting import Tally, by_count, independent, stop_if_settled, tally, with_likelihood


class Strategy(Settings):
    """Settings, and a search that reads them. It decides what to ask and does no I/O itself."""

    name: ClassVar[str]
    answers_first: ClassVar[bool] = False
    """Whether its first round yields answers. If not, a budgeted run secures one beforehand."""

    temperature: NonNegativeFloat = 0.7
    top_p: float = Field(default=0.95, gt=0, le=1)
    max_tokens: PositiveInt = 1024
    """For one reply, not counting a reasoning model's thinking."""

    @abstractmethod
    def max_samples(self, agents: int) -> int:
        """The most model replies that one search can use."""

    @abstractmethod
    async def search(self, run: Run) -> None:
        """Grow `run.tree` until done, or until `run.stopped`."""

    def decide(self, run: Run) -> Tally | None:
        """Choose from the tree as it stands, without changing it. The default is a majority."""
        return tally(run, by_count(run.tree.answered()))

    @property
    def style(self) -> Style:
        return Style(self.temperature, self.top_p, self.max_tokens)

    def identity(self) -> Any:
        """These settings as JSON, where a function or a tool stands as its name."""
        settings = {name: getattr(self, name) for name in self.model_fields_set}
        fields = type(self).model_fields
        changed = {name: value for name, value in settings.items() if value != fields[name].default}
        return json.loads(json.dumps({"name": self.name, **changed}, default=_name_of))


class Stoppable(Strategy):
    """A strategy that can end once its leading answer is unlikely to change."""

    early_stop: bool = False
    certainty: float = Field(default=0.9, gt=0.5, lt=1)
    """How sure the early stop must be that the leader will hold."""

    def should_stop(self, run: Run) -> bool:
        if not self.early_stop:
            return run.stopped
        return stop_if_settled(run, with_likelihood(run, independent(run)), self.certainty)


class Stepwise(Stoppable):
    """A strategy that grows chains one sub-question at a time."""

    depth: PositiveInt = 8
    parallel: PositiveInt = 5
    """Rollouts that overlap. 1 is the papers' order."""
    lead: NonNegativeInt = 1
    """How many steps are started for the model. A small one that is led further rambles on."""

    @property
    def style(self) -> Style:
        return Style(self.temperature, self.top_p, self.max_tokens, lead=self.lead)


def _name_of(value: object) -> object:
    named = getattr(value, "name", None) or getattr(value, "__qualname__", None)
    return named or type(value).__qualname__
