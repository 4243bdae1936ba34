"""Label a question's options, and tell which of them an answer is."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

from .equality import canonical, stem
from .markup import unpunctuated

MAX_CHOICES = len(ascii_uppercase)

_LABELLED = re.compile(
    r"(?is)(?:option |choice )?(?:\((#?\w{1,2})\)|(#?\w{1,2})(?:[.:)](?!\d)|$))\s*(.*)"
)
_SCHEMES = [
    list(ascii_uppercase),
    [str(number) for number in range(1, MAX_CHOICES + 1)],
    [f"#{number}" for number in range(1, MAX_CHOICES + 1)],
]


class Choices:
    """Options are lettered, unless their own texts are letters: then `C` could mean two."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.texts = list(texts)
        labels = next((one for one in _SCHEMES if not self._clash(one)), _SCHEMES[-1])
        self._by_label = dict(zip(labels, self.texts, strict=False))

    def listing(self) -> str:
        """The options as a prompt shows them."""
        return "\n".join(f"({label}) {text}" for label, text in self._by_label.items())

    def pick(self, answer: str) -> str | None:
        """The option that is given in full, by its label, or by both if they agree."""
        if answer in self.texts:
            return answer
        return self._by_text(answer) or self._labelled(unpunctuated(answer))

    def is_unfounded(self, choice: str, reply: str) -> bool:
        """Whether a reply names other options, and this one neither by its text nor its label."""
        named = {text for text in self.texts if text.casefold() in reply.casefold()}
        words = {word.strip("()*.,:;") for word in reply.split()}
        labelled = {self._by_label[word] for word in words if word in self._by_label}
        return bool(named) and choice not in named | labelled

    def _by_text(self, answer: str) -> str | None:
        if (bare := unpunctuated(answer)) in self.texts:
            return bare
        key = canonical(answer)
        equal = {text for text in self.texts if canonical(text) == key}
        equal = equal or {text for text in self.texts if stem(canonical(text)) == key}
        return equal.pop() if key and len(equal) == 1 else None

    def _labelled(self, answer: str) -> str | None:
        if not (found := _LABELLED.fullmatch(answer)):
            return None
        label, rest = found[1] or found[2], found[3]
        text = self._by_label.get(label.upper())
        if text is None:
            return None if rest else self._by_text(label)
        return text if not rest or canonical(rest) == canonical(text) else None

    def _clash(self, labels: list[str]) -> bool:
        """Whether an option's text is another option's label."""
        labels = labels[: len(self.texts)]
        bare = [unpunctuated(text).strip("()").upper() for text in self.texts]
        return any(text in labels and text != own for text, own in zip(bare, labels, strict=True))
