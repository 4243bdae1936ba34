"""A plan for `auto`: whom to ask in which order, what each vote weighs, and when to stop."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from pydantic import Field, PositiveFloat

from .._calls.client import ModelClient
from .._settings import Settings
from .._tree import Node
from ..errors import ConfigError
from ..search.run import Run, Tally
from ..search.steps import Sampling
from ..search.voting import Ballot, by_answer, by_count, tally
from .baselines import Direct
from .visuothink import Attempts

_MOST_SURE = 0.999
_ROUNDING = 1e-9  # 0.1 + 0.2 - 0.3 is a tie


class Stage(Settings):
    """One line of a plan.

    Attributes:
        agent: The `name` of an agent, which by default is its `model`.
        samples: How many attempts it makes.
        direct: Ask once for the answer alone. Its vote is scaled by its probability, where known.
        weight: The votes of each reply.
        lead: Stop here if one answer is this many votes ahead. A stage without it runs at the
            same time as the next.
    """

    agent: str
    samples: int = Field(default=1, ge=1, le=100)
    direct: bool = False
    weight: PositiveFloat = 1
    lead: PositiveFloat | None = None


Plan = tuple[Stage, ...]


class Turn(NamedTuple):
    """One reply that a plan can ask for. It is the same reply in every plan."""

    agent: str
    attempt: int | None
    """Counts the agent's attempts. None is its direct answer."""


class Vote(NamedTuple):
    end: Node
    probability: float | None


class Round(NamedTuple):
    """Turns that are asked at once, their weights, and the lead that ends the plan after them."""

    turns: list[Turn]
    weights: list[float]
    lead: float | None


Hear = Callable[[Sequence[Turn]], Awaitable[Sequence[Vote | None]]]


def rounds(plan: Plan) -> Iterator[Round]:
    turns: list[Turn] = []
    weights: list[float] = []
    made: Counter[str] = Counter()
    for number, stage in enumerate(plan, 1):
        for _ in range(stage.samples):
            turns.append(Turn(stage.agent, None if stage.direct else made[stage.agent]))
            weights.append(stage.weight)
            made[stage.agent] += not stage.direct
        if stage.lead or number == len(plan):
            yield Round(turns, weights, stage.lead)
            turns, weights = [], []


async def follow(run: Run, plan: Sequence[Round], hear: Hear) -> Tally | None:
    """Hear each round, until one answer leads by enough."""
    ballots: list[Ballot] = []
    asked: list[float] = []
    doubts = False
    for turns, weights, lead in plan:
        for vote, weight in zip(await hear(turns), weights, strict=True):
            if vote:
                doubts |= vote.probability is not None
                ballots.append((vote.end, weight * (vote.probability or 1)))
        asked += weights
        if lead and not run.stopped and ahead_by(run, ballots) >= lead - _ROUNDING:
            run.stop_reason = "confident"
        if run.stopped:
            break
    if not (chosen := tally(run, ballots)):
        return None
    # Agreement is never certainty: unless replies state their doubt, one more vote stands for it.
    whole = sum(asked) + (0 if doubts else sum(asked) / len(asked))
    return replace(chosen, confidence=min(max(chosen.votes.values()) / whole, _MOST_SURE))


def ahead_by(run: Run, ballots: Sequence[Ballot]) -> float:
    """The votes between the leading answer and the runner-up."""
    weights = [sum(weight for _, weight in group) for group in by_answer(run, ballots)]
    first, second, *_ = [*weights, 0, 0]
    return first - second


def standing(run: Run, plan: Plan) -> Tally | None:
    """The votes so far, as nearly as the tree tells them."""
    weights = {stage.agent: stage.weight for stage in plan}
    return tally(run, [(end, weights.get(end.agent or "", 1)) for end in run.tree.answered()])


@dataclass(frozen=True)
class Asker:
    """Plays each turn by itself, so that its reply does not depend on the rest of a plan."""

    style: Sampling
    tool_calls: int
    """For each attempt."""

    async def ask_all(self, run: Run, turns: Sequence[Turn]) -> list[Vote | None]:
        votes = await run.fork([partial(self.ask, turn=turn) for turn in turns], distinct=False)
        if run.stop_reason == "unreadable":  # the next agent may be clearer
            run.stop_reason = None
        return votes

    async def ask(self, run: Run, turn: Turn) -> Vote | None:
        direct = Direct(max_tokens=min(self.style.max_tokens, Direct().max_tokens))
        strategy = direct if turn.attempt is None else _Attempt(self, turn.attempt)
        agents = [named(run.team.members, turn.agent)]
        if not (chosen := await run.delegate(strategy, agents=agents, distinct=False)):
            return None
        is_known = strategy is direct and chosen.winner.logprob is not None
        return Vote(chosen.winner, max(chosen.confidence, _ROUNDING) if is_known else None)


@dataclass(frozen=True)
class _Attempt:
    asker: Asker
    number: int

    async def search(self, run: Run) -> None:
        attempts = Attempts(run, replace(self.asker.style, logprob=True), self.asker.tool_calls)
        await attempts.draw(range(self.number, self.number + 1))

    def decide(self, run: Run) -> Tally | None:
        return tally(run, by_count(run.tree.answered()))


def named(members: Sequence[ModelClient], name: str) -> ModelClient:
    for member in members:
        if member.name == name:
            return member
    known = ", ".join(member.name for member in members)
    raise ConfigError(f"The plan asks {name!r}, which is not an agent. The agents are {known}.")


def checked(plan: Plan) -> Plan:
    asked = [turn for one in rounds(plan) for turn in one.turns]
    if len(set(asked)) < len(asked):
        raise ValueError("an agent's `direct` answer is always the same, so ask for it only once")
    return plan
