"""Rank pages by the words that they share with a question: BM25, over words and pairs of them."""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

_UNSPACED = r"\u0e00-\u0eff\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"  # Thai, Khmer, Chinese...
_WORD = rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+"  # slow to compile, so that waits for its first use
_SILENT = re.compile("[\u0300-\u036f\u00ad\u0002\ufffe]")  # accents, and pdfium's line-end hyphens
_LISTED_PAGE = re.compile(r"(?m)[^\W\d]  (?:\d{4}  )?(\d{1,3}) $")
_ENDING = re.compile(r"(?<=[a-z]{4})(?:ies|ing|ed|es|s|e|y)$|(?<=[a-z]{3})s$")
_COMMON = re.compile(
    "a|about|an|and|are|as|at|be|by|did|do|does|during|for|from|had|has|have|how|in|is|it|its|many|"
    "much|of|on|or|s|than|that|the|there|this|to|was|were|what|when|where|which|who|with"
)
_MOST_WORDS = 64
_PAIR_WEIGHT = 0.5
_TITLE_WEIGHT = 2
_CONTENTS_WEIGHT = 0.2
_LEAST_CONTENTS = 5
_K1, _B = 0.6, 0.75  # a low k1, since a title names its subject once and prose many times


class Match(NamedTuple):
    """How well a page's words fit a question."""

    score: float
    terms: dict[str, float]
    """What each term that it holds is worth."""


def searchable(text: str) -> str:
    """Its lines' telling words, without case, accents or endings, and with a space on each side."""
    plain = _SILENT.sub("", unicodedata.normalize("NFKD", text).casefold())
    return "\n".join("".join(map(_stem, re.findall(_WORD, line))) for line in plain.splitlines())


def terms(question: str) -> dict[str, float]:
    """What to look for in searchable text, and the weight of each."""
    words = [f" {word} " for word in searchable(question).split()[:_MOST_WORDS]]
    return dict.fromkeys(words, 1.0) | {a + b: _PAIR_WEIGHT for a, b in pairwise(words)}


def pages_named(question: str) -> list[int]:
    return [int(number) for number in re.findall(r"(?i)\b(?:page|slide) (\d{1,4})\b", question)]


def matches(wanted: Mapping[str, float], texts: Sequence[str]) -> list[Match]:
    """One for each searchable text."""
    worth = {}
    for term, weight in wanted.items():
        holders = sum(term in text for text in texts)
        worth[term] = weight * math.log(1 + (len(texts) - holders + 0.5) / (holders + 0.5))
    usual = sum(map(len, texts)) / len(texts) or 1
    return [_match(worth, text, len(text) / usual) for text in texts]


def _match(worth: Mapping[str, float], text: str, length: float) -> Match:
    held = {term: worth[term] for term in worth if term in text}
    damping, counts = _K1 * (1 - _B + _B * length), {term: text.count(term) for term in held}
    score = sum(held[term] * n * (_K1 + 1) / (n + damping) for term, n in counts.items())
    title = max((_as_title(held, line) for line in text.splitlines() if line), default=0)
    score += _TITLE_WEIGHT * title
    return Match(score * _CONTENTS_WEIGHT if held and _is_contents(text) else score, held)


def _is_contents(text: str) -> bool:
    """A table of contents has every title and no answer. Its lines end in rising numbers."""
    pages = [int(number) for number in _LISTED_PAGE.findall(text)]
    rising = sum(one <= other for one, other in pairwise(pages))
    return rising >= max(_LEAST_CONTENTS, 0.9 * (len(pages) - 1))


def _as_title(worth: Mapping[str, float], line: str) -> float:
    """A line that is about little else heads a chart or a table. Prose only mentions one."""
    held = [term for term in worth if term in line]
    share = sum("  " not in term for term in held) / (len(line.split()) + 1)
    return share * sum(worth[term] for term in held)


@lru_cache(2**14)
def _stem(word: str) -> str:
    return "" if _COMMON.fullmatch(word) else f" {_ENDING.sub('', word)} "
