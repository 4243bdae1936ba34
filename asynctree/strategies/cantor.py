"""Cantor: plan, consult experts whom the same model plays, and sum up."""

from typing import ClassVar

from pydantic import NonNegativeFloat, PositiveInt

from .._answers.plans import read_tasks
from ..search.run import Ask, Run
from ..search.steps import Branch, finish
from ..search.strategy import Strategy


class Cantor(Strategy):
    """Plans tasks for four experts, plays each of them, and answers from what they found.

    It makes two calls, and one for each task.

    Attributes:
        temperature: For every call. It is greedy by default.
        max_tasks: The most tasks that are taken from the plan.
    """

    name: ClassVar[str] = "cantor"

    temperature: NonNegativeFloat = 0
    max_tasks: PositiveInt = 6

    def max_samples(self, agents: int) -> int:
        return 2 + self.max_tasks

    async def search(self, run: Run) -> None:
        prompts, node = run.task.prompts, run.tree.root
        (plan,) = await run.draw([self._ask(run, prompts.cantor_plan)])
        if plan.samples:
            findings = await self._consult(run, plan.samples[0].text)
            node = run.grow(node, "action", plan.samples[0].text, plan.agent)
            if findings:
                run.observed(node, prompts.cantor_findings.format(findings=findings), None)
        await finish(run, [(Branch(node, run.team.agents[0]), self.style, prompts.finish)])

    async def _consult(self, run: Run, plan: str) -> str:
        tasks = read_tasks(plan)[: self.max_tasks]
        template = run.task.prompts.cantor_task
        asks = [self._ask(run, template.format(expert=name, task=task)) for name, task in tasks]
        findings = []
        for (name, task), drawn in zip(tasks, await run.draw(asks), strict=True):
            if drawn.samples:
                findings.append(f"{name}, asked {task.strip()!r}: {drawn.samples[0].text}")
        return "\n".join(findings)

    def _ask(self, run: Run, instruction: str) -> Ask:
        return Ask(self.style.call(run.task.prompt(instruction)), run.team.agents[0])
