"""Read plans: the tasks that Cantor gives its experts, and the moves that solve a puzzle."""

import json
import re
from collections.abc import Collection

from .actions import objects
from .reader import Reader

_TASK = re.compile(r"(?im)^[\W\d]{0,8}(Reader|Counter|Analyst|Charter)[*_ ]*:[*_ ]*(.+)$")
_NO_TASK = re.compile(r"(?i)\W*(?:n/?a|none|no task\w*(?: needed)?|not needed|task)?\W*")
_PLAN_START = re.compile(r"(?i)\banswer\b|\[\s*\{")


def read_tasks(plan: str) -> list[tuple[str, str]]:
    """Each expert's name with its task, without repeats and without tasks such as "none"."""
    listed = dict.fromkeys(_TASK.findall(plan))
    return [(expert, task) for expert, task in listed if not _NO_TASK.fullmatch(task)]


class PlanReader(Reader):
    """Reads a puzzle's moves as one JSON list.

    The usual reader takes one short line, and a plan is often fenced or spread over many.
    """

    def __init__(self, fields: Collection[str]) -> None:
        super().__init__()
        self._fields = fields

    def read(self, reply: str) -> str | None:
        """The last plan, since the reasoning before it may hold the same actions, or a draft."""
        starts = [found.start() for found in _PLAN_START.finditer(reply)]
        for start in reversed([0, *starts]):
            moves = []
            for action, _ in objects(reply[start:], self._fields):
                moves.append({key: action[key] for key in self._fields if key in action})
            if moves:
                return json.dumps(moves)
        return None

    def worth_restating(self, reply: str) -> bool:
        """Never: a reply with no actions in it holds no plan."""
        return False
