"""What a tool and an environment must offer."""

from typing import Protocol


class Environment(Protocol):
    @property
    def key(self) -> str:
        """Names the puzzle in recordings."""
        ...
