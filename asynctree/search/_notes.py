"""What went less well than planned in a run, in words for `Result.notes`."""

from collections import Counter
from collections.abc import Sequence

from .._calls.call import Failure, Outcome

_MAX_UNREADABLE = 5
_QUOTED = 200
_FAILED = "a sample failed"
_ENDINGS = {
    "length": "a reply was cut off at its length limit",
    "refusal": "a reply was refused",
    "broken": "a reply was cut off by the server, which reported no clean finish",
}


class Notes:
    def __init__(self) -> None:
        self._texts: Counter[str] = Counter()
        self._unreadable: list[str] = []
        self._any_read = False

    @property
    def nothing_is_readable(self) -> bool:
        return len(self._unreadable) >= _MAX_UNREADABLE and not self._any_read

    def add(self, text: str) -> None:
        self._texts[text] += 1

    def add_outcome(self, name: str, outcome: Outcome) -> None:
        if not isinstance(outcome, Failure):
            trouble = _ENDINGS.get(outcome.finish, outcome.note)
        elif outcome.cut_off:
            trouble = "a reply was cut off, and the budget left no room for it"
        else:
            trouble = f"{_FAILED}: {outcome.message}" if outcome.reason == "error" else None
        if trouble:
            self.add(f"{name}: {trouble}")

    def add_reading(self, reply: str, answer: str | None) -> None:
        if answer is None:
            self._unreadable.append(reply)
        else:
            self._any_read = True

    def join(self, other: "Notes") -> None:
        self._texts += other._texts
        self._unreadable += other._unreadable
        self._any_read |= other._any_read

    def lines(self, dropped: Sequence[tuple[str, str]]) -> list[str]:
        """The `dropped` models, each a name and an error, and then whatever else was noted."""
        told = {f"{name}: {_FAILED}: {error}" for name, error in dropped}
        lines = [f"{name} was dropped: {error}" for name, error in dropped]
        if self._unreadable:
            first, count = self._unreadable[0], len(self._unreadable)
            quote = first if len(first) <= _QUOTED else f"...{first[-_QUOTED:]}"
            replies = "a reply" if count == 1 else f"{count} replies"
            lines.append(f"{replies} held no answer that fits the question: {quote!r}")
        for text, count in self._texts.items():
            if text not in told:
                lines.append(f"{text} ({count} times)" if count > 1 else text)
        return lines
