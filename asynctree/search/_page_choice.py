"""Choose the few pages that a question needs: by their words first, and then by the judge."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from .._calls.call import Call, Sample
from .._calls.meter import Budget
from .._tree import Node
from ..errors import ImageError
from ..images.documents import Page
from ._cost import replies_within
from ._text_layer import TextLayer, read_text
from .run import Ask, Run
from .task import Place

MAX_SCANS = 100

_SHORT_ANSWER_PAGES, _LONG_ANSWER_PAGES = 3, 8
_SECOND_LOOK = 24
_CANDIDATE = 0.25
"""The share of the best page's score for its words that another needs in order to be judged."""
_MUCH, _ALIKE = 0.5, 0.8
_NO, _EVEN, _YES = 0.2, 0.5, 0.75
_VERDICT_TOKENS = 48


@dataclass
class Choice:
    pages: list[Place]
    """The best first."""
    yes: float = 1
    """The verdict on whether they show all that the question needs."""
    share: float = 1
    """The share of them for which there was room."""

    @property
    def is_found(self) -> bool:
        return self.yes >= _NO

    @property
    def trust(self) -> float:
        """A clear Yes takes nothing off a confidence, so that one threshold suits any source."""
        return min(self.yes / _YES, 1) * self.share


class Chooser:
    """One question's search for pages. Each that it visits becomes a child of the tree's root."""

    def __init__(self, run: Run, budget: Budget) -> None:
        self.nodes: dict[Place, Node] = {}
        self.pictures: dict[Place, Page] = {}
        self._run = run
        self._budget = budget
        self._spent = 0.0
        self._text = TextLayer({}, [])
        self._fits: dict[Place, float] = {}
        self._is_long = run.task.reader.is_long
        self._most = _LONG_ANSWER_PAGES if self._is_long else _SHORT_ANSWER_PAGES
        self._room = max(min(self._most, _spare_images(run)), 1)

    async def choose(self) -> Choice:
        pages = self._run.task.pages
        if len(pages) == 1:
            choice = Choice(list(pages))
        elif self._is_long and len(pages) <= min(self._room, _SHORT_ANSWER_PAGES):
            await self._judge(pages)  # all are read, and the verdicts say which one to name
            choice = Choice(sorted(pages, key=lambda one: -self._fits.get(one, 0)))
        else:
            choice = await self._search()
        await self._visit(choice.pages)
        return choice

    async def _search(self) -> Choice:
        await self._first_look()
        if not self._fits:
            self._run.note("no page could be chosen without the judge's verdicts; pass `pages`")
            return Choice([], 0)
        choice = await (self._best() if self._best_fit() >= _NO else self._in_parts())
        shown, left_out = choice.pages[: self._room], choice.pages[self._room :]
        left_out += [one for one in self._look_alikes() if one not in choice.pages]
        if not left_out:
            return choice
        numbers = ", ".join(str(one.page) for one in sorted(left_out))
        self._run.note(f"pages that may matter were left out for lack of room: {numbers}")
        share = len(shown) / (len(shown) + len(left_out))
        # Nobody looked how much further a table runs.
        return Choice(shown, choice.yes, min(share, _EVEN) if self._is_long else share)

    async def _first_look(self) -> None:
        """Judge the pages whose words fit best, and if none convinces, those that have none."""
        self._text = await read_text(self._run)
        hits, scans = self._text.hits, self._text.scans
        if not hits and len(scans) > MAX_SCANS:
            raise ImageError(
                f"Cannot search {len(scans)} pages that have no text layer: the limit is "
                f"{MAX_SCANS}. Choose some with `pages`."
            )
        candidates = [one for one in hits if self._match(one) >= _CANDIDATE][: self._most]
        await self._judge(candidates or [*scans, *self._run.task.pages[:_SECOND_LOOK]])
        if hits and self._best_fit() < _EVEN:
            await self._judge(scans[:MAX_SCANS])
        self._fits = dict.fromkeys(candidates, _EVEN) | self._fits  # where no verdict came

    async def _best(self) -> Choice:
        """The best page, with any other that the judge is sure of or that the words call for."""
        best, *others = sorted(self._fits, key=self._merit, reverse=True)
        if best not in self.nodes or self.nodes[best].reward is None:
            self._run.note("the page was chosen by its words alone, with no verdict")
        others = [one for one in others if self._fits[one] >= _YES or self._adds_to(best, one)]
        return Choice(await self._with_continuations([best, *others]), self._fits[best])

    async def _in_parts(self) -> Choice:
        """No page has it all. Look further, for pages that have some of it."""
        run, task = self._run, self._run.task
        unseen = [
            one for one in {**self._text.hits, **dict.fromkeys(task.pages)} if one not in self.nodes
        ]
        some = await self._each([*self._fits, *unseen[:_SECOND_LOOK]], task.prompts.shows_part)
        parts = sorted((one for one in some if some[one] >= _EVEN), key=lambda one: -some[one])
        pages = await self._with_continuations(parts) or [max(self._fits, key=self._merit)]
        (whole,) = await self._verdicts([pages[: self._room]], task.prompts.shows, with_images=True)
        choice = Choice(pages, self._best_fit() if whole is None else whole)
        if not choice.is_found:
            seen = f"{len(self.nodes)} of {len(task.pages)} were looked at"
            run.note(f"no pages were found that show all that the question needs ({seen})")
        return choice

    async def _with_continuations(self, pages: list[Place]) -> list[Place]:
        """A table that runs over a page's end looks whole on each of its pages."""
        run, known = self._run, set(self._run.task.pages)
        if self._is_long and _spare_images(run) < 1:
            run.note("a request holds only one page, so a table that runs on would be cut short")
            return pages
        while self._is_long and len(pages) <= self._room:
            pairs = [
                sorted([one, other])
                for one in pages
                for other in (one._replace(page=one.page + step) for step in (-1, 1))
                if other in known and other not in pages
            ]
            verdicts = await self._verdicts(pairs, run.task.prompts.continues)
            joined = [pair for pair, yes in zip(pairs, verdicts, strict=True) if (yes or 0) > _EVEN]
            if not joined:
                break
            pages = list(dict.fromkeys([*pages, *(one for pair in joined for one in pair)]))
        return pages

    def _look_alikes(self) -> list[Place]:
        """Pages that nobody judged, with much the words of the last that was, if it was a Yes.

        A file of invoices has one on each page.
        """
        hits = list(self._text.hits)
        judged = [one for one in hits[: self._most] if one in self.nodes]
        if len(judged) < self._most or self._fits.get(judged[-1], 0) < _YES:
            return []
        least = _ALIKE * self._match(judged[-1])
        return [one for one in hits if one not in self.nodes and self._match(one) >= least]

    def _best_fit(self) -> float:
        return max(self._fits.values(), default=0)

    def _match(self, page: Place) -> float:
        """Its words' score, as a share of the best. A scan has only its verdict to go by."""
        hits = self._text.hits
        return hits[page].score / next(iter(hits.values())).score if page in hits else 1

    def _merit(self, page: Place) -> float:
        return self._fits[page] * (1 if page in self._text.scans else self._match(page))

    def _adds_to(self, best: Place, other: Place) -> bool:
        """Whether it has much of the question that the best page lacks, as in a comparison."""
        hits = self._text.hits
        if best not in hits or other not in hits or self._fits[other] < _NO:
            return False
        own, more = hits[best].terms, hits[other].terms
        return sum(more[term] for term in more if term not in own) >= _MUCH * sum(own.values())

    async def _judge(self, pages: Iterable[Place]) -> None:
        new = [one for one in dict.fromkeys(pages) if one not in self.nodes]
        for page, fit in (await self._each(new, self._run.task.prompts.shows)).items():
            node = self.nodes[page]
            self._fits[page] = node.reward = node.verdicts["shows"] = fit
            self._run.scored(node)

    async def _each(self, pages: Sequence[Place], instruction: str) -> dict[Place, float]:
        verdicts = await self._verdicts([[one] for one in pages], instruction)
        return {one: yes for one, yes in zip(pages, verdicts, strict=True) if yes is not None}

    async def _verdicts(
        self, groups: Sequence[Sequence[Place]], instruction: str, *, with_images: bool = False
    ) -> list[float | None]:
        """The judge's Yes to each group of pages, for as many as half of the budget pays for."""
        run, asks = self._run, []
        for group in groups:
            pages = await self._open(group)
            task = run.task.showing(pages, with_images=with_images)
            stated = task.prompts.state_confidence
            call = Call(
                task.prompt(instruction), _VERDICT_TOKENS, verdict="logprobs", if_stated=stated
            )
            if run.stopped or not await self._can_afford(call):
                break
            await self._visit(group)
            asks.append(Ask(call, run.team.judge))
        found = [_yes(drawn.samples) for drawn in await run.draw(asks)]
        return found + [None] * (len(groups) - len(asks))

    async def _can_afford(self, call: Call) -> bool:
        replies = await replies_within(self._budget, self._run.team.judge, call, call.max_tokens)
        spent = self._spent + 1 / max(replies, 1)
        if fits := round(spent, 9) <= _MUCH:
            self._spent = spent
        elif self._spent:
            self._run.note("the search for pages stopped at half of the budget")
        return fits

    async def _open(self, pages: Iterable[Place]) -> dict[Place, Page]:
        for one in pages:
            if one not in self.pictures:
                self.pictures[one] = await self._run.task.documents[one.image].page(one.page)
        return {one: self.pictures[one] for one in pages}

    async def _visit(self, pages: Sequence[Place]) -> None:
        run = self._run
        for one, picture in (await self._open(pages)).items():
            if one not in self.nodes:
                source = one.source(picture, (0, 0, *picture.size))
                self.nodes[one] = run.grow(
                    run.tree.root, "view", f"Look at {source.name}.", run.team.judge
                )
                self.nodes[one].source = source


def _spare_images(run: Run) -> int:
    """How many pages fit in a request, beside the other images and a closer look at one."""
    task, team = run.task, run.team
    taken = len(task.pictures) + sum(len(one.pictures) for one in task.background.examples)
    return min(model.profile.max_images for model in [*team.agents, team.judge]) - taken - 1


def _yes(samples: Sequence[Sample]) -> float | None:
    """Yes against No. A small model spends the rest of its probability on answering."""
    for one in samples:
        if one.yes is not None and one.no is not None:
            return one.yes / (one.yes + one.no)
    return None
