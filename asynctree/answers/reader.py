"""Read one question's answers, given its choices and its type."""

import enum
import re
import string
from collections.abc import Sequence
from typing import Any, Literal, get_args, get_origin

from ..errors import ConfigError
from .equality import TRUTH, bare_number, canonical, quantity
from .extraction import (
    MAX_LENGTH,
    UNDETERMINED,
    extract,
    opening_claim,
    stated_answer,
    tidy,
    without_thinking,
)

_KINDS = {float: "a number", int: "a whole number", bool: "Yes or No"}
_LETTER = re.compile(
    r"(?i:option |choice )?(?:\(([A-Za-z])\).*|([A-Za-z])[.)]?|([A-Z])(?:[.:),]| [-–—(]).*)"
)


class Reader:
    """Reads one question's answers, given its choices and the type that its answer must have."""

    def __init__(self, choices: Sequence[str] | None = None, answer_type: Any = None) -> None:
        self.type = answer_type or str
        self._values = _allowed_values(self.type)
        ordered = isinstance(choices, Sequence | None) and not isinstance(choices, str)
        if not ordered or len(choices or self._values) > 26:
            raise ConfigError("`choices` must be a list of at most 26 options.")
        self.choices = [str(choice) for choice in choices or self._values]
        self.kind = _KINDS.get(self.type)
        if not (self._values or self.kind or self.type is str):
            raise ConfigError("`answer_type` must be str, float, int, bool, an enum or a Literal.")

    def lettered(self) -> str:
        pairs = zip(string.ascii_uppercase, self.choices, strict=False)
        return "\n".join(f"({letter}) {choice}" for letter, choice in pairs)

    def read(self, reply: str) -> str | None:
        """The reply's answer, or None if it has none that fits."""
        answer = extract(reply)
        if self.choices:
            answer = self._pick(without_thinking(reply), answer or "")
        if answer is None or self.value(answer) is None:
            return None
        return answer

    def value(self, answer: str) -> Any:
        """The answer as the wanted type, or None if it does not fit."""
        if self._values:
            return self._values.get(answer)
        if self.type is bool:
            return TRUTH.get(canonical(answer))
        if self.type is str:
            return answer
        amount = quantity(re.sub(r"^[a-z]+ ?= ?", "", answer.casefold()))
        if amount is None or re.search(r"[\d\\√π^²³]|^(?:[kmb]|bn|pi)$", amount[1]):
            return None  # a range, an expression, or a suffix that may be a scale or a unit
        fits = self.type is float or amount[0].denominator == 1
        return self.type(amount[0]) if fits else None

    def key(self, answer: str) -> str:
        """What equal answers to this question share."""
        if self.choices:
            return answer
        return str(self.value(answer)) if self.kind else canonical(answer)

    def _pick(self, reply: str, answer: str) -> str | None:
        if reply in self.choices:
            return reply
        # An option can itself look like a sentence with an answer in it.
        whole = None if stated_answer(reply) or len(reply) > MAX_LENGTH else self._choice(reply)
        opening = opening_claim(reply)
        return whole or self._choice(answer) or self._named(answer) or self._named(opening)

    def _choice(self, answer: str) -> str | None:
        """The option that is spelled out in full, or given by its letter."""
        if answer in self.choices:
            return answer
        key = canonical(tidy(answer))
        keys = {choice: canonical(tidy(choice)) for choice in self.choices}
        equal = [choice for choice in keys if key == keys[choice]]
        equal = equal or [choice for choice in keys if key == bare_number(keys[choice])]
        if key and len(set(equal)) == 1 and not re.fullmatch(r"\([A-Z]\)", answer):
            return equal[0]
        letter = _LETTER.fullmatch(tidy(answer))
        if not letter or len(set(re.findall(r"\([A-Z]\)", answer))) > 1:
            return None
        index = ord(letter[letter.lastindex or 0].upper()) - ord("A")
        return self.choices[index] if index < len(self.choices) else None

    def _named(self, answer: str) -> str | None:
        """The only option that a longer answer mentions."""
        if answer == UNDETERMINED:
            return answer
        if re.search(r"(?i)\bnot\b|n['’]t\b", answer):
            return None
        if letters := set(re.findall(r"(?:\(|\b[Oo]ption )([A-Z])(?:\)|(?= is correct))", answer)):
            return self._choice(f"({letters.pop()})") if len(letters) == 1 else None
        is_formula = re.search(r"\d ?[-+*/^√π\\]|[√/]\W?\d", answer)  # 6√2 does not mention 6
        named = [
            choice
            for choice in self.choices
            if re.search(rf"(?i)(?<![\w.-]){re.escape(choice)}(?!\w|[.,]\d)", answer)
            and (len(choice) > 1 or choice.isdigit())
            and not (is_formula and quantity(choice))
        ]
        longest = max(named, key=len, default="")
        return longest if named and all(one in longest for one in named) else None


def _allowed_values(answer_type: Any) -> dict[str, Any]:
    if get_origin(answer_type) is Literal:
        return {str(value): value for value in get_args(answer_type)}
    if isinstance(answer_type, enum.EnumType):
        members: list[enum.Enum] = list(answer_type)
        return {m.value if isinstance(m.value, str) else m.name: m for m in members}
    return {}
