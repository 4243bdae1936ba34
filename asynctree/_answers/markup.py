"""What surrounds a model's words: thinking blocks, Markdown and LaTeX wrappers."""

import re

MAX_LENGTH = 2000  # of an answer, in characters

_THINKING = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("◁think▷", "◁/think▷"),
    ("[THINK]", "[/THINK]"),
    ("<|channel>thought", "<channel|>"),
]
_WRAPPERS = [("**", "**"), ("`", "`"), ("$$", "$$"), ("$", "$"), ("\\(", "\\)"), ("\\[", "\\]")]
_QUOTES = [('"', '"'), ("“", "”"), ("'", "'"), ("「", "」"), ("*", "*")]
_COMMANDS = ("\\boxed{", "\\text{", "\\textbf{", "\\mathrm{", "\\mathbf{")
_TEXT_COMMAND = re.compile(r"\\(?:text|textbf|mathrm|mathbf)\{([^{}]*)\}")
_ESCAPES = {"\\%": "%", "\\$": "$", "\\,": " ", "\\ ": " ", "\\!": "", "{,}": ","}
_DOTTED = re.compile(r"\.[^\W\d]\.$")  # U.S.


def without_thinking(reply: str) -> str:
    """Drop thinking, also when the template opened the block or the reply never closed it."""
    for opening, closing in _THINKING:
        reply = reply.rpartition(closing)[2].partition(opening)[0]
    return reply.strip()


def unwrapped(text: str) -> str:
    """Without the emphasis, code or maths marks that enclose all of it."""
    text = text.strip()
    while len(text) <= MAX_LENGTH and (inner := _inside(text, _WRAPPERS) or _argument(text)):
        text = inner.strip()
    return text


def unpunctuated(text: str) -> str:
    """A value that stood in a sentence, without its wrappers, quotes and closing full stop."""
    text = unwrapped(text)
    if text.endswith((".", "。")) and not (text.endswith("..") or _DOTTED.search(text)):
        text = text[:-1].rstrip()
    text = without_stray_bold(text)
    inner = _inside(text, _QUOTES) or unwrapped(text)
    return text if inner == text else unpunctuated(inner)


def without_stray_bold(text: str) -> str:
    """Without a `**` whose other half went with the label, as in `**Answer: 42**`."""
    return text.removeprefix("**").removesuffix("**") if text.count("**") == 1 else text


def plain_latex(text: str) -> str:
    """LaTeX without the commands that only set type."""
    text = _TEXT_COMMAND.sub(r"\1", text)
    for escape, plain in _ESCAPES.items():
        text = text.replace(escape, plain)
    return " ".join(text.split())


def closing_brace(text: str, start: int) -> int | None:
    """The index of the brace that closes one opened just before `start`."""
    depth = 1
    for index in range(start, len(text)):
        depth += (text[index] == "{") - (text[index] == "}")
        if depth == 0:
            return index
    return None


def _inside(text: str, pairs: list[tuple[str, str]]) -> str | None:
    for opening, closing in pairs:
        inner = text[len(opening) : -len(closing)]
        if inner and text == opening + inner + closing and closing not in inner:
            return inner
    return None


def _argument(text: str) -> str | None:
    for command in _COMMANDS:
        if text.startswith(command) and closing_brace(text, len(command)) == len(text) - 1:
            return text[len(command) : -1]
    return None
