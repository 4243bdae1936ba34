"""A strategy's whole view of the world: a task, a tree, a team, and ways to ask."""

from collections import ChainMap, defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeVar, get_args

from .._calls.call import Call, Failure, Outcome, Sample
from .._calls.client import ModelClient
from .._calls.job import Job
from .._concurrency import each, task_group
from .._events import ScoreEvent, StepEvent, ToolEvent
from .._settings import digest
from .._tree import BranchTree, Kind, Node, Tree
from .._usage import Limit, StopReason
from ..errors import ConfigError
from ..images import Picture
from ._ledger import Ledger
from ._notes import Notes
from ._session import Json, Session, Work
from .team import Team

T = TypeVar("T")

_FROM_OUTSIDE = (*get_args(Limit), "stopped")


@dataclass(frozen=True)
class Ask:
    """A request for samples. Within one run, equal asks get the same samples.

    Attributes:
        call: The prompt and its settings.
        agent: A model of `run.team`.
        n: How many samples.
        draw: Tells this ask from otherwise equal ones, such as the number of the round.
    """

    call: Call
    agent: ModelClient
    n: int = 1
    draw: tuple[int | str, ...] = ()


@dataclass(frozen=True)
class Drawn:
    """What came of an `Ask`.

    Attributes:
        agent: The model that replied. Another agent replies for one that was dropped.
        samples: The replies that ended by themselves.
        lost: How many failed, refused or were cut off.
    """

    agent: ModelClient
    samples: list[Sample]
    lost: int


@dataclass(frozen=True)
class Tally:
    """A strategy's choice.

    Attributes:
        winner: The end of the chosen chain, whose `answer` is the answer.
        votes: The weight behind each answer, heaviest first.
        confidence: From 0 to 1.
        fields: For a record, the confidence of each cell, by its dotted path.
        merged: The record that the cells' votes make, in place of the winner's own.
    """

    winner: Node
    votes: dict[str, float]
    confidence: float
    fields: dict[str, float] = field(default_factory=dict)
    merged: str | None = None

    @property
    def answer(self) -> str | None:
        """What the result will give."""
        return self.merged or self.winner.answer


class _Searcher(Protocol):
    async def search(self, run: "Run") -> Tally | None: ...

    def decide(self, run: "Run") -> Tally | None: ...


