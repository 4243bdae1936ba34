"""Find the answer in a reply."""

import re
from functools import lru_cache
from itertools import takewhile

from .equality import NUMBER

UNDETERMINED = "Cannot be determined"
MAX_LENGTH = 300

_THINKING = re.compile(r"(?s)^.*(?:</think(?:ing)?>|◁/think▷)|(?:<think(?:ing)?>|◁think▷).*")
_NAME = (
    r"(?:answer|correct (?:option|choice))(?: to (?:the|this|your)(?: \w+)? question)?[*_ ]{0,4}"
)
_FIRM = re.compile(
    rf"(?im)\b{_NAME}is\b[*_ ]{{0,4}}[:：]?"
    rf"|(?:^\W{{0,6}}|(?<=[.!?] )\W{{0,3}}|\b(?:final|correct|short|so|my),? ){_NAME}[:：=]"
    r"|<answer>|# (?:final )?answer\b|答案(?:选项)?(?:[是为][:：]?|[:：])"
)
_HEDGED = re.compile(rf"(?i)\b{_NAME}(?:(?:would|should|will|must) be\b:?|:(?=.{{1,25}}\Z))")
_ABOUT_AN_ANSWER = re.compile(r"(?i:(?:in)?correct|wrong|consistent|based)\b[ ,]|correct\b|not\b")
_SIGN_OFF = re.compile(
    r"(?i)\W{0,3}(?:(?:I )?hope|let me know|would you|is there anything|(?:source|note)\W{0,2}:)"
)
_REFUSAL = re.compile(
    r"(?i)\bI(?:['’]m| am)? (?:can['’]?t|cannot|can not|won['’]t|unable to|not able to|don['’]t) "
    r"(?:help|assist|comply|provide|view|access|process|analy[sz]e|do that|answer|fulfil|identify"
    r"|have access|(?:see|have) (?:an|any|the|your) (?:image|picture|chart|attach))"
    r"|^(?:I['’]m|I am) sorry|^sorry\b|^as an AI\b|^I apologi"
)
_UNDETERMINED = re.compile(
    r"(?i)\b(?:can['’]?t|cannot|can not|unable to|impossible to|not possible to) (?:be )?"
    r"(?:determine|tell|answered)|\b(?:not enough|insufficient) (?:information|data)|^unanswerable$"
)
# "U.S." and "St." do not end a sentence.
_SENTENCE_END = re.compile(
    r"(?<!\b[A-Z])(?<!\bSt)(?<!\bDr)(?<!\bMr)(?<!\bMt)(?<!\bvs)[.!]\s+(?=[A-Z*])"
    r"|(?<=^[A-Z])\.\s+(?=(?:This|The|It|Because)\b)"
)
_REASON = re.compile(
    r"(?i),? (?:because|since|as shown|as seen|based on)\b|, (?:as|which|with|at)\b| — "
)
_FENCE = re.compile(r"(?m)```[a-z]*$")
_PLAN = re.compile(r"(?i)\W*(?:let|first|to|we|I|step|if|suppose|consider|check|look|start|\d\.)\b")
_VERDICT = re.compile(r"(?i)(yes|no)(?:,(?! wait)|!| [-–—] |\.(?! ?\d| of )|$)")
_BOLD = re.compile(r"\*\*([^*]*[^*:])\*\*(?!:)")
_ITEM = re.compile(r"\s*(?:[-*•]|\d{1,2}\.) +(?=\S)")
_AMOUNT = rf"\$?{NUMBER}[%°]?(?: [a-z ]{{2,}})?"
_WORKED = re.compile(
    rf"(?:[^A-Za-z]*\d[^A-Za-z]*= ?|[^=]* (?:is|are|was) )({_AMOUNT})|({_AMOUNT}) \(.*\)"
)
_ASSIGNMENTS = re.compile(r"=[^=]*(?:[,;]| and )[^=]*=")  # N=5, N=10 is a list, not a sum


def without_thinking(reply: str) -> str:
    """Drop a thinking block, also when the template opened it or the reply never closed it."""
    return _THINKING.sub("", reply).strip()


def is_refusal(reply: str) -> bool:
    opening = reply[:200]
    return bool(_REFUSAL.search(opening)) and not _UNDETERMINED.search(opening)


@lru_cache(maxsize=256)  # samples repeat
def extract(reply: str) -> str | None:
    """The answer in a reply as clean text, or None if there is none."""
    reply = _FENCE.sub("", without_thinking(reply).removesuffix("</s>"))
    answer = stated_answer(reply)
    if answer is None and not is_refusal(reply):
        answer = _unmarked_answer(reply)
    if not answer or len(answer) > MAX_LENGTH:
        return None
    if _UNDETERMINED.search(answer):
        return UNDETERMINED
    return answer if any(char.isalnum() or ord(char) > 127 for char in answer) else None


def stated_answer(reply: str) -> str | None:
    """The last answer that the reply marks as one, with a phrase or a box."""
    start, answer = _last_marked(_FIRM, reply)
    if (box := reply.rfind("\\boxed{")) >= start:
        answer = tidy(_braced(reply[box + 7 :])) or answer
    return answer or _last_marked(_HEDGED, reply)[1]


