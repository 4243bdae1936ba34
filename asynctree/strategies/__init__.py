"""The strategies. Each is a settings object, and `solve` also takes its name."""

from ..search.strategy import Strategy
from .auto import Auto
from .baselines import BestOfN, CoT, Direct, Vote
from .cantor import Cantor
from .pheromone import Pheromone
from .plans import Stage
from .visuothink import VisuoThink
from .vrest import ToT, VReST
from .zoom import Zoom

_ALL = (Auto, Zoom, VReST, Pheromone, VisuoThink, Direct, CoT, Vote, BestOfN, ToT, Cantor)
BY_NAME: dict[str, type[Strategy]] = {strategy.name: strategy for strategy in _ALL}

__all__ = [
    "Auto",
    "BestOfN",
    "Cantor",
    "CoT",
    "Direct",
    "Pheromone",
    "Stage",
    "Strategy",
    "ToT",
    "VReST",
    "VisuoThink",
    "Vote",
    "Zoom",
]