class Run:
    """One search, or one branch of it. `draw` a list of asks, update the tree, and repeat.

    Attributes:
        task: The question, and prompts about it.
        team: The models.
        tree: What has been found. A branch sees what was there at the fork, and its own nodes.
        stop_reason: Set when a limit is met, or by a strategy that has its answer.
    """

    def __init__(self, session: Session, team: Team, before_round: Callable[["Run"], None]) -> None:
        self.task = session.task
        self.team = team
        self.tree = Tree.of(session.task.question)
        self.stop_reason: StopReason | None = None
        self._session = session
        self._before_round = before_round
        self._ledger = Ledger(session.meter.budget)
        self._notes = Notes()
        self._place: tuple[int | str, ...] = ()
        self._forks = 0
        self._charged: ChainMap[str, Any] = ChainMap()
        self._busy = False

    @property
    def stopped(self) -> bool:
        """Whether the search should end."""
        return self.stop_reason is not None

    @property
    def samples(self) -> int:
        """How many replies this run has used, with those of its finished branches."""
        return self._ledger.samples

    async def draw(self, asks: Sequence[Ask]) -> list[Drawn]:
        """Make the calls of all the `asks` at once, and give their results in the same order.

        Where the budget runs short, earlier asks come first.
        """
        self._before_round(self)
        if self.team.all_dropped or not asks:
            return [Drawn(ask.agent, [], 0) for ask in asks]
        asks = [self._with_live_agent(ask) for ask in asks]
        jobs = [self._job(ask) for ask in asks]
        wanted = {
            key: (ask.agent, job) for ask, job in zip(asks, jobs, strict=True) for key in job.keys
        }
        refused = Failure("samples")
        with self._one_at_a_time():
            while keys := [key for key in wanted if key not in self._charged]:
                calls = [(wanted[key][0].role, wanted[key][1].call) for key in keys]
                count, limit = await self._ledger.grant(calls)
                if not count:
                    refused = Failure(limit)
                    break
                granted = defaultdict(list)
                for key in keys[:count]:
                    granted[wanted[key]].append(key)
                async with task_group() as tasks:
                    for (agent, job), keys in granted.items():
                        tasks.start_soon(self._fetch, agent, job, keys)
                await self._charge(granted)
        results = [[self._charged.get(key, refused) for key in job.keys] for job in jobs]
        return await self._review(asks, results)

    async def observe(self, work: Sequence[Work], *, record: bool = True) -> list[Json | None]:
        """Run tools at once. One that a limit cuts off gives None.

        Args:
            work: Pairs of a JSON description, which identifies the work, and an async function
                that does it and returns JSON.
            record: Whether to cache the results like model calls.
        """
        session = self._session
        keys = [digest(one) if record else digest(one, self._place) for one, _ in work]
        new = {key: one for key, one in zip(keys, work, strict=True) if session.is_open(key)}
        with self._one_at_a_time():
            await each(lambda key: session.observe(key, new[key], record), new)
        outcomes = [session.outcomes[key] for key in keys]
        for failure in (one for one in outcomes if isinstance(one, Failure)):
            self.stop_reason = self.stop_reason or failure.reason
        return [None if isinstance(one, Failure) else one for one in outcomes]

    async def fork(
        self, jobs: Sequence[Callable[["Run"], Awaitable[T]]], *, distinct: bool = True
    ) -> list[T]:
        """Run jobs at once, each in a branch that waits for no other, and give their results.

        The budget is shared fairly. The branches' nodes join this run's tree in the order of the
        jobs, and get their final ids then. A job may add children to any node, but should change
        an older node only if no other job reads it.

        Args:
            jobs: Async functions that take their branch, and use it in place of this run.
            distinct: Whether equal asks in different branches get different samples.
        """
        if not jobs:
            return []
        with self._one_at_a_time():
            branches = self._branch(len(jobs), None, distinct)
            for branch in branches:
                branch.tree, branch.stop_reason = BranchTree(self.tree), self.stop_reason
            inherited = len(self.tree.nodes)
            results = await each(
                lambda pair: pair[0]._play(pair[1]), zip(branches, jobs, strict=True)
            )
        self._join(branches, inherited, (*_FROM_OUTSIDE, "confident", "solved"))
        return results

    async def delegate(
        self,
        strategy: _Searcher,
        *,
        agents: Sequence[ModelClient] | None = None,
        distinct: bool = True,
    ) -> Tally | None:
        """Run another strategy from a root of its own, and give its choice, or None if it has none.

        It draws its own samples, from this run's budget. Its tree is then attached to this run's
        root. Only a limit that stops it stops this run too.

        Args:
            strategy: A `Strategy` object.
            agents: The models of `team` that it may use as agents. By default, all the agents.
            distinct: Whether it gets other samples than this run would for an equal ask.
        """
        if agents is not None and not agents:
            raise ConfigError("`delegate` needs at least one agent.")
        with self._one_at_a_time():
            (child,) = self._branch(1, agents, distinct)
            child.stop_reason = self.stop_reason if self.stop_reason in _FROM_OUTSIDE else None
            chosen = await child._play(strategy.search) or strategy.decide(child)
        self.tree.root.lost += child.tree.root.lost
        self.tree.root.visits += child.tree.root.visits
        self._join([child], 1, _FROM_OUTSIDE)
        return chosen

    def grow(
        self,
        parent: Node,
        kind: Kind,
        text: str,
        agent: ModelClient,
        *,
        answer: str | None = None,
        logprob: float | None = None,
        same: Callable[[str], object] = str,
    ) -> Node:
        """Add a child, or count another sample of an equal one, and give that node.

        Args:
            parent: The node that it continues.
            kind: "step", "chain", "action" or "view".
            text: What the model wrote.
            agent: The model that wrote it.
            answer: The answer to the question, if it ends a chain.
            logprob: The reply's log-probability, if known.
            same: Gives what equal texts share.
        """
        key = same(text)
        for child in self.tree.children(parent):
            if child.kind == kind and child.answer == answer and same(child.text) == key:
                child.count += 1
                known = [one for one in (child.logprob, logprob) if one is not None]
                child.logprob = max(known, default=None)
                return child
        node = self.tree.add(parent, kind, text)
        node.agent, node.answer, node.logprob = agent.name, answer, logprob
        self._emit(StepEvent, node)
        return node

    def scored(self, node: Node) -> None:
        """Announce that `node` has been given its reward."""
        self._emit(ScoreEvent, node)

    def observed(self, node: Node, text: str, picture: Picture | None) -> None:
        """Put the `text` and `picture` that a tool replied on its `node`, and announce them."""
        node.observation = text
        if picture:
            node.image = picture.key
            self._session.drawings[picture.key] = picture
        self._emit(ToolEvent, node, picture)

    def picture(self, node: Node) -> Picture | None:
        """The picture that came with `node`, such as a view's or a tool's."""
        return self._session.drawings.get(node.image or "")

    def note(self, text: str) -> None:
        """Add `text` to the result's notes. Repeats are counted."""
        self._notes.add(text)

    def note_readings(self, readings: Sequence[tuple[str, str | None]]) -> None:
        """Take in pairs of a reply and its answer. Stop if there are several and all are None."""
        for reply, answer in readings:
            self._notes.add_reading(reply, answer)
        if self._notes.nothing_is_readable:
            self.stop_reason = self.stop_reason or "unreadable"

    def notes(self) -> list[str]:
        """The dropped models, and all that has been noted."""
        return self._notes.lines([(one.name, error) for one, error in self.team.dropped.items()])

    @contextmanager
    def _one_at_a_time(self) -> Iterator[None]:
        if self._busy:
            raise RuntimeError(
                "A run does one thing at a time. Put concurrent calls in one list, or use "
                "`fork`, and inside a job use its branch."
            )
        self._busy = True
        try:
            yield
        finally:
            self._busy = False

    def _with_live_agent(self, ask: Ask) -> Ask:
        if ask.agent not in self.team.dropped:
            return ask
        return replace(ask, agent=self.team.agents[0], draw=(*ask.draw, ask.agent.role))

    def _job(self, ask: Ask) -> Job:
        session = self._session
        draw = [session.seed, ask.agent.role, *self._place, *ask.draw]
        return ask.agent.job(
            ask.call,
            draw,
            ask.n,
            session.meter,
            recording=session.recording,
            repeated=session.repeated,
        )

    async def _fetch(self, agent: ModelClient, job: Job, keys: list[str]) -> None:
        if keys := [key for key in keys if self._session.is_open(key)]:
            for key, outcome in zip(keys, await agent.sample(job.only(keys)), strict=True):
                self._session.outcomes.setdefault(key, outcome)  # another branch may be first

    async def _charge(self, granted: dict[tuple[ModelClient, Job], list[str]]) -> None:
        """In the order of the asks, whatever that of the replies."""
        session, slowest = self._session, 0.0
        for (agent, job), keys in granted.items():
            outcomes = {key: session.outcomes[key] for key in keys}
            self._charged.update(outcomes)
            if bills := [one.bill for one in outcomes.values() if isinstance(one, Sample)]:
                tokens = session.charge(bills, await agent.price())
                self._ledger.charge(agent.role, job.call, bills, tokens)
                slowest = max(slowest, *(bill.seconds for bill in bills))
        self._ledger.seconds += slowest

    async def _review(self, asks: list[Ask], results: list[list[Outcome]]) -> list[Drawn]:
        """Drop the agents that failed, and let the others take over their asks."""
        by_agent: dict[ModelClient, list[Outcome]] = defaultdict(list)
        for ask, outcomes in zip(asks, results, strict=True):
            by_agent[ask.agent] += outcomes
        for agent, outcomes in by_agent.items():
            self.team.review(agent, outcomes)
        if self.team.all_dropped:
            self.stop_reason = self.stop_reason or "error"
        drawn = [self._sort(ask.agent, one) for ask, one in zip(asks, results, strict=True)]
        orphans = [
            i for i, one in enumerate(drawn) if one.agent in self.team.dropped and not one.samples
        ]
        if orphans and not self.team.all_dropped:
            for index, again in zip(
                orphans, await self.draw([asks[i] for i in orphans]), strict=True
            ):
                drawn[index] = again
        return drawn

    def _sort(self, agent: ModelClient, outcomes: Sequence[Outcome]) -> Drawn:
        samples, lost = [], 0
        for outcome in outcomes:
            if isinstance(outcome, Failure) and outcome.reason != "error":
                self.stop_reason = self.stop_reason or outcome.reason
                lost += outcome.cut_off
            elif isinstance(outcome, Sample) and outcome.finish == "stop":
                samples.append(outcome)
            else:
                lost += 1
            if agent not in self.team.dropped:
                self._notes.add_outcome(agent.name, outcome)
        return Drawn(agent, samples, lost)

    def _branch(
        self, count: int, agents: Sequence[ModelClient] | None, distinct: bool
    ) -> list["Run"]:
        self._before_round(self)
        self._forks += distinct
        branches = []
        for index, ledger in enumerate(self._ledger.split(count)):
            branch = Run(self._session, self.team.branch(agents), self._before_round)
            branch._ledger, branch._charged = ledger, self._charged.new_child()
            branch._place = (*self._place, f"{self._forks}.{index}") if distinct else self._place
            branch._forks = 0 if distinct else self._forks
            branches.append(branch)
        return branches

    async def _play(self, job: Callable[["Run"], Awaitable[T]]) -> T:
        result = await job(self)
        self._ledger.end()
        return result

    def _join(self, branches: list["Run"], inherited: int, reasons: Sequence[str]) -> None:
        """Take in what the branches did, in their order, and stop for any of these `reasons`."""
        self._ledger.join()
        for branch in branches:
            self.tree.graft(branch.tree.nodes[inherited:], inherited)
            self._notes.join(branch._notes)
            self._forks = max(self._forks, branch._forks)
            self._charged.update(branch._charged.maps[0])
            if branch.stop_reason in reasons:
                self.stop_reason = self.stop_reason or branch.stop_reason
        for error in self.team.join([branch.team for branch in branches]):
            self.note(error)
        if self.team.all_dropped:
            self.stop_reason = self.stop_reason or "error"
        self.note_readings([])

    def _emit(self, event: Callable[..., Any], node: Node, *fields: Any) -> None:
        if listen := (session := self._session).on_event:
            listen(event(session.snapshot(node, self.tree), *fields, session.usage()))