def opening_claim(reply: str) -> str:
    """The first sentence of a reply that may give its answer first and its reasons after."""
    if stated_answer(reply) or is_refusal(reply) or _PLAN.match(reply):
        return ""
    return _SENTENCE_END.split(reply[:MAX_LENGTH])[0].partition("\n")[0]


def tidy(text: str) -> str:
    """Strip Markdown, LaTeX wrappers, quotes, hedges and the closing full stop."""
    text = re.sub(r"\\(?:text|textbf|mathrm|mathbf|boxed)\{([^{}]*)\}", r"\1", text)
    text = re.sub(r"\\[dt]?frac\{(\d+)\}\{(\d+)\}", r"\1/\2", text)
    text = re.sub(r"\^\{?\\circ\}?", "°", text).replace("\\%", "%").replace("−", "-")
    text = re.sub(r"</?answer>|<\|(?:begin|end)_of_box\|>|\\[()\[\]!]|`|\$\$|[✅✔✓️]", "", text)
    text = re.sub(r"(?<![\w)])\*\*|\*\*(?![\w(])", "", text)  # but 2**3 is a power
    text = re.sub(r"(?<!\\)\$([^$]*[^$\s\\])\$(?!\d)", r"\1", text).replace("\\$", "$")
    text = re.sub(r"\\[,; ] ?", " ", text).replace("{,}", ",").strip()
    text = re.sub(r"^> (?![\d$])", "", text).lstrip(":#*_\"'“‘ ").rstrip("*_\"'”’.,;:!。 ")
    text = re.sub(
        r"(?i)^(?:approximately|about|roughly|around|therefore,?|in|≈|~) ?(?=[-$\d])", "", text
    )
    if re.fullmatch(rf"[$€£¥]?{NUMBER}(?:%| [a-z ]+)?", text):
        return text.replace(",", "")
    return f"{text}." if re.search(r"\b[A-Z]\.[A-Z]$", text) else text  # U.S.


def _last_marked(marker: re.Pattern[str], reply: str) -> tuple[int, str | None]:
    for match in list(marker.finditer(reply))[:-6:-1]:
        same_line, *below = reply[match.end() :][: 10 * MAX_LENGTH].split("\n")
        lines = [line for line in below if tidy(line)] or [""]
        if not tidy(same_line) and _ITEM.match(lines[0]):
            items = takewhile(_ITEM.match, lines)
            return match.start(), ", ".join(tidy(_ITEM.sub("", item, 1)) for item in items)
        line = tidy(same_line) or tidy(lines[0])
        if line and not _ABOUT_AN_ANSWER.match(line):
            return match.start(), _core(_SENTENCE_END.split(line)[0])
    return 0, None


def _core(sentence: str) -> str:
    """A marked answer without its reasons, or the working around a number."""
    if verdict := _VERDICT.match(sentence):
        return verdict[1]
    clause = tidy(_REASON.split(sentence)[0])
    worked = _WORKED.fullmatch(clause)
    return tidy(worked[1] or worked[2]) if worked else clause


def _ending(clause: str) -> str | None:
    """The X of a clause that closes with "is X" or "= X"."""
    match = re.match(r"(?:.*\d.*= ?|.* (?:is|are|was|were|equals):? )(.+)", clause)
    if not match or len(match[1].split()) > 5 or _ASSIGNMENTS.search(clause):
        return None
    return tidy(match[1])


def _unmarked_answer(reply: str) -> str | None:
    """The answer in a reply that marks none: at its very start, or else at its end."""
    lines = [line for line in reply.splitlines() if tidy(line[:MAX_LENGTH])]
    while len(lines) > 1 and _SIGN_OFF.match(lines[-1]):
        lines.pop()
    if not lines or len(lines[-1]) > 10 * MAX_LENGTH or lines[-1].rstrip().endswith("?"):
        return None
    first = lines[0][:MAX_LENGTH].strip()
    if verdict := _VERDICT.match(tidy(first)):
        return verdict[1]
    if re.fullmatch(rf"\$?{NUMBER}%?|[A-Z]", tidy(first)):
        return tidy(first)
    closing = _closing_answer(_SENTENCE_END.split(lines[-1]), alone=len(lines) == 1)
    opening = re.search(r"(?:^| is | are )\*\*([^*:]+)\*\*(?!:)", first)
    return closing or (opening and tidy(opening[1]))


def _closing_answer(sentences: list[str], *, alone: bool) -> str | None:
    last = sentences[-1]
    if _FIRM.search(last):
        return None  # it announces an answer and gives none
    if _UNDETERMINED.search(last):
        return UNDETERMINED
    if len(bold := _BOLD.findall(last)) == 1:
        return tidy(bold[0])
    # "Prices are rising" and "y=2x" may themselves be the answer.
    if (len(last.split()) > 4 or _WORKED.fullmatch(tidy(last))) and (
        ending := _ending(_REASON.split(last)[0])
    ):
        return ending
    return _core(tidy(last)) if (alone and len(sentences) == 1) or len(last.split()) <= 3 else None


def _braced(text: str) -> str:
    """What stands before the brace that closes an open one."""
    depth = 1
    for index, char in enumerate(text[: 10 * MAX_LENGTH]):
        depth += (char == "{") - (char == "}")
        if depth == 0:
            return text[:index]
    return ""
