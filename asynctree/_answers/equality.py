"""Tell which answers are the same. These forms group votes, and are never returned."""

import re
import unicodedata
from functools import lru_cache

from .markup import unpunctuated
from .numbers import number, plain_maths, quantity

TRUTH = {"yes": True, "true": True, "no": False, "false": False}

_CURRENCIES = {"$": "dollars", "€": "euros", "£": "pounds", "¥": "yen"}
_DETAILED = re.compile(
    r"[a-z]+=(?P<named>-?\d[\d./]*)"
    r"|(?P<counted>-?[\d/]+) (?!(?:[bm]n|pi)$)[a-z]{2,}"  # one word: not `2y`, nor `5 or more`
    r"|(?P<glossed>[^()]+)(?:(?<!\d)\([^()]+\)|\([\d.]+%\))"  # after a digit, only a percentage
)


@lru_cache(maxsize=1024)
def canonical(answer: str) -> str:
    """A form that equal answers share: `1,200` and `1200.0` do, 2018 and 2019 do not."""
    text = re.sub("[⁻⁰¹²³⁴-⁹]+", r"^\g<0>", unpunctuated(answer))
    text = re.sub("[¼-¾⅐-⅞]", r" \g<0>", text)  # or 3¼ would become 31/4
    text = unicodedata.normalize("NFKC", text).replace("⁄", "/")
    text = plain_maths(text).casefold().removeprefix("the ").removesuffix(".")
    if text in TRUTH:
        return "yes" if TRUTH[text] else "no"
    if amount := quantity(text):
        text = f"{amount[0]} {amount[1]}".strip()
    return re.sub(r" ?([-,;:/=+*×^()\[\]]) ?", r"\1", text)


def with_currency(key: str, answer: str) -> str:
    """A bare number's key with its answer's currency sign as a unit, so `$5` is not `€5`."""
    unit = _CURRENCIES.get(unpunctuated(answer).lstrip("-")[:1])
    return f"{key} {unit}" if unit and number(key) is not None else key


def stem(key: str) -> str | None:
    """A canonical answer without its `x=`, its unit or its note in brackets, if it has one."""
    found = _DETAILED.fullmatch(key)
    return found and canonical(found["named"] or found["counted"] or found["glossed"])
