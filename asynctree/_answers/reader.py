"""Read one question's answers, given its choices and its type."""

import enum
from collections.abc import Sequence
from typing import Any, Literal, get_args, get_origin

from ..errors import ConfigError
from ..prompts import Form
from .choices import MAX_CHOICES, Choices
from .equality import TRUTH, canonical
from .markup import MAX_LENGTH
from .numbers import lone_separator, number
from .schemas import closed
from .statement import Statement, has_content, is_refusal, statement

_KINDS = {
    float: "a number, in plain digits",
    int: "a whole number, in plain digits",
    bool: "Yes or No",
}
# A whole number is not demanded of a restatement: the model would round to obey.
_JSON_TYPES = {float: "number", int: "number", bool: "boolean"}


class Reader:
    """Reads one question's answers.

    Args:
        choices: The options, if the answer must be one of them.
        answer_type: `str`, `float`, `int`, `bool`, an enum or a `Literal`.
    """

    is_long = False
    """Whether an answer has many parts, so that two are seldom equal: a record, or free text."""
    form: Form = "short"
    """How prompts ask for it."""
    opening = ""
    """The start of a record, which is written for a model that does not reason."""

    def __init__(self, choices: Sequence[str] | None = None, answer_type: Any = None) -> None:
        self.type = answer_type or str
        self._values = _allowed_values(self.type)
        ordered = isinstance(choices, Sequence | None) and not isinstance(choices, str)
        if not ordered or len(choices or self._values) > MAX_CHOICES:
            raise ConfigError(f"`choices` must be a list of at most {MAX_CHOICES} options.")
        self.choices = [str(choice) for choice in choices or self._values]
        self.options = Choices(self.choices)
        self.kind = _KINDS.get(self.type)

    def read(self, reply: str) -> str | None:
        """The answer of a plain reply, or None if the reply is unclear or does not fit.

        Args:
            reply: All that the model wrote.
        """
        return reply if reply in self.choices else self._fit(statement(reply), restated=False)

    def reread(self, reply: str, restatement: str) -> str | None:
        """The answer of an unclear reply, or None if it still has none.

        Args:
            reply: What `read` could not take.
            restatement: How its author restated it.
        """
        found = statement(restatement)
        is_text = self.type is str and not self.choices
        in_own_words = found.delimited or found.answer.casefold() in reply.casefold()
        if restatement == reply or (is_text and not in_own_words):
            found = statement(reply)  # the restatement settled nothing
            if found.contested:
                return None
        answer = self._fit(found, restated=True)
        if answer and self.choices:
            return None if self.options.is_unfounded(answer, reply) else answer
        is_number = self.type in (int, float)
        return None if answer and is_number and has_new_digits([answer], reply) else answer

    def worth_restating(self, reply: str) -> bool:
        """Whether a reply that could not be read may hold an answer.

        Args:
            reply: What `read` could not take.
        """
        return any(map(str.isalnum, reply)) and not is_refusal(reply)

    def objection(self, reply: str) -> str | None:
        """Why a reply does not fit, where that would not be plain from quoting it.

        Args:
            reply: What `read` could not take.
        """
        return None

    def fits(self, answer: str) -> bool:
        """Whether an answer is of the wanted type.

        Args:
            answer: As written, less markup.
        """
        return self.value(answer) is not None

    def value(self, answer: str) -> Any:
        """The answer as the wanted type, or None if it does not fit.

        Args:
            answer: What `read` or `reread` gave.
        """
        if self._values:
            return self._values.get(answer)
        if self.type is bool:
            return TRUTH.get(canonical(answer))
        if self.type is str:
            return answer
        amount = number(answer)
        fits = amount is not None and (self.type is float or amount.denominator == 1)
        return self.type(amount) if fits else None

    def key(self, answer: str) -> str:
        """What equal answers to this question share.

        Args:
            answer: What `read` or `reread` gave.
        """
        if self.choices:
            return answer
        return str(self.value(answer)) if self.kind else canonical(answer)

    def schema(self) -> dict[str, Any] | None:
        """The JSON Schema of a restatement. It allows any text and null, so it forces no guess."""
        kinds: list[dict[str, Any]] = [{"type": "string"}, {"type": "null"}]
        if self.choices:
            kinds.insert(0, {"type": "string", "enum": list(dict.fromkeys(self.choices))})
        elif self.type in _JSON_TYPES:
            kinds.insert(0, {"type": _JSON_TYPES[self.type]})
        return closed({"answer": {"anyOf": kinds}})

    def _fit(self, found: Statement, *, restated: bool) -> str | None:
        if not (0 < len(found.text) <= MAX_LENGTH or found.text in self.choices):
            return None
        if found.contested and (found.delimited or not restated):
            return None
        answer = self.options.pick(found.text) if self.choices else self._take(found, restated)
        return answer if answer and self.fits(answer) else None

    def _take(self, found: Statement, restated: bool) -> str | None:
        if not found.is_plain(restated=restated) or self._is_doubtful(found.answer, restated):
            return None
        return found.answer if found.delimited or has_content(found.answer) else None

    def _is_doubtful(self, answer: str, restated: bool) -> bool:
        """A point is the decimal mark that prompts ask for, but a whole number has none."""
        separator = lone_separator(answer)
        if self.type is int:
            return separator == "." or (separator == "," and not restated)
        return self.type is float and separator == ","


def is_plain_type(answer_type: Any) -> bool:
    """Whether `Reader` itself takes it."""
    return answer_type in (None, str, *_KINDS) or bool(_allowed_values(answer_type))


def has_new_digits(numbers: Sequence[str], reply: str) -> bool:
    """A restatement may move the point or add zeros. Other digits are the model's invention."""
    said, *restated = ("".join(filter(str.isdecimal, text)) for text in (reply, *numbers))
    return said.isascii() and bool(said) and any(one.strip("0") not in said for one in restated)


def _allowed_values(answer_type: Any) -> dict[str, Any]:
    if get_origin(answer_type) is Literal:
        return {str(value): value for value in get_args(answer_type)}
    if isinstance(answer_type, enum.EnumType):
        members: list[enum.Enum] = list(answer_type)
        return {m.value if isinstance(m.value, str) else m.name: m for m in members}
    return {}
