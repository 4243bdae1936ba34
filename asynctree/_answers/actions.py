"""Find the actions in a reply: JSON objects, Python blocks and the AUX-END marker."""

import json
import re
import textwrap
from collections.abc import Callable, Collection, Iterator
from typing import Any

from .statement import statement

Json = dict[str, Any]

_MAX_NESTING = 8
_OPENING = re.compile(r'\{\s*"')
_FENCE = re.compile(r"```(\w*)[ \t]*\r?\n(.*?)```", re.DOTALL)
_ATTEMPTED_CALL = re.compile(r"""\{\s*["']?tool\b|["'](?:tool|arguments)["']\s*:|```py|AUX.END""")
_AUX_END = re.compile(r"\bAUX[-_ ]END\b")


def objects(reply: str, keys: Collection[str]) -> Iterator[tuple[Json, int]]:
    """Each JSON object that has one of `keys`, bare or fenced, and where it ends."""
    for value, _, end in _spans(reply, keys):
        fence = re.match(r"\s*```(?!\w)", reply[end:])
        yield value, end + (fence.end() if fence else 0)


def with_calls(reply: str, change: Callable[[Json], Json]) -> str:
    """The reply with a `change` made to each of its tool calls."""
    pieces, position = [], 0
    for call, start, end in _spans(reply, ["tool"]):
        pieces += [reply[position:start], json.dumps(change(call), ensure_ascii=False)]
        position = end
    return "".join(pieces) + reply[position:]


def code_block(reply: str) -> tuple[str, int] | None:
    """The first fenced block of Python, and where it ends. An unlabelled block counts too."""
    for block in _FENCE.finditer(reply):
        language, code = block[1].lower(), textwrap.dedent(block[2]).strip("\r\n")
        if language in ("python", "python3", "py") or not (language or _OPENING.match(code)):
            return code, block.end()
    return None


def aux_end(reply: str) -> int:
    """Where the marker that finishes the auxiliary lines ends, or 0 if there is none."""
    marker = _AUX_END.search(reply)
    return marker.end() if marker else 0


def is_attempted_call(reply: str) -> bool:
    """Whether a reply tries to call a tool, and marks no answer."""
    return bool(_ATTEMPTED_CALL.search(reply)) and not statement(reply).marked


def _spans(reply: str, keys: Collection[str]) -> Iterator[tuple[Json, int, int]]:
    decoder, position = json.JSONDecoder(), 0
    while opening := _OPENING.search(reply, position):
        position = opening.start() + 1
        try:
            value, end = decoder.raw_decode(reply, opening.start())
        except (ValueError, RecursionError):
            continue
        if _names_an_action(value, keys) and _is_shallow(value, _MAX_NESTING):
            yield value, opening.start(), end
            position = end


def _names_an_action(value: Json, keys: Collection[str]) -> bool:
    return any(key in value and not _wraps(value[key], keys) for key in keys)


def _wraps(value: Any, keys: Collection[str]) -> bool:
    """In `{"action": {...}}` and `{"steps": [{"steps": 2}]}` the outer object is only a wrapper."""
    first = value[0] if isinstance(value, list) and value else None
    return isinstance(value, dict) or (isinstance(first, dict) and any(k in first for k in keys))


def _is_shallow(value: Any, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return True
    inner = value.values() if isinstance(value, dict) else value
    return levels > 0 and all(_is_shallow(one, levels - 1) for one in inner)
