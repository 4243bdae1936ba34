"""Find by trial what a server refuses, when its words do not say."""

import re
from collections.abc import Sequence

from .._provider import Request
from ..errors import ProviderError
from .fix import Changes, Fix
from .overflow import longest_side, shrink_to

_REFUSING = (400, 415, 422, 501)
_ABOUT_CONTENT = r"moderation|flagged|content.(?:filter|policy|management)|safety"
_PLAIN_REPLY = 4096
_PLAIN_SIDE = 2048
_SAMPLING = ("seed", "top_p", "temperature")
_SAME_AGAIN = Fix({}, "call")


class Plainer:
    """Takes features out of a refused request, one more each time, and blames the last.

    An error can pass by itself. So a feature that has ever worked is not blamed, and one is given
    up only when taking it out has helped a second time.

    Attributes:
        worked: The features of the requests that have succeeded, and the most of each.
    """

    def __init__(self) -> None:
        self.worked: dict[str, int] = {}
        self._suspects: set[str] = set()

    def guess(self, error: ProviderError, request: Request, earlier: Sequence[Fix]) -> Fix | None:
        """What to try next, if there is anything."""
        if re.search(_ABOUT_CONTENT, str(error).lower()):
            return None
        if error.status == 500 and error.retry:  # most are outages, which must not cost quality
            repeated = _SAME_AGAIN in earlier
            return self._without_one(_hints(request), request) if repeated else _SAME_AGAIN
        if error.status in _REFUSING and not error.retry:
            features = _hints(request) | _settings(request)
            return self._without_one(features, request) or _smaller(request)
        return None

    def succeeded(self, request: Request, fixes: Sequence[Fix]) -> Changes:
        """Take in a success. Gives what it shows to be true of the model."""
        for name in _hints(request) | _settings(request):
            self._suspects.discard(name)
            if name != "schema":  # the next one is another
                self.worked[name] = max(_amount(name, request), self.worked.get(name, 0))
        if not fixes or not (last := fixes[-1]).blames:
            return {}
        confirmed = last.holds_for == "model" and last.blames in self._suspects
        self._suspects.add(last.blames)
        return last.changes if confirmed else {}

    def _without_one(self, features: dict[str, Changes], request: Request) -> Fix | None:
        untried = [name for name in features if _amount(name, request) > self.worked.get(name, 0)]
        for name in untried:
            if name in self._suspects:
                return Fix(features[name], "model", blames=name)
        return Fix(features[untried[0]], "call", blames=untried[0]) if untried else None


def _amount(feature: str, request: Request) -> int:
    return {"n": request.n, "logprobs": request.logprobs}.get(feature, 1)


def _hints(request: Request) -> dict[str, Changes]:
    """The features in use that only save time or tokens, and the change that takes each out."""
    features: dict[str, Changes] = {}
    if request.stop:
        features["stop"] = {"stop": False}
    if request.schema:
        features["schema"] = {"json_schema": False}
    if request.prefill:
        features["prefill"] = {"prefill": False}
    if request.shared is not None:
        features["cache marks"] = {"cache_from": None}
    if request.n > 1:
        features["n"] = {"n": 1}
    return features


def _settings(request: Request) -> dict[str, Changes]:
    """The same for those that change the reply, the dearest last."""
    features: dict[str, Changes] = {}
    if request.logprobs:
        features["logprobs"] = {"logprobs": 0}
    if request.body:
        features["thinking_off"] = {"thinking_off": {}}
    for name in _SAMPLING:
        if getattr(request, name) is not None:
            features[name] = {"sampling": {*_SAMPLING} - {name}}
    return features


def _smaller(request: Request) -> Fix | None:
    """A size may be refused for this prompt alone, so neither is held against the model."""
    if request.max_tokens > _PLAIN_REPLY:
        note = f"the server refused a request until its length limit was {_PLAIN_REPLY} tokens"
        return Fix({"max_reply_tokens": _PLAIN_REPLY}, "call", note)
    return shrink_to(_PLAIN_SIDE) if longest_side(request) > _PLAIN_SIDE else None
