"""The agents of one run, and which of them still answer."""

from collections.abc import Sequence
from dataclasses import dataclass

from .._calls.call import Failure, Outcome
from .._calls.client import Backend

_MAX_STRIKES = 2


@dataclass(eq=False)
class Member:
    """One agent in one run."""

    role: str
    """Its place in the config, which is part of every draw's identity."""
    name: str
    backend: Backend
    strikes: int = 0
    dropped: str | None = None
    """The error that ended it."""


class Team:
    """Who is dropped follows from recorded outcomes alone, so a replay drops the same agents."""

    def __init__(self, members: Sequence[Member]) -> None:
        self.members = members

    @property
    def agents(self) -> list[Member]:
        """The live agents. When there are none, all of them, and nothing that is asked is sent."""
        agents = [member for member in self.members if member.role.startswith("agent")]
        return [agent for agent in agents if not agent.dropped] or agents

    @property
    def judge(self) -> Member:
        return self._in_role("judge")

    @property
    def text_model(self) -> Member:
        return self._in_role("text_model")

    @property
    def all_dropped(self) -> bool:
        return self.agents[0].dropped is not None

    def named(self, name: str | None) -> Member:
        """The agent of this name, or the first if it has been dropped."""
        return next((agent for agent in self.agents if agent.name == name), self.agents[0])

    def spread(self, samples: int, start: int = 0) -> list[tuple[Member, int]]:
        """Deal samples to the live agents in turn, as if `start` had been dealt already."""
        agents = self.agents
        dealt = [agents[(start + index) % len(agents)] for index in range(samples)]
        return [(agent, dealt.count(agent)) for agent in dict.fromkeys(dealt)]

    def review(self, member: Member, outcomes: Sequence[Outcome]) -> None:
        """After a round, drop an agent that cannot work or has failed at everything twice."""
        errors = [one for one in outcomes if isinstance(one, Failure) and one.reason == "error"]
        member.strikes = member.strikes + 1 if len(errors) == len(outcomes) else 0
        if fatal := [error for error in errors if error.fatal]:
            member.dropped = fatal[0].message
        elif member.strikes >= _MAX_STRIKES:
            member.dropped = errors[0].message

    def _in_role(self, role: str) -> Member:
        live = (member for member in self.members if member.role == role and not member.dropped)
        return next(live, self.agents[0])
