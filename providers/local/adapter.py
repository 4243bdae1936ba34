"""The adapter, and the thread that keeps torch off the event loop."""

import asyncio
import os
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

import anyio

from asynctree import Agent, ConfigError, Profile, ProviderError, Reply, Request
from asynctree.errors import missing_extra

from .job import SMOLVLM_EDGE, Job, LocalOptions

if TYPE_CHECKING:
    from .engine import Engine

DEFAULT_MODEL = "HuggingFaceTB/SmolVLM-500M-Instruct"

_GATHER_SECONDS = 0.004
_MAX_BATCH = 64


class Local:
    """Runs a vision model in this process. It needs the `local` extra.

    Args:
        agent: Its model is a Hugging Face name or a folder, and its `options` are the fields of
            `LocalOptions`. Agents with the same model and options share one copy of the weights.
    """

    profile = Profile(n=_MAX_BATCH, prefill=True, max_side=4096, max_images=4)
    in_process = True  # so a copy of a slow request would only slow it further

    def __init__(self, agent: Agent) -> None:
        if agent.base_url:
            raise ConfigError("`local` runs in this process and takes no `base_url`.")
        key = agent.model_name or DEFAULT_MODEL, LocalOptions(**agent.options)
        self._worker = _workers.setdefault(key, _Worker(*key))
        if "smolvlm" in key[0].lower():
            edge = key[1].longest_edge or SMOLVLM_EDGE
            self.profile = self.profile.model_copy(update={"reasons": False, "resolution": edge})
        self._timeout = agent.timeout

    async def complete(self, request: Request) -> Reply:
        """The timeout runs from the request's turn: loading and queueing are no hang."""
        job = Job(request, Future())
        self._worker.submit(job)
        try:
            await asyncio.wrap_future(job.started)
            with anyio.move_on_after(self._timeout):
                return await asyncio.wrap_future(job.future)
        finally:
            job.future.cancel()
        raise ProviderError(f"no reply within {self._timeout:g} s", status=408, retry=True)


class _Worker:
    """Owns one copy of the weights. Requests that wait together for one image run as a batch."""

    def __init__(self, name: str, options: LocalOptions) -> None:
        self._name = name
        self._options = options
        self._engine: Engine | None = None
        self._jobs: list[Job] = []
        self._lock = threading.Lock()

    def submit(self, job: Job) -> None:
        with self._lock:
            self._jobs.append(job)
        _thread(os.getpid()).submit(self._work)

    def _work(self) -> None:
        if not (batch := self._next_batch()):
            return
        try:
            self._engine = self._engine or self._load()
            for job in batch:
                job.start()
            self._engine.run(batch)
        except Exception as error:
            known = isinstance(error, ConfigError | ProviderError)
            for job in batch:
                job.finish(error if known else ProviderError(f"{type(error).__name__}: {error}"))

    def _next_batch(self) -> list[Job]:
        waiting = 0
        while waiting < min(len(self._jobs), _MAX_BATCH):  # let the rest of a round arrive
            waiting = len(self._jobs)
            time.sleep(_GATHER_SECONDS)
        with self._lock:
            jobs = [job for job in self._jobs if not job.future.done()]
            batch, self._jobs, room = [], [], _MAX_BATCH
            for job in jobs:
                if room > 0 and _images(job) == _images(jobs[0]):
                    batch.append(job)
                    room -= job.request.n
                else:
                    self._jobs.append(job)
        return batch

    def _load(self) -> "Engine":
        if not (find_spec("torch") and find_spec("transformers")):
            raise missing_extra("local", "The local model")
        from .engine import Engine

        try:
            return Engine(self._name, self._options)
        except (OSError, ValueError, ImportError) as error:
            cause = " ".join(str(error).split())[:400]
            raise ProviderError(f"cannot load {self._name}: {cause}", fatal=True) from None


def _images(job: Job) -> list[str]:
    return [picture.key for picture in job.request.pictures]


_workers: WeakValueDictionary[tuple[str, LocalOptions], _Worker] = WeakValueDictionary()


@cache
def _thread(process: int) -> ThreadPoolExecutor:
    """One for all models, as torch spreads each call over the cores. A fork needs its own."""
    return ThreadPoolExecutor(1, "asynctree-local")
