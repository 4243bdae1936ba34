"""VisuoThink: its search, the actor that plays turns, and the scenes that it acts in."""

from .attempts import Attempts
from .search import VisuoThink

__all__ = ["Attempts", "VisuoThink"]
