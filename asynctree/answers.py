"""Find the answer in a reply, and tell which answers are the same."""

import enum
import re
import string
import unicodedata
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from typing import Any, Literal, get_args, get_origin

from .errors import ConfigError

UNDETERMINED = "Cannot be determined"

_MAX_LENGTH = 300
_THINKING = re.compile(r"(?s)^.*(?:</think(?:ing)?>|◁/think▷)|(?:<think(?:ing)?>|◁think▷).*")
_MARKER = re.compile(
    r"(?i)\banswer(?: to (?:the|this|your)(?: \w+)? question)?[*_ ]{0,4}"
    r"(?:(?:is|would be|should be|will be)\b[*_ ]{0,4}[:：]?|[:：=])"
    r"|<answer>|#+ (?:final )?answer\b|答案(?:选项)?(?:[是为][:：]?|[:：])"
)
_SIGN_OFF = re.compile(r"(?im)^(?:I hope|Let me know|Is there anything else)\b.*\Z|</s>\Z")
_REFUSAL = re.compile(
    r"(?i)\bI(?:['’]m| am)? (?:can['’]?t|cannot|can not|won['’]t|unable to|not able to|don['’]t) "
    r"(?:help|assist|comply|provide|view|see|access|process|analy[sz]e|do that|answer|fulfil)"
    r"|^(?:I['’]m|I am) sorry|^sorry\b|^as an AI\b"
)
_UNDETERMINED = re.compile(
    r"(?i)\b(?:can['’]?t|cannot|can not|unable to|impossible to|not possible to) (?:be )?"
    r"(?:determine|tell)|\b(?:not enough|insufficient) (?:information|data)|^unanswerable$"
)
# "No." in "No. 10", "U.S." and "Jan." do not end a sentence.
_SENTENCE_END = re.compile(
    r"(?<!\b[A-Z])(?<!\bSt)(?<!\bDr)(?<!\bMr)(?<!\bMt)(?<!\bvs)[.!]\s+(?=[A-Z*])"
    r"|(?<=^[A-Z])\.\s+(?=(?:This|The|It|Because)\b)"
)
_REASON = re.compile(r"(?i),? (?:because|since|as shown|as seen|based on)\b|, (?:as|which)\b")
_PLAN = re.compile(r"(?i)\W*(?:let|first|to|we|I|step|if|suppose|consider|check|look|start|\d\.)\b")
_ASSIGNMENTS = re.compile(r"=[^=]*(?:[,;]| and )[^=]*=")  # N=5, N=10 is a list, not a sum
_NUMBER = r"[-+]?(?:(?:\d{1,3}(?:,\d{3})+|\d{1,40})(?:\.\d{1,40})?|\.\d{1,40})"
_QUANTITY = re.compile(
    rf"(-?)[$€£¥]? ?(-?\d{{1,9}}/[1-9]\d{{0,8}}|{_NUMBER}(?:e[-+]?\d{{1,2}})?)(.*)"
)
_SILENT_UNITS = {"%", "percent", "per cent", "°", "degrees", "dollars"}
_SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_SMALL_NUMBERS = "zero one two three four five six seven eight nine ten".split()  # noqa: SIM905
_TRUTH = {"yes": True, "true": True, "no": False, "false": False}
_KINDS = {float: "a number", int: "a whole number", bool: "Yes or No"}


def without_thinking(reply: str) -> str:
    """Drop a thinking block, also when the template opened it or the reply never closed it."""
    return _THINKING.sub("", reply).strip()


def is_refusal(reply: str) -> bool:
    opening = reply[:200]
    return bool(_REFUSAL.search(opening)) and not _UNDETERMINED.search(opening)


