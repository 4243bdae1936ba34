"""`asynctree solve`: answer one question, and show the search."""

from __future__ import annotations

import asyncio
import os
import re
import signal
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer
from rich.console import Console
from rich.live import Live

from .._answers import reader_for
from .._calls.meter import Budget
from .._concurrency import each
from .._events import Event
from .._question import Options
from .._result import Result
from .._solver import Solver
from ..errors import ConfigError, ImageError, NoAnswerError
from ..images import Picture, fetch_image, load_pictures
from ..images.sources import MAX_BYTES, OneImage
from ..report import page
from ..report.markup import redrawn
from .live import LiveView
from .logs import log_event, logging_to
from .options import CacheDir, ConfigFile, Models, TypeName, printable, read_type, write_file
from .outcome import print_result

_INTERRUPTED = 128 + signal.SIGINT
_SHOW_CURSOR = b"\x1b[?25h\n"


def _limit(help: str) -> Any:
    panel = "Budget: at any limit, the best answer so far is given"
    return typer.Option(help=help, metavar="N", rich_help_panel=panel)


def solve(
    images: Annotated[
        list[str],
        typer.Argument(metavar="IMAGE...", help="Images or PDFs: files, URLs, or - for stdin."),
    ],
    question: Annotated[str, typer.Argument(metavar="QUESTION", help="What to ask.")],
    model: Models = None,
    config: ConfigFile = None,
    strategy: Annotated[
        str | None, typer.Option(metavar="NAME", help="A strategy, or a variant in the config.")
    ] = None,
    choice: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="An allowed answer. Repeat it.")
    ] = None,
    type_name: TypeName = None,
    pages: Annotated[
        str | None, typer.Option(metavar="LIST", help="A document's pages to search: 3,7-9.")
    ] = None,
    cache: CacheDir = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE", readable=False, help="Write the search as an HTML page."),
    ] = None,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Log each step and retry to stderr.")
    ] = False,
    max_samples: Annotated[int | None, _limit("Model replies, cached or not.")] = None,
    max_tokens: Annotated[int | None, _limit("Tokens in and out, over the whole search.")] = None,
    max_requests: Annotated[int | None, _limit("Requests sent, retries included.")] = None,
    max_usd: Annotated[float | None, _limit("US dollars.")] = None,
    max_seconds: Annotated[float | None, _limit("Seconds.")] = None,
) -> None:
    """Answer a question about one image or several."""
    # `Path.is_file` raises if the text is too long for a name.
    if question == "-" or os.path.isfile(question):  # noqa: PTH113
        raise ConfigError(f"The question is missing: it comes last, after {question}.")
    budget = _budget(
        samples=max_samples,
        tokens=max_tokens,
        requests=max_requests,
        usd=max_usd,
        seconds=max_seconds,
    )
    solver = Solver(config, model=model or None, strategy=strategy, cache=cache, budget=budget)
    answer_type = read_type(type_name)
    reader = reader_for(choice or None, answer_type)
    sources = [_standard_input(images) if one == "-" else one for one in images]
    options = Options(choices=choice or None, pages=None if pages is None else _pages(pages))
    search = _WatchedSearch(question)
    with logging_to(search.console) if verbose else nullcontext():
        outcome = asyncio.run(search.run(solver, sources, options, answer_type))
    try:
        if isinstance(outcome, NoAnswerError):
            typer.echo(printable(outcome), err=True)
        elif as_json:
            typer.echo(outcome.model_dump_json(indent=2, ensure_ascii=True))
        else:
            print_result(outcome, reader.is_long)
    finally:  # write the report even if standard output is a closed pipe
        saved = report is None or _save(report, search.page(outcome))
    if search.interrupted:
        raise typer.Exit(_INTERRUPTED)
    if isinstance(outcome, NoAnswerError) or not saved:
        raise typer.Exit(1)


def _budget(**limits: Any) -> Budget:
    """Only the limits that were given, so that the config's others still hold."""
    return Budget(**{name: limit for name, limit in limits.items() if limit is not None})


