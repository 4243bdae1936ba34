"""`--verbose`: the library's log and the search's events, a line each."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.text import Text

from .._events import Event, LeaderEvent, ScoreEvent, StepEvent, ToolEvent
from .options import printable

log = logging.getLogger("asynctree")


class _ConsoleHandler(logging.Handler):
    """Prints above the live view. A record may quote a server, so it is text and not markup."""

    def __init__(self, console: Console) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
        self._console = console

    def emit(self, record: logging.LogRecord) -> None:
        self._console.print(Text(printable(self.format(record)), "dim"), soft_wrap=True)


@contextmanager
def logging_to(console: Console, level: int = logging.DEBUG) -> Iterator[None]:
    """Only asynctree's own logger: the SDKs' debug logs hold whole requests, images included."""
    handler, previous = _ConsoleHandler(console), log.level
    log.addHandler(handler)
    log.setLevel(level)
    try:
        yield
    finally:
        log.setLevel(previous)
        log.removeHandler(handler)


def log_event(event: Event) -> None:
    match event:
        case StepEvent(node):
            log.debug("node %d under %s, by %s: %r", node.id, node.parent, node.agent, node.text)
        case ScoreEvent(node):
            log.debug("node %d scored %.2f", node.id, node.reward)
        case ToolEvent(node):
            log.debug("node %d observed %r", node.id, node.observation)
        case LeaderEvent(answer, confidence):
            log.debug("leading: %r, confidence %.2f", answer, confidence)
