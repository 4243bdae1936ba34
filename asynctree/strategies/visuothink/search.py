"""VisuoThink: sample actions, roll each out with real tools, and vote on where they lead."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt, field_validator

from ..._answers.votes import read_vote
from ..._provider import Message
from ...errors import ConfigError
from ...images import Picture
from ...search.run import Ask, Run, Tally
from ...search.steps import Sampling
from ...search.strategy import Strategy
from ...search.voting import by_count, tally
from ...tools import Calculate, Crop, Draw, Python, Solve, Tool
from ...tools._sandbox.sandbox import Sandbox
from .actor import Actor, Turn
from .scenes import Geometry, Puzzle, Scene, Toolbox, crop_side

_TOOLS: dict[str, type[Tool]] = {
    "crop": Crop,
    "draw": Draw,
    "calculate": Calculate,
    "solve": Solve,
    "python": Python,
}


class VisuoThink(Strategy):
    """Search that draws, looks and computes.

    At each step it samples actions, plays each to its end with real tools, and has the model vote
    on where they led.

    Attributes:
        task: `image` or `geometry`. A `figure_source` implies geometry, and an `environment`
            brings a task of its own.
        tools: `Tool` objects, and the names `crop`, `draw`, `calculate`, `solve` and `python`.
            Geometry uses Python alone, and an environment none.
        width: Candidates for each step: the paper's k.
        steps: The most replies in one chain.
        temperature: For candidates and votes. Rollouts are greedy.
        vote_tokens: The longest reply to a request for a vote.
        rollouts: Without them there is no search, only one greedy chain.
        feedback: `visual` shows the model what its actions drew, and `text` only their text.
        single_shot: One reply holds the whole plan or sketch. There is then no search.
    """

    name: ClassVar[str] = "visuothink"

    task: Literal["image", "geometry"] = "image"
    """A `figure_source` implies geometry, and an `environment` brings a task of its own."""
    tools: tuple[Any, ...] = ("crop", "draw", "calculate")
    """Names and `Tool` objects. Geometry uses Python alone, and an environment none."""
    width: PositiveInt = 3
    """Candidates for each step: the paper's k."""
    steps: int = Field(default=10, ge=1, le=200)
    """The most replies in one chain."""
    temperature: NonNegativeFloat = 0.8
    """For candidates and votes. Rollouts are greedy."""
    vote_tokens: PositiveInt = 160
    rollouts: bool = True
    """Without them there is no search: one greedy chain."""
    feedback: Literal["visual", "text"] = "visual"
    single_shot: bool = False
    """One reply holds the whole plan or sketch. There is then no search."""

    @field_validator("tools")
    @classmethod
    def _check_tools(cls, tools: tuple[Any, ...]) -> tuple[Any, ...]:
        if not tools or len(_by_name(tools)) < len(tools):
            raise ValueError("give at least one tool, and no name twice")
        return tools

    def max_samples(self, agents: int) -> int:
        if not self._searches:
            return self.steps
        return sum(self.width * left + 1 for left in range(1, self.steps + 1))

    async def search(self, run: Run) -> None:
        puzzle = run.task.environment is not None
        steps = 1 if puzzle and self.single_shot else self.steps
        async with Sandbox() as sandbox:
            scene = self._scene(run, sandbox)
            actor = Actor(run, scene, self.style, steps, images=self.feedback == "visual")
            root = await actor.begin()
            if self._searches:
                await self._descend(run, actor, root)
            else:
                await actor.roll_out([root])
        if puzzle and not run.tree.answered():
            run.note("the environment never confirmed that the puzzle was solved")

    def decide(self, run: Run) -> Tally | None:
        ends = run.tree.answered()
        if run.task.environment is not None and ends:
            shortest = min(ends, key=lambda node: node.depth)
            return Tally(shortest, {shortest.answer or "": 1}, 1)  # the environment confirmed it
        return tally(run, by_count(ends), next((node for node in ends if node.value), None))

    @property
    def _searches(self) -> bool:
        return self.rollouts and not self.single_shot

    def _scene(self, run: Run, sandbox: Sandbox) -> Scene:
        task, tools = run.task, _by_name(self.tools)
        geometry = self.task == "geometry" or task.figure_source is not None
        if task.environment is not None:
            if geometry:
                raise ConfigError("An `environment` cannot be combined with a geometry task.")
            return Puzzle(task, self.single_shot, task.environment)
        if geometry:
            python = next((tool for tool in tools.values() if isinstance(tool, Python)), Python())
            return Geometry(task, self.single_shot, python, sandbox)
        return Toolbox(task, self.single_shot, tools, sandbox, crop_side(run))

    async def _descend(self, run: Run, actor: Actor, turn: Turn) -> None:
        while not actor.is_over(turn):
            # The rollout that won the last vote goes on as one of the candidates.
            await actor.expand(turn, self.width - len(turn.children))
            await actor.roll_out(turn.children)
            if run.stopped or not turn.children:
                return
            winner = await self._choose(run, actor, turn)
            for candidate in turn.children:
                candidate.node.value = candidate.end.node.value = float(candidate is winner)
            turn = winner

    async def _choose(self, run: Run, actor: Actor, turn: Turn) -> Turn:
        answered = [one for one in turn.children if one.end.node.answer is not None]
        candidates = answered or turn.children
        outcomes = {one: run.task.reader.key(one.end.node.answer or "") for one in candidates}
        if len(candidates) > 1 and (not answered or len(set(outcomes.values())) > 1):
            messages = (*actor.history(turn, with_request=False), *_vote_request(run, candidates))
            call = Sampling(self.temperature, self.top_p, self.vote_tokens).call(messages)
            (drawn,) = await run.draw([Ask(call, run.team.judge)])
            for sample in drawn.samples:
                if 1 <= (number := read_vote(sample.text)) <= len(candidates):
                    return candidates[number - 1]
                run.note("a vote was unreadable, so the commonest outcome won")
        support: Counter[str] = Counter()
        for candidate in candidates:
            support[outcomes[candidate]] += candidate.node.count
        return max(
            candidates,
            key=lambda one: (support[outcomes[one]], -one.end.node.depth, one.node.count),
        )


def _by_name(tools: Sequence[object]) -> dict[str, Tool]:
    return {tool.name: tool for tool in map(_as_tool, tools)}


def _as_tool(tool: object) -> Tool:
    if isinstance(tool, str):
        if tool not in _TOOLS:
            raise ValueError(f"unknown tool {tool!r}; choose from {', '.join(_TOOLS)}")
        return _TOOLS[tool]()
    if isinstance(tool, type) or not isinstance(tool, Tool):
        raise ValueError("a tool is a name, or an instance with `name`, `usage` and `use`")
    return tool


def _vote_request(run: Run, candidates: Sequence[Turn]) -> tuple[Message, Message]:
    """Its images are in a later message than the question's, so that a limit can drop them."""
    prompts = run.task.prompts
    parts: list[str | Picture] = []
    for number, candidate in enumerate(candidates, 1):
        rollout = candidate.end.path[candidate.node.depth - 1 :]
        last = candidate.end.node
        outcome = last.observation or (last.text if len(rollout) > 1 else last.answer)
        text = prompts.candidate.format(
            number=number, text=candidate.node.text, steps=len(rollout), outcome=outcome
        )
        pictures = [turn.picture for turn in rollout if turn.picture]
        parts += [f"{text}\n\n", *pictures[-1:]]
    return Message("assistant", (prompts.before_vote,)), Message("user", (*parts, prompts.vote))
