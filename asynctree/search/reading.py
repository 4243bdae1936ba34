"""Get each reply's answer: as it is written if that is plain, or else by asking the model."""

from collections.abc import Sequence
from dataclasses import replace

from .._calls.call import Call
from .._calls.client import ModelClient
from .._provider import Message
from .run import Ask, Run

_RESTATEMENT_TOKENS = 128
_QUOTED_END = 6000  # characters: the conclusion of a long reply is near its end
_LONG_ANSWER_TOKENS = 2048  # a reply that is cut off is paid for twice


def for_answer(run: Run, ask: Ask) -> Ask:
    """An `ask` whose reply may be the answer, fitted to a record or free text if one is wanted."""
    reader, call = run.task.reader, ask.call
    if not reader.is_long:
        return ask
    if not ask.agent.profile.reasons:  # it would copy the schema, unless its reply is started
        return replace(ask, call=replace(call, prefill=reader.opening))
    return replace(ask, call=replace(call, max_tokens=max(call.max_tokens, _LONG_ANSWER_TOKENS)))


async def read_answers(run: Run, replies: Sequence[tuple[str, ModelClient]]) -> list[str | None]:
    """The answer of each reply, or None where it has none.

    The author of an unclear reply restates it in one short call, which equal replies share.

    Args:
        run: The search.
        replies: Each reply's text, and the agent that wrote it.
    """
    reader = run.task.reader
    answers = {reply: reader.read(reply[0]) for reply in dict.fromkeys(replies)}
    unclear = [one for one in answers if answers[one] is None and reader.worth_restating(one[0])]
    if unclear:
        asks = [for_answer(run, Ask(_restatement(run, text), agent)) for text, agent in unclear]
        results = await run.draw(asks)
        for reply, drawn in zip(unclear, results, strict=True):
            for sample in drawn.samples:
                answers[reply] = reader.reread(reply[0], sample.text)
    for (text, _), answer in answers.items():
        if answer is None and (objection := reader.objection(text)):
            run.note(objection)
    run.note_readings([(reply[0], answers[reply]) for reply in replies])
    return [answers[reply] for reply in replies]


def _restatement(run: Run, reply: str) -> Call:
    """It leaves the image out, so that the model has only its own words to go by."""
    task = run.task
    quoted = reply if task.reader.is_long else reply[-_QUOTED_END:]
    messages = (
        *task.prompt(images=False),
        Message("assistant", (quoted,)),
        Message("user", (task.restate_prompt,)),
    )
    room = _RESTATEMENT_TOKENS + (len(quoted) // 2 if task.reader.is_long else 0)
    return Call(messages, room, prefill="<answer>", schema=task.reader.schema())
