"""A provider that follows a script."""

import inspect
import itertools
import math
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace
from typing import TypeAlias

from .._provider import Completion, Profile, Reply, Request

Line: TypeAlias = str | float | Completion | Exception
Script: TypeAlias = Callable[[Request], Line | Awaitable[Line]]

_MIN_PROBABILITY = 1e-9


class FakeProvider:
    """A provider that gives scripted replies. Pass it as `model=`.

    Args:
        replies: One reply, a list that repeats, or a function of the request, sync or async. A
            reply is text, a `Completion`, or an exception to raise.
        verdicts: The same for requests for a Yes or No, where a number is the probability of Yes.
        name: The model's name in results and recordings.
        profile: The abilities that it claims. By default those of `Profile()`.

    Attributes:
        requests: Every request that it was sent, in order.
    """

    def __init__(
        self,
        replies: Line | Iterable[Line] | Script,
        *,
        verdicts: Line | Iterable[Line] | Script = 0.9,
        name: str = "fake",
        profile: Profile | None = None,
    ) -> None:
        self.name = name
        self.profile = profile or Profile()
        self.requests: list[Request] = []
        self._replies = _as_script(replies)
        self._verdicts = _as_script(verdicts)

    async def complete(self, request: Request) -> Reply:
        """Keep `request`, and give the next scripted reply for each of its `n` samples."""
        self.requests.append(request)
        is_verdict = request.logprobs > 1 or "Reply Yes or No." in request.messages[-1].text
        script = self._verdicts if is_verdict else self._replies
        completions = []
        for index in range(request.n):
            line = script(replace(request, n=1, seed=(request.seed or 0) + index))
            if inspect.isawaitable(line):
                line = await line
            completions.append(_complete(line))
        return Reply(completions)


def _as_script(script: Line | Iterable[Line] | Script) -> Script:
    if callable(script):
        return script
    if isinstance(script, str) or not isinstance(script, Iterable):
        return lambda _: script
    if not script:
        raise ValueError("A FakeProvider's list of replies is empty.")
    lines = itertools.cycle(script)
    return lambda _: next(lines)


def _complete(line: Line) -> Completion:
    if isinstance(line, Exception):
        raise line
    if isinstance(line, Completion):
        return line
    if isinstance(line, str):
        return Completion(line)
    odds = {"Yes": line, "No": 1 - line}
    word = max(odds, key=odds.__getitem__)
    first_token = [(token, math.log(max(p, _MIN_PROBABILITY))) for token, p in odds.items()]
    return Completion(f"{word} {100 * odds[word]:.0f}", first_token=first_token)
