"""Find where a reply states its answer, and tell whether that statement is plain."""

import json
import re
from dataclasses import dataclass
from itertools import pairwise

from . import markup
from .markup import MAX_LENGTH, unpunctuated, unwrapped

_OPENING_TAG = r"<answer>|<\|begin_of_box\|>"
_CLOSING_TAG = r"</answer>|<\|end_of_box\|>"
_TAGGED = re.compile(rf"(?is)(?:{_OPENING_TAG})((?:(?!{_OPENING_TAG}).)*?)(?:{_CLOSING_TAG})")
_ECHO = "<answer> and </answer>"  # the prompt's own words, which a model may quote
_BOX = "\\boxed{"
_MAX_BOXES = 20
# It must open a clause: "if the answer is" and "to find the answer:" announce nothing.
_PHRASE = re.compile(
    r"(?i)(?:^|[,.:;!?]\s|\b(?:so|thus|hence|therefore|and)\s)[\s*_#-]{0,8}"
    r"(?:(?:the|my) )?(?:(?:final|correct) )?answer[*_ ]{0,3}(?:is\b(?:[*_ ]{0,3}[:：])?|[:：])"
    r"(?:[*_]{1,2}(?=\s|$))?|<answer>"
)
_WORD = re.compile(r"[\u2e80-\u9fff\uac00-\ud7ff]|[^\W\d_]{2}[^\s\u2e80-\u9fff]*")
# The model speaks of itself, labels something, asks, or goes on to another line.
_TALK = re.compile(r"(?:^|\s)(?:I(?:['’]\w+)?|[Ww]e|[Ll]et(?:['’]s)?) [a-z]|:\s|[：\n]|[?？:]$")
# A value with a remark after it, or a sum that is worked out.
_WORKING = re.compile(
    r"(?i)(?:[^a-z]*\d%?|yes|no)(?:[,.;!]| [-–—]) [^\W\d]|[^a-zα-ω=\d]*\d[^a-zα-ω=]*="
)
_REFUSAL = re.compile(
    r"(?i)\bI(?:['’]m| am)? (?:can['’]?t|cannot|won['’]t|unable to|not able to|don['’]t) "
    r"(?:help|assist|comply|view|access|identify|have access|see (?:an|any|the) image)"
)
_MAX_REFUSAL = 300
_MAX_RESTATED_WORDS = 16
# An unescaped \frac, \times or \beta is valid JSON, for a control character.
_LATEX_IN_JSON = str.maketrans({"\f": "\\f", "\t": "\\t", "\b": "\\b", "\r": "\\r"})


@dataclass(frozen=True)
class Statement:
    """The part of a reply that stands for its answer."""

    text: str
    marked: bool = True  # the reply says that this is its answer; if not, this is the whole reply
    delimited: bool = False  # the reply marks where it ends too
    contested: bool = False  # other text in the reply may change it

    @property
    def answer(self) -> str:
        """As written, less markup."""
        return self.text if self.delimited else unpunctuated(self.text)

    def is_plain(self, *, restated: bool) -> bool:
        """Whether it can be taken as it is. A restatement is meant to be nothing but the answer."""
        if self.delimited:
            return True
        if restated:
            short = len(_WORD.findall(self.answer)) <= _MAX_RESTATED_WORDS
            return short and not _TALK.search(self.answer)
        return is_value(self.answer if self.marked else self.text)


def statement(reply: str) -> Statement:
    """The answer in tags, JSON or a box, else after the last "The answer is", else the reply."""
    reply = markup.without_thinking(reply).removesuffix("</s>").replace(_ECHO, "")
    if found := _in_tags(reply) or _in_json(reply):
        return found
    boxed, after = _boxed(reply)
    return _announced(after) or boxed or Statement(reply, marked=False)


def is_value(text: str) -> bool:
    """Whether text is too short to be a sentence, in any language. This never shortens it."""
    if len(text) > MAX_LENGTH or _TALK.search(text) or _WORKING.match(text):
        return False
    words = len(_WORD.findall(text))
    sentence_like = text.endswith((".", "。", "!")) or any(char.isdigit() for char in text)
    return words <= (2 if sentence_like else 3)


