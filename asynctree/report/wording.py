"""How a search is put into words, on the page and in the terminal alike."""

import re

from .._tree import Node
from .._usage import StopReason, Usage

DOUBTFUL = 0.65
"""The confidence below which a record's cell is marked."""

# Control codes but tab and newline, the marks that reorder text, and halves of surrogate pairs.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

_ENDINGS = {
    "finished": "ran to its end",
    "confident": "ended once the answer was settled",
    "solved": "solved the puzzle",
    "stopped": "was stopped early",
    "error": "lost all its agents",
}


def printable(text: object) -> str:
    """Spell out what a terminal would obey. Give the result to rich as `Text`, not as markup."""
    lines = str(text).replace("\r\n", "\n")
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], lines)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def vote_weight(weight: float) -> str:
    return f"{round(weight, 2):g}"


def ending(reason: StopReason) -> str:
    """What the search did, as the rest of a sentence."""
    return _ENDINGS.get(reason, f"reached its limit on {reason}")


def spend(usage: Usage) -> list[str]:
    parts = [plural(usage.requests, "request")]
    if usage.cached:
        parts.append(f"{usage.cached:,} cached")
    parts.append(plural(usage.input_tokens + usage.output_tokens, "token"))
    if usage.cost:
        parts.append(f"${usage.cost:.4f}" if usage.cost >= 0.0001 else "under $0.0001")
    if usage.estimated:
        parts[-1] += f" (estimated for {plural(usage.estimated.requests, 'request')})"
    return [*parts, f"{usage.seconds:.1f} s"]


def split_step(node: Node) -> tuple[str, str]:
    """A step's sub-question and its answer. Other nodes have only the second."""
    question, newline, answer = node.text.partition("\n")
    return (question, answer) if node.kind == "step" and newline else ("", node.text)
