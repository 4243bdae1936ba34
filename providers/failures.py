"""Turn what a server says went wrong into a ProviderError that says what to do."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from typing import Any

from asynctree import ProviderError

from .access import Access

_QUOTA = (
    r"insufficient_quota|credit balance is too low|credit_balance_exhausted|spend_limit"
    r"|billing_hard_limit|reached your specified (?:\w+ )?api usage limit"
    r"|credits are depleted|quotaid\W+[\w-]*perday"
)
_BAD_KEY = r"api.key.(?:not.valid|invalid|expired)|invalid.api.key"
_NO_MODEL = (
    r"model_not_found|(?:invalid|unknown|not a valid) model|model \S+ (?:does not exist|not found)"
    r"|server is pinned to|model identifier is invalid|id or arn of an inference profile"
)
_BLIND = (
    r"not a multimodal|image input is not supported|(?:does not|doesn't) support (?:image|vision)"
    r"|image_url is only supported|(?:that support|required for) image input|at most 0 image"
    r"|only supports text|does not support multimodal"
)
_NOT_CHAT = r"not a chat model|only supported in v1/responses"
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


def failure(response: Any, body: Any, access: Access) -> ProviderError:
    """Classify a response, whose parsed `body` is no usable reply, by its status and wording."""
    status, headers, tokens = response.status_code, response.headers, _billed(body)
    if status < 300 and not (isinstance(body, dict) and body.get("error")):
        body = f"the reply is not a completion: {response.text or 'it is empty'}"
    error = _error_object(body)
    words = access.scrub(_words(error), response.request.headers)
    message = f"HTTP {status}: {words[:_MAX_SHOWN]}"
    said = f"{words} {[error.get(name) for name in ('type', 'details', 'metadata')]}".lower()
    status = _meant_status(_inner_status(error) if status < 300 else status, said)
    # A model may lack Chat Completions, and a gateway the Responses API.
    lacks_api = status in (404, 405) and response.url.path.endswith("/responses")
    tries_another = re.search(_NOT_CHAT, said) or (lacks_api and not re.search(_NO_MODEL, said))
    if not tries_another and (advice := _advice(status, said, access)):
        return ProviderError(f"{message}. {advice}", status=status, fatal=True, tokens=tokens)
    told = {"true": True, "false": False}.get(headers.get("x-should-retry", ""))
    retry = _is_transient(status, said) if told is None else told
    wait = _retry_after(headers, said)
    if wait and wait > 5:
        message += f". The service asks for a wait of {wait:.0f} s"
    problem = ProviderError(message, status=status, retry=retry, retry_after=wait, tokens=tokens)
    return after_client_retries(problem, response.request.headers)


def after_client_retries(error: ProviderError, sent: Mapping[str, str]) -> ProviderError:
    """Where a wrapper keeps us from turning a client's retries off, they take the place of ours."""
    if error.retry and sent.get("x-stainless-retry-count", "0") != "0":
        error.retry = False
        error.args = (f"{error}. The `client` retried by itself: give it `max_retries=0`",)
    return error


def _billed(body: Any) -> tuple[int, int] | None:
    """The input and output in a body's `usage`, by the names of either API."""
    usage = body.get("usage") if isinstance(body, dict) else None
    if not isinstance(usage, dict):
        return None

    def total(*names: str) -> int:
        counts = map(usage.get, names)
        return sum(count for count in counts if isinstance(count, int) and 0 < count < 1e12)

    cached = "cache_read_input_tokens", "cache_creation_input_tokens"
    input = total("prompt_tokens") or total("input_tokens", *cached)
    output = total("completion_tokens") or total("output_tokens")
    return (input, max(output, total("total_tokens") - input)) if input else None


def _meant_status(status: int, said: str) -> int:
    if status == 402 and re.search(r"in.flight", said):  # OpenRouter: it passes as requests end
        return 429
    if status == 429 and "request too large for" in said:  # OpenAI: no wait makes it fit
        return 413
    return status


def _inner_status(error: dict[str, Any]) -> int:
    if re.fullmatch(r"[45]\d\d", code := str(error.get("code"))):
        return int(code)
    return _STATUS_OF_TYPE.get(str(error.get("type")), 502)


def _is_transient(status: int, said: str) -> bool:
    if status == 500:  # llama.cpp also gives this for a request that it will never take
        return not re.search(_REFUSED, said)
    return status in (408, 409, 429) or status > 501


def _advice(status: int, said: str, access: Access) -> str | None:
    """What to do about an error that no retry and no other request will get past."""
    if status == 402 or re.search(_QUOTA, said):
        return "The account's quota or credit is spent: check its billing"
    if re.search(_BLIND, said):
        return "Choose a model that accepts images"
    if re.search(_ABOUT_ONE_REQUEST, said):
        return None
    if status in (401, 403) or re.search(_BAD_KEY, said):
        return access.key.advice
    if status in (404, 405) or status < 400 or (status < 429 and re.search(_NO_MODEL, said)):
        return "Check the model's name, and `base_url` (most end in /v1, but not Anthropic's)"
    return None


def _error_object(body: Any) -> dict[str, Any]:
    if isinstance(body, list) and body:  # Gemini
        body = body[0]
    if isinstance(body, dict):
        body = body.get("error") or body.get("detail") or body
    return body if isinstance(body, dict) else {"message": body or "no details"}


def _words(error: dict[str, Any]) -> str:
    """The message, any upstream error that it wraps, and the labels that add something."""
    message = error.get("message") or error
    if isinstance(message, list):
        message = "; ".join(map(_problem, message))
    words, metadata = str(message), error.get("metadata")
    if isinstance(metadata, dict) and (raw := metadata.get("raw")):  # OpenRouter
        with suppress(TypeError, ValueError, RecursionError):
            raw = json.loads(raw)
        words += f": {_words({**_error_object(raw), 'metadata': None})}"
    labels = [str(error.get(name) or "") for name in ("param", "code")]
    known = set(re.findall(r"[\w.]*\w", words))
    news = " ".join(one for one in labels if one and not one.isdigit() and one not in known)
    return f"{words} ({news})" if news else words


def _problem(problem: Any) -> str:
    """One entry of FastAPI's list. Its `input` is left out: it may be the whole request."""
    if not (isinstance(problem, dict) and isinstance(problem.get("loc"), list)):
        return str(problem)
    return f"{'.'.join(map(str, problem['loc']))}: {problem.get('msg')} ({problem.get('type')})"


def _retry_after(headers: Mapping[str, str], said: str) -> float | None:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", value := headers.get(name, "").strip()):
            return float(value) / per_second
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(headers.get("retry-after", "")):
            return max(mktime_tz(date) - time.time(), 0)
    delay = re.search(r"retrydelay\W+(\d+(?:\.\d+)?)s", said)  # Gemini
    return float(delay[1]) if delay else None