def _pages(text: str) -> Sequence[int]:
    """A lone range stays one, since it may run past the last page."""
    spans = [re.fullmatch(r" *(\d{1,4})(?: *[-–] *(\d{1,4}))? *", one) for one in text.split(",")]
    ranges = [range(int(one[1]), int(one[2] or one[1]) + 1) for one in spans if one]
    if len(ranges) < len(spans) or not all(ranges):
        raise ConfigError(f"--pages takes numbers and ranges, such as 3,7-9, and not {text!r}.")
    return ranges[0] if len(ranges) == 1 else [number for one in ranges for number in one]


def _standard_input(images: list[str]) -> bytes:
    if images.count("-") > 1:
        raise ConfigError("Standard input holds one image, so give `-` only once.")
    if not sys.stdin or sys.stdin.isatty() or not (data := sys.stdin.buffer.read(MAX_BYTES + 1)):
        raise ImageError("`-` stands for an image on standard input, and none was piped in.")
    return data


async def _fetched(image: str | bytes) -> OneImage:
    is_url = isinstance(image, str) and re.match(r"(?i)https?://", image)
    return await fetch_image(str(image)) if is_url else image


class _WatchedSearch:
    """One search, drawn on stderr if that is a terminal, and open to Ctrl-C."""

    def __init__(self, question: str) -> None:
        self.console = Console(stderr=True)
        self.interrupted = False
        self._question = question
        self._pictures: tuple[Picture, ...] = ()
        self._view = LiveView(question)

    async def run(
        self, solver: Solver, images: list[str | bytes], options: Options, answer_type: Any
    ) -> Result[Any] | NoAnswerError:
        self._pictures = await load_pictures(await each(_fetched, images))
        live = Live(self._view, console=self.console, transient=True, refresh_per_second=8)
        with (
            self._stop_on_interrupt() as stop,
            live if self.console.is_interactive else nullcontext(),
        ):
            try:
                async with solver:
                    options |= Options(on_event=self._on_event, stop=stop)
                    return await solver.solve(
                        self._pictures, self._question, answer_type=answer_type, **options
                    )
            except NoAnswerError as error:
                return error

    def page(self, outcome: Result[Any] | NoAnswerError) -> str:
        outcome._drawings = asyncio.run(redrawn(outcome._drawings))
        if isinstance(outcome, Result):
            return outcome.to_html()
        return page(
            question=self._question, tree=outcome.tree, error=outcome, images=self._pictures
        )

    def _on_event(self, event: Event) -> None:
        self._view.update(event)
        log_event(event)

    @contextmanager
    def _stop_on_interrupt(self) -> Iterator[asyncio.Event]:
        loop, stop = asyncio.get_running_loop(), asyncio.Event()

        def interrupt(*_: object) -> None:
            if self.interrupted:
                self._quit()
            self.interrupted = True
            self._view.hint = "Stopping. Ctrl-C again quits at once"
            loop.call_soon_threadsafe(stop.set)

        previous = signal.signal(signal.SIGINT, interrupt)
        try:
            yield stop
        finally:
            if not self.interrupted:  # else it stays, for a second Ctrl-C during the exit
                signal.signal(signal.SIGINT, previous)

    def _quit(self) -> NoReturn:
        """Wait for nothing: not for a model's thread, nor for rich, which may be in mid-frame."""
        if self.console.is_interactive:
            os.write(self.console.file.fileno(), _SHOW_CURSOR)
        os._exit(_INTERRUPTED)


def _save(path: Path, html: str) -> bool:
    """Write the report, or else keep it in a temporary file: the search was paid for."""
    try:
        write_file(path, html.encode())
    except ConfigError as error:
        typer.echo(printable(f"Error: {error}"), err=True)
        with suppress(OSError), tempfile.NamedTemporaryFile(suffix=".html", delete=False) as spare:
            spare.write(html.encode())
            spare.flush()
            typer.echo(printable(f"The report is in {spare.name} instead."), err=True)
        return False
    typer.echo(printable(f"Report: {path}"), err=True)
    return True
