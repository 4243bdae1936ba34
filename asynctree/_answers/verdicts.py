"""Read a Yes or No, from the first token's probabilities or from the words."""

import math
import re
from collections.abc import Sequence

MIN_MASS = 0.1
"""If Yes and No together are less likely than this, the first token is not a verdict."""

_NUMBER = r"(\d{1,3}(?:\.\d+)?)(?!\d)(?: ?%|/100)?"
_OPENING = re.compile(r"(?i)\W*(yes|no(?! [a-z]))\b")  # "No errors" is not a No
_LATER = re.compile(r"\b(?i:(yes|no))\b(?! [a-z]|-[a-z])")
_NAMED = re.compile(
    r"(?i)\b(?:confidence|certainty)(?:\D{1,12}\d\d? ?(?:[-–]|to) ?100)?"  # it may quote the scale
    rf"(?:[\W_]{{1,6}}[a-z]+){{0,4}}?[^\w.]{{1,6}}{_NUMBER}"
    rf"|{_NUMBER} (?:percent )?(?:confiden|certain|sure)"
)
_ALONE = re.compile(rf"(?m)(?:^|[.!] )[^\w\n]{{0,6}}{_NUMBER}(?! ?\w|[.,]\d)")


def from_logprobs(first_token: Sequence[tuple[str, float | None]]) -> tuple[float, float] | None:
    """The probabilities of Yes and of No, each summed over its spellings."""
    mass: dict[str, float] = {}
    listed = []
    for token, logprob in first_token:
        if logprob is None or math.isnan(logprob):
            return None
        word = token.strip(" \t\n▁Ġ_*\"'.,").lower()
        listed.append(math.exp(min(logprob, 0)))
        mass[word] = mass.get(word, 0) + listed[-1]
    if mass.get("yes", 0) + mass.get("no", 0) < MIN_MASS:
        return None
    # A word that is not listed is no likelier than the least that is, or than all the rest.
    unlisted = max(min(*listed, 1 - sum(listed)), 0)
    return min(mass.get("yes", unlisted), 1), min(mass.get("no", unlisted), 1)


def from_words(reply: str) -> tuple[float, float] | None:
    """The same from a reply such as "Yes, 80". A bare word counts as certain."""
    later = list(_LATER.finditer(reply))
    word = _OPENING.match(reply) or (later[-1] if later else None)
    if not word:
        return None
    sure = max(_confidence(reply, word.end()), 0.5)
    return (sure, 1 - sure) if word[1].lower() == "yes" else (1 - sure, sure)


def opens_with_verdict(reply: str) -> bool:
    return bool(_OPENING.match(reply))


def _confidence(reply: str, after: int) -> float:
    """A number that is called one, or else that stands alone. Others are values from the image."""
    if named := _NAMED.search(reply):
        return min(_share(named[1] or named[2]), 1)
    alone = [_share(text) for text in _ALONE.findall(reply[after:])]
    return next((share for share in alone if 0.5 <= share <= 1), 1)


def _share(number: str) -> float:
    return float(number) if float(number) <= 1 else float(number) / 100
