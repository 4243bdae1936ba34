"""The built-in tools, described for native calls. Any other tool has only its `usage`."""

from ..._calls.call import Signature
from ...tools import Calculate, Crop, Draw, Solve

_BOX = "[left, top, right, bottom]"
_TEXT = {"type": "string"}

SIGNATURES: dict[type, Signature] = {
    Crop: Signature(Crop.name, Crop.usage, "Zooms in", places={"box": _BOX}),
    Draw: Signature(
        Draw.name,
        Draw.usage,
        "Draws a guide line, or marks a point or a box",
        places={"line": "[x1, y1, x2, y2]", "point": "[x, y]", "box": _BOX},
    ),
    Calculate: Signature(
        Calculate.name, Calculate.usage, "Does exact arithmetic", {"expression": _TEXT}
    ),
    Solve: Signature(
        Solve.name,
        Solve.usage,
        'Solves equations of the form "left = right"',
        {"equations": {"type": "array", "items": _TEXT}},
    ),
}
