"""Read one question's answers, given its choices and its type."""

import enum
import re
import string
from collections.abc import Sequence
from typing import Any, Literal, get_args, get_origin

from ..errors import ConfigError
from .equality import TRUTH, canonical, quantity
from .extraction import MAX_LENGTH, UNDETERMINED, extract, opening_claim, tidy, without_thinking

_KINDS = {float: "a number", int: "a whole number", bool: "Yes or No"}


class Reader:
    """Reads one question's answers, given its choices and the type that its answer must have."""

    def __init__(self, choices: Sequence[str] | None = None, answer_type: Any = None) -> None:
        self.type = answer_type or str
        self._values = _allowed_values(self.type)
        if isinstance(choices, str) or len(choices or self._values) > 26:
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
            bare = without_thinking(reply)
            answer = (
                self._choice(bare)
                or self._choice(answer or "")
                or self._named(answer or "")
                or self._named(opening_claim(bare))
            )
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
        amount = quantity(answer.casefold())
        if amount is None or re.search(r"[\d\\√π^]|^(?:[kmb]|bn|pi)$", amount[1]):
            return None  # a range, an expression, or a suffix that may be a scale or a unit
        fits = self.type is float or amount[0].denominator == 1
        return self.type(amount[0]) if fits else None

    def key(self, answer: str) -> str:
        """What equal answers to this question share."""
        if self.choices:
            return answer
        return str(self.value(answer)) if self.kind else canonical(answer)

    def _choice(self, answer: str) -> str | None:
        """The option that is spelled out in full, or given by its letter."""
        if len(answer) > MAX_LENGTH:
            return None
        if answer in self.choices:
            return answer
        for choice in () if re.fullmatch(r"\([A-Z]\)", answer) else self.choices:
            if answer and canonical(tidy(choice)) == canonical(tidy(answer)):
                return choice
        if len(bare := [c for c in self.choices if _lacks_only_unit(answer, c)]) == 1:
            return bare[0]
        letter = re.fullmatch(
            r"(?i:option |choice )?(?:\(([A-Za-z])\).*|([A-Za-z])[.)]?|([A-Z])(?:[.:),]| [-(]).*)",
            tidy(answer),
        )
        index = ord(letter[letter.lastindex or 0].upper()) - ord("A") if letter else -1
        return self.choices[index] if 0 <= index < len(self.choices) else None

    def _named(self, answer: str) -> str | None:
        """The only option that a longer answer mentions."""
        if answer == UNDETERMINED:
            return answer
        if letters := set(re.findall(r"\([A-Z]\)", answer)):
            return self._choice(letters.pop()) if len(letters) == 1 else None
        named = {
            choice
            for choice in self.choices
            if re.search(rf"(?i)(?<![\w.-]){re.escape(choice)}(?!\w|\.\d)", answer)
            and (len(choice) > 1 or choice.isdigit())
        }
        negated = re.search(r"(?i)\bnot\b|n['’]t\b", answer)
        return named.pop() if len(named) == 1 and not negated else None


def _lacks_only_unit(answer: str, choice: str) -> bool:
    ours, theirs = quantity(answer.casefold()), quantity(tidy(choice).casefold())
    return bool(
        ours and theirs and ours == (theirs[0], "") and theirs[1].isalpha() and theirs[1] != "π"
    )


def _allowed_values(answer_type: Any) -> dict[str, Any]:
    if get_origin(answer_type) is Literal:
        return {str(value): value for value in get_args(answer_type)}
    if isinstance(answer_type, enum.EnumType):
        members: list[enum.Enum] = list(answer_type)
        return {m.value if isinstance(m.value, str) else m.name: m for m in members}
    return {}
