"""What VisuoThink acts in: a set of tools, a geometry figure, or a puzzle."""

import inspect
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import anyio

from ..._answers import states_answer
from ..._answers.actions import aux_end, code_block, is_attempted_call, objects
from ..._answers.statement import may_be_plan
from ..._calls.call import Offer
from ..._calls.tracing import tool_span
from ..._tree import Source
from ...errors import ConfigError, ImageError
from ...images import Picture
from ...search.run import Run
from ...search.task import Task
from ...tools import Context, Crop, Environment, Observation, Python, Solve, Tool
from ...tools._sandbox.sandbox import Sandbox
from ...tools.protocol import Json
from ...tools.python import figure_code
from .signatures import SIGNATURES

_MAX_PLAN = 100
_LARGEST_CROP = 2576  # some models take any size, and charge for all of it


@dataclass(frozen=True)
class Move:
    """A reply, read as an action or an answer. With neither, it is malformed."""

    text: str
    """It ends with the action: what a model writes after that is a result that it made up."""
    action: Json | None = None
    concludes: bool = False
    """Whether it is meant to give the answer."""


@dataclass
class Scene(ABC):
    """The rules of one kind of task."""

    task: Task
    single_shot: bool

    @property
    @abstractmethod
    def instructions(self) -> str:
        """How to act here, for the first message."""

    @abstractmethod
    def identity(self) -> Any:
        """All that an observation depends on, besides the state and the action."""

    @abstractmethod
    async def begin(self, run: Run) -> Json:
        """Check that the scene can work, and give its first state."""

    @abstractmethod
    def read(self, reply: str) -> Move:
        """The action or the answer that a reply holds."""

    @abstractmethod
    async def perform(self, action: Json, state: Json) -> Observation:
        """Carry out an action on a copy of the branch's state."""

    def offer(self, *, open: bool) -> Offer | None:
        """The tools that a model may be given in its own terms."""
        return None

    def source(self, run: Run, action: Json) -> Source | None:
        """The part of the question's images that a successful action shows."""
        return None

    def next_request(self, state: Json) -> str:
        """What to ask for next, where that depends on the state."""
        return ""

    def must_answer(self, actions: Sequence[Json | None], steps: int) -> bool:
        """Before the last step, or when the model has begun to repeat itself."""
        return len(actions) + 1 >= steps or any(one == actions[-1] for one in actions[:-1])

    def answer(self, reply: str, *, demanded: bool = False) -> Move:
        """A plan or a broken call is no answer. Prose is one only where an answer was demanded."""
        if is_attempted_call(reply):
            return Move(reply)
        return Move(reply, concludes=demanded or (states_answer(reply) and not may_be_plan(reply)))

    @property
    def malformed_feedback(self) -> str:
        """What the model is told after a reply with no action and no answer."""
        return self.task.prompts.no_action


@dataclass
class Toolbox(Scene):
    """A question about any image, and tools to answer it with."""

    tools: dict[str, Tool]
    sandbox: Sandbox
    side: int

    @property
    def instructions(self) -> str:
        return self.task.prompts.use_tools.format(tools=self.usage)

    @property
    def usage(self) -> str:
        lines = [tool.usage for tool in self.tools.values()]
        if len(self.task.pictures) > 1:
            lines.append(self.task.prompts.which_image)
        return "\n".join(lines)

    def offer(self, *, open: bool) -> Offer:
        known = [SIGNATURES[type(one)] for one in self.tools.values() if type(one) in SIGNATURES]
        return Offer(tuple(known), complete=len(known) == len(self.tools), open=open)

    def source(self, run: Run, action: Json) -> Source | None:
        if type(self.tools[action["tool"]]) is not Crop:
            return None
        number: int = action.get("image", 1)
        picture = self.task.pictures[number - 1]
        shown = _place_of(run, picture) or Source(number, (0, 0, *picture.size))
        size = shown.box[2] - shown.box[0], shown.box[3] - shown.box[1]  # a PDF's is enlarged
        left, top, right, bottom = (
            shown.box[index % 2] + round(percent * size[index % 2] / 100)
            for index, percent in enumerate(action["box"])
        )
        return Source(shown.image, (left, top, right, bottom))

    def identity(self) -> Any:
        tools = {name: _identity(tool) for name, tool in self.tools.items()}
        return [[picture.key for picture in self.task.pictures], tools]

    async def begin(self, run: Run) -> Json:
        # The checks are recorded, so that a replay works where the tools are not installed.
        checks = {name: t.check for name, t in self.tools.items() if hasattr(t, "check")}
        await run.observe([({"check": name}, partial(_check, checks[name])) for name in checks])
        return {}

    def read(self, reply: str) -> Move:
        # A record may have a field named "tool".
        before_answer = reply.partition("<answer>")[0] if self.task.reader.is_long else reply
        calls = list(objects(before_answer, ["tool"]))[:1]
        if "python" in self.tools and (block := code_block(reply)):
            calls.append(({"tool": "python", "code": block[0]}, block[1]))
        if not calls:
            return self.answer(reply)
        action, end = min(calls, key=lambda call: call[1])
        return Move(reply[:end], action)

    async def perform(self, action: Json, state: Json) -> Observation:
        name = action.pop("tool")
        if not isinstance(name, str) or name not in self.tools:
            raise ValueError(f"There is no such tool. The tools are {', '.join(self.tools)}.")
        context = Context(self.task.pictures, state, self.sandbox, self.side)
        return await _observe(name, self.tools[name].use, action, context)

    def must_answer(self, actions: Sequence[Json | None], steps: int) -> bool:
        return (self.single_shot and any(actions)) or super().must_answer(actions, steps)


