"""Tell which answers are the same."""

import re
import unicodedata
from fractions import Fraction
from functools import lru_cache

NUMBER = r"[-+]?(?:(?:\d{1,3}(?:,\d{3})+|\d{1,40})(?:\.\d{1,40})?|\.\d{1,40})"
_QUANTITY = re.compile(
    rf"(-?)[$€£¥]? ?(-?\d{{1,9}}/[1-9]\d{{0,8}}|{NUMBER}(?:e[-+]?\d{{1,2}})?)(.*)"
)
_SILENT_UNITS = {"%", "percent", "per cent", "°", "degrees", "dollars"}
_SCALES = {
    "hundred": 100,
    "thousand": 10**3,
    "million": 10**6,
    "billion": 10**9,
    "trillion": 10**12,
}
_SMALL_NUMBERS = "zero one two three four five six seven eight nine ten".split()  # noqa: SIM905
TRUTH = {"yes": True, "true": True, "no": False, "false": False}


@lru_cache(maxsize=1024)
def canonical(answer: str) -> str:
    """A form that equal answers share: `1,200` and `1200.0` do, 2018 and 2019 do not."""
    answer = re.sub("[⁰¹²³⁴-⁹]+", r"^\g<0>", answer).replace("\\sqrt", "√").replace("\\pi", "π")
    text = " ".join(unicodedata.normalize("NFKC", answer).casefold().split()).removeprefix("the ")
    text = re.sub(r"([√^])\{(\w+)\}", r"\1\2", text)
    if text in TRUTH:
        return "yes" if TRUTH[text] else "no"
    if amount := quantity(text):
        return f"{amount[0]} {amount[1]}".strip()
    return re.sub(r" ?([,;:/=+*^()\[\]]) ?", r"\1", text)


def bare_number(key: str) -> str | None:
    """The canonical number, if this canonical answer is one with only a unit or an `x=`."""
    if named := re.fullmatch(rf"[a-z]+=({NUMBER})", key):
        return canonical(named[1])
    match = re.fullmatch(r"(-?[\d/]+) (?!(?:[kmb]|bn|pi|x)$)[a-z ]+", key)
    return match and match[1]


def quantity(text: str) -> tuple[Fraction, str] | None:
    """A number and its unit. A scale word multiplies; %, $ and ° say nothing new."""
    if text in _SMALL_NUMBERS:
        return Fraction(_SMALL_NUMBERS.index(text)), ""
    match = _QUANTITY.fullmatch(text)
    if not match or re.match(r"[\d.,]", match[3]) or re.match(r"0\d", match[2]):
        return None
    number = Fraction(match[2].replace(",", "")) * (-1 if match[1] else 1)
    scale, _, rest = (unit := match[3].strip()).partition(" ")
    if factor := _SCALES.get(scale.removesuffix("s")):
        number, unit = number * factor, rest
    return number, "" if unit in _SILENT_UNITS else unit
