"""What all the commands on a run's folder have spent, kept so that even a kill loses none."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .._calls.meter import Amounts
from .folder import Folder

_WIDTH = 200  # each write covers the last, so the file is whole at any moment


@contextmanager
def spending(folder: Folder) -> Iterator[tuple[Amounts, Callable[[Amounts], None]]]:
    """The amounts so far, and a function that stores new ones in their place."""
    path = folder.path / "spent.json"
    path.touch()
    with path.open("r+b", buffering=0) as file:

        def keep(amounts: Amounts) -> None:
            file.seek(0)
            file.write(json.dumps(amounts).ljust(_WIDTH).encode())

        try:
            spent = json.loads(file.read())
        except ValueError:
            spent = _in_records(folder)
        yield spent, keep


def _in_records(folder: Folder) -> Amounts:
    """For a folder that has no such file yet."""
    spent: Amounts = defaultdict(float)
    for record in folder.history():
        spent["requests"] += record.sent.requests
        spent["tokens"] += record.sent.input_tokens + record.sent.output_tokens
        spent["usd"] += record.sent.cost or 0
    return spent
