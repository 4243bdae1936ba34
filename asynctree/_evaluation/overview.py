"""A run's own page: its figures, and a list of its answers that opens their searches."""

import json
from collections.abc import Iterator
from pathlib import Path

from ..report.markup import Content, Html, asset, document, tag
from ..report.wording import DOUBTFUL, plural, printable
from . import tables
from .folder import Folder, Record, replacing
from .items import Item
from .pages import LOCAL_FILES, add_page
from .summary import Summary

_MAX_TEXT = 300
_COLUMNS = ("id", "question", "strategy", "answer", "label", "confidence", "verdict")


def write_overview(folder: Folder, summary: Summary) -> Path:
    """Write answers.html, and the page of each search that lacks one."""
    rows = list(_rows(folder))
    name, rule = folder.manifest.benchmark, tables.scoring(summary, folder.manifest.scoring)
    main = [
        tag("p", tag("b", "asynctree"), f"{name}: {rule}", class_="masthead"),
        tag("h1", folder.path.name),
        _figures(summary),
        tag("section", _filters(summary, len(rows)), _list(), class_="card answers"),
    ]
    # With no `<` in it, no text can end the element.
    data = Html(json.dumps(rows, separators=(",", ":")).replace("<", r"\u003c"))
    body = tag("main", main), _viewer(), tag("script", data, id="rows", type="application/json")
    style = tag("style", asset("page.css"), asset("overview.css", __package__))
    script, policy = asset("overview.js", __package__), f"{LOCAL_FILES}; frame-src 'self' file:"
    (folder.path / "pages").mkdir(exist_ok=True)
    with replacing(folder.path / "pages/page.css") as file:
        file.write(asset("page.css"))
    with replacing(path := folder.path / "answers.html") as file:
        file.write(document(f"{folder.path.name}: {name}", body, style, script, policy))
    return path


def _rows(folder: Folder) -> Iterator[list[object]]:
    for item, records in folder.outcomes():
        for record in filter(None, records.values()):
            if not folder.page_file(record.key).exists():
                add_page(folder, item, record)
            yield _row(item, record)


def _row(item: Item, record: Record) -> list[object]:
    """In the order in which overview.js takes it apart."""
    answer = record.error if record.answer is None else record.answer
    texts = item.id, item.question, record.strategy, answer, item.gold
    cells = "{} of {} cells".format(*record.cells) if record.cells else None
    correct = None if record.status == "unfinished" else record.correct
    figures = record.confidence and round(record.confidence, 4), record.accepted, correct, cells
    return [*map(_short, texts), *figures, record.status, record.key]


def _short(text: str | None) -> str:
    text = text or ""
    return printable(text if len(text) <= _MAX_TEXT else f"{text[:_MAX_TEXT]}…")


def _figures(summary: Summary) -> Html:
    accuracy, spend, *breakdowns = (_table(*table) for table in tables.tables(summary))
    remarks = [tag("li", remark) for remark in tables.remarks(summary)]
    return tag(
        "section",
        tag("div", accuracy, spend, class_="tables"),
        breakdowns
        and tag("details", tag("summary", "By group"), tag("div", breakdowns, class_="tables")),
        remarks and tag("ul", remarks, class_="notes"),
        class_="card figures",
    )


def _table(corner: str, rows: tables.Rows) -> Html:
    heads = [tag("th", name, scope="col") for name in (corner, *next(iter(rows.values())))]
    lines = [
        tag("tr", tag("th", name, scope="row"), [tag("td", cell) for cell in row.values()])
        for name, row in rows.items()
    ]
    return tag("div", tag("table", tag("thead", tag("tr", heads)), tag("tbody", lines)))


def _filters(summary: Summary, count: int) -> Html:
    def box(name: str, label: str) -> Html:
        return tag("label", tag("input", id=name, type="checkbox"), label)

    below = tag("input", id="below", type="number", min=0, max=100, value=round(100 * DOUBTFUL))
    strategies = [tag("option", name, value=name) for name in summary]
    every = tag("option", "All strategies", value="")
    return tag(
        "form",
        box("wrong", "Wrong"),
        tag("span", box("doubtful", "Doubtful"), tag("label", "under", below, "%", id="level")),
        tag("select", every, strategies, id="strategy", aria_label="Strategy"),
        tag("input", id="search", type="search", placeholder="Search", aria_label="Search"),
        tag("output", plural(count, "answer"), id="count", class_="quiet"),
    )


def _list() -> Content:
    heads = [tag("th", name, scope="col", class_=f"is-{name}") for name in _COLUMNS]
    return [
        tag("table", tag("thead", tag("tr", heads)), tag("tbody", id="list")),
        tag("button", "Show more", id="more", type="button", hidden=True),
        tag("noscript", "This list needs JavaScript. answers.csv holds the same answers."),
    ]


def _viewer() -> Html:
    labels = {"previous": "Previous", "next": "Next", "close": "Close"}
    buttons = [tag("button", label, id=name, type="button") for name, label in labels.items()]
    header = tag("header", tag("p", id="about"), tag("div", buttons))
    return tag("dialog", header, tag("iframe", title="The search"), aria_labelledby="about")
