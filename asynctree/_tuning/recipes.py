"""The plans that are worth comparing, each fitted to how the agents did on some questions."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from statistics import fmean
from typing import NamedTuple

from ..strategies.plans import Plan, Stage, Turn
from .replies import Replies

_MAX_TEAM = 6
_MAX_REPEATED_TEAM = 3
_MAX_PAIRED = 4
_PATIENCE = (1, 0.6, 0.3)
"""A vote ends once the lead is this share of the votes yet to come. At 1, none could change it."""
_SURE_ENOUGH = (0.3, 0.5, 0.7, 0.9)
_LEAST_WEIGHT = 0.05

Recipe = tuple[object, ...]
"""Names a way to make a plan, whatever questions it is fitted to."""


class Voice(NamedTuple):
    agent: str
    direct: bool


@dataclass(frozen=True)
class Skills:
    """How each agent did, when it reasoned and when it answered directly."""

    weight: dict[Voice, float]
    cost: dict[Voice, float]
    attempts: int
    """How many of each agent's were drawn."""

    @classmethod
    def on(cls, questions: Sequence[Replies], unit: int) -> "Skills":
        """A vote weighs the log of how much likelier it makes its answer than any one other."""
        turns: dict[Voice, list[Turn]] = {}
        for turn in questions[0].votes:
            turns.setdefault(Voice(turn.agent, turn.attempt is None), []).append(turn)
        rivals = _rivals(questions)
        odds, cost = {}, {}
        for voice, own in turns.items():
            right = sum(_is_right(one, turn) for one in questions for turn in own) / len(own)
            odds[voice] = rivals * (right + 1) / (len(questions) - right + 1)
            cost[voice] = fmean(one.costs[turn][unit] for one in questions for turn in own)
        ranked = sorted(odds, key=lambda voice: (-odds[voice], cost[voice]))
        most = math.log(max(odds[ranked[0]], math.e))
        weight = {one: max(round(math.log(odds[one]) / most, 2), _LEAST_WEIGHT) for one in ranked}
        return cls(weight, cost, max(map(len, turns.values())))

    def ranked(self, *, direct: bool) -> list[Voice]:
        return [voice for voice in self.weight if voice.direct == direct]


def plans(skills: Skills) -> dict[Recipe, Plan]:
    singles: dict[Recipe, Plan] = {
        ("single", voice): (Stage(agent=voice.agent, direct=voice.direct),)
        for voice in sorted(skills.weight, reverse=True)  # a direct call wins a tie
    }
    return singles | dict(_votes(skills)) | dict(_cascades(skills))


def _votes(skills: Skills) -> Iterator[tuple[Recipe, Plan]]:
    """The best few agents vote, the best or the cheapest first, until the rest hardly matter."""
    for direct, laps in [(True, 1), *((False, n + 1) for n in range(skills.attempts))]:
        ranked = skills.ranked(direct=direct)[: _MAX_TEAM if laps == 1 else _MAX_REPEATED_TEAM]
        for size, cheap_first, patience in product(range(len(ranked)), (False, True), _PATIENCE):
            team = ranked[: size + 1] * laps
            if cheap_first:
                team.sort(key=skills.cost.__getitem__)
            weights = [skills.weight[voice] for voice in team]
            leads = [patience * sum(weights[asked:]) for asked in range(2, len(team))]
            if len(team) > 1:
                recipe = "vote", direct, laps, size, cheap_first, patience
                yield recipe, _plan(skills, team, [None, *leads])


def _cascades(skills: Skills) -> Iterator[tuple[Recipe, Plan]]:
    """Cheaper replies settle a question if they agree or are sure. Otherwise the best is asked."""
    best = next(iter(skills.weight))

    def cascade(first: list[Voice], share: float = 1) -> Plan:
        if best in first or sum(map(skills.cost.__getitem__, first)) >= skills.cost[best]:
            return (Stage(agent=best.agent, direct=best.direct),)
        lead = share * sum(skills.weight[voice] for voice in first)
        return _plan(skills, [*first, best], [*[None] * (len(first) - 1), lead])

    for voice in sorted(skills.weight):
        for sure in _SURE_ENOUGH if voice.direct else ():
            yield ("sure", voice, sure), cascade([voice], sure)
        for times in range(2, skills.attempts + 1) if not voice.direct else ():
            yield ("steady", voice, times), cascade([voice] * times)
    for direct in (True, False):
        others = [one for one in skills.ranked(direct=direct) if one.agent != best.agent]
        for i, j in combinations(range(min(len(others), _MAX_PAIRED)), 2):
            yield ("pair", direct, i, j), cascade([others[i], others[j]])


def _plan(skills: Skills, voices: Sequence[Voice], leads: Sequence[float | None]) -> Plan:
    """A lead follows each voice but the last. One that cannot be reached is left out."""
    stages: list[Stage] = []
    votes = 0.0
    for voice, lead in zip(voices, [*leads, None], strict=True):
        weight, samples = skills.weight[voice], 1
        votes += weight
        lead = max(round(lead, 2), 0.01) if lead and round(lead, 2) <= round(votes, 2) else None
        if stages and not stages[-1].lead and Voice(stages[-1].agent, stages[-1].direct) == voice:
            samples += stages.pop().samples
        stages.append(Stage(**voice._asdict(), samples=samples, weight=weight, lead=lead))
    return tuple(stages)


def _is_right(question: Replies, turn: Turn) -> bool:
    vote = question.votes[turn]
    return bool(vote and question.right[vote.end.answer])


def _rivals(questions: Sequence[Replies]) -> float:
    """How many wrong answers a question has in effect, by how seldom two wrong replies agree."""
    pairs, agreeing = 2, 1
    for one in questions:
        wrong = [vote.end.answer for vote in one.votes.values() if vote]
        wrong = [answer for answer in wrong if not one.right[answer]]
        pairs += len(wrong) * (len(wrong) - 1)
        agreeing += sum(wrong.count(answer) - 1 for answer in wrong)
    return pairs / agreeing
