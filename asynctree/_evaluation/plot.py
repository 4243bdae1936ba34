"""Accuracy against cost."""

from itertools import cycle
from pathlib import Path
from typing import Any

from ..errors import missing_extra
from .summary import Summary

_MARKERS = "osD^vP*X"


def plot(summary: Summary, title: str, path: Path) -> None:
    """Cost is in dollars where every strategy has a price, and otherwise in tokens."""
    try:
        from matplotlib.figure import Figure
        from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter
    except ImportError:
        raise missing_extra("eval", "The plot") from None

    rows = {name: row for name, row in summary.items() if row["labelled"] and row["requests"]}
    if not rows:
        path.unlink(missing_ok=True)
        return
    priced = all(row["cost"] for row in rows.values())
    figure = Figure((8, 4.8), dpi=130, layout="constrained")
    axes = figure.subplots()
    costs = [_cost(row, priced) for row in rows.values()]
    for cost, (name, row), marker in zip(costs, rows.items(), cycle(_MARKERS), strict=False):
        accuracy, (low, high) = row["accuracy"], row["interval"]
        error = [[max(accuracy - low, 0)], [max(high - accuracy, 0)]]
        label = name.replace("$", r"\$")  # or it would be read as TeX
        axes.errorbar(cost, accuracy, error, fmt=marker, capsize=3, markersize=7, label=label)
    axes.set_xscale("log")
    axes.set(xlim=(min(costs) / 2, max(costs) * 2), title=title)
    axes.set_xlabel(f"{'US dollars' if priced else 'Tokens'} a question, with an empty cache")
    axes.set_ylabel("Accuracy, with its 95% interval")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    axes.xaxis.set_major_formatter("{x:,.10g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper", frameon=False)
    figure.savefig(path)


def _cost(row: dict[str, Any], priced: bool) -> float:
    spent = row["cost"] if priced else max(row["input_tokens"] + row["output_tokens"], 1)
    return float(spent / row["n"])
