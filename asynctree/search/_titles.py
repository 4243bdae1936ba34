"""Tell panels apart by their titles. A weak judge cannot, where they have the same axes."""

import math
from collections.abc import Sequence

from .._calls.call import Call
from .._provider import Message
from .._tree import Node
from ..images.words import matches, searchable
from ._text_layer import wanted_terms
from .run import Ask, Run

_TITLE_TOKENS = 64
_LEAST_WEIGHT = 0.05


async def weigh_by_title(run: Run, views: Sequence[Node]) -> None:
    """Lower the reward of views whose title has fewer of the question's words than another's.

    The best keeps the highest reward among them, so they stand against the whole image as before.
    """
    judged = [(view, view.reward) for view in views if view.reward]
    if len(judged) < 2 or run.stopped:
        return
    titles = await _read_titles(run, [view for view, _ in judged])
    weights = _weights(wanted_terms(run.task), titles)
    weighted = [reward * weight for (_, reward), weight in zip(judged, weights, strict=True)]
    scale = max(reward for _, reward in judged) / max(weighted)
    for (view, _), weight, reward in zip(judged, weights, weighted, strict=True):
        view.verdicts, view.reward = view.verdicts | {"title": weight}, scale * reward
        run.scored(view)


async def _read_titles(run: Run, views: Sequence[Node]) -> list[str]:
    """The prompt lacks the question, which a model would echo."""
    task, asks = run.task, []
    prompt = "\n".join([*task.background.earlier(task.prompts), task.prompts.title])
    for picture in filter(None, map(run.picture, views)):
        parts = (*task.background.opening(task.prompts), picture, prompt)
        call = Call((Message("user", parts),), _TITLE_TOKENS, stop=("\n",))
        asks.append(Ask(call, run.team.agents[0]))
    return [" ".join(one.text for one in drawn.samples) for drawn in await run.draw(asks)]


def _weights(wanted: dict[str, float], titles: Sequence[str]) -> list[float]:
    """Each shared word multiplies the odds, a rare one most. A lost reply lowers none."""
    found = matches(wanted, [searchable(title) for title in titles])
    scores = [sum(match.terms.values()) for match in found]
    return [
        max(math.exp(score - max(scores)), _LEAST_WEIGHT) if title else 1
        for score, title in zip(scores, titles, strict=True)
    ]
