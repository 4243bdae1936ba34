"""Read the arithmetic that a model was asked to write."""

import re

_SUM = re.compile(r"[\d\s.()+*/×÷−-]+")
_OPERATION = re.compile(r"[\d)]\s*[-+*/×÷−]\s*[-\d(.]")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_SIZE = re.compile(
    r"(?i)\b(?:differ|gap\b|apart\b|how (?:much|many) (?:\w+ ){0,3}(?:\w+er|more|less)\b)"
)
_CHANGE = re.compile(r"(?i)\b(?:chang|grow|net\b|minus\b)")


def leading_expression(reply: str) -> str | None:
    """The arithmetic that a reply consists of, up to any `=`. A bare number is none."""
    text = _THOUSANDS.sub("", reply.partition("=")[0]).replace("%", "").replace("$", "")
    text = text.strip().removesuffix(".")
    if not (_SUM.fullmatch(text) and _OPERATION.search(text)):
        return None
    return text + ")" * (text.count("(") - text.count(")"))


def wants_size(question: str) -> bool:
    """Whether a question asks how far apart two values are. A change keeps its sign."""
    return bool(_SIZE.search(question)) and not _CHANGE.search(question)
