"""Learn what a server cannot do from the error that names it."""

import re
from typing import Any

from ..errors import ProviderError
from .provider import Request

_UNKNOWN_FIELD = (
    r"unsupported|not supported|unknown|unrecogni[sz]ed|not permitted|not allowed|extra"
)
_OTHER_LENGTH = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}


def lesson(error: ProviderError, request: Request) -> dict[str, Any]:
    """Changes to the profile that take the refused feature out of `request`, if it names one."""
    if error.retry or error.fatal:
        return {}
    said, profile = str(error).lower(), request.profile

    def names(pattern: str) -> bool:
        return bool(re.search(pattern, said))

    if request.n > 1 and names(
        r"""['"`.]n['"`]|\bn ?[=>]|(?:^|[:(] ?|parameter |field |value of )n\b"""
        r"|\bn (?:must|is|can|should)"
        r"|n_cmpl|candidate_?count|(?:one|multiple|more than \w+) (?:completion|choice|candidate)"
    ):
        return {"n": _cap(said, request.n) or (1 if names(_UNKNOWN_FIELD) else request.n // 2)}
    if request.logprobs and names(r"log_?probs|log probabilities|requested parameters"):
        if request.logprobs > 5 and names(r"\d") and not names(_UNKNOWN_FIELD):
            return {"logprobs": _cap(said, request.logprobs) or 5}
        return {"logprobs": 0}
    if request.body and any(field.lower() in said for field in request.body):
        return {"thinking_off": {}}
    used = [name for name in profile.sampling if getattr(request, name) is not None]
    if refused := [name for name in used if names(rf"\b{name.replace('_', '_?')}\b")]:
        return {"sampling": tuple(name for name in profile.sampling if name not in refused)}
    if request.stop and names(r"\bstop(?:_?sequences?)?\b"):
        return {"stop": False}
    if request.prefill and names(
        r"prefill|continue_final|add_generation|(?:last|final) (?:message|role)|must end with"
    ):
        return {"prefill": False}
    if request.shared is not None and names(r"cache_control|prompt_cache"):
        return {"cache_from": None}
    if len(request.pictures) > 1 and names(r"at most \d+ image|too many images"):
        return {"max_images": _cap(said, len(request.pictures)) or len(request.pictures) - 1}
    if names(rf"{profile.length_field}|max_?output_?tokens|output limit|context length"):
        return _length_lesson(said, request)
    return {}


def _length_lesson(said: str, request: Request) -> dict[str, Any]:
    profile = request.profile
    if re.search(_UNKNOWN_FIELD, said):
        return {"length_field": _OTHER_LENGTH[profile.length_field]}
    if request.max_tokens == profile.verdict_tokens < 16:
        return {"verdict_tokens": 16}
    if profile.thinking and request.max_tokens > profile.thinking_tokens > 512:
        return {"thinking_tokens": profile.thinking_tokens // 2}
    return {}


def _cap(said: str, asked: int) -> int | None:
    """The limit in a message such as "must be less than or equal to 8"."""
    found = re.search(r"(?:equal to|at most|max\w*(?: \w+){0,2}|<=|and|only|up to):? (\d+)\b", said)
    return int(found[1]) if found and 0 < int(found[1]) < asked else None
