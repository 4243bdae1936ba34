"""Parse a number whole. Anything that is left over means that the text is not one."""

import re
from fractions import Fraction

from .markup import plain_latex

_DECIMAL = r"(?:[1-9]\d{0,2}(?:,\d{3}){1,9}|0|[1-9]\d{0,39})(?:\.\d{1,40})?|\.\d{1,40}"
_AMOUNT = re.compile(
    r"(?P<sign>[-+]?)[$€£¥]? ?(?P<inner_sign>-?)"
    r"(?:(?:(?P<whole>\d{1,9}) )?(?P<fraction>\d{1,9}/[1-9]\d{0,8})"
    rf"|(?P<decimal>(?:{_DECIMAL})(?:e[-+]?\d{{1,2}})?))"
    r"(?![\d.,/]) ?(?P<rest>.*)"
)
_FRACTION = re.compile(r"\\[dt]?frac ?(?:\{([^{}]*)\}|(\d))(?:\{([^{}]*)\}|(\d))")
_SYMBOLS = {"−": "-", "\\sqrt": "√", "\\pi": "π", "\\times": "×", "^\\circ": "°", "^{\\circ}": "°"}
# These only change how text is set: brackets that grow, and braces around a single term.
_LAYOUT = re.compile(r"\\(?:left|right)(?![a-z])|(?<=[√^])\{(-?\d+|\w)\}")
_SILENT_UNITS = {"", "%", "percent", "per cent", "°", "degrees", "dollars"}
_SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_SPELLED = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
_ONE_SEPARATOR = re.compile(r"(?<![\d.,])[1-9]\d{0,2}([.,])\d{3}(?![\d.,]?\d)")


def plain_maths(text: str) -> str:
    """One notation for LaTeX and Unicode: `\\frac{\\pi}{2}` and `π/2` come out alike."""
    text = plain_latex(text)
    for notation, symbol in _SYMBOLS.items():
        text = text.replace(notation, symbol)
    return _FRACTION.sub(_slashed, _LAYOUT.sub(r"\1", text)).strip()


def quantity(text: str) -> tuple[Fraction, str] | None:
    """A number and all that follows it. A scale word multiplies; %, $ and ° add nothing."""
    text = plain_maths(text).lower().removesuffix(".")
    if text in _SPELLED:
        return Fraction(_SPELLED.index(text)), ""
    if not (found := _AMOUNT.fullmatch(text)):
        return None
    digits = found["fraction"] or found["decimal"].replace(",", "")
    value = Fraction(digits) + int(found["whole"] or 0)
    if (found["sign"] + found["inner_sign"]).count("-") == 1:
        value = -value
    scale, _, unit = found["rest"].partition(" ")
    if scale in _SCALES:
        value *= _SCALES[scale]
    else:
        unit = found["rest"]
    return value, "" if unit in _SILENT_UNITS else unit


def number(text: str) -> Fraction | None:
    """The value of text that is a number and nothing else."""
    value, unit = quantity(text) or (None, "")
    return None if unit else value


def lone_separator(text: str) -> str | None:
    """The mark in `2,750` or `2.750`, which some languages read as a thousand times more."""
    found = _ONE_SEPARATOR.search(plain_latex(text))
    return found and found[1]


def _slashed(fraction: re.Match[str]) -> str:
    top, bottom = fraction[1] or fraction[2] or "", fraction[3] or fraction[4] or ""
    if not top.removeprefix("-").replace("√", "").isalnum():
        top = f"({top})"
    if len(term := bottom.removeprefix("√")) > 1 and not term.isdigit():
        bottom = f"({bottom})"  # 1/2x would be half of x
    return f" {top}/{bottom}"  # the space keeps 3\frac{1}{4} from becoming 31/4
