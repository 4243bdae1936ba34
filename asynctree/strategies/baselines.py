"""Baselines that draw whole replies: direct, cot, vote and best-of-n."""

from dataclasses import replace
from typing import ClassVar

from pydantic import Field, NonNegativeFloat, PositiveInt

from ..search.rewards import CORRECT, Reward, Verdict, score, score_with
from ..search.run import Run, Tally
from ..search.selection import waves
from ..search.steps import Branch, finish, sample_chains
from ..search.strategy import Stoppable, Strategy
from ..search.voting import by_count, by_likelihood, tally


class Direct(Strategy):
    """One call, for the answer alone. Its confidence is the reply's probability, where known."""

    name: ClassVar[str] = "direct"
    answers_first: ClassVar[bool] = True
    starts_short: ClassVar[bool] = True

    temperature: NonNegativeFloat = 0
    max_tokens: PositiveInt = 256

    def max_samples(self, agents: int) -> int:
        return 1

    async def search(self, run: Run) -> None:
        branch = Branch(run.tree.root, run.team.agents[0])
        await finish(run, [(branch, replace(self.style, logprob=True), run.task.prompts.direct)])

    def decide(self, run: Run) -> Tally | None:
        return by_likelihood(run, run.tree.answered())


class CoT(Strategy):
    """One call, for a chain of thought."""

    name: ClassVar[str] = "cot"
    answers_first: ClassVar[bool] = True

    temperature: NonNegativeFloat = 0

    def max_samples(self, agents: int) -> int:
        return 1

    async def search(self, run: Run) -> None:
        await sample_chains(run, range(1), self.style)


class Vote(Stoppable):
    """The majority of several chains of thought.

    Attributes:
        samples: How many chains.
        wave: With `early_stop`, how many are drawn between tests.
    """

    name: ClassVar[str] = "vote"
    answers_first: ClassVar[bool] = True

    samples: PositiveInt = 10
    certainty: float = Field(default=0.95, gt=0.5, lt=1)
    wave: PositiveInt = 4

    def max_samples(self, agents: int) -> int:
        return self.samples

    async def search(self, run: Run) -> None:
        style = replace(self.style, logprob=self.early_stop)
        for numbers in waves(self.samples, self.wave if self.early_stop else self.samples):
            if self.should_stop(run):
                return
            await sample_chains(run, numbers, style)


class BestOfN(Strategy):
    """Of several chains of thought, the one with the highest self-reward.

    Attributes:
        samples: How many chains.
        reward: Your own reward, in place of the judge's verdicts.
    """

    name: ClassVar[str] = "best-of-n"
    answers_first: ClassVar[bool] = True

    samples: PositiveInt = 10
    reward: Reward | None = None

    def max_samples(self, agents: int) -> int:
        return self.samples * 5  # a chain, and two verdicts that may each be asked again in words

    async def search(self, run: Run) -> None:
        await sample_chains(run, range(self.samples), self.style)
        if self.reward:
            await score_with(run, run.tree.answered(), self.reward)
        else:
            await score(run, run.tree.answered(), [Verdict("useful"), CORRECT])

    def decide(self, run: Run) -> Tally | None:
        ends = run.tree.answered()
        scored = [node for node in ends if node.reward is not None]
        return tally(run, by_count(ends), max(scored, key=lambda n: n.reward or 0, default=None))
