"""Write a chain as numbered sub-questions and answers, and read a model's next step."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from ..answers import canonical, is_refusal, stated_answer
from ..tree import Node

FINAL = "Now we can answer the question"

_FINAL = re.compile(r"(?i)now,? we can answer the (?:\w+ )?question")
_QUESTION_LABEL = re.compile(
    r"(?i)[*#_]{0,6} ?(?<![a-z])sub[- ]?question ?(\d*)[*_]{0,4}[:：.)][*_]*"
)
_ANSWER_LABEL = re.compile(
    r"(?im)(?:^|(?<=[?.] )|(?<=？))[*#_ -]{0,6}(?:sub[- ]?)?answer ?\d*[*_]{0,4}[:：][*_]*"
)
_STEP_LABEL = re.compile(r"(?i)^[*#_ ]*step \d+[*_]*[:.][*_]*")
_ASKS = re.compile(
    r"(?i)(?:what|which|how|who|when|where|why|find|identify|determine|calculate|compute|read|"
    r"compare|count|list|locate|extract|add|subtract|multiply|divide|sum|estimate|check)\b"
)
_BARE_WORDS = 6
_FILLER = {"a", "an", "the", "s", "is", "are", "was", "were"}


@dataclass(frozen=True)
class Step:
    question: str
    """Empty for a remark that asks nothing."""
    answer: str
    """Empty if the model has yet to answer its sub-question."""
    final: bool = False

    @property
    def text(self) -> str:
        """As a node holds it: the sub-question on the first line."""
        return f"{self.question}\n{self.answer}" if self.question else " ".join(self.answer.split())


def question_label(number: int) -> str:
    return f"Sub-question {number}:"


def stop_strings(number: int) -> tuple[str, ...]:
    return f"Sub-question {number + 1}", f"Answer {number + 1}"


def is_pair(node: Node) -> bool:
    """Whether a node is a sub-question with its answer."""
    return node.kind == "step" and "\n" in node.text


def write(chain: Sequence[Node]) -> str:
    lines = []
    for number, node in enumerate(chain, 1):
        question, _, answer = node.text.partition("\n")
        if is_pair(node):
            lines += [f"{question_label(number)} {question}", f"Answer {number}: {answer}"]
        else:
            lines.append(f"Answer: {node.text}" if node.answer and not answer else node.text)
        if node.observation:
            lines.append(f"Result: {node.observation}")
    return "\n".join(lines)


@lru_cache(maxsize=1024)  # samples repeat
def read(reply: str, number: int, original: str) -> Step | None:
    """Step `number` in a reply, however little of the format the model kept."""
    body = _STEP_LABEL.sub("", _own_part(reply, number)).strip()
    question, *answers = _split(body)
    if not re.search(r"\w", body) or (is_refusal(body) and not answers[0]):
        return None
    asks_original = any(same_question(question, one) for one in (original, original.split("\n")[0]))
    if _is_question(question, answers[0]) and not (asks_original or _FINAL.search(question)):
        # Whatever follows "Now we can answer" belongs to the next step.
        return Step(" ".join(question.split()), _FINAL.split(answers[0])[0].strip())
    answer = "\nAnswer: ".join(answers)
    if phrase := _FINAL.search(body):
        rest = body[phrase.end() :].lstrip(":.,! \n")
        answer = answer or (body if stated_answer(body) else "" if "?" in rest else rest)
    elif not (asks_original or answer):
        if not stated_answer(body) and len(body.split()) > _BARE_WORDS:
            return Step("", body)
        answer = body
    return Step(f"{FINAL}.", answer, final=True)


def same_question(one: str, other: str) -> bool:
    return bool(one) and _words(one) == _words(other)


@lru_cache(maxsize=1024)
def same_step(text: str) -> str:
    """What equal steps share."""
    question, _, answer = text.partition("\n")
    return f"{_words(question)}\n{canonical(answer.rstrip('. '))}" if answer else canonical(text)


def _own_part(reply: str, number: int) -> str:
    """Without stop strings a model may repeat earlier steps, or write later ones."""
    before, *labelled = _QUESTION_LABEL.split(reply)
    parts = [pair for pair in zip(labelled[::2], labelled[1::2], strict=True) if pair[1].strip()]
    own = (text for label, text in parts if label == str(number))
    return next(own, parts[0][1] if parts else before)


def _split(body: str) -> list[str]:
    """The sub-question, and then at least one answer, which may be empty."""
    parts = _ANSWER_LABEL.split(body)
    if len(parts) == 1:
        parts = re.split(r"(?<=[?？])", body, maxsplit=1)
    if len(parts) == 1:
        parts = list(body.partition("\n")[::2]) if _ASKS.match(body) else [body, ""]
    return [part.strip() for part in parts]


def _is_question(question: str, answer: str) -> bool:
    """A small model fills the place of the sub-question with dots, a sum or its answer."""
    if re.search("[?？]", question) or (_ASKS.match(question) and not stated_answer(question)):
        return True
    worded = re.search(r"[^\W\d]{2}", question)
    return bool(answer and worded) and _words(question) != _words(answer)


@lru_cache(maxsize=1024)
def _words(text: str) -> str:
    words = re.findall(r"[\w%]+|[-+*/<>=|√^′]|'(?!\w)", text.lower())
    return " ".join(word for word in words if word not in _FILLER)
