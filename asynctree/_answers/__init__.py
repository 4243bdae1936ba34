"""All reading of replies: answers, steps and verdicts.

Nothing here cuts an answer out of prose. A reply is either plain, and taken as written, or
unclear, and the model is asked to restate it.
"""

from .equality import canonical, stem
from .markup import without_thinking
from .reader import Reader
from .statement import is_refusal, states_answer

__all__ = ["Reader", "canonical", "is_refusal", "states_answer", "stem", "without_thinking"]
