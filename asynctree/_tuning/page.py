"""One offline page: accuracy against cost, the calibration, and errors against acceptance."""

from .._evaluation.stats import Share
from ..report.markup import Content, Html, asset, document, tag
from .choosing import Candidate, Choice
from .confidence import bins, cuts
from .findings import describe, dollars, findings, percent, price
from .plots import Axis, Plot
from .replies import Cost
from .tuner import Tuned

_SHOWN_BELOW_THE_BEST = 0.25
_KINDS = {"chosen": "Chosen", "single": "One call", "close": "Within noise", "other": "Other"}


def tuning_page(tuned: Tuned, name: str, toml: str) -> str:
    headline, *rest = findings(tuned)
    choice = tuned.fit.choice
    body = tag(
        "main",
        tag("p", tag("b", "asynctree"), f"tuned on {name}", class_="masthead"),
        tag("h1", headline, dir="auto"),
        tag("section", [tag("p", line) for line in rest], class_="card"),
        tag("div", _costs(choice), _calibration(tuned), _errors(tuned), class_="plots"),
        _card("Candidates that no cheaper one beats", _frontier(choice)),
        _card("The config", tag("pre", toml)),
        class_="tuning",
    )
    style = tag("style", asset("page.css"), asset("page.css", __package__))
    return document(f"Tuned on {name}", body, style, Html(""))


def _costs(choice: Choice) -> Html:
    unit, floor = choice.unit, choice.best.accuracy - _SHOWN_BELOW_THE_BEST
    shown = [one for one in choice.candidates if one.accuracy >= floor or one is choice.chosen]
    form = dollars if Cost._fields[unit] == "dollars" else "{:,.10g}".format
    x = Axis.over(f"{Cost._fields[unit]} a question", [0, *(one.cost[unit] for one in shown)], form)
    plot = Plot(x, Axis.over("accuracy", [one.accuracy for one in shown]))
    dots = []
    for kind in reversed(_KINDS):  # the chosen one lies on top
        for one in (one for one in shown if _kind(one, choice) == kind):
            title = f"{describe(one.plan)}: {one.accuracy:.1%} for {price(one.cost)}"
            size = 6 if kind == "chosen" else 3
            dots.append(plot.dot((one.cost[unit], one.accuracy), kind, title, size))
    legend = tag("ul", [tag("li", text, class_=kind) for kind, text in _KINDS.items()])
    caption = "Cross-validated. Point at a dot for its plan."
    if hidden := len(choice.candidates) - len(shown):
        caption += f" {hidden} that are far behind are not shown."
    return _card("Accuracy against cost", plot.svg(dots), legend, _caption(caption))


def _kind(candidate: Candidate, choice: Choice) -> str:
    if candidate is choice.chosen:
        return "chosen"
    if candidate.is_one_call:
        return "single"
    return "close" if candidate in choice.close else "other"


def _calibration(tuned: Tuned) -> Html:
    plot = Plot(Axis.over("confidence", [0, 1]), Axis.over("share right", [0, 1]))
    marks = [plot.line([(0, 0), (1, 1)], "guide")]
    for kind, answers in ("other", tuned.answers), ("chosen", tuned.probabilities):
        for level, right, size in bins(answers):
            if kind == "chosen":
                ends = Share(right, size).interval() or ()
                marks.append(plot.line([(level, end) for end in ends], kind))
            title = f"{right} of {size} right, at a mean confidence of {level:.2f}"
            marks.append(plot.dot((level, right / size), kind, title, 4))
    legend = tag(
        "ul", tag("li", "Calibrated", class_="chosen"), tag("li", "Before", class_="other")
    )
    caption = "Held-out answers, with 95% intervals. On the diagonal, confidence is a probability."
    return _card("Calibration", plot.svg(marks), legend, _caption(caption))


def _errors(tuned: Tuned) -> Html:
    asked, chosen = len(tuned.trials), tuned.accepted
    limit = [tuned.promise.max_error] if tuned.promise else []
    found = sorted({*cuts(tuned.probabilities), *filter(None, [chosen])})
    points = {cut: (cut.accepted / asked, cut.wrong / cut.accepted) for cut in found}
    errors = [0, 0.01, *limit, *(error for _, error in points.values())]
    plot = Plot(Axis.over("share accepted", [0, 1]), Axis.over("wrong among them", errors))
    marks = [plot.line([(0, one), (1, one)], "guide") for one in limit]
    marks.append(plot.line(points.values(), "other"))
    for cut, point in points.items():
        title = f"At {cut.threshold:g} or more: {cut.wrong} of {cut.accepted} wrong"
        marks.append(
            plot.dot(point, *(("chosen", title, 6) if cut == chosen else ("other", title)))
        )
    legend = tag(
        "ul",
        tag("li", "A threshold", class_="other"),
        chosen and tag("li", "Chosen", class_="chosen"),
    )
    caption = "Held-out answers, surest first."
    caption += f" The dashed line is the {percent(limit[0])} allowed." if limit else ""
    return _card("Errors against the share accepted", plot.svg(marks), legend, _caption(caption))


def _frontier(choice: Choice) -> Html:
    rows, record = [], -1.0
    for one in sorted(choice.candidates, key=lambda one: (one.cost[choice.unit], -one.accuracy)):
        if one.accuracy > record or one is choice.chosen:
            low, high = (paired := one.against(choice.best_single)).interval()
            against = f"{100 * paired.difference:+.1f} ({100 * low:+.1f} to {100 * high:+.1f})"
            cells = [describe(one.plan), price(one.cost), f"{one.accuracy:.1%}"]
            cells.append("" if one is choice.best_single else against)
            rows.append(tag("tr", [tag("td", cell) for cell in cells], class_=_kind(one, choice)))
        record = max(record, one.accuracy)
    heads = "Asks", "A question", "Accuracy", "Against the best single call"
    return tag("table", tag("tr", [tag("th", head) for head in heads]), rows)


def _card(title: str, *content: Content) -> Html:
    return tag("section", tag("h2", title), content, class_="card")


def _caption(text: str) -> Html:
    return tag("p", text, class_="quiet")
