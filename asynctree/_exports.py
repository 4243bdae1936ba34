"""The public names."""

from .api import solve
from .calls.agent import Agent
from .calls.budget import Budget
from .calls.cache import Cache
from .calls.prices import Price
from .calls.provider import Completion, Message, Profile, Provider, Reply, Request
from .config import Config
from .errors import (
    AsyncTreeError,
    ConfigError,
    ImageError,
    NoAnswerError,
    ProviderError,
    ReplayMiss,
)
from .events import Event, LeaderEvent, ResultEvent, ScoreEvent, StepEvent, ToolEvent
from .images import Picture, fetch_image
from .mining import mine_chains
from .prompts import Prompts
from .question import Question
from .result import Result, Usage
from .solver import Solver
from .tree import Node, Tree

__all__ = [
    "Agent",
    "AsyncTreeError",
    "Budget",
    "Cache",
    "Completion",
    "Config",
    "ConfigError",
    "Event",
    "ImageError",
    "LeaderEvent",
    "Message",
    "NoAnswerError",
    "Node",
    "Picture",
    "Price",
    "Profile",
    "Prompts",
    "Provider",
    "ProviderError",
    "Question",
    "ReplayMiss",
    "Reply",
    "Request",
    "Result",
    "ResultEvent",
    "ScoreEvent",
    "Solver",
    "StepEvent",
    "ToolEvent",
    "Tree",
    "Usage",
    "fetch_image",
    "mine_chains",
    "solve",
]
