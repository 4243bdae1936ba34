"""What a search reports while it runs. Each event holds a copy of its node as it stood."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ._result import Result
from ._tree import Node
from ._usage import Usage
from .images import Picture


@dataclass(frozen=True)
class StepEvent:
    """A node joined the tree.

    Attributes:
        node: The new node.
        usage: The spend so far.
    """

    node: Node
    usage: Usage


@dataclass(frozen=True)
class ScoreEvent:
    """A node was given its reward.

    Attributes:
        node: The node, with its `reward`.
        usage: The spend so far.
    """

    node: Node
    usage: Usage


@dataclass(frozen=True)
class ToolEvent:
    """A tool or an environment replied to a node's action.

    Attributes:
        node: The node, with its `observation`.
        picture: What the tool showed, if anything.
        usage: The spend so far.
    """

    node: Node
    picture: Picture | None
    usage: Usage


@dataclass(frozen=True)
class LeaderEvent:
    """The answer that would be returned now, or its confidence, changed.

    Attributes:
        answer: The leading answer.
        confidence: From 0 to 1.
        usage: The spend so far.
    """

    answer: str
    confidence: float
    usage: Usage


@dataclass(frozen=True)
class ResultEvent:
    """The search ended.

    Attributes:
        result: What `solve` returns.
        usage: The whole spend.
    """

    result: Result[Any]
    usage: Usage


Event = StepEvent | ScoreEvent | ToolEvent | LeaderEvent | ResultEvent
