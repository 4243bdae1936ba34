"""Small tools for running work at once, off the loop, and on more than one loop."""

import asyncio
import threading
import weakref
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    AsyncIterator,
    Awaitable,
    Callable,
    Collection,
    Coroutine,
    Iterable,
)
from concurrent.futures import Future
from contextlib import asynccontextmanager
from typing import Any, Generic, TypeVar

import anyio
from anyio.abc import TaskGroup

T = TypeVar("T")
R = TypeVar("R")


def now() -> float:
    """The running loop's clock, which its timers follow."""
    return asyncio.get_running_loop().time()


@asynccontextmanager
async def task_group() -> AsyncIterator[TaskGroup]:
    """A task group that raises its first error as it is, and not in an ExceptionGroup."""
    try:
        async with anyio.create_task_group() as tasks:
            yield tasks
    except ExceptionGroup as group:
        raise group.exceptions[0] from group.exceptions[0].__cause__


async def each(work: Callable[[T], Awaitable[R]], items: Iterable[T]) -> list[R]:
    """Run `work` on all items at once. Results keep their order; the first error stops the rest."""
    results: dict[int, R] = {}

    async def keep(index: int, item: T) -> None:
        results[index] = await work(item)

    async with task_group() as tasks:
        for index, item in enumerate(items):
            tasks.start_soon(keep, index, item)
    return [results[index] for index in range(len(results))]


async def as_completed(
    work: Callable[[T], Coroutine[Any, Any, R]],
    items: Iterable[T] | AsyncIterable[T],
    limit: int,
    more: Callable[[], bool],
) -> AsyncGenerator[R, None]:
    """Yield results as they finish. An item is taken only when there is room and `more()` holds."""
    source = aiter(items if isinstance(items, AsyncIterable) else _async(items))
    running: set[asyncio.Task[Any]] = set()
    taking: asyncio.Task[list[T]] | None = None  # a task, so a slow source holds no result back
    exhausted = False

    async def take() -> list[T]:
        try:
            return [await anext(source)]
        except StopAsyncIteration:
            return []

    try:
        while True:
            if not (taking or exhausted) and len(running) < limit and more():
                running.add(taking := asyncio.create_task(take()))
            if not running:
                return
            done, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                running.remove(task)
                if task is taking:
                    taking, exhausted = None, not task.result()
                    running.update(asyncio.create_task(work(item)) for item in task.result())
                else:
                    yield task.result()
    finally:
        await cancel(running)


async def cancel(tasks: Collection[asyncio.Task[Any]]) -> None:
    """Cancel tasks and wait until they have let go of everything."""
    for task in tasks:
        task.cancel()
    with anyio.CancelScope(shield=True):
        await asyncio.gather(*tasks, return_exceptions=True)


async def _async(items: Iterable[T]) -> AsyncGenerator[T, None]:
    for item in items:
        yield item


class Once(Generic[T]):
    """A blocking computation that runs at most once, in a thread, for waiters on any loop."""

    def __init__(self, compute: Callable[[], T]) -> None:
        self._compute = compute
        self._future: Future[T] = Future()
        self._future.set_running_or_notify_cancel()  # a cancelled waiter must not cancel it
        self._started = threading.Lock()

    def start(self) -> None:
        if self._started.acquire(blocking=False):
            threading.Thread(target=self._run, name="asynctree-once").start()

    async def get(self) -> T:
        if self._future.done():
            return self._future.result()
        self.start()
        return await asyncio.wrap_future(self._future)

    def _run(self) -> None:
        try:
            self._future.set_result(self._compute())
        except Exception as error:
            self._future.set_exception(error)


_Held = dict[asyncio.AbstractEventLoop, tuple[T, AsyncGenerator[None, None]]]


class PerLoop(Generic[T]):
    """One value for each event loop: connections and locks cannot cross `asyncio.run` calls.

    A value is closed on its own loop, when that loop ends or this object is discarded.
    """

    def __init__(
        self, make: Callable[[], T], close: Callable[[T], Awaitable[object]] | None = None
    ) -> None:
        self._make = make
        self._close = close
        self._held: _Held[T] = {}
        if close:  # keeps the values from the garbage collector, which would not wait to close them
            weakref.finalize(self, self._held.clear)

    async def get(self) -> T:
        loop = asyncio.get_running_loop()
        if loop not in self._held:
            value = self._make()
            keeper = _keep(self._held, value, self._close)
            self._held[loop] = value, keeper
            await anext(keeper)
        return self._held[loop][0]

    async def aclose(self) -> None:
        if held := self._held.get(asyncio.get_running_loop()):
            await held[1].aclose()


async def _keep(
    held: _Held[T], value: T, close: Callable[[T], Awaitable[object]] | None
) -> AsyncGenerator[None, None]:
    # A loop closes its async generators as it shuts down. That is the only exit hook it has.
    loop = asyncio.get_running_loop()
    try:
        yield
    finally:
        held.pop(loop, None)
        if close:
            await close(value)