def stated_answer(reply: str) -> str | None:
    """The last answer that the reply marks as one, with a phrase or a box."""
    found = []
    for marker in list(_MARKER.finditer(reply))[-5:]:
        lines = reply[marker.end() :][: 10 * _MAX_LENGTH].splitlines()
        line = next(filter(None, (_tidy(line) for line in lines)), "")
        if line and not re.match(r"(?i:(?:in)?correct|wrong|consistent|based)\b|not\b", line):
            found.append((marker.start(), _first_clause(line)))
    if (start := reply.rfind("\\boxed{")) >= 0:
        last = max(found, default=(0, ""))
        # A box that holds or follows the phrase's answer is the more exact of the two.
        if last[0] <= start:
            found.append((start + 1, _tidy(_braced(reply[start + 7 :]))))
    return max(found, default=(0, ""))[1] or None


@lru_cache(maxsize=256)  # samples repeat
def extract(reply: str) -> str | None:
    """The answer in a reply as clean text, or None if there is none."""
    reply = _SIGN_OFF.sub("", without_thinking(reply))
    answer = stated_answer(reply)
    if answer is None and not is_refusal(reply):
        answer = _unmarked_answer(reply)
    if not answer or len(answer) > _MAX_LENGTH:
        return None
    if _UNDETERMINED.search(answer):
        return UNDETERMINED
    return answer if any(char.isalnum() or ord(char) > 127 for char in answer) else None


