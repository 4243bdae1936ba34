"""The threads that hold decoded pixels. There are few of them, which bounds the memory."""

import asyncio
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache
from typing import Generic, TypeVar

import anyio

T = TypeVar("T")

_LARGE_PIXELS = 13_000_000  # past a phone's usual 12 megapixels
_POLL_SECONDS = 0.05


def _submit(work: Callable[[], T], size: tuple[int, int]) -> Future[T]:
    """Large images go one at a time, in a queue of their own so that they hold up no other."""
    threads = 1 if size[0] * size[1] > _LARGE_PIXELS else 2
    return _pool(threads, os.getpid()).submit(work)


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Each process has its own, since a fork inherits no threads."""
    return ThreadPoolExecutor(threads, "asynctree-image")


class SharedWork(Generic[T]):
    """Work that runs once, for waiters on any loop. It leaves the queue when they all have left."""

    def __init__(self) -> None:
        self._future: Future[T] | None = None
        self._waiters = 0
        self._lock = threading.Lock()

    async def result(self, work: Callable[[], T], size: tuple[int, int]) -> T:
        """What the work gives. `size` is that of the image which it decodes."""
        with self._lock:
            if not self._future or self._future.cancelled():
                self._future = _submit(work, size)
            future = self._future
            self._waiters += 1
        try:
            if not future.done():
                await _finished(future)
            return future.result()
        finally:
            with self._lock:
                self._waiters -= 1
                if not self._waiters:
                    future.cancel()


def in_turn(work: Callable[[], T], size: tuple[int, int]) -> T:
    """Block until the work has run. In one of anyio's threads, its task can cancel the wait."""
    future = _submit(work, size)
    try:
        while not wait([future], _POLL_SECONDS).done:
            with suppress(RuntimeError):  # this is not such a thread
                anyio.from_thread.check_cancelled()
        return future.result()
    finally:
        future.cancel()


async def _finished(future: Future[T]) -> None:
    """Wait for a future in such a way that a cancelled waiter does not cancel it."""
    signal: Future[object] = Future()
    signal.set_running_or_notify_cancel()
    future.add_done_callback(signal.set_result)
    await asyncio.wrap_future(signal)
