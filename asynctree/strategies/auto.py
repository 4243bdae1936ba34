"""The default: it spends on new evidence, and stops as soon as the answer will hold."""

import math
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

from pydantic import AfterValidator

from .._tree import Node
from ..search.rewards import score
from ..search.run import Run, Tally
from ..search.steps import Branch, finish
from ..search.strategy import Strategy
from ..search.voting import Ballot, by_answer, by_likelihood, is_terse, tally
from .baselines import Direct
from .compute import COMPUTE_SAMPLES, compute
from .long_answers import settle_long
from .plans import Asker, Plan, ahead_by, checked, follow, rounds, standing
from .visuothink import Attempts
from .zoom import Zoom, look_closer, looking_at


class _Effort(NamedTuple):
    lead: int
    """The lead in votes that settles a question."""
    attempts: int
    tool_calls: int
    """For all the attempts together."""


_EFFORTS = {
    "low": _Effort(lead=2, attempts=4, tool_calls=2),
    "medium": _Effort(lead=2, attempts=6, tool_calls=6),
    "high": _Effort(lead=3, attempts=12, tool_calls=20),
}
_NEW_EVIDENCE = 2
"""The votes of a chain that looked closer, or that weighed the others."""
_SURE = math.exp(-0.1)
_RIVALS = 3
_QUOTED_END = 2000
_ZOOM = Zoom()


class Auto(Strategy):
    """The default. It looks closer, computes or compares, until the leading answer will hold.

    Attributes:
        effort: How much it may spend, and how far ahead an answer must be for it to stop.
        plan: Stages that say whom to ask and when to stop, in place of its own judgement.
    """

    name: ClassVar[str] = "auto"
    answers_first: ClassVar[bool] = True

    effort: Literal["low", "medium", "high"] = "medium"
    plan: Annotated[Plan, AfterValidator(checked)] = ()

    @property
    def asker(self) -> Asker:
        """What plays a plan's turns. An attempt has the tool calls of one that helps to settle."""
        effort = _EFFORTS[self.effort]
        return Asker(self.style, effort.tool_calls // effort.lead)

    def identity(self) -> Any:
        stages = [stage.model_dump(exclude_defaults=True) for stage in self.plan]
        return super().identity() | ({"plan": stages} if stages else {})

    def max_samples(self, agents: int) -> int:
        if self.plan:
            each = 1 + self.asker.tool_calls
            return sum(1 if stage.direct else stage.samples * each for stage in self.plan)
        effort = _EFFORTS[self.effort]
        # An attempt, and a verdict that may be asked again in words.
        own = 3 * effort.attempts + effort.tool_calls + 1 + COMPUTE_SAMPLES
        return own + _ZOOM.max_samples(agents)

    async def search(self, run: Run) -> Tally | None:
        if self.plan and not run.task.reader.is_long:
            return await follow(run, list(rounds(self.plan)), partial(self.asker.ask_all, run))
        view = await look_closer(run)
        if run.task.reader.is_long:
            with looking_at(run, view):
                return await settle_long(run, self.style, *_EFFORTS[self.effort])
        first = run.team.agents[0]
        if not _is_alone(run) or first.profile.reasons or not first.profile.logprobs:
            with looking_at(run, view):
                await self._attempt(run)
                if not _only_guesses(run):
                    return await self._settle(run)
        await self._work_out(run, view)
        return None

    def decide(self, run: Run) -> Tally | None:
        if self.plan:
            return standing(run, self.plan)
        ballots = _ballots(run)
        if ballots and not _only_guesses(run):
            return tally(run, ballots)
        return _ZOOM.decide(run) or by_likelihood(run, run.tree.answered())

    async def _attempt(self, run: Run) -> None:
        """Chains of thought, no more at a time than could settle it, until one answer leads."""
        effort, drawn = _EFFORTS[self.effort], 0
        count = max(effort.lead, len(run.team.agents))
        attempts = Attempts(run, replace(self.style, logprob=True), effort.tool_calls)
        while (count := min(count, effort.attempts - drawn)) > 0 and not run.stopped:
            await attempts.draw(range(drawn, drawn + count))
            drawn += count
            if run.team.reward_model not in run.team.agents:  # a model judges itself poorly
                await score(run, [end for end, _ in _ballots(run) if end.reward is None])
            count = 0 if _only_guesses(run) else math.ceil(effort.lead - _lead(run))

    async def _settle(self, run: Run) -> Tally | None:
        """Where attempts stay split, one more call weighs them."""
        ballots = _ballots(run)
        if _lead(run) >= _EFFORTS[self.effort].lead:
            run.stop_reason = run.stop_reason or "confident"
        if run.stopped or len(by_answer(run, ballots)) < 2:
            return None
        ends = await self._compare(run, ballots)
        return tally(run, [*((end, _NEW_EVIDENCE) for end in ends), *ballots])

    async def _compare(self, run: Run, ballots: list[Ballot]) -> list[Node]:
        """One call reads the image and the rival chains, and decides."""
        prompts = run.task.prompts
        rivals = [group[0][0] for group in by_answer(run, ballots)[:_RIVALS]]
        quoted = [
            prompts.rival.format(number=number, text=end.text[-_QUOTED_END:])
            for number, end in enumerate(rivals, 1)
        ]
        node = run.grow(run.tree.root, "step", "\n\n".join(quoted), run.team.judge)
        greedy = replace(self.style, temperature=0)
        return (await finish(run, [(Branch(node, run.team.judge), greedy, prompts.compare)]))[0]

    async def _work_out(self, run: Run, view: Node | None) -> None:
        """A model that does not reason gives its likeliest answer. If unsure, it computes."""
        if not (view or run.stopped or _is_sure(self.decide(run))):
            await Direct(max_tokens=min(self.max_tokens, Direct().max_tokens)).search(run)
        parent = view or run.tree.root
        ends = [end for end in run.tree.children(parent) if end.answer is not None]
        if not run.stopped and (chosen := by_likelihood(run, ends)):
            await compute(run, parent, chosen)
        elif not (run.stopped or run.tree.answered()):
            await self._attempt(run)  # its likeliest reply held no answer, but another may
        if _is_sure(self.decide(run)):
            run.stop_reason = run.stop_reason or "confident"


def _ballots(run: Run) -> list[Ballot]:
    """The attempts' votes. A verdict scales one from nothing to twice as much."""
    ballots: list[Ballot] = []
    for end in run.tree.answered():
        chain = run.tree.chain(end)
        if chain[0].kind in ("chain", "action"):
            weight = _NEW_EVIDENCE if any(node.image for node in chain) else 1
            trust = 1 if end.reward is None else 2 * end.reward
            ballots.append((end, end.count * weight * trust))
    return ballots


def _lead(run: Run) -> float:
    """How far the leader is ahead, if every lost reply went to the runner-up."""
    return ahead_by(run, _ballots(run)) - run.tree.root.lost


def _is_alone(run: Run) -> bool:
    return run.team.agents == [run.team.judge]


def _only_guesses(run: Run) -> bool:
    """Bare answers with nobody else to ask: drawing more of them would find the same."""
    acted = any(node.kind == "action" for node in run.tree.nodes)
    return _is_alone(run) and is_terse(run) and not acted


def _is_sure(chosen: Tally | None) -> bool:
    return chosen is not None and chosen.confidence >= _SURE
