"""Tools and puzzles for `visuothink`, and the protocols for writing your own."""

from .arithmetic import Calculate
from .charts import Crop, Draw
from .protocol import Context, Environment, Observation, Tool
from .puzzles.navigation import Navigation
from .puzzles.tiling import Tiling
from .python import Python, Solve

__all__ = [
    "Calculate",
    "Context",
    "Crop",
    "Draw",
    "Environment",
    "Navigation",
    "Observation",
    "Python",
    "Solve",
    "Tiling",
    "Tool",
]
