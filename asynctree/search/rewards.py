"""Score nodes by how likely a model is to say Yes about them."""

import math
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from ..calls.intent import Call, Sample
from ..concurrency import each
from ..errors import ConfigError
from ..tree import Node
from .run import Ask, Run
from .steps import about
from .task import Task

Reward = Callable[[Task, Sequence[Node]], Awaitable[float]]
"""Your own reward: from a task and a chain to a score between 0 and 1 for the chain's last node."""

_VERDICT_TOKENS = 48


@dataclass(frozen=True)
class Verdict:
    """One Yes or No question about a chain."""

    name: Literal["useful", "correct"]
    text_only: bool = False


CORRECT = Verdict("correct")


def geometric_mean(scores: Sequence[float]) -> float:
    """VReST's R = sqrt(R1 · R2)."""
    return float(math.prod(scores) ** (1 / len(scores)))


async def score(
    run: Run, nodes: Sequence[Node], verdicts: Sequence[Verdict], *, normalize: bool = False
) -> None:
    """Set each node's reward to the geometric mean of its verdicts, or None if one is missing."""
    pairs = [(node, verdict) for node in nodes for verdict in verdicts]
    samples = await _judge(run, pairs, "logprobs")
    # A probability and a stated confidence are not on one scale, and siblings are compared.
    stated = {
        n.parent
        for (n, _), one in zip(pairs, samples, strict=True)
        if one and one.method == "stated"
    }
    mixed = [
        index
        for index, ((node, _), one) in enumerate(zip(pairs, samples, strict=True))
        if node.parent in stated and one and one.method != "stated"
    ]
    for index, one in zip(
        mixed, await _judge(run, [pairs[i] for i in mixed], "stated"), strict=True
    ):
        samples[index] = one
    found: dict[int, dict[str, float]] = defaultdict(dict)
    for (node, verdict), one in zip(pairs, samples, strict=True):
        if one and one.yes is not None and one.no is not None:
            found[node.id][verdict.name] = one.yes / (one.yes + one.no) if normalize else one.yes
    for node in nodes:
        if len(found[node.id]) == len(verdicts) and node.verdicts != found[node.id]:
            node.verdicts = found[node.id]
            node.method = "stated" if node.parent in stated else "logprobs"
            node.reward = geometric_mean(list(node.verdicts.values()))
            run.scored(node)


async def score_with(run: Run, nodes: Sequence[Node], reward: Reward) -> None:
    """Score nodes with the user's own reward."""
    nodes = [node for node in nodes if node.method != "custom"]
    rewards = await each(lambda node: reward(run.task, run.tree.chain(node)), nodes)
    for node, value in zip(nodes, rewards, strict=True):
        if not (isinstance(value, int | float) and 0 <= value <= 1):
            raise ConfigError(f"A reward must be a number from 0 to 1, not {value!r}.")
        node.reward, node.method = float(value), "custom"
        run.scored(node)


async def _judge(
    run: Run, pairs: Sequence[tuple[Node, Verdict]], method: Literal["logprobs", "stated"]
) -> list[Sample | None]:
    prompts, asks = run.task.prompts, []
    for node, verdict in pairs:
        messages = about(run, node, getattr(prompts, verdict.name), images=not verdict.text_only)
        call = Call(messages, _VERDICT_TOKENS, verdict=method, if_stated=prompts.state_confidence)
        asks.append(Ask(call, run.team.text_model if verdict.text_only else run.team.judge))
    results = await run.draw(asks)
    for drawn in results:
        if drawn.samples and drawn.samples[0].yes is None:
            run.note(f"{drawn.agent.name}: a verdict held neither Yes nor No, and gave no score")
    return [drawn.samples[0] if drawn.samples else None for drawn in results]
