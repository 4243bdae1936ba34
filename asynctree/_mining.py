"""Search with a known answer, to collect reasoning for training."""

from collections.abc import Sequence
from typing import Unpack

from ._api import solve
from ._shared import Setup
from ._tree import Node
from .errors import ConfigError, NoAnswerError
from .images import ImageSource
from .search.task import Task
from .strategies import Pheromone


async def mine_chains(
    image: ImageSource, question: str, known_answer: str, **options: Unpack[Setup]
) -> list[list[Node]]:
    """Find chains of reasoning that reach a known answer, as training data.

    This is pheromone search with its paper's own reward (Eq. 1), which reads the label. It
    therefore says nothing about accuracy, and returns no `Result`.

    Args:
        image: As for `solve`, like the other options. A `strategy` must be a `Pheromone`.
        question: What the chains answer.
        known_answer: The label. No model sees it.
    """
    strategy = options.get("strategy") or Pheromone()
    if not isinstance(strategy, Pheromone):
        raise ConfigError("`mine_chains` takes a Pheromone object as its strategy.")

    async def matches_label(task: Task, chain: Sequence[Node]) -> float:
        label = task.reader.reread("", f"<answer>{known_answer}</answer>") or str(known_answer)
        return float(task.reader.key(chain[-1].answer or "") == task.reader.key(label))

    options["strategy"] = strategy.model_copy(update={"reward": matches_label})
    try:
        tree = (await solve(image, question, **options)).tree
    except NoAnswerError as error:
        if error.stop_reason == "error":
            raise
        return []
    return [tree.chain(end) for end in tree.answered() if end.reward == 1]
