"""A record as tables, with the confidence of each cell."""

import json
from collections.abc import Mapping
from typing import Any

from .markup import Content, Html, tag
from .wording import DOUBTFUL


def record_table(answer: str, fields: Mapping[str, float]) -> Html:
    return tag("div", _show(json.loads(answer), "", fields), class_="record")


def _show(value: Any, path: str, fields: Mapping[str, float]) -> Content:
    """`path` ends with a dot, unless it is the whole record's."""
    if not (value and isinstance(value, list | dict)):
        return _cell(value, fields[path[:-1]])
    if isinstance(value, list) and all(row and isinstance(row, dict) for row in value):
        return _rows(value, path, fields)
    if isinstance(value, list):
        items = [_show(item, f"{path}{index}.", fields) for index, item in enumerate(value)]
        return tag("table", [tag("tr", tag("td", item)) for item in items])
    rows = [
        tag("tr", tag("th", name, scope="row"), tag("td", _show(part, f"{path}{name}.", fields)))
        for name, part in value.items()
    ]
    return tag("table", rows)


def _rows(rows: list[dict[str, Any]], path: str, fields: Mapping[str, float]) -> Html:
    columns = list(dict.fromkeys(name for row in rows for name in row))
    lines = [tag("tr", [tag("th", name, scope="col") for name in columns])]
    for index, row in enumerate(rows):
        cells = {name: _show(row[name], f"{path}{index}.{name}.", fields) for name in row}
        lines.append(tag("tr", [tag("td", cells.get(name)) for name in columns]))
    return tag("table", lines)


def _cell(value: Any, confidence: float) -> Html:
    text = value if isinstance(value, str) else json.dumps(value)
    if confidence >= DOUBTFUL:
        return tag("span", text, title=f"{confidence:.0%}")
    return tag("mark", text, " ", tag("small", f"{confidence:.0%}"))
