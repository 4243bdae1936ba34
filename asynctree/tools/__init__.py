"""Tools and puzzles for `visuothink`, and the protocols for writing your own."""

from .arithmetic import Calculate
from .charts import Crop, Draw
from .navigation import Navigation
from .protocol import Context, Environment, Observation, Tool
from .python import Python, Solve
from .tiling import Tiling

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
