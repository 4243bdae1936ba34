"""The parts of a strategy or a reward: a run, and the steps and votes that fill its tree."""

from .._calls.call import Call, Sample
from .._calls.client import ModelClient
from .reading import read_answers
from .rewards import Reward, Verdict, score
from .run import Ask, Drawn, Run, Tally
from .steps import Branch, Sampling, finish, propose
from .task import Task
from .team import Team
from .voting import by_count, tally

__all__ = [
    "Ask",
    "Branch",
    "Call",
    "Drawn",
    "ModelClient",
    "Reward",
    "Run",
    "Sample",
    "Sampling",
    "Tally",
    "Task",
    "Team",
    "Verdict",
    "by_count",
    "finish",
    "propose",
    "read_answers",
    "score",
    "tally",
]
