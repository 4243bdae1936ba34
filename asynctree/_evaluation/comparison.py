"""Two strategies, of one run or two, on the questions that both finished."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from .._answers import canonical
from ..errors import ConfigError
from .folder import Folder, Record
from .items import Item
from .stats import Paired

Pair = tuple[Item, Record, Record]

_NO_ID = re.compile(r"(?:row|line)-\d+")  # it changes when a row is added above


@dataclass(frozen=True)
class Side:
    folder: Folder
    strategy: str

    def by_question(self) -> dict[str, tuple[Item, Record]]:
        """Those that it finished, under names that hold from one run to another."""
        finished = {}
        for item in self.folder.items():
            record = self.folder.record(item, self.strategy)
            if record and record.status != "unfinished":
                name = self.folder.content_key(item) if _NO_ID.fullmatch(item.id) else item.key
                finished[item.key if name in finished else name] = item, record
        return finished


@dataclass
class Comparison:
    """The second side against the first.

    Attributes:
        pairs: The questions that both finished. Their id, images, text and label are the same.
        left_out: How many more each side finished.
        paired: The second side's wins and losses, on those with a label.
    """

    pairs: list[Pair]
    left_out: tuple[int, int]
    paired: Paired = field(default_factory=Paired)

    def differences(self) -> list[Pair]:
        """Where one is right and the other wrong or, with no label, where the answers differ."""

        def outcome(record: Record) -> object:
            return canonical(record.answer or "") if record.correct is None else record.correct

        differing = [pair for pair in self.pairs if outcome(pair[1]) != outcome(pair[2])]
        return sorted(differing, key=lambda pair: (pair[1].correct is None, not pair[1].correct))


def sides(first: Folder, second: Folder, strategies: Sequence[str]) -> list[tuple[Side, Side]]:
    """What the user most plainly means by two runs and up to two strategies."""
    ours, theirs = list(first.manifest.strategies), list(second.manifest.strategies)
    if len(strategies) > 2:
        raise ConfigError("Give --strategy at most twice: for the first run, and for the second.")
    if first.path.resolve() == second.path.resolve():
        if len(set(names := strategies or ours)) != 2:
            raise ConfigError(
                f"Name a second run, or two of this run's strategies with --strategy: "
                f"{', '.join(ours)}."
            )
        chosen = [(names[0], names[1])]
    elif strategies:
        chosen = [(strategies[0], strategies[-1])]
    elif not (chosen := [(name, name) for name in ours if name in theirs]):
        chosen = [(first.strategy(None), second.strategy(None))]
    return [(Side(first, first.strategy(a)), Side(second, second.strategy(b))) for a, b in chosen]


def compare(first: Side, second: Side) -> Comparison:
    ours, theirs = first.by_question(), second.by_question()
    pairs = [(*ours[name], theirs[name][1]) for name in ours if name in theirs]
    if not pairs:
        raise ConfigError(
            f"{first.strategy} in {first.folder.path} and {second.strategy} in "
            f"{second.folder.path} have finished no question in common. Questions are paired if "
            "their id, images, text and label are the same."
        )
    comparison = Comparison(pairs, (len(ours) - len(pairs), len(theirs) - len(pairs)))
    for item, before, after in pairs:
        if item.gold is not None:
            comparison.paired.add(bool(after.correct), bool(before.correct))
    return comparison
