"""Zoom: a best-first search over the parts of an image."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import ClassVar

from pydantic import PositiveInt

from .._tree import Node, Source
from ..search._titles import weigh_by_title
from ..search.rewards import Verdict, score
from ..search.run import Run, Tally
from ..search.steps import Branch, finish
from ..search.strategy import Strategy
from ..search.views import Survey, add_views, needs_shrinking, survey
from ..search.voting import by_likelihood, tally
from .baselines import Direct

_FAN_OUT = 6
_FINALISTS = 2
_MORE_SAMPLES = 2
_OVERLAP = 0.1
_UNJUDGED = 0.5
_CLEAR_YES = 0.75


class Zoom(Strategy):
    """Splits an image along its gaps, asks about the parts, and trusts the one that fits best.

    A part's score is its answer's likelihood, times the judge's Yes to whether it shows what the
    question needs. Where that leaves doubt, the parts' titles are read. The whole image is a
    candidate too. For a record or free text, only the verdict counts, and one view is asked.

    Attributes:
        views: The most parts that are looked at.
    """

    name: ClassVar[str] = "zoom"
    answers_first: ClassVar[bool] = True

    max_tokens: PositiveInt = 256
    views: PositiveInt = 18

    def max_samples(self, agents: int) -> int:
        # An answer, a verdict that may be asked again in words, and a part's title.
        return 3 + 4 * self.views + _FINALISTS * _MORE_SAMPLES

    async def search(self, run: Run) -> None:
        await self.explore(run, await survey(run))
        if run.task.reader.is_long and _views(run):
            await self._ask(run, [best_view(run)])

    def decide(self, run: Run) -> Tally | None:
        view = best_view(run)
        best = _answer_in(run, view)
        if not best or view is run.tree.root or run.task.reader.is_long:
            return best
        found = [(_answer_in(run, one), _fit(one)) for one in _views(run)]
        ballots = [(one.winner, one.confidence * fit) for one, fit in found if one]
        pooled = tally(run, ballots, best.winner) or best
        share = pooled.votes[best.winner.answer or ""] / sum(pooled.votes.values())
        return replace(pooled, confidence=best.confidence * share)

    async def explore(self, run: Run, found: Survey) -> None:
        """Visit the whole, and then the parts of whichever view is likeliest to hold the answer."""
        root = run.tree.root
        inside = {root.id: found.panels or _tiles(run, found.side)}
        if not inside[root.id]:
            await Direct(max_tokens=self.max_tokens).search(run)
            return
        whole = run.grow(root, "view", "Look at the whole image.", run.team.agents[0])
        panels: list[Node] = []
        visited = 0
        while inside and visited < self.views and not run.stopped:
            parent = max((run.tree.nodes[id] for id in inside), key=_fit)
            if any(_fit(view) > _fit(parent) for view in panels):
                break  # a single panel fits better than any group that is left
            groups = _grouped(inside.pop(parent.id))
            views = await add_views(run, parent, list(groups)[: self.views - visited])
            await self._visit(run, views if visited else [whole, *views])
            visited += len(views)
            parts = dict(zip((view.id for view in views), groups.values(), strict=False))
            inside |= {id: own for id, own in parts.items() if len(own) > 1}
            single = [view for view in views if view.id not in inside]
            if found.panels and _is_in_doubt(run, [whole, *views]):
                await weigh_by_title(run, single)
            panels += single
        if not run.task.reader.is_long:
            await self._sample_finalists(run)

    async def _visit(self, run: Run, views: Sequence[Node]) -> None:
        """Answers come first, so that a budget is not spent on verdicts alone."""
        if not run.task.reader.is_long:
            await self._ask(run, views)
        await score(run, views, [Verdict("shows")])

    async def _ask(self, run: Run, views: Sequence[Node]) -> None:
        greedy, agent = replace(self.style, temperature=0, logprob=True), run.team.agents[0]
        asks = [(Branch(view, agent), greedy, run.task.prompts.direct) for view in views]
        await finish(run, asks)

    async def _sample_finalists(self, run: Run) -> None:
        """Without log-probabilities, agreement shows how likely an answer is."""
        if run.stopped or any(end.logprob is not None for end in run.tree.answered()):
            return
        finalists = sorted(_views(run), key=_fit, reverse=True)[:_FINALISTS]
        branches = [Branch(view, run.team.agents[0], _MORE_SAMPLES) for view in finalists]
        await finish(run, [(branch, self.style, run.task.prompts.direct) for branch in branches])


async def look_closer(run: Run) -> Node | None:
    """Where panels are too small to read, find the one that the question is about."""
    if not (needs_shrinking(run) and (found := await survey(run)).too_small):
        return None
    await Zoom().explore(run, found)
    return best_view(run)


@contextmanager
def looking_at(run: Run, view: Node | None) -> Iterator[None]:
    """Show a part beside the whole, which a model that reasons may still need."""
    task, picture = run.task, view and run.picture(view)
    if picture:
        run.task = replace(task, pictures=(*task.pictures, picture))
    try:
        yield
    finally:
        run.task = task
    if view:
        _credit(run, view)


def _credit(run: Run, view: Node) -> None:
    """An attempt that agrees with a view found its answer there."""
    key = run.task.reader.key
    found = {key(end.answer) for end in run.tree.children(view) if end.answer is not None}
    for end in run.tree.children(run.tree.root):
        if end.answer is not None and key(end.answer) in found:
            end.source = view.source


def best_view(run: Run) -> Node:
    """The view whose answer is likeliest and that fits best. With no views, the root."""
    if run.task.reader.is_long:
        return _uncut(run)

    def merit(view: Node) -> float:
        chosen = _answer_in(run, view)
        return chosen.confidence * _fit(view) if chosen else -1

    return max(_views(run), key=merit, default=run.tree.root)


def _is_in_doubt(run: Run, views: Sequence[Node]) -> bool:
    """A long answer is never narrowed by a title, which only the top of a table has."""
    return not run.task.reader.is_long and sum(_fit(one) >= _CLEAR_YES for one in views) != 1


def _uncut(run: Run) -> Node:
    """The whole, unless one part alone has it all. Each half of a table looks like a table."""
    view, *_ = [*_views(run), run.tree.root]
    parts = _views(run, run.tree.root)[1:]
    while len(clear := [one for one in parts if _fit(one) >= _CLEAR_YES]) == 1:
        if _fit(clear[0]) < _fit(view):
            break
        view, parts = clear[0], _views(run, clear[0])
    return view


def _views(run: Run, parent: Node | None = None) -> list[Node]:
    nodes = run.tree.children(parent) if parent else run.tree.nodes
    return [node for node in nodes if node.kind == "view"]


def _answer_in(run: Run, view: Node) -> Tally | None:
    return by_likelihood(run, [end for end in run.tree.children(view) if end.answer is not None])


def _fit(view: Node) -> float:
    return _UNJUDGED if view.reward is None else view.reward


def _grouped(panels: list[Source]) -> dict[Source, list[Source]]:
    """Neighbours in reading order, under the box around them, so that a view has few children."""
    size = math.ceil(len(panels) / _FAN_OUT)
    groups: dict[Source, list[Source]] = {}
    for image in dict.fromkeys(panel.image for panel in panels):
        own = [panel for panel in panels if panel.image == image]
        for group in (own[start : start + size] for start in range(0, len(own), size)):
            lefts, tops, rights, bottoms = zip(*(one.box for one in group), strict=True)
            around = Source(image, (min(lefts), min(tops), max(rights), max(bottoms)))
            groups.setdefault(around, []).extend(group)
    return groups


def _tiles(run: Run, side: int) -> list[Source]:
    """Overlapping squares, for images that are too large and have no gaps."""
    tiles = []
    for number, picture in enumerate(run.task.pictures, 1):
        if max(picture.size) > side:
            columns, rows = (_spans(length, side) for length in picture.size)
            tiles += [Source(number, (x[0], y[0], x[1], y[1])) for y in rows for x in columns]
    return tiles


def _spans(length: int, side: int) -> list[tuple[int, int]]:
    count = math.ceil(length / side)
    step, margin = length / count, _OVERLAP * length / count
    ends = [(index * step - margin, (index + 1) * step + margin) for index in range(count)]
    return [(max(round(start), 0), min(round(end), length)) for start, end in ends]
