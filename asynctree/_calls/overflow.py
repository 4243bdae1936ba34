"""Make a request fit a server's context, by the server's own numbers."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from .._provider import Reply, Request
from .fix import Fix

_TOO_LONG = (
    r"context (?:length|size|window|limit)|model length|input length|(?:prompt|input) is too long"
    r"|prompt has \d+ tokens|\d+ patches|request too large for|`inputs` tokens"
)
_LIMIT = (
    r"(?:(?:context|model|allowed) (?:length|size|window)|at most|limit| >=?| <=)"
    r"(?: is| of)? \(?(\d{3,})"
)
_NUMBER = r"(?<![\w.-])\d+(?![\w-])"
_SMALLEST_CONTEXT = 2000
_SMALLEST_SIDE = 256
_MOST_SPARED = 4096
_BLIND_STEP = 0.6


@dataclass(frozen=True)
class Overflow:
    """A prompt that leaves too little of a limit. Both are 0 if the server gave no numbers."""

    prompt: int = 0
    limit: int = 0

    @property
    def room(self) -> int:
        return self.limit - self.prompt

    @property
    def spare(self) -> int:
        """What a shrunk image leaves for the reply, and for the longer prompts of a search."""
        return min(self.limit // 4, _MOST_SPARED)


def is_about_size(error: str) -> bool:
    """Whether a call failed because its question is too long, or has too many images."""
    return bool(re.search(rf"{_TOO_LONG}|^the question has \d+ images", error.lower()))


def stated_overflow(said: str, request: Request) -> Overflow | None:
    """What an error says, if it is about the prompt's length."""
    if not re.search(_TOO_LONG, said):
        return None
    said = re.sub(r"^http \d+|(?<=\d),(?=\d{3})", "", said)
    found = re.search(_LIMIT, said)
    limit, reply = int(found[1]) if found else 0, request.max_tokens
    counts = set(map(int, re.findall(_NUMBER, said))) - {limit, reply}
    totals = {count + reply for count in counts}
    prompt = max(counts - totals, default=0)
    if "input or output" in said:  # OpenAI gives only the total
        prompt -= reply
    if limit and prompt > 0 and prompt + reply > limit:
        return Overflow(prompt, limit)
    room = limit // 2 or _MOST_SPARED  # with no count of the prompt, a high limit gives way first
    return Overflow(0, room) if reply > room else Overflow()


def silent_overflow(request: Request, reply: Reply) -> Overflow | None:
    """Some servers refuse nothing, and cut every reply short where the context ends."""
    if any(one.finish != "length" for one in reply.completions):
        return None
    prompt, each = reply.input_tokens or 0, (reply.output_tokens or 0) // len(reply.completions)
    full = each < request.max_tokens // 2 and prompt + each >= _SMALLEST_CONTEXT
    return Overflow(prompt, prompt + each) if full else None


def make_room(overflow: Overflow, request: Request, earlier: Sequence[Fix]) -> Fix | None:
    """Lower the reply's limit if that leaves it enough, and otherwise shrink the images."""
    if fix := smaller_images(overflow, request, earlier):
        return fix
    if overflow.room <= 0:
        return None
    note = "the reply's length limit was lowered to fit the server's context"
    return Fix({"max_reply_tokens": overflow.room}, "call", note)


def smaller_images(overflow: Overflow, request: Request, earlier: Sequence[Fix]) -> Fix | None:
    """None if the reply has room enough, or if no image that is worth seeing would fit."""
    if overflow.room > min(request.max_tokens, overflow.spare) // 2:
        return None
    scale = _scale(overflow, request)
    # A server that scales or tiles images itself may count a smaller one the same.
    if any(0 < fix.prompt_tokens <= overflow.prompt for fix in earlier):
        scale = min(scale, _BLIND_STEP)
    side = int(longest_side(request) * scale)
    return shrink_to(side, overflow.prompt) if side >= _SMALLEST_SIDE else None


def shrink_to(side: int, prompt_tokens: int = 0) -> Fix:
    note = f"the image was shrunk to {side} pixels on its longer side, to fit the server's limit"
    return Fix({"max_side": side}, "question", note, prompt_tokens=prompt_tokens)


def longest_side(request: Request) -> int:
    return max((max(picture.size) for picture in request.pictures), default=0)


def _scale(overflow: Overflow, request: Request) -> float:
    """An image's tokens go by its area."""
    if not overflow.limit:
        return _BLIND_STEP
    text = len(request.text) // 4
    images, free = overflow.prompt - text, overflow.limit - text
    allowed = max(free - overflow.spare, free / 2)
    return math.sqrt(allowed / images) if 0 < allowed < images else 0
