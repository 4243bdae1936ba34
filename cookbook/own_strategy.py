"""Your own strategy: copy the chart's data out as a table, reason from it, and vote.

Budgets, the cache, replay, events and the report all work with it unchanged.

    ASYNCTREE_MODEL=local python cookbook/own_strategy.py
"""

import asyncio
from pathlib import Path
from typing import ClassVar

from asynctree import solve
from asynctree.search import Ask, Branch, Call, Run, finish
from asynctree.strategies import Strategy

CHART = Path(__file__).with_name("chart.png")
TRANSCRIBE = "Do not answer yet. Write the chart's data as a table."


class TableFirst(Strategy):
    name: ClassVar[str] = "table-first"

    tables: int = 2
    chains: int = 3
    """For each table."""

    def max_samples(self, agents: int) -> int:
        return self.tables * (1 + self.chains)

    async def search(self, run: Run) -> None:
        root, agent = run.tree.root, run.team.agents[0]
        call = Call(run.task.prompt(TRANSCRIBE), self.max_tokens, self.temperature)
        (drawn,) = await run.draw([Ask(call, agent, n=self.tables)])
        for sample in drawn.samples:
            run.grow(root, "chain", sample.text, drawn.agent)  # equal tables become one node

        # All the calls of one list run at once.
        branches = [Branch(one, agent, self.chains * one.count) for one in run.tree.children(root)]
        await finish(run, [(branch, self.style, run.task.prompts.finish) for branch in branches])


async def main() -> None:
    result = await solve(CHART, "In which year did sales grow fastest?", strategy=TableFirst())
    print(f"{result.answer!r}, with votes {result.votes}")


if __name__ == "__main__":
    asyncio.run(main())
