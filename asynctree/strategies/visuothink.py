"""VisuoThink: thought, action and observation, with rollouts."""

from typing import ClassVar

from .base import Strategy


class VisuoThink(Strategy):
    name: ClassVar[str] = "visuothink"
