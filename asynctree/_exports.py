"""The public names."""

from ._answers.long import FreeText
from ._api import solve
from ._calls.agent import Agent
from ._calls.meter import Budget
from ._calls.prices import Price
from ._calls.recording import Cache
from ._config import Config
from ._evaluation.api import evaluate
from ._evaluation.items import Item
from ._events import Event, LeaderEvent, ResultEvent, ScoreEvent, StepEvent, ToolEvent
from ._mining import mine_chains
from ._provider import Completion, Message, Profile, Provider, Reply, Request
from ._question import Question
from ._result import Result
from ._solver import Solver
from ._sync import solve_sync
from ._tree import Node, Source, Tree
from ._usage import Usage
from .errors import (
    AsyncTreeError,
    ConfigError,
    ImageError,
    NoAnswerError,
    ProviderError,
    ReplayMiss,
)
from .images import Picture, fetch_image
from .prompts import Prompts
from .search.background import Example

__all__ = [
    "Agent",
    "AsyncTreeError",
    "Budget",
    "Cache",
    "Completion",
    "Config",
    "ConfigError",
    "Event",
    "Example",
    "FreeText",
    "ImageError",
    "Item",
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
    "Source",
    "StepEvent",
    "ToolEvent",
    "Tree",
    "Usage",
    "evaluate",
    "fetch_image",
    "mine_chains",
    "solve",
    "solve_sync",
]
