"""A run's figures as text, for the terminal and for its page alike."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

from .published import Published
from .summary import Summary

Rows: TypeAlias = dict[str, dict[str, str]]
"""Each row's cells by their column, under the row's name."""

_MAX_GROUPS = 20
_REMARKS = {
    "failed": "failed, count as wrong, and are tried again on resuming",
    "incomplete": "lost calls to a model's errors, count as they stood, and run again on resuming",
    "cut_short": "reached the budget of a question, and count as they stood",
    "unfinished": "were cut short by the budget of the run, and are left out",
    "not_run": "have not been run yet",
    "with_notes": "have notes in results.jsonl, such as a lost sample",
}


def tables(summary: Summary, published: Published | None = None) -> Iterator[tuple[str, Rows]]:
    """Each table, with the heading of its first column."""
    yield "strategy", _filled(_accuracy_rows(summary, published))
    yield "a question", _filled({name: _spend_row(row) for name, row in summary.items()})
    fullest = max(summary.values(), key=lambda row: row["labelled"])
    for name, groups in fullest["breakdown"].items():
        if 1 < len(groups) <= _MAX_GROUPS:  # a longer one is only in summary.json
            yield f"by {name}", _filled(_group_rows(summary, name, groups))


def remarks(summary: Summary) -> Iterator[str]:
    for name, row in summary.items():
        for key, remark in _REMARKS.items():
            if row[key]:
                yield f"{name}: {row[key]} {remark}."


def scoring(summary: Summary, rule: str) -> str:
    if not any(row["labelled"] for row in summary.values()):
        return "no `answer` column, so nothing is scored"
    if rule == "approximate":
        return "approximate. The official scorer is a model; a [grader] in the config names one."
    return rule


def _filled(rows: Rows) -> Rows:
    """Without the columns that are empty throughout."""
    used = [key for key in next(iter(rows.values())) if any(row[key] for row in rows.values())]
    return {name: {key: row[key] for key in used} for name, row in rows.items()}


def _accuracy_rows(summary: Summary, published: Published | None) -> Rows:
    rows = {}
    for name, row in summary.items():
        versus = row["versus_direct"] or {}
        rows[name] = {
            "n": str(row["n"]),
            "accuracy": _shown(row["accuracy"], "{:.1%}".format),
            "cells": _shown(row["cells"], "{:.1%}".format),
            "with guesses": _shown(row["with_guesses"], "{:.1%}".format),
            "published": _shown(published and published.accuracy.get(name), "{:.1f}%".format),
            "95% interval": _shown(row["interval"], lambda ends: between(ends, ".1f")),
            "vs direct": _shown(versus.get("difference"), lambda value: f"{100 * value:+.1f}"),
            "its interval": _shown(versus.get("interval"), lambda ends: between(ends, "+.1f")),
        }
    return rows


def _spend_row(row: dict[str, Any]) -> dict[str, str]:
    n = row["n"] or 1
    return {
        "requests": f"{row['requests'] / n:.1f}",
        "tokens in": f"{row['input_tokens'] / n:,.0f}",
        "out": f"{row['output_tokens'] / n:,.0f}",
        "cost": _shown(row["cost"], lambda cost: f"${cost / n:.5f}"),
        "median s": _shown(row["latency"]["median"], "{:.1f}".format),
        "AUROC": _shown(row["confidence"]["auroc"], "{:.2f}".format),
    }


def _group_rows(summary: Summary, name: str, groups: Iterable[str]) -> Rows:
    rows: Rows = {group: {} for group in groups}
    for strategy, row in summary.items():
        own = row["breakdown"].get(name, {})
        for group, cells in rows.items():
            cells[strategy] = _shown(own.get(group), "{0[accuracy]:.1%} of {0[n]}".format)
    return rows


def _shown(value: Any, form: Callable[[Any], str]) -> str:
    return "" if value is None else form(value)


def between(ends: tuple[float, float], form: str) -> str:
    return " to ".join(format(100 * end, form) for end in ends)
