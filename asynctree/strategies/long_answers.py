"""How `auto` settles an answer with many parts."""

from ..search.run import Run, Tally
from ..search.steps import Sampling
from .visuothink import Attempts


async def settle_long(
    run: Run, style: Sampling, lead: int, attempts: int, tool_calls: int
) -> Tally | None:
    await Attempts(run, style, tool_calls).draw(range(attempts))
    return None
