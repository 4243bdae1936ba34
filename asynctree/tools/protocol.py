"""What a tool and an environment must offer.

Neither keeps state of its own. The state of a branch is a JSON object: each action gets a private
copy and reports what it changed. So branches never meet, and a recording can hold the state.
"""

from __future__ import annotations

from collections.abc import Awaitable, Collection
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

if TYPE_CHECKING:
    from PIL.Image import Image

    from ..images import Picture
    from .sandbox import Sandbox

Json = dict[str, Any]


@dataclass(frozen=True)
class Observation:
    """What an action led to. The model sees `text` and `image`."""

    text: str
    image: Image | bytes | None = None
    state: Json = field(default_factory=dict)
    """The keys of the branch's state that changed."""
    solved: bool = False
    """An environment's word that the puzzle is solved, which ends the search."""


@dataclass(frozen=True)
class Context:
    """What a tool may work with."""

    pictures: tuple[Picture, ...]
    """The question's images, at full resolution."""
    state: Json
    """Shared by the tools of one branch. It is empty at first."""
    sandbox: Sandbox


@runtime_checkable
class Tool(Protocol):
    """Something that a model calls with `{"tool": name, ...}`.

    It may also have a `check()`, which runs before the search and raises if the tool cannot work.
    """

    @property
    def name(self) -> str: ...

    @property
    def usage(self) -> str:
        """One line for the prompt: how to call it, and what it does."""
        ...

    def use(self, arguments: Json, context: Context) -> Observation | Awaitable[Observation]:
        """Raise `ValueError` to tell the model what is wrong. A plain `def` runs in a thread."""
        ...


@runtime_checkable
class Environment(Protocol):
    """A puzzle that a model acts in, and that alone says when it is solved."""

    @property
    def key(self) -> str:
        """Names the puzzle in recordings."""
        ...

    @property
    def usage(self) -> str:
        """For the prompt: the actions, as JSON objects."""
        ...

    @property
    def fields(self) -> Collection[str]:
        """The keys of an action. Any others are ignored."""
        ...

    @property
    def start(self) -> Json:
        """The state before the first action."""
        ...

    def step(self, action: Json, state: Json) -> Observation | Awaitable[Observation]:
        """Raise `ValueError` to tell the model what is wrong. A plain `def` runs in a thread."""
        ...
