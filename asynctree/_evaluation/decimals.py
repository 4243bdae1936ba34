"""Numbers as other countries write them: `1.234,50`, `1 200` or `3,5 €`."""

import re
from collections.abc import Iterable

_AMOUNT = re.compile(
    r"(?P<before>[-−+]?(?:[$€£¥] ?)?[-−]?)(?P<digits>\d[\d.,'’\s]{0,60}\d)(?P<after>\D*)"
)
_BY_DECIMAL_MARK = {
    ".": re.compile(r"(?P<whole>[1-9]\d{0,2}(?:[,'’\s]\d{3})+|\d+)(?:\.(?P<part>\d+))?"),
    ",": re.compile(r"(?P<whole>[1-9]\d{0,2}(?:[.'’\s]\d{3})+|\d+)(?:,(?P<part>\d+))?"),
}


def readings(text: str) -> dict[str, str]:
    """The text in plain digits, for each decimal mark under which it is a number."""
    plain = {}
    if amount := _AMOUNT.fullmatch(text.strip()):
        for mark, form in _BY_DECIMAL_MARK.items():
            if found := form.fullmatch(amount["digits"]):
                digits = re.sub(r"\D", "", found["whole"])
                part = f".{found['part']}" if found["part"] else ""
                plain[mark] = amount["before"] + digits + part + amount["after"]
    return plain


def unambiguous(text: str) -> str:
    """The text in plain digits if it has only one reading, and otherwise as it is."""
    plain = set(readings(text).values())
    return plain.pop() if len(plain) == 1 else text


def shown_mark(texts: Iterable[str]) -> str | None:
    """The decimal mark that these texts use, if some show it and none disagrees."""
    marks = {mark for text in texts if len(found := readings(text)) == 1 for mark in found}
    return marks.pop() if len(marks) == 1 else None
