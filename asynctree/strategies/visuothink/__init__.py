"""VisuoThink: its search, the actor that plays turns, and the scenes that it acts in."""

from .search import VisuoThink, use_tools

__all__ = ["VisuoThink", "use_tools"]
