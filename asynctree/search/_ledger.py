"""The logical ledger: it charges a sample alike whether it was sent, cached or merged."""

from collections import defaultdict
from collections.abc import Sequence

import anyio

from .._calls.call import Call, SampleUsage
from .._calls.meter import Budget
from .._calls.tokens import TokenEstimator
from .._usage import Limit

_UNLIMITED = 10**30


class Ledger:
    """Hands out a run's samples and tokens, in a way that the order of replies cannot affect.

    A fork divides what is left. A branch that runs short waits until every other has ended or
    waits too. The first that waits then gets all that remains.
    """

    def __init__(self, budget: Budget) -> None:
        self.samples = 0
        """How many have been used."""
        self.seconds = 0.0
        """The sum of each round's slowest reply."""
        self._budget = budget
        self._left = {
            "samples": budget.samples or _UNLIMITED,
            "tokens": budget.tokens or _UNLIMITED,
        }
        self._estimators: dict[str, TokenEstimator] = defaultdict(TokenEstimator)
        self._parent: Ledger | None = None
        self._branches: list[Ledger] = []
        self._running = True
        self._alone = False
        self._turn: anyio.Event | None = None

    async def grant(self, wanted: Sequence[tuple[str, Call]]) -> tuple[int, Limit]:
        """How many of these samples, each a model and a call, fit, and what stops the rest."""
        while not (granted := self._fit(wanted))[0] and await self._wait_for_more():
            pass
        return granted

    def charge(self, model: str, call: Call, bills: Sequence[SampleUsage], tokens: int) -> None:
        self.samples += len(bills)
        self._left["samples"] -= len(bills)
        self._left["tokens"] -= tokens
        if self._budget.tokens:
            self._estimators[model].observe(call.messages, max(one.input_tokens for one in bills))

    def split(self, count: int) -> list["Ledger"]:
        self._branches = [Ledger(self._budget) for _ in range(count)]
        for branch in self._branches:
            branch._parent = self
            branch._left = {name: left // count for name, left in self._left.items()}
            branch._estimators |= {name: one.copy() for name, one in self._estimators.items()}
        self._left = {name: left % count for name, left in self._left.items()}
        return self._branches

    def end(self) -> None:
        """Say that this branch draws no more for now, so that one that waits may go on."""
        self._running = False
        assert self._parent
        siblings = self._parent._branches
        first = next((one for one in siblings if one._turn), None)
        if first and first._turn and not any(one._running for one in siblings):
            first._take_from([self._parent, *siblings])
            first._turn.set()
            first._turn, first._running, first._alone = None, True, True

    def join(self) -> None:
        self._take_from(self._branches)
        self.samples += sum(branch.samples for branch in self._branches)
        self.seconds += max(branch.seconds for branch in self._branches)
        for branch in self._branches:
            self._estimators |= branch._estimators

    def _fit(self, wanted: Sequence[tuple[str, Call]]) -> tuple[int, Limit]:
        count, tokens = min(len(wanted), self._left["samples"]), self._left["tokens"]
        for index, (model, call) in enumerate(wanted[:count] if self._budget.tokens else ()):
            estimator = self._estimators[model]
            tokens -= estimator.estimate(call.messages) + call.max_tokens
            if tokens < 0:
                return index, "tokens"
            if not estimator.has_seen(call.messages):
                return index + 1, "tokens"  # first see how this model counts the image
        return count, "samples"

    async def _wait_for_more(self) -> bool:
        if not self._parent:
            return False
        if self._alone:  # it has all that its own fork had, so ask the fork above
            more = await self._parent._wait_for_more()
            self._take_from([self._parent])
            return more
        turn = self._turn = anyio.Event()
        self.end()
        await turn.wait()
        return True

    def _take_from(self, others: Sequence["Ledger"]) -> None:
        for other in others:
            if other is not self:
                self._left = {name: left + other._left[name] for name, left in self._left.items()}
                other._left = dict.fromkeys(other._left, 0)
