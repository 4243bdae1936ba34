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
    from ._sandbox.sandbox import Sandbox

Json = dict[str, Any]


@dataclass(frozen=True)
class Observation:
    """What an action led to.

    Attributes:
        text: What the model reads next.
        image: What the model sees with it: a Pillow image, or the bytes of an image file.
        state: The keys of the branch's state that changed, as JSON data.
        solved: Set by an environment once the puzzle is solved, which ends the search.
    """

    text: str
    image: Image | bytes | None = None
    state: Json = field(default_factory=dict)
    solved: bool = False


@dataclass(frozen=True)
class Context:
    """What a tool may work with.

    Attributes:
        pictures: The question's images, at full resolution.
        state: Shared by the tools of one branch, and empty at first. This is a copy: to change
            it, return the changed keys in `Observation.state`.
        sandbox: The run's confined Python process, which `Python` and `Solve` use.
        side: The longer side, in pixels, that a picture for the model is worth enlarging to.
    """

    pictures: tuple[Picture, ...]
    state: Json
    sandbox: Sandbox
    side: int = 1024


@runtime_checkable
class Tool(Protocol):
    """Something that a model calls with `{"tool": name, ...}`.

    It may also have a `check()`, which runs before the search and raises if the tool cannot work.

    Attributes:
        name: What the model calls it by.
        usage: One line for the prompt: how to call it, and what it does.
    """

    @property
    def name(self) -> str:
        """What the model calls it by."""

    @property
    def usage(self) -> str:
        """One line for the prompt: how to call it, and what it does."""

    def use(self, arguments: Json, context: Context) -> Observation | Awaitable[Observation]:
        """Carry out one call. A plain `def` runs in a thread.

        Args:
            arguments: The model's JSON object, without its `tool` key.
            context: The question's images and the branch's state.

        Raises:
            ValueError: To tell the model what is wrong with its call.
        """


@runtime_checkable
class Environment(Protocol):
    """A puzzle that a model acts in, and that alone says when it is solved.

    Attributes:
        key: Names the puzzle in recordings.
        usage: For the prompt: the actions, as JSON objects.
        fields: The keys of an action. Any others are ignored.
        start: The state before the first action, as JSON data.
    """

    @property
    def key(self) -> str:
        """Names the puzzle in recordings."""

    @property
    def usage(self) -> str:
        """For the prompt: the actions, as JSON objects."""

    @property
    def fields(self) -> Collection[str]:
        """The keys of an action. Any others are ignored."""

    @property
    def start(self) -> Json:
        """The state before the first action."""

    def step(self, action: Json, state: Json) -> Observation | Awaitable[Observation]:
        """Carry out one action. A plain `def` runs in a thread.

        Args:
            action: The model's JSON object, with only the keys in `fields`.
            state: A copy of the branch's state. Return its changed keys in `Observation.state`.

        Raises:
            ValueError: To tell the model what is wrong with its action.
        """
