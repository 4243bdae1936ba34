"""Take a batch's questions one by one, as its total budget has room for them."""

from collections.abc import AsyncGenerator, AsyncIterable, Callable, Iterable

from ._calls.recording import Recording
from ._calls.total import Kind, Share, Total
from ._question import Question
from ._settings import digest

Questions = Iterable[Question] | AsyncIterable[Question]


async def admitted(
    questions: Questions,
    total: Total | None,
    kind_of: Callable[[Question], Kind],
    recording: Recording | None,
) -> AsyncGenerator[tuple[Question, Share | None], None]:
    """Each question with its share, for the caller to enter. None is taken and then left out.

    Where the total ends the batch depends on timing, so a recording keeps that for its replay.
    """
    journal, count = None, 0
    async for question in _each(questions):
        if not total:
            yield question, None
            continue
        journal = journal or await _Journal(recording, total, question).load()
        kind, count = kind_of(question), count + 1
        await total.has_room(kind)  # it has been taken, so at worst it runs alone
        yield question, total.open(kind)
        goes_on = count != journal.end if journal.replaying else await total.has_room(kind)
        if not goes_on:
            await journal.save(count)
            return
    if journal:
        await journal.save(None)


class _Journal:
    """After how many questions a batch ended, if its total ended it."""

    def __init__(self, recording: Recording | None, total: Total, first: Question) -> None:
        self.end: int | None = None
        self.replaying = bool(recording and recording.replaying)
        self._recording = recording
        self._key = digest("batch", total.budget.model_dump(exclude_none=True), str(first.text))

    async def load(self) -> "_Journal":
        if self._recording and (found := await self._recording.get([self._key])):
            self.end = found[self._key]["journal"]["questions"]
        return self

    async def save(self, end: int | None) -> None:
        if self._recording and not self.replaying and end != self.end:
            await self._recording.put(self._key, {"journal": {"questions": end}})


async def _each(questions: Questions) -> AsyncGenerator[Question, None]:
    if isinstance(questions, AsyncIterable):
        async for question in questions:
            yield question
    else:
        for question in questions:
            yield question
