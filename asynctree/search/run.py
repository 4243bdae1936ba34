"""A strategy's whole view of the world: a task, a tree, a team, and a way to ask."""

import copy
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from .._calls.cache import Order
from .._calls.call import Call, Failure, Outcome, Sample
from .._events import Event, ScoreEvent, StepEvent, ToolEvent
from .._tree import Kind, Node, Tree
from .._usage import StopReason
from ..images import Picture
from .rounds import Job, Json, Rounds
from .task import Task
from .team import Member, Team

_MAX_UNREADABLE = 5
_QUOTED = 200


@dataclass(frozen=True)
class Ask:
    """`n` samples of a call from one agent."""

    call: Call
    agent: Member
    n: int = 1
    draw: tuple[int | str, ...] = ()
    """The place in the search. Asks that are equal in all fields get the same samples."""


@dataclass(frozen=True)
class Drawn:
    """What came of an `Ask`."""

    agent: Member
    """Another agent answers for one that was dropped."""
    samples: list[Sample]
    """The replies that ended by themselves."""
    lost: int
    """How many failed, refused or were cut off."""


class Run:
    """One search. It moves in rounds: `draw` a list of asks, update the tree, and repeat."""

    def __init__(
        self,
        task: Task,
        team: Team,
        rounds: Rounds,
        *,
        seed: int,
        repeated: bool,
        on_event: Callable[[Event], None] | None,
    ) -> None:
        self.task = task
        self.team = team
        self.tree = Tree.of(task.question)
        self.stop_reason: StopReason | None = None
        """Set when a limit is met, or by a strategy that has its answer."""
        self.drawings: dict[str, Picture] = {}
        self.before_round: Callable[[], None] = lambda: None
        self._rounds = rounds
        self._seed = seed
        self._repeated = repeated
        self._on_event = on_event
        self._notes: Counter[str] = Counter()
        self._unreadable: list[str] = []
        self._any_read = False

    @property
    def stopped(self) -> bool:
        return self.stop_reason is not None

    @property
    def samples(self) -> int:
        """How many replies the search has used."""
        return self._rounds.samples

    async def draw(self, asks: Sequence[Ask]) -> list[Drawn]:
        """Make all the calls at once. The results are in the order of the asks."""
        self.before_round()
        asks = [self._with_live_agent(ask) for ask in asks]
        drawn = await self._draw(asks)
        orphans = [i for i, ask in enumerate(asks) if ask.agent.dropped and not drawn[i].samples]
        if orphans and not self.team.all_dropped:
            for index, again in zip(
                orphans, await self.draw([asks[i] for i in orphans]), strict=True
            ):
                drawn[index] = again
        return drawn

    async def observe(self, jobs: Sequence[Job], *, record: bool = True) -> list[Json | None]:
        """Run tools at once, and record them like model calls. A job that is cut off gives None."""
        outcomes = await self._rounds.observe(jobs, record=record)
        for failure in (one for one in outcomes if isinstance(one, Failure)):
            self.stop_reason = self.stop_reason or failure.reason
        return [None if isinstance(one, Failure) else one for one in outcomes]

    def grow(
        self,
        parent: Node,
        kind: Kind,
        text: str,
        agent: Member,
        *,
        answer: str | None = None,
        logprob: float | None = None,
        same: Callable[[str], object] = str,
    ) -> Node:
        """Add a child, or count another sample of the one whose text is the `same`."""
        key = same(text)
        for child in self.tree.children(parent):
            if child.kind == kind and child.answer == answer and same(child.text) == key:
                child.count += 1
                known = [one for one in (child.logprob, logprob) if one is not None]
                child.logprob = max(known, default=None)
                return child
        node = self.tree.add(parent, kind, text)
        node.agent, node.answer, node.logprob = agent.name, answer, logprob
        self._report(StepEvent, node)
        return node

    def scored(self, node: Node) -> None:
        """Announce a node's reward."""
        self._report(ScoreEvent, node)

    def observed(self, node: Node, text: str, picture: Picture | None) -> None:
        """Put what a tool replied on its node, and announce it."""
        node.observation = text
        if picture:
            node.image = picture.key
            self.drawings[picture.key] = picture
        if self._on_event:
            self._on_event(ToolEvent(copy.deepcopy(node), picture, self._rounds.usage()))

    def note(self, text: str) -> None:
        self._notes[text] += 1

    def note_readings(self, readings: Sequence[tuple[str, str | None]]) -> None:
        """Take in replies with their answers. Stop if there are several and none has one."""
        self._unreadable += [reply for reply, answer in readings if answer is None]
        self._any_read |= any(answer is not None for _, answer in readings)
        if len(self._unreadable) >= _MAX_UNREADABLE and not self._any_read:
            self.stop_reason = self.stop_reason or "unreadable"

    def notes(self) -> list[str]:
        dropped = [f"{m.name} was dropped: {m.dropped}" for m in self.team.members if m.dropped]
        if self._unreadable:
            first, count = self._unreadable[0], len(self._unreadable)
            quote = first if len(first) <= _QUOTED else f"...{first[-_QUOTED:]}"
            replies = "a reply" if count == 1 else f"{count} replies"
            dropped.append(f"{replies} held no answer that fits the question: {quote!r}")
        return dropped + [
            f"{text} ({n} times)" if n > 1 else text for text, n in self._notes.items()
        ]

    def _with_live_agent(self, ask: Ask) -> Ask:
        if not ask.agent.dropped or self.team.all_dropped:
            return ask
        return replace(ask, agent=self.team.agents[0], draw=(*ask.draw, ask.agent.role))

    async def _draw(self, asks: Sequence[Ask]) -> list[Drawn]:
        if self.team.all_dropped:
            return [Drawn(ask.agent, [], 0) for ask in asks]
        results = await self._rounds.sample([self._order(ask) for ask in asks])
        by_agent: dict[Member, list[Outcome]] = defaultdict(list)
        for ask, outcomes in zip(asks, results, strict=True):
            by_agent[ask.agent] += outcomes
        for agent, outcomes in by_agent.items():
            self.team.review(agent, outcomes)
        if self.team.all_dropped:
            self.stop_reason = self.stop_reason or "error"
        return [
            self._sort(ask.agent, outcomes) for ask, outcomes in zip(asks, results, strict=True)
        ]

    def _order(self, ask: Ask) -> Order:
        draw = [self._seed, ask.agent.role, *ask.draw]
        return Order(ask.agent.backend, ask.call, draw, ask.n, self._repeated)

    def _sort(self, agent: Member, outcomes: Sequence[Outcome]) -> Drawn:
        samples, lost = [], 0
        for outcome in outcomes:
            if isinstance(outcome, Failure) and outcome.reason != "error":
                self.stop_reason = self.stop_reason or outcome.reason
                lost += outcome.cut_off
            elif isinstance(outcome, Sample) and outcome.finish == "stop":
                samples.append(outcome)
            else:
                lost += 1
            if (trouble := _trouble(outcome)) and not agent.dropped:
                self.note(f"{agent.name}: {trouble}")
        return Drawn(agent, samples, lost)

    def _report(self, event: type[StepEvent | ScoreEvent], node: Node) -> None:
        if self._on_event:
            self._on_event(event(copy.deepcopy(node), self._rounds.usage()))


def _trouble(outcome: Outcome) -> str | None:
    if isinstance(outcome, Failure) and outcome.cut_off:
        return "a reply was cut off, and the budget left no room for it"
    if isinstance(outcome, Failure):
        return f"a sample failed: {outcome.message}" if outcome.reason == "error" else None
    endings = {
        "length": "a reply was cut off at its length limit",
        "refusal": "a reply was refused",
    }
    return endings.get(outcome.finish, outcome.note)
