"""Read a Yes or No, from the first token's probabilities or from the words."""

import math
import re
from collections.abc import Sequence

MIN_MASS = 0.1
"""If Yes and No together are less likely than this, the first token is not a verdict."""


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
    match = re.match(r"(?i)\W*(yes|no)\b", reply)
    if not match:
        matches = list(re.finditer(r"\b(Yes|No|YES|NO)\b(?! [a-z])", reply))
        if not matches:
            return None
        match = matches[-1]
    stated = re.match(
        r"(?i)[\W_]*(?:confidence[\W_]*)?(\d{1,3}(?:\.\d+)?)(?:%|/100)?[^\w\n]*(?:confiden|\n|$)",
        reply[match.end() :],
    )
    sure = float(stated[1]) if stated else 100
    sure = min(max(sure if sure <= 1 else sure / 100, 0.5), 1)
    return (sure, 1 - sure) if match[1].lower() == "yes" else (1 - sure, sure)
