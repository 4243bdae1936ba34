"""Cantor: plan, consult experts whom the same model plays, and sum up."""

import re
from typing import ClassVar

from pydantic import NonNegativeFloat, PositiveInt

from ..search.run import Ask, Run
from ..search.steps import Branch, finish
from ..search.strategy import Strategy

_TASK = re.compile(r"(?im)^[\W\d]{0,8}(Reader|Counter|Analyst|Charter)[*_ ]*:[*_ ]*(.+)$")
_NO_TASK = re.compile(r"(?i)\W*(?:n/?a|none|no task\w*(?: needed)?|not needed|task)?\W*")


class Cantor(Strategy):
    """Two calls, and one for each task."""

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
        found = (task for task in _TASK.findall(plan) if not _NO_TASK.fullmatch(task[1]))
        tasks = list(dict.fromkeys(found))[: self.max_tasks]
        template = run.task.prompts.cantor_task
        asks = [self._ask(run, template.format(expert=name, task=task)) for name, task in tasks]
        return "\n".join(
            f"{name}, asked {task.strip()!r}: {drawn.samples[0].text}"
            for (name, task), drawn in zip(tasks, await run.draw(asks), strict=True)
            if drawn.samples
        )

    def _ask(self, run: Run, instruction: str) -> Ask:
        return Ask(self.style.call(run.task.prompt(instruction)), run.team.agents[0])
