"""What the text layers of a question's documents say about where its answer is."""

from dataclasses import dataclass
from functools import partial

import anyio

from ..images.words import Match, matches, pages_named, terms
from ._session import Json
from .run import Run
from .task import Place, Task

_MOST_HITS = 24
_LEAST_WORDS = 5  # a scanner's stamp or a page number is no text layer
_EARLIER_WEIGHT = 0.5


@dataclass(frozen=True)
class TextLayer:
    hits: dict[Place, Match]
    """The pages that share most words with the question, best first."""
    scans: list[Place]
    """Those with no text to go by."""


def wanted_terms(task: Task) -> dict[str, float]:
    """The question's words, and less so the last one's, since a follow-up omits its subject."""
    earlier = terms(task.background.history[-1].question) if task.background.history else {}
    wanted = {term: _EARLIER_WEIGHT * weight for term, weight in earlier.items()}
    return wanted | terms(task.question)


async def read_text(run: Run) -> TextLayer:
    """That is recorded, since another pdfium may read a page's text differently."""
    task = run.task
    wanted = wanted_terms(task)
    request = {"text of": task.document_keys, "terms": wanted, "named": pages_named(task.question)}
    (found,) = await run.observe([(request, partial(_search, task, wanted))])
    if not found:
        return TextLayer({}, [])
    hits = {Place(*place): Match(*match) for place, match in found["hits"]}
    return TextLayer(hits, [Place(*place) for place in found["scans"]])


async def _search(task: Task, wanted: dict[str, float]) -> Json:
    texts = {place: await task.documents[place.image].text(place.page) for place in task.pages}
    return await anyio.to_thread.run_sync(_rank, texts, wanted, pages_named(task.question))


def _rank(texts: dict[Place, str], wanted: dict[str, float], named: list[int]) -> Json:
    found = dict(zip(texts, matches(wanted, list(texts.values())), strict=True))
    best = max(match.score for match in found.values()) or 1
    found |= {one: found[one]._replace(score=2 * best) for one in found if one.page in named}
    ranked = sorted(found.items(), key=lambda pair: -pair[1].score)[:_MOST_HITS]
    scans = [
        one for one, text in texts.items() if len(text.split(None, _LEAST_WORDS)) < _LEAST_WORDS
    ]
    return {
        "hits": [[list(place), list(match)] for place, match in ranked if match.score],
        "scans": [list(place) for place in scans],
    }
