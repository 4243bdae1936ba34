"""Learn what a server cannot do from the error that names it."""

import re

from .._provider import Request
from .fix import Changes, Fix

_UNKNOWN = (
    r"unsupported|not supported|(?:does not|doesn't) support|unknown|unrecogni[sz]ed"
    r"|not permitted|not allowed|extra_forbidden"
)
_TOO_MANY = r"greater than|exceed|too (?:many|large|high)|maximum|out of range"
_N = (
    r"""['"`.]n['"`]|\bn ?[=>]|(?:^|[:(] ?|parameter |field |value of )n\b"""
    r"|\bn (?:must|is|can|should)|n_cmpl|candidate_?count"
    r"|(?:one|multiple|more than \w+) (?:completion|choice|candidate)"
)
_PREFILL = r"prefill|continue_final|add_generation|(?:last|final) (?:message|role)|must end with"
_IMAGE_COUNT = r"at most \d+ image|too many images|number of images|image count"
_OTHER_LENGTH = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
_SMALLEST_IMAGE_BYTES = 100_000


def named_fix(said: str, request: Request) -> Fix | None:
    """What takes the refused feature out of `request`, if the error's words name one."""
    for read in (_samples, _logprobs, _sampling, _hints, _thinking, _images, _length):
        if changes := read(said, request):
            room = changes.keys() & {"max_reply_tokens", "thinking_tokens"}
            this_prompt = room and re.search(r"prompt|input|context|remain|available", said)
            return Fix(changes, "call" if this_prompt else "model")
    return None


def _samples(said: str, request: Request) -> Changes:
    if request.n == 1 or not re.search(_N, said):
        return {}
    halve = re.search(_TOO_MANY, said) and not re.search(_UNKNOWN, said)
    return {"n": _cap(said, request.n) or (request.n // 2 if halve else 1)}


def _logprobs(said: str, request: Request) -> Changes:
    if not request.logprobs or not re.search(r"log_?prob|log probab|requested parameters", said):
        return {}
    guess = 5 if request.logprobs > 5 and re.search(_TOO_MANY, said) else 0
    return {"logprobs": _cap(said, request.logprobs) or guess}


def _sampling(said: str, request: Request) -> Changes:
    allowed = request.profile.sampling
    used = (name for name in allowed if getattr(request, name) is not None)
    refused = [name for name in used if re.search(rf"\b{name.replace('_', '_?')}\b", said)]
    if refused[1:] and re.search(r"both|only one", said):
        refused = refused[1:]
    return {"sampling": tuple(name for name in allowed if name not in refused)} if refused else {}


def _hints(said: str, request: Request) -> Changes:
    if request.stop and re.search(r"\bstop(?:_?sequences?)?\b", said):
        return {"stop": False}
    if request.prefill and re.search(_PREFILL, said):
        return {"prefill": False}
    if request.schema and re.search(
        r"response_?format|schema|output_config|structured|grammar", said
    ):
        return {"json_schema": False}
    if request.shared is not None and re.search(r"cache_control|prompt_cache", said):
        return {"cache_from": None}
    return {}


def _thinking(said: str, request: Request) -> Changes:
    names = [*map(re.escape, request.body), r"\bthink", "reasoning", "chat_template"]
    return (
        {"thinking_off": {}} if request.body and re.search("(?i)" + "|".join(names), said) else {}
    )


def _images(said: str, request: Request) -> Changes:
    """They shrink, and the oldest tool images go, but the question's own are never dropped."""
    pictures = request.pictures
    if pictures[1:] and re.search(_IMAGE_COUNT, said):
        return {"max_images": _cap(said, len(pictures)) or len(pictures) - 1}
    if pictures and (side := re.search(r"dimensions? exceed\D*(\d{3,}) pixels", said)):
        fits = max(max(picture.size) for picture in pictures) <= int(side[1])
        return {} if fits else {"max_side": int(side[1])}
    if pictures and re.search(r"^http 413|image (?:exceeds|(?:\w+ ){0,2}too large)", said):
        half = max(len(picture.data) for picture in pictures) * 2 // 3  # of its base64
        return {"max_image_bytes": half} if half >= _SMALLEST_IMAGE_BYTES else {}
    return {}


def _length(said: str, request: Request) -> Changes:
    profile = request.profile
    if not re.search(r"max_?(?:completion|output)?_?tokens|output limit", said):
        return {}
    if re.search(_UNKNOWN, said):
        return {"length_field": _OTHER_LENGTH[profile.length_field]}
    limit = re.search(r"(?:max_model_len=|at most |> )(\d+)", said)
    if limit and 0 < int(limit[1]) < request.max_tokens:
        return {"max_reply_tokens": int(limit[1])}
    if request.max_tokens == profile.verdict_tokens < 16:
        return {"verdict_tokens": 16}
    roomy = profile.thinking and request.max_tokens > profile.thinking_tokens
    if "could not finish" in said:  # OpenAI's way to say that thinking used it all
        return {} if roomy else {"thinking": True, "thinking_off": {}}
    if roomy and profile.thinking_tokens > 512:
        return {"thinking_tokens": profile.thinking_tokens // 2}
    return {}


def _cap(said: str, asked: int) -> int | None:
    """The limit in a message such as "must be less than or equal to 8"."""
    before = r"equal to|at most|max\w*(?: \w+){0,2}|<=|between \d+ and|only|up to|limit"
    found = re.search(rf"(?:{before}):? (\d+)\b", said)
    return int(found[1]) if found and 0 < int(found[1]) < asked else None
