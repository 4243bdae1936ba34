"""Comparisons that several benchmarks share. None of them runs a model's text as code."""

import re
from decimal import Decimal
from typing import Any

from .._answers import canonical
from .items import Item

_DIGITS = r"(?:\d{1,40}(?:\.\d{1,40})?|\.\d{1,40})"
NUMBER = f"-?{_DIGITS}"

_UNIT = r"(?! ?pi\b)[^\d\\√π^]*(?:(?<=[a-z])\^[23])?"
_WITH_UNIT = re.compile(rf"(-?)(?:[A-Z]{{0,3}}[$€£¥] ?)?({_DIGITS}){_UNIT}")
_MAX_LATEX = 120
_LATEX_SECONDS = 2


def without_unit(answer: str) -> str:
    """`$1,200`, `1200%` and `1200 million` become `1200`. Anything else is left alone."""
    found = _WITH_UNIT.fullmatch(re.sub(r"(?<=\d),(?=\d{3}\b)", "", answer.strip()))
    return found[1] + found[2] if found else answer


def bare(text: str) -> str:
    """Without the markup and closing marks that reading a reply removes. A label may have them."""
    return re.sub(r"\\[()]|\*\*", "", text).strip().lstrip("# ").rstrip("*_.,! ")


def right_side(answer: str) -> str:
    """`x = 5` becomes `5`."""
    return re.split(r"=|≈|\\approx", answer)[-1].strip()


def number(answer: str) -> Decimal | None:
    text = without_unit(answer)
    return Decimal(text) if re.fullmatch(NUMBER, text) else None


def same_answer(item: Item, answer: str) -> bool:
    """Equal as the vote sees it, or as a bare number if only one of the two has a unit."""
    gold = item.gold or ""
    if item.choices:
        return answer == gold
    if canonical(bare(answer)) == canonical(bare(gold)):
        return True
    # `canonical` writes a quantity as its value, scale words applied, and then its unit.
    values = {canonical(text).partition(" ")[0] for text in (answer, gold)}
    quantities = number(answer) is not None and number(gold) is not None
    unitless = any(re.fullmatch(NUMBER, text) for text in (answer, gold))
    return quantities and unitless and len(values) == 1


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
