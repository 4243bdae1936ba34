"""Read which of several numbered candidates a model voted for."""

import re

_BEST = re.compile(r"(?i)\bbest\b(?:\W+(?:candidate|is|one)\b){0,3}\W{0,8}(\d{1,3})\b(?!\.\d)")
_NAMED = re.compile(r"(?i)\bcandidate\W{0,3}(\d{1,3})\b")


def read_vote(reply: str) -> int:
    """The chosen number, or 0. A bare number does not count: it may answer the question."""
    if stated := _BEST.findall(reply):
        return int(stated[-1])
    named = set(_NAMED.findall(reply))
    return int(named.pop()) if len(named) == 1 else 0
