"""Two strategies, of one run or two, on the questions that both finished."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from .._answers import canonical
from ..errors import ConfigError
from .folder import Folder, Record
from .items import Item
from .stats import Paired

Pair = tuple[Item, Record, Record]


@dataclass(frozen=True)
class Side:
    folder: Folder
    strategy: str

    def finished(self) -> Iterator[tuple[Item, Record]]:
        for item in self.folder.items():
            record = self.folder.record(item, self.strategy)
            if record and record.status != "unfinished":
                yield item, record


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
    ours, theirs = list(first.finished()), {item.key: record for item, record in second.finished()}
    pairs = [(item, record, theirs[item.key]) for item, record in ours if item.key in theirs]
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
