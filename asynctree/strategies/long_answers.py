"""How `auto` settles an answer with many parts."""

import math
from collections import defaultdict
from dataclasses import replace
from functools import partial

from .._answers import reader_for
from .._answers.cells import Json, Path, with_cells, written
from .._answers.consensus import Poll, Vote
from .._answers.long import LongReader
from .._answers.schemas import closed
from ..search.run import Run, Tally
from ..search.steps import Sampling
from ..search.task import Task
from ..search.voting import Ballot, by_count, tally_poll
from .visuothink import Attempts

_ANY_CELL = {"type": ["number", "string", "boolean", "null"]}
_LOOKED_CLOSER = 2


async def settle_long(
    run: Run, style: Sampling, lead: int, attempts: int, tool_calls: int
) -> Tally | None:
    """Draw whole answers until their rows agree, and then ask about the disputed cells alone."""
    reader = run.task.reader
    assert isinstance(reader, LongReader)
    whole = Attempts(run, style, tool_calls - tool_calls // 2)
    # Of two texts, neither agrees more with the other.
    count, drawn = max(lead + (reader.form == "text"), len(run.team.agents)), 0
    poll = None
    while (count := min(count, attempts - drawn)) > 0 and not run.stopped:
        await whole.draw(range(drawn, drawn + count))
        drawn += count
        if ballots := by_count(run.tree.answered()):
            poll = reader.poll([(end.answer or "", weight) for end, weight in ballots])
        count = _whole_attempts_needed(run, poll, lead) if poll else lead
    if not poll:
        return None
    if reader.form == "record" and _can_ask_again(run):
        poll = await _settle_cells(run, reader, poll, style, lead, tool_calls // 2)
    if min(poll.row_lead(), *poll.cell_leads().values(), lead) >= lead:
        run.stop_reason = run.stop_reason or "confident"
    return tally_poll(run, ballots, poll)


def _whole_attempts_needed(run: Run, poll: Poll, lead: int) -> int:
    if run.task.reader.form == "text":
        return math.ceil(lead + 1 - poll.weight)
    leads = poll.cell_leads().values()
    if _can_ask_again(run) and 2 * sum(one < lead for one in leads) <= len(leads):
        return math.ceil(lead - poll.row_lead())
    return math.ceil(lead - min(poll.row_lead(), *leads, lead))


def _can_ask_again(run: Run) -> bool:
    """A model that does not reason cannot follow a request to fill in blanks."""
    return all(agent.profile.reasons for agent in run.team.agents)


async def _settle_cells(
    run: Run, reader: LongReader, poll: Poll, style: Sampling, lead: int, tool_calls: int
) -> Poll:
    """At most two rounds, which share the tool calls."""
    for calls in (tool_calls - tool_calls // 2, tool_calls // 2):
        leads = poll.cell_leads()
        disputed = [path for path in leads if path and leads[path] < lead]
        if run.stopped or not disputed:
            break
        count = min(math.ceil(lead - min(leads.values())), lead)
        job = partial(_read_again, run.task, poll.record, disputed, style, count, calls)
        (readings,) = await run.fork([job])
        amended = poll.with_readings(readings)
        is_valid = reader.fits(reader.answer(amended.record))
        poll = amended if is_valid else replace(amended, record=poll.record)
    return poll


async def _read_again(
    task: Task,
    record: Json,
    paths: list[Path],
    style: Sampling,
    count: int,
    tool_calls: int,
    run: Run,
) -> dict[Path, list[Vote]]:
    """The model sees the record with blanks, and not the rival values, so its vote is its own."""
    blanks = {path: f"?{number}" for number, path in enumerate(paths, 1)}
    shown = written(with_cells(record, dict(blanks)))
    reader = reader_for(None, closed(dict.fromkeys(blanks.values(), _ANY_CELL)))
    kind = task.reader.kind
    question = task.prompts.read_again.format(question=task.question, record=shown, kind=kind)
    run.task = replace(task, question=question, reader=reader)
    earlier = len(run.tree.nodes)
    await Attempts(run, style, tool_calls).draw(range(count))
    readings = defaultdict(list)
    for end, weight in _closer_counts_more(run, earlier):
        cells, end.answer = reader.value(end.answer or ""), None  # it is no whole answer
        read = {path: cells[blank] for path, blank in blanks.items()}
        for path in _fitting(task, record, read):
            readings[path].append(Vote(read[path], weight))
    return readings


def _fitting(task: Task, record: Json, read: dict[Path, Json]) -> list[Path]:
    """The readings that the type allows. Some, such as the parts of a sum, fit only together."""

    def fits(cells: dict[Path, Json]) -> bool:
        return task.reader.fits(written(with_cells(record, cells)))

    return list(read) if fits(read) else [path for path in read if fits({path: read[path]})]


def _closer_counts_more(run: Run, first: int) -> list[Ballot]:
    ends = [end for end in run.tree.answered() if end.id >= first]
    looked = [any(node.image for node in run.tree.chain(end)) for end in ends]
    return [
        (end, end.count * (_LOOKED_CLOSER if saw else 1))
        for end, saw in zip(ends, looked, strict=True)
    ]
