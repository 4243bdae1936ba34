"""Independent attempts at a question, each of which may call tools on its way."""

from dataclasses import dataclass

from ..._calls.call import Sample
from ..._calls.client import ModelClient
from ..._provider import Message
from ...search.run import Ask, Run
from ...search.steps import Sampling, sample_chains
from ...tools import Calculate, Crop, Tool
from ...tools._sandbox.sandbox import Sandbox
from .actor import Actor, Turn
from .scenes import Move, Toolbox, crop_side


@dataclass
class _Optional(Toolbox):
    """Tools beside a chain of thought: a reply that calls none of them is a whole attempt."""

    @property
    def instructions(self) -> str:
        prompts = self.task.prompts
        return f"{prompts.offer_tools.format(tools=self.usage)}\n\n{prompts.chain}"

    def read(self, reply: str) -> Move:
        move = super().read(reply)
        is_call = move.action and move.action["tool"] in list(self.tools)
        return move if is_call else self.answer(reply, demanded=True)


class Attempts(Actor):
    """The attempts at one question, which share a number of tool `calls`.

    Each call costs one more reply. A reply is offered tools only if a call is left for it.
    """

    def __init__(self, run: Run, style: Sampling, calls: int) -> None:
        tools: dict[str, Tool] = {Crop.name: Crop(), Calculate.name: Calculate()}
        scene = _Optional(run.task, False, tools, Sandbox(), crop_side(run))
        super().__init__(run, scene, style, steps=calls + 1)
        self._left = calls

    async def draw(self, numbers: range) -> None:
        """Deal these attempts among the agents, and play each to its end."""
        shares = self.run.team.spread(len(numbers), numbers.start)
        if not (self._left and any(agent.profile.reasons for agent, _ in shares)):
            await sample_chains(self.run, numbers, self.style)
            return
        asks = self._openings(shares, numbers.start)
        while asks:
            turns = await self._take([turn for turn, _ in asks], await self._draw(asks))
            self._left -= len(turns)
            asks = [] if self.run.stopped else self._sequels(turns, numbers.start)

    def history(self, turn: Turn, *, with_request: bool = True) -> tuple[Message, ...]:
        if turn.must_answer and not turn.parent:
            return self.run.task.prompt(self.run.task.prompts.chain)
        return super().history(turn, with_request=with_request)

    def _openings(
        self, shares: list[tuple[ModelClient, int]], start: int
    ) -> list[tuple[Turn, Ask]]:
        asks, spare = [], self._left
        for agent, count in shares:
            offered = min(count, spare) if agent.profile.reasons else 0
            spare -= offered
            if offered:
                root = Turn(self.run.tree.root, agent, {})
                asks.append((root, Ask(self.call(root, self.style), agent, offered, (start,))))
            if plain := count - offered:
                root = Turn(self.run.tree.root, agent, {}, must_answer=True)
                asks.append(
                    (root, Ask(self.style.call(self.history(root)), agent, plain, (start,)))
                )
        return asks

    def _sequels(self, turns: list[Turn], start: int) -> list[tuple[Turn, Ask]]:
        asks, spare = [], self._left
        for index, turn in enumerate(turns):
            turn.must_answer = not spare
            spare -= not self._must_answer(turn)
            asks.append((turn, Ask(self.call(turn, self.style), turn.agent, 1, (start, index))))
        return asks

    def _ends_chain(self, turn: Turn, move: Move) -> bool:
        return move.concludes or self._must_answer(turn)

    def _grow(
        self, parent: Turn, move: Move, sample: Sample, agent: ModelClient, answer: str | None
    ) -> Turn:
        """Attempts that agree so far still go on apart, since each is a vote."""
        return self._child(parent, move, sample, agent, answer)
