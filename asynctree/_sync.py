"""`solve_sync`. Its searches run on a background loop, which keeps the connections open."""

from __future__ import annotations

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any, TypeVar, Unpack, overload

from ._api import solve
from ._calls.limits import blocked_loops
from ._concurrency import cancel
from ._result import Result
from ._shared import Setup, lock
from .images import ImageSource

T = TypeVar("T")

_POLL_SECONDS = 0.05


@overload
def solve_sync(
    image: ImageSource, question: str, *, answer_type: None = None, **options: Unpack[Setup]
) -> Result[str]: ...


@overload
def solve_sync(
    image: ImageSource, question: str, *, answer_type: type[T], **options: Unpack[Setup]
) -> Result[T]: ...


@overload
def solve_sync(
    image: ImageSource, question: str, *, answer_type: Any, **options: Unpack[Setup]
) -> Result[Any]: ...


def solve_sync(
    image: ImageSource, question: str, *, answer_type: Any = None, **options: Unpack[Setup]
) -> Result[Any]:
    """`solve` for code that is not async. It blocks, and Ctrl-C cancels the search.

    It takes the `image`, `question`, `answer_type` and options of `solve`, and raises its errors.
    """
    if isinstance(stop := options.get("stop"), threading.Event):
        options["stop"] = _Polled(stop)
    # A loop that calls this stands still, and may be one of ours. So each depth has its own.
    depth = blocked_loops.get() + (asyncio._get_running_loop() is not None)

    async def search() -> Result[Any]:
        blocked_loops.set(depth)
        return await solve(image, question, answer_type=answer_type, **options)

    return _background(depth).run(search)


class _Polled:
    """A thread's event, which a loop can wait for."""

    def __init__(self, event: threading.Event) -> None:
        self._event = event

    async def wait(self) -> None:
        while not self._event.is_set():  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)


class _Threads(ThreadPoolExecutor):
    """A thread for each job, since a pool takes none once the main thread has ended."""

    def submit(self, job: Callable[..., T], /, *args: Any, **options: Any) -> Future[T]:
        future = Future[T]()

        def run() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(job(*args, **options))
                except BaseException as error:
                    future.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        return future


class _Background:
    """An event loop in a thread, from its first use until the process exits."""

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._loop.set_default_executor(_Threads())
        threading.Thread(target=self._spin, name="asynctree-sync", daemon=True).start()

    def run(self, work: Callable[[], Awaitable[T]]) -> T:
        """Run `work` in the caller's context. If interrupted, let it wind down first."""
        tasks: list[Any] = []

        async def tracked() -> T:
            tasks.append(asyncio.current_task())
            return await work()

        future = asyncio.run_coroutine_threadsafe(tracked(), self._loop)
        try:
            while not wait([future], _POLL_SECONDS).done:
                pass  # on Windows, Ctrl-C does not end a wait
        except BaseException:
            asyncio.run_coroutine_threadsafe(cancel(tasks), self._loop).result()
            raise
        return future.result()

    def _spin(self) -> None:
        while True:
            # A callback's `sys.exit` ends its own search, and must not end everyone's loop.
            with suppress(SystemExit, KeyboardInterrupt):
                self._loop.run_forever()


_loops: dict[int, _Background] = {}


def _background(depth: int) -> _Background:
    with lock:
        if depth not in _loops:
            _loops[depth] = _Background()
        return _loops[depth]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_loops.clear)  # a child inherits no threads
