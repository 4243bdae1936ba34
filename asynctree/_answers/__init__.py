"""All reading of replies: answers, steps and verdicts.

Nothing here cuts an answer out of prose. A reply is either plain, and taken as written, or
unclear, and the model is asked to restate it.
"""

from .equality import canonical, stem
from .markup import without_thinking
from .reader import Reader
from .shapes import read_schema
from .statement import is_refusal, states_answer
from .typed import reader_for

__all__ = [
    "Reader",
    "canonical",
    "is_refusal",
    "read_schema",
    "reader_for",
    "states_answer",
    "stem",
    "without_thinking",
]
