"""Score nodes by how likely a model is to say Yes about them."""

import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise, product
from typing import Literal

from .._answers import steps as step_format
from .._calls.call import Call, Method, Sample
from .._provider import Message
from .._tree import Node
from ..errors import ConfigError
from ._session import Json
from .run import Ask, Run
from .steps import chain_prompt
from .strategy import name_of
from .task import Task

Reward = Callable[[Task, Sequence[Node]], Awaitable[float]]
"""Your own reward: from a task and a chain to a score between 0 and 1 for the chain's last node."""

_VERDICT_TOKENS = 48


class BadReward(ConfigError):
    """A reward gave no usable score. It is the fault of one question, so a batch goes on."""


@dataclass(frozen=True)
class Verdict:
    """One Yes or No question about a chain.

    Attributes:
        name: Which prompt asks it.
        text_only: Whether it goes to the text model, without the image.
    """

    name: Literal["useful", "correct", "shows"]
    text_only: bool = False


CORRECT = Verdict("correct")


def geometric_mean(scores: Sequence[float]) -> float:
    """VReST's R = sqrt(R1 · R2)."""
    return float(math.prod(scores) ** (1 / len(scores)))


async def score(
    run: Run,
    nodes: Sequence[Node],
    verdicts: Sequence[Verdict] = (CORRECT,),
    *,
    normalize: bool = False,
) -> None:
    """Ask the judge about each node's chain, and set the node's `reward` if all verdicts come.

    The config's reward model, if it has one, answers for the judge.

    Args:
        run: The search.
        nodes: The nodes to score.
        verdicts: What to ask. The reward is their geometric mean. By default, only "correct?".
        normalize: Whether to use Yes / (Yes + No) in place of the raw probability of Yes.
    """
    found = await _judge(run, nodes, verdicts, "logprobs")
    # A probability and a stated confidence are not on one scale, and siblings are compared.
    methods = {node.id: {one.method for one in found[node.id].values()} for node in nodes}
    stated = {node.parent for node in nodes if "stated" in methods[node.id]}
    mixed = [node for node in nodes if node.parent in stated and "logprobs" in methods[node.id]]
    found |= await _judge(run, mixed, verdicts, "stated")
    for node in nodes:
        scores = {name: _yes(one, normalize) for name, one in found[node.id].items()}
        if len(scores) == len(verdicts) and scores != node.verdicts:
            node.verdicts, node.reward = scores, geometric_mean(list(scores.values()))
            node.method = "stated" if node.parent in stated else "logprobs"
            run.scored(node)


async def score_with(run: Run, nodes: Sequence[Node], reward: Reward) -> None:
    """Score nodes with the user's own reward. It is not recorded, since its code may change."""

    async def compute(node: Node) -> Json:
        value = await reward(run.task, run.tree.chain(node))
        if not (isinstance(value, int | float) and 0 <= value <= 1):
            raise BadReward(f"A reward must be a number from 0 to 1, not {value!r}.")
        return {"reward": float(value)}

    def describe(node: Node) -> Json:
        chain = [(one.text, one.answer, one.observation) for one in run.tree.chain(node)]
        return {"reward": name_of(reward), "chain": chain}

    nodes = [node for node in nodes if node.method != "custom"]
    jobs = [(describe(node), partial(compute, node)) for node in nodes]
    for node, outcome in zip(nodes, await run.observe(jobs, record=False), strict=True):
        if outcome:
            node.reward, node.method = outcome["reward"], "custom"
            run.scored(node)


async def _judge(
    run: Run, nodes: Sequence[Node], verdicts: Sequence[Verdict], method: Method
) -> dict[int, dict[str, Sample]]:
    """Each node's readable verdicts, by name."""
    pairs = list(product(nodes, verdicts))
    results = await run.draw([_ask(run, node, verdict, method) for node, verdict in pairs])
    found: dict[int, dict[str, Sample]] = {node.id: {} for node in nodes}
    for (node, verdict), drawn in zip(pairs, results, strict=True):
        for sample in drawn.samples:
            if sample.yes is None:
                run.note(
                    f"{drawn.agent.name}: a verdict held neither Yes nor No, and gave no score"
                )
            else:
                found[node.id][verdict.name] = sample
    return found


def _ask(run: Run, node: Node, verdict: Verdict, method: Method) -> Ask:
    prompts, scorer = run.task.prompts, run.team.reward_model
    if scorer.role == "reward_model" and verdict.name != "shows":
        messages = _as_a_reply(run, node)  # the same for each verdict, so it is sent once
    else:
        asked = getattr(prompts, verdict.name)
        messages = chain_prompt(run, node, asked, images=not verdict.text_only)
        scorer = run.team.text_model if verdict.text_only else run.team.judge
    call = Call(messages, _VERDICT_TOKENS, verdict=method, if_stated=prompts.state_confidence)
    return Ask(call, scorer)


def _as_a_reply(run: Run, node: Node) -> tuple[Message, ...]:
    """The chain as an assistant's turn, a part for each step, which is what reward models know.

    The closing question lets a chat model stand in for one.
    """
    (prompt,) = chain_prompt(run, node, "")
    chain = [one for one in run.tree.chain(node) if one.kind != "view"]
    starts = [step_format.write(chain[:count]) for count in range(len(chain) + 1)]
    return (
        Message("user", prompt.parts[:-1]),
        Message("assistant", tuple(more[len(less) :] for less, more in pairwise(starts))),
        Message("user", (run.task.prompts.correct,)),
    )


def _yes(sample: Sample, normalize: bool) -> float:
    assert sample.yes is not None and sample.no is not None
    return sample.yes / (sample.yes + sample.no) if normalize else sample.yes
