"""The short direct call that gives an answer where a search is cut off before it has one."""

import math
from dataclasses import dataclass, replace

from .._calls.call import Call
from .._calls.client import ModelClient
from .._calls.meter import Budget
from .._calls.prices import Price
from .._calls.tokens import estimate
from ._cost import replies_within
from .reading import for_answer, read_answers
from .run import Ask, Run, Tally
from .strategy import Strategy
from .task import Task
from .voting import tally

_MAX_TOKENS = 96
_LEAST_SIDE = 224
_ANY_BYTES = 2**30


@dataclass(frozen=True)
class ShortAnswer:
    text: str
    agent: ModelClient
    answer: str

    def adopt(self, run: Run) -> Tally | None:
        """Put it in the tree, as the run's choice."""
        run.note("the search reached no answer, so this one comes from a single direct call")
        node = run.grow(run.tree.root, "chain", self.text, self.agent, answer=self.answer)
        return tally(run, [(node, 1)])


async def ask_directly(run: Run, *draw: str) -> ShortAnswer | None:
    """Ask for the answer alone, and leave the tree as it is."""
    if run.task.environment:
        return None  # only the environment can say that a puzzle is solved
    ask = Ask(_call(run.task), run.team.members[0], draw=draw)
    (drawn,) = await run.draw([for_answer(run, ask)])
    for sample in drawn.samples:
        (answer,) = await read_answers(run, [(sample.text, drawn.agent)])
        if answer is not None:
            return ShortAnswer(sample.text, drawn.agent, answer)
    return None


async def could_be_crowded_out(run: Run, strategy: Strategy, budget: Budget) -> bool:
    """Whether a search could spend all of a budget before it has an answer.

    Even whole chains hold none if they are in prose and no room is left to restate them. But where
    only one reply fits, it should be the strategy's own.
    """
    if not strategy.answers_first:
        return True
    if strategy.starts_short:
        return False
    model = run.team.members[0]
    replies = await replies_within(budget, model, _call(run.task), strategy.max_tokens)
    return 2 <= replies <= strategy.max_samples(len(run.team.agents))


async def affordable(task: Task, budget: Budget, price: Price | None) -> Task:
    """The task, with images that take half of the budget if not even the short call would fit.

    This goes by the guess alone, so that a replay and a later run shrink them alike.
    """
    room: float = (budget.tokens or math.inf) - _MAX_TOKENS
    if budget.usd and price and (rate := max(price.of(1, 0), price.of(1, 0, written=1))):
        room = min(room, (budget.usd - price.of(0, _MAX_TOKENS)) / rate)
    images = estimate(task.pictures)
    room -= estimate(_call(replace(task, pictures=())).messages[0].parts)
    if not 0 < room < images:
        return task
    scale = math.sqrt(room / 2 / images)
    sides = [max(int(scale * max(one.size)), _LEAST_SIDE) for one in task.pictures]
    pairs = zip(task.pictures, sides, strict=True)
    shrunk = [await one.fit(side, _ANY_BYTES) for one, side in pairs]
    return replace(task, pictures=tuple(shrunk), sizes=tuple(one.size for one in task.pictures))


def restore_sources(run: Run) -> None:
    """Put boxes that were found in shrunk images into the pixels of the user's own."""
    for node in run.tree.nodes if run.task.sizes else ():
        if source := node.source:
            index = source.image - 1
            scale = max(run.task.sizes[index]) / max(run.task.pictures[index].size)
            left, top, right, bottom = (round(edge * scale) for edge in source.box)
            node.source = replace(source, box=(left, top, right, bottom))


def _call(task: Task) -> Call:
    return Call(task.prompt(task.prompts.direct), _MAX_TOKENS)
