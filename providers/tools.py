"""What the APIs' native tool calls have in common."""

from collections.abc import Iterator
from itertools import pairwise

from asynctree import Message, Request

ONE_AT_A_TIME = "Not run. Make one call at a time."


def later_messages(request: Request) -> Iterator[tuple[Message, list[str]]]:
    """Each message after the first, with the ids of the calls that it must answer.

    It holds the result of the first of them. Each of the others gets `ONE_AT_A_TIME`.
    """
    for before, message in pairwise(request.messages):
        yield message, before.turn["calls"] if before.turn else []
