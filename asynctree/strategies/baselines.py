"""Baselines that draw whole replies: direct, cot, vote and best-of-n."""

from dataclasses import replace
from typing import ClassVar

from pydantic import Field, NonNegativeFloat, PositiveInt

from ..search.rewards import CORRECT, Reward, Verdict, score, score_with
from ..search.run import Run
from ..search.selection import waves
from ..search.steps import Branch, Style, finish
from ..search.voting import Tally, by_count, tally
from .base import Stoppable, Strategy


async def attempt(run: Run, numbers: range, style: Style, instruction: str = "") -> None:
    """Independent replies, dealt among the agents. By default they are chains of thought."""
    root, instruction = run.tree.root, instruction or run.task.prompts.chain
    shares = run.team.spread(len(numbers), numbers.start)
    branches = [Branch(root, agent, n, (numbers.start,)) for agent, n in shares]
    await finish(run, [(branch, style, instruction) for branch in branches])
    if len(numbers) > 1 and style.temperature:
        note_if_uniform(run)


def note_if_uniform(run: Run) -> None:
    """Short answers often agree to the letter. Long replies do only if sampling is broken."""
    first, *others = run.tree.children(run.tree.root) or [run.tree.root]
    if not others and first.count > 3 and len(first.text.split()) > 20:
        run.note(f"{first.agent}: every sample was the same; the server may ignore temperature")


class Direct(Strategy):
    """One call, for the answer alone."""

    name: ClassVar[str] = "direct"
    answers_first: ClassVar[bool] = True

    temperature: NonNegativeFloat = 0
    max_tokens: PositiveInt = 256

    def max_samples(self, agents: int) -> int:
        return 1

    async def search(self, run: Run) -> None:
        branch = Branch(run.tree.root, run.team.agents[0])
        await finish(run, [(branch, replace(self.style, logprob=True), run.task.prompts.direct)])


class CoT(Strategy):
    """One call, for a chain of thought."""

    name: ClassVar[str] = "cot"
    answers_first: ClassVar[bool] = True

    temperature: NonNegativeFloat = 0

    def max_samples(self, agents: int) -> int:
        return 1

    async def search(self, run: Run) -> None:
        await attempt(run, range(1), self.style)


class Vote(Stoppable):
    """The majority of several chains of thought."""

    name: ClassVar[str] = "vote"
    answers_first: ClassVar[bool] = True

    samples: PositiveInt = 10
    certainty: float = Field(default=0.95, gt=0.5, lt=1)
    wave: PositiveInt = 4
    """With `early_stop`, how many samples are drawn between tests."""

    def max_samples(self, agents: int) -> int:
        return self.samples

    async def search(self, run: Run) -> None:
        style = replace(self.style, logprob=self.early_stop)
        for numbers in waves(self.samples, self.wave if self.early_stop else self.samples):
            if self.should_stop(run):
                return
            await attempt(run, numbers, style)


class BestOfN(Strategy):
    """Of several chains of thought, the one with the highest self-reward."""

    name: ClassVar[str] = "best-of-n"
    answers_first: ClassVar[bool] = True

    samples: PositiveInt = 10
    reward: Reward | None = None

    def max_samples(self, agents: int) -> int:
        return self.samples * 5  # a chain, and two verdicts that may each be asked again in words

    async def search(self, run: Run) -> None:
        await attempt(run, range(self.samples), self.style)
        if self.reward:
            await score_with(run, run.tree.answered(), self.reward)
        else:
            await score(run, run.tree.answered(), [Verdict("useful"), CORRECT])

    def decide(self, run: Run) -> Tally | None:
        ends = run.tree.answered()
        scored = [node for node in ends if node.reward is not None]
        return tally(run, by_count(ends), max(scored, key=lambda n: n.reward or 0, default=None))
