"""Tools and puzzles for `visuothink`, and the protocols for writing your own."""

from .arithmetic import Calculate
from .charts import Crop, Draw
from .protocol import Context, Environment, Observation, Tool
from .python import Python, Solve

__all__ = [
    "Calculate",
    "Context",
    "Crop",
    "Draw",
    "Environment",
    "Observation",
    "Python",
    "Solve",
    "Tool",
]