@dataclass
class Geometry(Scene):
    """Auxiliary lines, one at a time until AUX-END, and then equations."""

    python: Python
    sandbox: Sandbox

    @property
    def instructions(self) -> str:
        prompts, source = self.task.prompts, self.task.figure_source
        if source:
            figure = prompts.figure_source.format(source=source.strip())
        else:
            width, height = self.task.pictures[0].size
            figure = prompts.figure_picture.format(width=width, height=height)
        return prompts.geometry.format(figure=figure)

    def identity(self) -> Any:
        return [[picture.key for picture in self.task.pictures], _identity(self.python)]

    async def begin(self, run: Run) -> Json:
        source = self.task.figure_source

        async def draw() -> Json:
            seen = await self.perform({"code": figure_code(source), "done": False}, {})
            if not seen.state:
                raise ImageError(f"The figure could not be drawn. {seen.text}")
            return seen.state

        (state,) = await run.observe([({"scene": self.identity(), "figure": source}, draw)])
        return state or {}

    def read(self, reply: str) -> Move:
        code, code_end = code_block(reply) or ("", 0)
        marker_end = aux_end(reply)
        if not (code_end or marker_end):
            return self.answer(reply)
        action = {"code": code, "done": marker_end > 0 or self.single_shot}
        return Move(reply[: max(code_end, marker_end)], action)

    async def perform(self, action: Json, state: Json) -> Observation:
        phase = {"constructed": True} if action["done"] else {}
        if not action["code"]:
            return Observation("The constructions are finished.", state=phase)
        context = Context(self.task.pictures, state, self.sandbox)
        seen = await _observe(self.python.name, self.python.use, action, context)
        return replace(seen, state=seen.state | phase) if seen.state else seen

    def next_request(self, state: Json) -> str:
        prompts = self.task.prompts
        if state.get("constructed"):
            return prompts.equations
        return prompts.construct_all if self.single_shot else prompts.construct_one


@dataclass
class Puzzle(Scene):
    """An environment. The model only acts: it cannot declare success."""

    environment: Environment

    @property
    def instructions(self) -> str:
        prompts = self.task.prompts
        template = prompts.plan_moves if self.single_shot else prompts.make_move
        return template.format(actions=self.environment.usage)

    def identity(self) -> Any:
        return self.environment.key

    async def begin(self, run: Run) -> Json:
        return self.environment.start

    def read(self, reply: str) -> Move:
        fields = self.environment.fields
        limit = _MAX_PLAN if self.single_shot else 1
        moves, text = [], reply
        for move, end in islice(objects(reply, fields), limit):
            moves.append({key: move[key] for key in sorted(fields) if key in move})
            text = reply[:end]
        return Move(text, {"moves": moves} if moves else None)

    async def perform(self, action: Json, state: Json) -> Observation:
        lines = []
        changes: Json = {}
        for move in action["moves"]:
            seen = await _observe("environment", self.environment.step, move, state | changes)
            lines.append(seen.text)
            changes |= seen.state
            if seen.solved:
                break
        return replace(seen, text="\n".join(lines), state=changes)

    def must_answer(self, actions: Sequence[Json | None], steps: int) -> bool:
        return False

    @property
    def malformed_feedback(self) -> str:
        return self.task.prompts.no_move.format(actions=self.environment.usage)

    @staticmethod
    def route(actions: Sequence[Json]) -> str:
        """The answer to a solved puzzle: its moves, as a JSON list."""
        return json.dumps([move for action in actions for move in action["moves"]])


def crop_side(run: Run) -> int:
    """How far crops are enlarged: to what the keenest agent sees."""
    sides = [min(one.profile.resolution, one.profile.max_side) for one in run.team.agents]
    return min(max(sides), _LARGEST_CROP)


def _place_of(run: Run, picture: Picture) -> Source | None:
    """Where a picture was cut from, if it is a view that is shown beside the question's own."""
    views = (node for node in run.tree.nodes if node.kind == "view")
    return next((view.source for view in views if view.image == picture.key), None)


def _identity(tool: Tool) -> Any:
    """With its limits, so that raising one gets past a recorded timeout or lack of memory."""
    return [tool.usage, tool.model_dump()] if isinstance(tool, Python | Solve) else tool.usage


async def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    if inspect.iscoroutinefunction(function):
        return await function(*arguments)
    result = await anyio.to_thread.run_sync(function, *arguments, abandon_on_cancel=True)
    return await result if inspect.isawaitable(result) else result


async def _check(check: Callable[[], object]) -> Json:
    await _call(check)
    return {}


async def _observe(tool: str, function: Callable[..., Any], action: Json, on: Any) -> Observation:
    with tool_span(tool, action) as report:
        seen = await _call(function, action, on)
        if not isinstance(seen, Observation):
            name = getattr(function, "__qualname__", "A tool")
            raise ConfigError(f"{name} must return an Observation, not {type(seen).__name__}.")
        report(seen.text)
    return seen
