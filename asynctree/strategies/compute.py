"""Small models read numbers better than they add them. So have them write the sum, and do it."""

import math
from dataclasses import replace

from .._answers.arithmetic import leading_expression, wants_size
from .._answers.numbers import number
from .._calls.call import Call, Sample
from .._tree import Node
from ..search.run import Ask, Run, Tally
from ..search.steps import chain_prompt
from ..tools.arithmetic import evaluate

COMPUTE_SAMPLES = 3

_UNSURE = math.exp(-0.3)
_TOKENS = 48
_DIGITS = 4


async def compute(run: Run, parent: Node, chosen: Tally) -> None:
    """If `chosen` is a doubtful number, add the values of the model's arithmetic beside it.

    It is asked twice: at once, and after it has said which values it needs.
    """
    if chosen.confidence >= _UNSURE or number(chosen.winner.answer or "") is None:
        return
    prompts = run.task.prompts
    reading = Call(chain_prompt(run, parent, prompts.read_values), _TOKENS, stop=(". ", "\n"))
    reading = replace(reading, prefill=prompts.values_opening)
    written, values = await _draw(run, _arithmetic(run, parent), reading)
    for said in values:
        written += (await _draw(run, _arithmetic(run, parent, said.text)))[0]
    for sample in written:
        _add_value(run, parent, sample)


def _arithmetic(run: Run, parent: Node, values: str = "") -> Call:
    prompts = run.task.prompts
    known = prompts.values_read.format(values=values) + "\n\n" if values else ""
    messages = chain_prompt(run, parent, known + prompts.arithmetic)
    # Without the bracket, a small model writes a bare number.
    return Call(messages, _TOKENS, stop=("=", "\n"), prefill="(", logprob=True)


async def _draw(run: Run, *calls: Call) -> list[list[Sample]]:
    return [
        one.samples for one in await run.draw([Ask(call, run.team.agents[0]) for call in calls])
    ]


def _add_value(run: Run, parent: Node, sample: Sample) -> None:
    expression = leading_expression(sample.text)
    if not expression or sample.logprob is None:
        return
    try:
        value = float(evaluate(expression))
    except ValueError:
        return
    if wants_size(run.task.question):
        value = abs(value)
    written = f"{value:.{_DIGITS}g}" if 0 < abs(value) < 1 else f"{value:.{_DIGITS}f}"
    written = written if "e" in written else written.rstrip("0").removesuffix(".")
    if (answer := run.task.reader.read(written)) is None:
        return
    text, agent = f"{expression} = {written}", run.team.agents[0]
    run.grow(parent, "chain", text, agent, answer=answer, logprob=sample.logprob)
