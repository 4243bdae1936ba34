"""Simulated servers under load, for an event loop with a jumping clock."""

import asyncio
import math
import random
from collections import Counter
from unittest.mock import patch

from asynctree import Agent, NoAnswerError, ProviderError, Solver
from asynctree._calls import client, retry
from asynctree._calls.endpoints import forget_endpoints
from asynctree._concurrency import now
from asynctree.images import load_picture
from asynctree.testing import FakeProvider
from tests.support.charts import bar_chart
from tests.support.virtual_time import VirtualLoop


def simulate(work):
    forget_endpoints()
    retry._jitter.seed(0)
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.run(work)


def pictures(count):
    return [load_picture(bar_chart(title=f"Shop {i}", size=(160, 120))) for i in range(count)]


def reasoner(request):
    """Takes a few steps to an answer, and is not always of one mind."""
    luck = random.Random(f"{request.text} {request.seed}")
    if request.stop and luck.random() < 0.6:
        return f"What is bar {luck.randrange(99)}?\nAnswer: It is {luck.randrange(99)}."
    return f"Now we can answer the question.\nAnswer: The answer is {luck.choice([42, 42, 7])}."


class Model:
    """Replies after about `seconds`, and a share of the time 30 times later. `gate` may refuse."""

    def __init__(self, seconds=1.0, *, slow=0.0, gate=None, seed=0, profile=None, reply="42"):
        self.seconds, self.slow, self.gate = seconds, slow, gate
        self.counts = Counter()
        self.hangs = False
        self._luck = random.Random(seed)
        self._fake = FakeProvider(reply, profile=profile)
        self.profile = self._fake.profile

    async def complete(self, request):
        self.counts["sent"] += 1
        if self.hangs:
            await asyncio.sleep(300)
            raise ProviderError("no reply within 300 s", status=408, retry=True)
        await asyncio.sleep(0.02)
        if self.gate and (refusal := self.gate()):
            self.counts["refused"] += 1
            await asyncio.sleep(0.02)
            raise refusal
        factor = 30 if self._luck.random() < self.slow else 1
        await asyncio.sleep(factor * self.seconds * self._luck.lognormvariate(0, 0.25))
        self.counts["answered"] += 1
        return await self._fake.complete(request)


def too_many(wait):
    return ProviderError("HTTP 429: Rate limit reached", status=429, retry=True, retry_after=wait)


def bucket(rate, burst=1, told=float):
    """A gate that lets `rate` requests a second through. `told` words its `Retry-After`."""
    full_at = -math.inf

    def gate():
        nonlocal full_at
        if (wait := full_at - (burst - 1) / rate - now()) > 1e-9:
            return too_many(told(wait))
        full_at = max(full_at, now()) + 1 / rate
        return None

    return gate


def window(requests, seconds):
    """A gate that counts afresh every so many `seconds`."""
    counts = Counter()

    def gate():
        counts[now() // seconds] += 1
        if counts[now() // seconds] > requests:
            return too_many(math.ceil(seconds - now() % seconds))
        return None

    return gate


def down(start, end):
    """A gate that refuses connections for a time."""
    refusal = "cannot connect (ConnectError All connection attempts failed)"
    return lambda: start <= now() < end and ProviderError(refusal, retry=True, fatal=True)


def solver(models, strategy, **settings):
    """A solver with these models as the replicas of one agent."""
    urls = [f"http://127.0.0.1:{port}/v1" for port in range(1, len(models) + 1)]
    with patch.object(client, "_providers", return_value=models):
        agent = Agent(model="vllm:simulated", base_url=urls, **settings)
        return Solver(model=agent, strategy=strategy)


async def batch(solver, images, count, at_once):
    """Each question's result or None, and the seconds that each took."""
    numbers, results, seconds = iter(range(count)), [], []

    async def lane():
        for number in numbers:
            started = now()
            try:
                results.append(await solver.solve(images[number % len(images)], f"Bar {number}?"))
            except NoAnswerError:
                results.append(None)
            seconds.append(now() - started)

    await asyncio.gather(*(lane() for _ in range(at_once)))
    return results, seconds
