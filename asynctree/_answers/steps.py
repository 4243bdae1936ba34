"""Write a chain as numbered sub-questions and answers, and read a model's next step."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from .._tree import Node
from .equality import canonical
from .markup import without_stray_bold
from .statement import is_refusal, is_value, states_answer

FINAL = "Now we can answer the question"

_FINAL = re.compile(r"(?i)now,? we can answer the (?:\w+ )?question[*_]*[:.,!]?[*_]*")
_LABEL = re.compile(
    r"(?im)^[*#_> -]{0,6}(?:\d\. \*{0,2})?(sub[- ]?question|step|(?:sub[- ]?)?answer) ?(\d{0,3})"
    r"(?:[*_]{0,4}[:：]|(?<=\d)(?:[.)](?!\d)|[*_ ]{0,4}$))[*_]*"
)
_QUESTION_END = re.compile(r"(?<=[?？])")
_FILLER = {"a", "an", "the", "s", "is", "are", "was", "were"}


@dataclass(frozen=True)
class Step:
    question: str  # empty for a remark that asks nothing
    answer: str  # empty if the model has yet to answer its sub-question
    final: bool = False

    @property
    def text(self) -> str:
        """As a node holds it: the sub-question on the first line."""
        return f"{self.question}\n{self.answer}" if self.question else " ".join(self.answer.split())


@dataclass(frozen=True)
class _Section:
    """A label at the start of a line, and the text up to the next."""

    asks: bool
    number: str
    text: str


def final_step(answer: str) -> Step:
    """The step that ends a chain. The closing marker is no part of its answer."""
    return Step(f"{FINAL}.", _FINAL.sub("", answer).strip(), final=True)


def sub_answer(reply: str) -> str:
    """The reply to one sub-question, without its label or any steps after it."""
    _, *sections = _own_sections(f"{question_label(0)} ?\nAnswer:\n{reply}", 0)
    return next((one.text for one in sections if one.text), "")


def question_label(number: int) -> str:
    return f"Sub-question {number}:"


def stop_strings(number: int) -> tuple[str, ...]:
    following = number + 1
    return f"\nSub-question {following}", f"\n**Sub-question {following}", f"\nAnswer {following}"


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
def read(reply: str, number: int) -> Step | None:
    """Step `number` in a reply. Only the closing marker or a bare value makes it final."""
    head, *sections = _own_sections(reply, number)
    question = without_stray_bold(head.text.replace("?**", "?"))  # it may be set in bold
    answer = "\nAnswer: ".join(one.text for one in sections)
    if not any(map(str.isalnum, question + answer)) or (is_refusal(question) and not answer):
        return None
    if not answer and len(parts := _QUESTION_END.split(question, maxsplit=1)) > 1:
        question, answer = parts[0], _LABEL.sub("", parts[1].strip(), 1).strip()
    if marker := _FINAL.search(question):
        rest = question[marker.end() :]
        return final_step(answer or (rest if states_answer(rest.strip()) else ""))
    labelled = head.asks or any(one.number for one in sections)
    if _is_bare(question, answer, labelled):
        return final_step(answer or question)
    answer = _FINAL.split(answer)[0].strip()  # what follows the marker belongs to the next step
    if not answer and not _awaits_answer(question, head.asks):
        return Step("", question) if question else None
    return Step(" ".join(question.split()), answer)


def same_question(one: str, other: str) -> bool:
    return bool(one) and _words(one) == _words(other)


@lru_cache(maxsize=1024)
def same_step(text: str) -> str:
    """What equal steps share."""
    question, _, answer = text.partition("\n")
    return f"{_words(question)}\n{canonical(answer)}" if answer else canonical(text)


def _own_sections(reply: str, number: int) -> list[_Section]:
    """A sub-question and its answers. A model may repeat earlier steps, or write later ones."""
    before, *parts = _LABEL.split(reply)
    steps = [[_Section(False, "", before.strip())]]
    for label, digits, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        section = _Section("answer" not in label.lower(), digits, without_stray_bold(text.strip()))
        if section.asks:
            steps.append([])
        steps[-1].append(section)
    labelled = [step for step in steps[1:] if any(one.text for one in step)]
    own = (step for step in labelled if step[0].number == str(number))
    return next(own, labelled[0] if labelled else steps[0])


def _is_bare(question: str, answer: str, labelled: bool) -> bool:
    """Whether the model left the format, and simply answered."""
    if labelled:  # a small model goes on from its prefilled label with a number
        return not answer and is_value(question) and not any(map(str.isalpha, question))
    if question.endswith(("?", "？")):
        return False
    return bool(answer) or states_answer(question)


def _awaits_answer(text: str, labelled: bool) -> bool:
    """A question, or a labelled task such as "Read the first bar". A finding holds a number."""
    return text.endswith(("?", "？")) or (labelled and not any(map(str.isdigit, text)))


@lru_cache(maxsize=1024)
def _words(text: str) -> str:
    words = re.findall(r"[\w%]+|[-+*/<>=|√^′]|'(?!\w)", text.lower())
    return " ".join(word for word in words if word not in _FILLER)
