"""Comparisons that several benchmarks share. None of them runs a model's text as code."""

import re
from decimal import Decimal
from fractions import Fraction
from typing import Any

from .._answers import canonical
from .._answers.equality import with_currency
from .._answers.numbers import quantity
from .decimals import readings, unambiguous
from .items import Item

_DIGITS = r"(?:\d{1,40}(?:\.\d{1,40})?|\.\d{1,40})"
NUMBER = f"-?{_DIGITS}"

_UNIT = r"(?! ?pi\b)[^\d\\√π^]*(?:(?<=[a-z])\^[23])?"
_WITH_UNIT = re.compile(rf"(-?)(?:[A-Z]{{0,3}}[$€£¥] ?)?({_DIGITS}){_UNIT}")
_CURRENCY_LAST = re.compile(r"(-?)(\d.*?)\s?([$€£¥]|USD|EUR|GBP|JPY)")
_SIGNS = {"USD": "$", "EUR": "€", "GBP": "£", "JPY": "¥"}
_YEAR = re.compile(r"(?:19|20)\d\d")
_MAX_LATEX = 120
_LATEX_SECONDS = 2


def with_hyphen(text: str) -> str:
    """A typeset minus sign as the one on a keyboard."""
    return re.sub(r"−|^–(?=[$€£¥]?\d)", "-", text.strip())


def without_unit(answer: str) -> str:
    """`$1,200`, `1200%` and `1200 million` become `1200`. Anything else is left alone."""
    found = _WITH_UNIT.fullmatch(re.sub(r"(?<=\d),(?=\d{3}\b)", "", with_hyphen(answer)))
    return found[1] + found[2] if found else answer


def bare(text: str) -> str:
    """Without the markup and closing marks that reading a reply removes. A label may have them."""
    return re.sub(r"\\[()]|\*\*", "", with_hyphen(text)).strip().lstrip("# ").rstrip("*_.,! ")


def right_side(answer: str) -> str:
    """`x = 5` becomes `5`."""
    return re.split(r"=|≈|\\approx", answer)[-1].strip()


def number(answer: str) -> Decimal | None:
    text = without_unit(answer)
    return Decimal(text) if re.fullmatch(NUMBER, text) else None


def same_answer(item: Item, answer: str, tolerance: float = 0) -> bool:
    """Equal as the vote sees it, or as a bare number if only one of the two has a unit."""
    gold = item.gold or ""
    if item.choices:
        return answer == gold
    if same_text(answer, gold, tolerance):
        return True
    return "written" in item.details and same_text(answer, item.details["written"])


def same_text(answer: str, gold: str, tolerance: float = 0) -> bool:
    """A number may be off by the share `tolerance` of its label, unless that could be a year."""
    answer, gold = bare(answer), bare(gold)
    amounts = _amount(unambiguous(answer)), _amount(readings(gold).get(".", gold))
    if not (amounts[0] and amounts[1]):
        return canonical(answer) == canonical(gold)
    (ours, our_unit), (theirs, their_unit) = amounts[0], amounts[1]
    if our_unit and their_unit and our_unit != their_unit:
        return False
    slack = 0 if _YEAR.fullmatch(gold) else Fraction(str(tolerance)) * abs(theirs)
    return abs(ours - theirs) <= slack


def _amount(text: str) -> tuple[Fraction, str] | None:
    """A number with its scale word applied, and its unit or currency."""
    if found := _CURRENCY_LAST.fullmatch(text):
        text = found[1] + _SIGNS.get(found[3], found[3]) + found[2]
    key = canonical(text)
    if not (amount := quantity(text) or quantity(key)) or (amount[1] and number(text) is None):
        return None
    return amount[0], with_currency(key, text).partition(" ")[2]


def same_value(answer: str, gold: str) -> bool:
    """Whether two pieces of LaTeX are equal to two decimals."""
    from math_verify import verify

    parsed = _parse_latex(gold), _parse_latex(answer)
    return bool(verify(*parsed, float_rounding=2, timeout_seconds=_LATEX_SECONDS))


def latex_value(answer: str) -> float | None:
    if (plain := number(answer)) is not None:
        return float(plain)
    from math_verify.errors import TimeoutException
    from math_verify.utils import timeout

    try:
        return float(timeout(_LATEX_SECONDS)(float)(_parse_latex(answer)[0]))
    except (IndexError, TypeError, ValueError, OverflowError, TimeoutException):
        return None


def _parse_latex(text: str) -> list[Any]:
    from math_verify import LatexExtractionConfig, parse

    text = " ".join(text.split())
    if len(text) > _MAX_LATEX or not text.isprintable():  # math-verify may print it
        return []
    latex = re.sub(r"√ ?([\d.]+|\([^()]*\))", r"\\sqrt{\1}", text).replace("π", r"\pi ")
    # math-verify's other reader, for plain expressions, ends in Python's `eval`.
    parsed: list[Any] = parse(
        f"${latex.replace('$', '')}$",
        [LatexExtractionConfig()],
        fallback_mode="no_fallback",
        parsing_timeout=_LATEX_SECONDS,
    )
    return parsed