@lru_cache(maxsize=1024)
def canonical(answer: str) -> str:
    """A form that equal answers share: `1,200` and `1200.0` do, 2018 and 2019 do not."""
    text = " ".join(unicodedata.normalize("NFKC", answer).casefold().split()).removeprefix("the ")
    if text in _TRUTH:
        return "yes" if _TRUTH[text] else "no"
    if quantity := _quantity(text):
        return f"{quantity[0]} {quantity[1]}".strip()
    return re.sub(r" ?([,;:/=+*^()\[\]]) ?", r"\1", text)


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
            answer = self._choice(bare) or self._choice(answer or "") or self._named(answer or "")
            if answer is None and not (
                stated_answer(bare) or is_refusal(bare) or _PLAN.match(bare)
            ):
                answer = self._named(_SENTENCE_END.split(bare[:_MAX_LENGTH])[0])  # answer first
        if answer is None or self.value(answer) is None:
            return None
        return answer

    def value(self, answer: str) -> Any:
        """The answer as the wanted type, or None if it does not fit."""
        if self._values:
            return self._values.get(answer)
        if self.type is bool:
            return _TRUTH.get(canonical(answer))
        if self.type is str:
            return answer
        quantity = _quantity(answer.casefold())
        if quantity is None or re.search(r"[\d\\√π^]|^(?:[kmb]|bn|pi)$", quantity[1]):
            return None  # a range, an expression, or a suffix that may be a scale or a unit
        fits = self.type is float or quantity[0].denominator == 1
        return self.type(quantity[0]) if fits else None

    def key(self, answer: str) -> str:
        """What equal answers to this question share."""
        if self.choices:
            return answer
        return str(self.value(answer)) if self.kind else canonical(answer)

    def _choice(self, answer: str) -> str | None:
        """The option that is spelled out in full, or given by its letter."""
        if len(answer) > _MAX_LENGTH:
            return None
        if answer in self.choices:
            return answer
        for choice in () if re.fullmatch(r"\([A-Z]\)", answer) else self.choices:
            if answer and canonical(_tidy(choice)) == canonical(_tidy(answer)):
                return choice
        letter = re.fullmatch(
            r"(?i:option |choice )?(?:\(([A-Za-z])\).*|([A-Za-z])[.)]?|([A-Z])(?:[.:),]| [-(]).*)",
            _tidy(answer),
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


def _allowed_values(answer_type: Any) -> dict[str, Any]:
    if get_origin(answer_type) is Literal:
        return {str(value): value for value in get_args(answer_type)}
    if isinstance(answer_type, enum.EnumType):
        members: list[enum.Enum] = list(answer_type)
        return {m.value if isinstance(m.value, str) else m.name: m for m in members}
    return {}


def _unmarked_answer(reply: str) -> str | None:
    """The answer in a reply that marks none: the reply itself, or how its last sentence ends."""
    lines = [line for line in reply.splitlines() if _tidy(line[:_MAX_LENGTH])]
    if not lines or len(lines[-1]) > 10 * _MAX_LENGTH or lines[-1].rstrip().endswith("?"):
        return None
    if verdict := re.match(r"(?i)(yes|no)(?:[,!]|\.(?! ?\d)|$)", _tidy(lines[0][:_MAX_LENGTH])):
        return verdict[1]
    sentences = _SENTENCE_END.split(lines[-1])
    last = sentences[-1]
    if _MARKER.search(last):
        return None  # it announces an answer and gives none
    if _UNDETERMINED.search(last):
        return UNDETERMINED
    if len(bold := re.findall(r"\*\*([^*]*[^*:])\*\*(?!:)", last)) == 1:
        return _tidy(bold[0])
    ending = re.match(r"(?:.* (?:is|are|was|were|equals):? |.*\d.*= ?)(.+)", _REASON.split(last)[0])
    concludes = (len(last.split()) > 4 or "=" in last) and not _ASSIGNMENTS.search(last)
    if ending and concludes and len(ending[1].split()) <= 5:
        return _tidy(ending[1])
    alone = len(lines) == 1 and len(sentences) == 1
    if alone or len(last.split()) <= 3:
        return _tidy(last)
    opening = re.search(r" (?:is|are) \*\*([^*]+)\*\*", lines[0][:_MAX_LENGTH])
    return opening and _tidy(opening[1])


def _first_clause(line: str) -> str:
    clause = _REASON.split(_SENTENCE_END.split(line)[0])[0]
    verdict = re.match(r"(?i)(yes|no), ", clause)
    return verdict[1] if verdict else _tidy(clause)


def _braced(text: str) -> str:
    """What stands before the brace that closes an open one."""
    depth = 1
    for index, char in enumerate(text[: 10 * _MAX_LENGTH]):
        depth += (char == "{") - (char == "}")
        if depth == 0:
            return text[:index]
    return ""


def _tidy(text: str) -> str:
    """Strip Markdown, LaTeX wrappers, quotes, hedges and the closing full stop."""
    text = re.sub(r"\\(?:text|textbf|mathrm|mathbf|boxed)\{([^{}]*)\}", r"\1", text)
    text = re.sub(r"\\[dt]?frac\{(\d+)\}\{(\d+)\}", r"\1/\2", text)
    text = re.sub(r"\^\{?\\circ\}?", "°", text).replace("\\%", "%").replace("−", "-")
    text = re.sub(r"</?answer>|<\|(?:begin|end)_of_box\|>|\\[()\[\]!]|`|\$\$", "", text)
    text = re.sub(r"(?<![\w)])\*\*|\*\*(?![\w(])", "", text)  # but 2**3 is a power
    text = re.sub(r"(?<!\\)\$([^$]*[^$\s\\])\$(?!\d)", r"\1", text).replace("\\$", "$")
    text = text.replace("{,}", ",").strip().lstrip(":>#*_\"'“‘ ").rstrip("*_\"'”’.,;:!。 ")
    text = re.sub(r"(?i)^(?:approximately|about|roughly|around|≈|~) ?(?=[-$\d])", "", text)
    if re.fullmatch(rf"[$€£¥]?{_NUMBER}(?:%| [a-z ]+)?", text):
        return text.replace(",", "")
    return f"{text}." if re.search(r"\b[A-Z]\.[A-Z]$", text) else text  # U.S.


def _quantity(text: str) -> tuple[Fraction, str] | None:
    """A number and its unit. A scale word multiplies; %, $ and ° say nothing new."""
    if text in _SMALL_NUMBERS:
        return Fraction(_SMALL_NUMBERS.index(text)), ""
    match = _QUANTITY.fullmatch(text)
    if not match or re.match(r"[\d.,]", match[3]) or re.match(r"0\d", match[2]):
        return None
    number = Fraction(match[2].replace(",", "")) * (-1 if match[1] else 1)
    scale, _, rest = (unit := match[3].strip()).partition(" ")
    if scale in _SCALES:
        number, unit = number * _SCALES[scale], rest
    return number, "" if unit in _SILENT_UNITS else unit
