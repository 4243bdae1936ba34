"""Find the answer in a reply."""

import re
from functools import lru_cache

from .equality import NUMBER

UNDETERMINED = "Cannot be determined"

MAX_LENGTH = 300
_THINKING = re.compile(r"(?s)^.*(?:</think(?:ing)?>|◁/think▷)|(?:<think(?:ing)?>|◁think▷).*")
_MARKER = re.compile(
    r"(?i)\b(?:answer|correct (?:option|choice))(?: to (?:the|this|your)(?: \w+)? question)?"
    r"[*_ ]{0,4}"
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
    r"(?:determine|tell|answered)|\b(?:not enough|insufficient) (?:information|data)|^unanswerable$"
)
# "No." in "No. 10", "U.S." and "Jan." do not end a sentence.
_SENTENCE_END = re.compile(
    r"(?<!\b[A-Z])(?<!\bSt)(?<!\bDr)(?<!\bMr)(?<!\bMt)(?<!\bvs)[.!]\s+(?=[A-Z*])"
    r"|(?<=^[A-Z])\.\s+(?=(?:This|The|It|Because)\b)"
)
_REASON = re.compile(r"(?i),? (?:because|since|as shown|as seen|based on)\b|, (?:as|which)\b")
_PLAN = re.compile(r"(?i)\W*(?:let|first|to|we|I|step|if|suppose|consider|check|look|start|\d\.)\b")
_ASSIGNMENTS = re.compile(r"=[^=]*(?:[,;]| and )[^=]*=")  # N=5, N=10 is a list, not a sum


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
        lines = reply[marker.end() :][: 10 * MAX_LENGTH].splitlines()
        line = next(filter(None, (tidy(line) for line in lines)), "")
        if line and not re.match(r"(?i:(?:in)?correct|wrong|consistent|based)\b|not\b", line):
            found.append((marker.start(), _first_clause(line)))
    if (start := reply.rfind("\\boxed{")) >= 0:
        last = max(found, default=(0, ""))
        # A box that holds or follows the phrase's answer is the more exact of the two.
        if last[0] <= start:
            found.append((start + 1, tidy(_braced(reply[start + 7 :]))))
    return max(found, default=(0, ""))[1] or None


@lru_cache(maxsize=256)  # samples repeat
def extract(reply: str) -> str | None:
    """The answer in a reply as clean text, or None if there is none."""
    reply = _SIGN_OFF.sub("", without_thinking(reply))
    answer = stated_answer(reply)
    if answer is None and not is_refusal(reply):
        answer = _unmarked_answer(reply)
    if not answer or len(answer) > MAX_LENGTH:
        return None
    if _UNDETERMINED.search(answer):
        return UNDETERMINED
    return answer if any(char.isalnum() or ord(char) > 127 for char in answer) else None


def opening_claim(reply: str) -> str:
    """The first sentence of a reply that may give its answer first and its reasons after."""
    if stated_answer(reply) or is_refusal(reply) or _PLAN.match(reply):
        return ""
    return _SENTENCE_END.split(reply[:MAX_LENGTH])[0]


def _unmarked_answer(reply: str) -> str | None:
    """The answer in a reply that marks none: the reply itself, or how its last sentence ends."""
    lines = [line for line in reply.splitlines() if tidy(line[:MAX_LENGTH])]
    if not lines or len(lines[-1]) > 10 * MAX_LENGTH or lines[-1].rstrip().endswith("?"):
        return None
    if verdict := re.match(r"(?i)(yes|no)(?:[,!]|\.(?! ?\d)|$)", tidy(lines[0][:MAX_LENGTH])):
        return verdict[1]
    sentences = _SENTENCE_END.split(lines[-1])
    last = sentences[-1]
    if _MARKER.search(last):
        return None  # it announces an answer and gives none
    if _UNDETERMINED.search(last):
        return UNDETERMINED
    if len(bold := re.findall(r"\*\*([^*]*[^*:])\*\*(?!:)", last)) == 1:
        return tidy(bold[0])
    ending = re.match(r"(?:.*\d.*= ?|.* (?:is|are|was|were|equals):? )(.+)", _REASON.split(last)[0])
    is_claim = len(last.split()) > 4 or "=" in last or re.search(r" is \$?[-\d]", last)
    concludes = is_claim and not _ASSIGNMENTS.search(last)
    if ending and concludes and len(ending[1].split()) <= 5:
        return tidy(ending[1])
    alone = len(lines) == 1 and len(sentences) == 1
    if alone or len(last.split()) <= 3:
        return tidy(last)
    opening = re.search(r" (?:is|are) \*\*([^*]+)\*\*", lines[0][:MAX_LENGTH])
    return opening and tidy(opening[1])


def _first_clause(line: str) -> str:
    clause = _REASON.split(_SENTENCE_END.split(line)[0])[0]
    verdict = re.match(r"(?i)(yes|no), ", clause)
    return verdict[1] if verdict else tidy(clause)


def _braced(text: str) -> str:
    """What stands before the brace that closes an open one."""
    depth = 1
    for index, char in enumerate(text[: 10 * MAX_LENGTH]):
        depth += (char == "{") - (char == "}")
        if depth == 0:
            return text[:index]
    return ""


def tidy(text: str) -> str:
    """Strip Markdown, LaTeX wrappers, quotes, hedges and the closing full stop."""
    text = re.sub(r"\\(?:text|textbf|mathrm|mathbf|boxed)\{([^{}]*)\}", r"\1", text)
    text = re.sub(r"\\[dt]?frac\{(\d+)\}\{(\d+)\}", r"\1/\2", text)
    text = re.sub(r"\^\{?\\circ\}?", "°", text).replace("\\%", "%").replace("−", "-")
    text = re.sub(r"</?answer>|<\|(?:begin|end)_of_box\|>|\\[()\[\]!]|`|\$\$", "", text)
    text = re.sub(r"(?<![\w)])\*\*|\*\*(?![\w(])", "", text)  # but 2**3 is a power
    text = re.sub(r"(?<!\\)\$([^$]*[^$\s\\])\$(?!\d)", r"\1", text).replace("\\$", "$")
    text = text.replace("{,}", ",").strip().lstrip(":>#*_\"'“‘ ").rstrip("*_\"'”’.,;:!。 ")
    text = re.sub(r"(?i)^(?:approximately|about|roughly|around|≈|~) ?(?=[-$\d])", "", text)
    if re.fullmatch(rf"[$€£¥]?{NUMBER}(?:%| [a-z ]+)?", text):
        return text.replace(",", "")
    return f"{text}." if re.search(r"\b[A-Z]\.[A-Z]$", text) else text  # U.S.
