"""Turn what a server says went wrong into a ProviderError that says what to do."""

import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from typing import Any

from asynctree import ProviderError

_QUOTA = (
    r"insufficient_quota|credit balance is too low|credit_balance_exhausted|spend_limit"
    r"|billing_hard_limit|reached your specified (?:\w+ )?api usage limit"
)
_BAD_KEY = r"api.key.(?:not.valid|invalid|expired)|invalid.api.key"
_NO_MODEL = (
    r"model_not_found|(?:invalid|unknown|not a valid) model|model \S+ (?:does not exist|not found)"
)
_BLIND = (
    r"not a multimodal|image input is not supported|(?:does not|doesn't) support (?:image|vision)"
    r"|image_url is only supported|(?:that support|required for) image input|at most 0 image"
)
_ABOUT_ONE_REQUEST = r"moderation|flagged|requested parameters|logprobs"
_REFUSED = r"unsupported param|is not supported|is allowed|is incompatible"
_STATUS_OF_TYPE = {
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "invalid_request_error": 400,
    "rate_limit_error": 429,
}
_MAX_SHOWN = 500


def failure(
    status: int, body: Any, headers: Mapping[str, str], scrub: Callable[[str], str]
) -> ProviderError:
    """Classify by status and wording. An error inside a 200 is classified by its own code."""
    error = _error_object(body)
    labels = " ".join(str(error[name]) for name in ("param", "code", "details") if error.get(name))
    said = scrub(f"{error.get('message') or error}" + f" ({labels})" * bool(labels))
    message = f"HTTP {status}: {said[:_MAX_SHOWN]}"
    status = _inner_status(error) if status < 300 else status
    said = f"{said} {error.get('type')}".lower()
    if advice := _advice(status, said):
        return ProviderError(f"{message}. {advice}", status=status, fatal=True)
    told = {"true": True, "false": False}.get(headers.get("x-should-retry", ""))
    retry = _is_transient(status, said) if told is None else told
    wait = _retry_after(headers)
    if wait and wait > 5:
        message += f". The service asks for a wait of {wait:.0f} s"
    return ProviderError(message, status=status, retry=retry, retry_after=wait)


def _inner_status(error: dict[str, Any]) -> int:
    if re.fullmatch(r"[45]\d\d", code := str(error.get("code"))):
        return int(code)
    return _STATUS_OF_TYPE.get(str(error.get("type")), 502)


def _is_transient(status: int, said: str) -> bool:
    if status == 500:  # llama.cpp also gives this for a request that it will never take
        return not re.search(_REFUSED, said)
    return status in (408, 409, 429) or status > 501


def _advice(status: int, said: str) -> str | None:
    """What to do about an error that no retry and no other request will get past."""
    if status == 402 or re.search(_QUOTA, said):
        return "The account's quota or credit is spent: check its billing"
    if re.search(_BLIND, said):
        return "Choose a model that accepts images"
    if re.search(_ABOUT_ONE_REQUEST, said):
        return None
    if status in (401, 403) or re.search(_BAD_KEY, said):
        return "Check the API key, and that `api_key_env` names the variable that holds it"
    if status in (404, 405) or status < 400 or (status < 429 and re.search(_NO_MODEL, said)):
        return "Check the model's name, and `base_url` (most end in /v1, but not Anthropic's)"
    return None


def _error_object(body: Any) -> dict[str, Any]:
    if isinstance(body, list) and body:  # Gemini
        body = body[0]
    if isinstance(body, dict):
        body = body.get("error") or body
    return body if isinstance(body, dict) else {"message": body or "no details"}


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", value := headers.get(name, "").strip()):
            return float(value) / per_second
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(headers.get("retry-after", "")):
            return max(mktime_tz(date) - time.time(), 0)
    return None
