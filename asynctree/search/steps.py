"""Grow the tree: by one step at a time, or by the whole rest of a chain."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from .._answers import is_refusal
from .._answers import steps as step_format
from .._answers.steps import Step
from .._calls.call import Call
from .._calls.client import ModelClient
from .._provider import Message
from .._tree import Node
from .reading import for_answer, read_answers
from .run import Ask, Run


@dataclass(frozen=True)
class Sampling:
    """How replies are sampled.

    Attributes:
        temperature: 0 is greedy.
        top_p: The share of probability that is sampled from.
        max_tokens: The first length limit of a reply.
        logprob: Whether to ask how likely each reply was.
        images: Whether steps are written with the images in view.
        lead: How many of a chain's steps have their label written for the model.
    """

    temperature: float
    top_p: float
    max_tokens: int
    logprob: bool = False
    images: bool = True
    lead: int = 1

    def call(self, messages: tuple[Message, ...]) -> Call:
        """A call with these settings for the prompt in `messages`."""
        top_p = self.top_p if self.temperature else 1
        return Call(messages, self.max_tokens, self.temperature, top_p, logprob=self.logprob)


@dataclass(frozen=True)
class Branch:
    """A request to continue a chain.

    Attributes:
        node: Where the chain has got to. The root starts a new one.
        agent: A model of `run.team`.
        n: How many continuations.
        draw: Tells this request from otherwise equal ones.
    """

    node: Node
    agent: ModelClient
    n: int = 1
    draw: tuple[int | str, ...] = ()


@dataclass
class _Proposal:
    parent: Node
    agent: ModelClient
    step: Step


def chain_prompt(
    run: Run, node: Node, instruction: str, *, images: bool = True
) -> tuple[Message, ...]:
    """A prompt about the chain that leads to `node`. All such prompts share a prefix."""
    chain, task = run.tree.chain(node), run.task
    if views := [picture for one in chain if one.kind == "view" and (picture := run.picture(one))]:
        task = replace(task, pictures=(views[-1],))
    steps = step_format.write([one for one in chain if one.kind != "view"])
    return task.prompt(steps, instruction, images=images)


async def finish(run: Run, branches: Sequence[tuple[Branch, Sampling, str]]) -> list[list[Node]]:
    """Take chains to their answers in one call each, all at once.

    Args:
        run: The search.
        branches: For each, what to continue, how to sample, and the instruction to the model.

    Returns:
        For each branch, a node for each sample that held an answer.
    """
    asks = [
        Ask(style.call(chain_prompt(run, one.node, instruction)), one.agent, one.n, one.draw)
        for one, style, instruction in branches
    ]
    results = await run.draw([for_answer(run, ask) for ask in asks])
    replies = [(sample.text, drawn.agent) for drawn in results for sample in drawn.samples]
    answers = dict(zip(replies, await read_answers(run, replies), strict=True))
    ends: list[list[Node]] = []
    for (branch, _, _), drawn in zip(branches, results, strict=True):
        ends.append([])
        branch.node.lost += drawn.lost
        for one in drawn.samples:
            if (answer := answers[one.text, drawn.agent]) is None:
                branch.node.lost += 1
                continue
            node = run.grow(
                branch.node, "chain", one.text, drawn.agent, answer=answer, logprob=one.logprob
            )
            ends[-1].append(node)
    return ends


async def sample_chains(run: Run, numbers: range, style: Sampling, instruction: str = "") -> None:
    """Independent replies, dealt among the agents. By default they are chains of thought."""
    root, instruction = run.tree.root, instruction or run.task.prompts.chain
    shares = run.team.spread(len(numbers), numbers.start)
    branches = [Branch(root, agent, n, (numbers.start,)) for agent, n in shares]
    await finish(run, [(branch, style, instruction) for branch in branches])
    if len(numbers) > 1 and style.temperature:
        _note_if_uniform(run)


def _note_if_uniform(run: Run) -> None:
    """Short answers often agree to the letter. Long replies do only if sampling is broken."""
    first, *others = run.tree.children(run.tree.root) or [run.tree.root]
    if not others and first.count > 3 and len(first.text.split()) > 20:
        run.note(f"{first.agent}: every sample was the same; the server may ignore temperature")


async def propose(run: Run, branches: Sequence[Branch], style: Sampling, max_depth: int) -> None:
    """Add steps below each branch's node. Equal steps become one child that counts them.

    Args:
        run: The search.
        branches: What to continue.
        style: How to sample.
        max_depth: The depth at which a chain is asked to conclude.
    """
    last = [_must_conclude(run, one.node, max_depth) for one in branches]
    asks = [
        Ask(_step_call(run, one.node, style, conclude), one.agent, one.n, one.draw)
        for one, conclude in zip(branches, last, strict=True)
    ]
    asks = [for_answer(run, ask) if end else ask for ask, end in zip(asks, last, strict=True)]
    proposals = []
    for branch, conclude, drawn in zip(branches, last, await run.draw(asks), strict=True):
        steps = [_read(one.text, branch.node.depth + 1, conclude) for one in drawn.samples]
        if run.task.reader.form == "text" and not conclude:  # labels in it would cut it short
            steps = [replace(one, answer="") if one and one.final else one for one in steps]
        proposals += [_Proposal(branch.node, drawn.agent, step) for step in steps if step]
        branch.node.lost += drawn.lost + steps.count(None)
    await _answer(run, [one for one in proposals if not one.step.answer], style)
    finals = [
        (one.step.answer, one.agent) for one in proposals if one.step.final and one.step.answer
    ]
    answers = dict(zip(finals, await read_answers(run, finals), strict=True))
    for proposal in proposals:
        _commit(run, proposal, answers.get((proposal.step.answer, proposal.agent)))


def _must_conclude(run: Run, node: Node, max_depth: int) -> bool:
    """At the depth limit, or when the chain asks the question or one of its own again."""
    *earlier, latest = [one.text.partition("\n")[0] for one in run.tree.chain(node)] or [""]
    circling = any(
        step_format.same_question(latest, question) for question in [*earlier, run.task.question]
    )
    return circling or node.depth + 1 >= max_depth


def _step_call(run: Run, node: Node, style: Sampling, conclude: bool) -> Call:
    prompts, number = run.task.prompts, node.depth + 1
    if conclude:
        return _follow_up(run, node, Step("", "", final=True), style)
    chain = step_format.write(run.tree.chain(node))
    # Without the reminder, a small model answers its last sub-question again.
    reminder = prompts.question.format(question=run.task.question) if chain else ""
    paragraphs = prompts.step_format, chain, reminder, prompts.next_step.format(number=number)
    call = style.call(run.task.prompt(*paragraphs, images=style.images))
    # Small models skip the format unless their reply has been started for them.
    label = step_format.question_label(number) if number <= style.lead else ""
    return replace(call, prefill=label, stop=step_format.stop_strings(number))


def _read(reply: str, number: int, conclude: bool) -> Step | None:
    if conclude:
        return step_format.final_step(reply) if reply else None
    return step_format.read(reply, number)


def _follow_up(run: Run, node: Node, step: Step, style: Sampling) -> Call:
    prompts = run.task.prompts
    if step.final:
        instruction = prompts.conclude.format(question=run.task.question)
    else:
        instruction = prompts.sub_answer.format(question=step.question)
    return style.call(chain_prompt(run, node, instruction, images=style.images))


async def _answer(run: Run, unanswered: Sequence[_Proposal], style: Sampling) -> None:
    """Lead a model that stopped after its sub-question on to the answer."""
    asks, seen = [], Counter[int]()
    for one in unanswered:
        draw = "answer", len(run.tree.children(one.parent)), seen[one.parent.id]
        ask = Ask(_follow_up(run, one.parent, one.step, style), one.agent, draw=draw)
        asks.append(for_answer(run, ask) if one.step.final else ask)
        seen[one.parent.id] += 1
    for proposal, drawn in zip(unanswered, await run.draw(asks), strict=True):
        if drawn.samples and not is_refusal(drawn.samples[0].text):
            text, step = drawn.samples[0].text, proposal.step
            proposal.step = (
                step_format.final_step(text)
                if step.final
                else replace(step, answer=step_format.sub_answer(text))
            )


def _commit(run: Run, proposal: _Proposal, answer: str | None) -> None:
    step = proposal.step
    if not step.answer or (step.final and answer is None):
        proposal.parent.lost += 1
        return
    answer = answer if step.final else None
    if answer and not run.task.reader.is_long and step.answer.rstrip(".") == answer.rstrip("."):
        step = replace(step, answer=f"The answer is {answer.rstrip('.')}.")
    run.grow(
        proposal.parent,
        "step",
        step.text,
        proposal.agent,
        answer=answer,
        same=step_format.same_step,
    )