def states_answer(reply: str) -> bool:
    """Whether a reply gives an answer, clearly or not, as against a step or a plan."""
    found = statement(reply)
    return found.marked or is_value(found.text)


def may_be_plan(reply: str) -> bool:
    """Whether a reply is a bare sentence with no number, such as "Cropping now."."""
    found = statement(reply)
    is_sentence = found.text.endswith(".") and " " in found.text
    return is_sentence and not found.marked and not any(map(str.isdigit, found.text))


def is_refusal(reply: str) -> bool:
    """Whether the model declined, so that there is nothing to restate."""
    return len(reply) <= _MAX_REFUSAL and bool(_REFUSAL.search(reply))


def has_content(text: str) -> bool:
    """Whether text is more than ASCII punctuation."""
    return any(char.isalnum() or not char.isascii() for char in text)


def tagged(reply: str) -> list[str]:
    """What stands between each pair of answer tags."""
    return _TAGGED.findall(reply.replace(_ECHO, ""))


def _in_tags(reply: str) -> Statement | None:
    answers = [_as_written(text) for text in tagged(reply)]
    if not answers:
        return None
    given = [answer for answer in answers if answer] or [""]
    return Statement(given[-1], delimited=True, contested=len(set(given)) > 1)


def _in_json(reply: str) -> Statement | None:
    text = reply.removeprefix("```json").strip("`\n ")
    if not text.startswith("{"):
        return None
    try:
        answer = json.loads(text, parse_float=str, parse_int=str)["answer"]
    except (ValueError, KeyError, RecursionError):
        return None
    if isinstance(answer, bool):
        answer = "Yes" if answer else "No"
    if not isinstance(answer, str | None):
        return Statement(text, contested=True)
    answer = (answer or "").translate(_LATEX_IN_JSON)
    return Statement(_as_written(answer.encode(errors="replace").decode()), delimited=True)


def _boxed(reply: str) -> tuple[Statement | None, str]:
    """The boxes' contents, and the text after them. Boxes that stand side by side are a list."""
    spans: list[tuple[int, int]] = []
    position = 0
    while (start := reply.find(_BOX, position)) >= 0 and len(spans) < _MAX_BOXES:
        if (end := markup.closing_brace(reply, start + len(_BOX))) is None:
            break
        position = end + 1
        spans.append((start, position))
    if not spans:
        return None, reply
    contents = [reply[start + len(_BOX) : end - 1] for start, end in spans]
    answers = [markup.plain_latex(unwrapped(text)) for text in contents]
    gaps = [reply[end:start] for (_, end), (start, _) in pairwise(spans)]
    if all("," in gap and not any(map(str.isalnum, gap)) for gap in gaps):
        answers = [", ".join(answers)]
    # A box may hold only part of the answer, as in "\\boxed{2} million" and "-\\boxed{2}".
    rest_of_sentence = reply[position:].partition("\n")[0].partition(".")[0]
    partial = any(map(str.isalnum, rest_of_sentence)) or f"-{_BOX}" in reply
    contested = partial or len(set(answers)) > 1 or len(spans) == _MAX_BOXES
    return Statement(answers[-1], delimited=True, contested=contested), reply[position:]


def _announced(reply: str) -> Statement | None:
    """The rest of the line after the last announcement, or else the line below it."""
    lines = [line for line in reply.splitlines() if has_content(line)]
    for index in reversed(range(len(lines))):
        line = unwrapped(lines[index])
        if phrases := list(_PHRASE.finditer(line)):
            rest = line[phrases[-1].end() :]
            following = [one.strip() for one in (rest, *lines[index + 1 :]) if has_content(one)]
            return Statement(following[0] if following else "", contested=len(following) > 1)
    return None


def _as_written(text: str) -> str:
    """Less markup. Around real LaTeX, the dollars or brackets are part of what was written."""
    text = text.strip()
    inner = unwrapped(text)
    is_latex = _BOX not in text and any(mark in inner for mark in "\\^_")
    return text if is_latex and text.startswith(("$", "\\(")) else inner
