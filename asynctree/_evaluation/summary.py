"""What a run folder's results add up to: summary.json and answers.csv."""

import csv
import json
import re
from collections import Counter, defaultdict
from typing import Any, TypeAlias, get_args

from .._usage import Limit
from ..errors import AsyncTreeError
from .folder import Folder, Record, replacing
from .items import Item
from .stats import Calibration, Paired, Quantiles, Share

Summary: TypeAlias = dict[str, dict[str, Any]]

BASELINE = "direct"

_COLUMNS = ("strategy", "answer", "confidence", "correct", "status", "stop_reason", "error")
# A signed number, with at most a currency sign and a unit, calls nothing and names no cell.
_SIGNED = re.compile(r"[-+][$€£¥]?(?:\d[\d.,]*|\.\d+)(?:e[-+]?\d+)?(?:[ %°$€£¥]|[^\W\d_])*")


class _Figures:
    """The running figures of one strategy."""

    def __init__(self) -> None:
        self._share = Share()
        self._cells = Share()
        self._counts: Counter[str] = Counter()
        self._spent: dict[str, float] = defaultdict(float)
        self._priced = True
        self._guessed = 0.0
        self._groups: dict[str, dict[str, Share]] = defaultdict(lambda: defaultdict(Share))
        self._paired = Paired()
        self._calibration = Calibration()
        self._seconds = Quantiles()

    def add(self, item: Item, record: Record | None, baseline: Record | None) -> None:
        if not record or record.status == "unfinished":
            self._counts["unfinished" if record else "not_run"] += 1
            return
        self._counts.update(
            n=1,
            failed=record.status == "failed",
            incomplete=record.status == "incomplete",
            cut_short=record.stop_reason in get_args(Limit),
            with_notes=bool(record.notes),
        )
        for name, amount in record.full:
            self._spent[name] += amount or 0
        self._priced &= record.full.cost is not None
        self._seconds.add(record.full.seconds)
        if record.correct is not None:
            self._add_verdict(item, record, record.correct)
            if baseline and baseline.status != "unfinished":
                self._paired.add(record.correct, bool(baseline.correct))

    def as_json(self) -> dict[str, Any]:
        counts = ("n", "failed", "incomplete", "cut_short", "with_notes", "unfinished", "not_run")
        spent, credit = self._spent, self._share.right + self._guessed
        return {
            **{name: int(self._counts[name]) for name in counts},
            "labelled": self._share.n,
            "accuracy": self._share.accuracy,
            "cells": self._cells.accuracy,
            "with_guesses": credit / self._share.n if self._guessed else None,
            "interval": self._share.interval(),
            "versus_direct": _comparison(self._paired),
            **{name: int(spent[name]) for name in ("requests", "input_tokens", "output_tokens")},
            "cost": spent["cost"] if self._priced and spent["requests"] else None,
            "latency": {"median": self._seconds.at(0.5), "p95": self._seconds.at(0.95)},
            "confidence": {"auroc": self._calibration.auroc(), "brier": self._calibration.brier()},
            "breakdown": {name: _breakdown(shares) for name, shares in self._groups.items()},
        }

    def _add_verdict(self, item: Item, record: Record, correct: bool) -> None:
        self._share.add(correct)
        self._guessed += record.guess
        if record.cells:
            self._cells.right += record.cells[0]
            self._cells.n += record.cells[1]
        for name, values in item.groups.items():
            for value in values:
                self._groups[name][str(value)].add(correct)
        if record.has_answer and record.confidence is not None:
            self._calibration.add(record.confidence, correct)


def summarize(folder: Folder) -> Summary:
    """Write summary.json and answers.csv, and return the first."""
    tallies = {name: _Figures() for name in folder.manifest.strategies}
    # Excel takes a file for UTF-8 only if it starts with the byte order mark.
    with replacing(folder.path / "answers.csv", "utf-8-sig") as file:
        sheet = csv.writer(file)
        sheet.writerow(["id", "question", "gold", *_COLUMNS, "image", "accepted", "cells"])
        for item, records in folder.outcomes():
            for name, record in records.items():
                tallies[name].add(item, record, None if name == BASELINE else records.get(BASELINE))
                if record:
                    fields = (getattr(record, column) for column in _COLUMNS)
                    images = "|".join(map(str, item.images))
                    cells = record.cells and "{} of {}".format(*record.cells)
                    last = images, record.accepted, cells
                    sheet.writerow(map(_cell, [item.id, item.question, item.gold, *fields, *last]))
    scoring = {"scoring": folder.manifest.scoring}
    summary = {name: tally.as_json() | scoring for name, tally in tallies.items()}
    with replacing(folder.path / "summary.json") as file:
        file.write(json.dumps(summary, indent=2) + "\n")
    return summary


def check_replied(folder: Folder, summary: Summary) -> None:
    if not any(row["requests"] or row["unfinished"] for row in summary.values()):
        errors = (record.error for record in folder.history() if record.error)
        raise AsyncTreeError(f"No model gave a reply. {next(errors, '')}".strip())


def _breakdown(shares: dict[str, Share]) -> dict[str, Any]:
    return {key: {"n": one.n, "accuracy": one.accuracy} for key, one in sorted(shares.items())}


def _comparison(paired: Paired) -> dict[str, Any] | None:
    if not paired.n:
        return None
    return {"difference": paired.difference, "interval": paired.interval(), **vars(paired)}


def _cell(value: object) -> str:
    """Text that a spreadsheet will not take for a formula, nor a terminal for a command."""
    text = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", "" if value is None else str(value))
    is_formula = text.lstrip().startswith(tuple("=+-@")) and not _SIGNED.fullmatch(text)
    return f"'{text}" if is_formula else text
