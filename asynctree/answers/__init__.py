"""From a model's reply to a vote."""

from .equality import bare_number, canonical
from .extraction import extract, is_refusal, stated_answer, without_thinking
from .reader import Reader

__all__ = [
    "Reader",
    "bare_number",
    "canonical",
    "extract",
    "is_refusal",
    "stated_answer",
    "without_thinking",
]
