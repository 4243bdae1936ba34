"""The models of one run, and which of them still answer."""

from collections import Counter
from collections.abc import Sequence

from .._calls.call import Failure, Outcome
from .._calls.client import ModelClient

_MAX_STRIKES = 2


class Team:
    """The models that a strategy may ask.

    Which are dropped follows from recorded outcomes alone, so a replay drops the same ones.

    Args:
        agents: The models that reason.
        others: The judge, the text model and the reward model, where the config has them.

    Attributes:
        members: All of them, dropped or not.
        dropped: The error that ended each dropped model.
    """

    def __init__(self, agents: Sequence[ModelClient], others: Sequence[ModelClient] = ()) -> None:
        self.members = list(dict.fromkeys([*agents, *others]))
        self.dropped: dict[ModelClient, str] = {}
        self._agents, self._others = list(agents), others
        self._strikes: Counter[ModelClient] = Counter()
        self._answered: set[ModelClient] = set()

    @property
    def agents(self) -> list[ModelClient]:
        """The live agents. When there are none, all of them, and nothing that is asked is sent."""
        return [agent for agent in self._agents if agent not in self.dropped] or self._agents

    @property
    def judge(self) -> ModelClient:
        """The config's judge, or else the first agent."""
        return self._in_role("judge")

    @property
    def text_model(self) -> ModelClient:
        """The config's text model, or else the first agent."""
        return self._in_role("text_model")

    @property
    def reward_model(self) -> ModelClient:
        """The config's reward model, or else the judge."""
        found = self._in_role("reward_model")
        return found if found.role == "reward_model" else self.judge

    @property
    def all_dropped(self) -> bool:
        """Whether no agent is left."""
        return self.agents[0] in self.dropped

    def named(self, name: str | None) -> ModelClient:
        """The agent with this `name`, such as a node's, or the first if it has been dropped."""
        return next((agent for agent in self.agents if agent.name == name), self.agents[0])

    def spread(self, samples: int, start: int = 0) -> list[tuple[ModelClient, int]]:
        """Deal `samples` to the live agents in turn, as if `start` had been dealt already."""
        agents = self.agents
        dealt = Counter(agents[(start + index) % len(agents)] for index in range(samples))
        return list(dealt.items())

    def review(self, member: ModelClient, outcomes: Sequence[Outcome]) -> None:
        """After a round, drop a model that cannot work, or has failed at everything twice."""
        errors = [one for one in outcomes if isinstance(one, Failure) and one.reason == "error"]
        self._strikes[member] += 1
        if len(errors) < len(outcomes) or not errors:
            self._strikes[member] = 0
            self._answered.add(member)
        if fatal := [error for error in errors if error.fatal]:
            self.dropped[member] = fatal[0].message
        elif self._strikes[member] >= _MAX_STRIKES:
            self.dropped[member] = errors[0].message

    def branch(self, agents: Sequence[ModelClient] | None = None) -> "Team":
        """A team for a branch, with these `agents` or all, that keeps its own score."""
        team = Team(self._agents if agents is None else agents, self._others)
        team.dropped = dict(self.dropped)
        return team

    def join(self, branches: Sequence["Team"]) -> list[str]:
        """Drop what a branch dropped, unless another branch heard from it. Gives those errors."""
        passing = []
        for team in branches:
            self._answered |= team._answered
            for member, error in team.dropped.items():
                if any(member in other._answered for other in branches if other is not team):
                    passing.append(f"{member.name}: a sample failed: {error}")
                else:
                    self.dropped.setdefault(member, error)
        return passing

    def _in_role(self, role: str) -> ModelClient:
        live = (one for one in self._others if one.role == role and one not in self.dropped)
        return next(live, self.agents[0])
