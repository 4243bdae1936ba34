"""Each layer of the call stack alone, over a stub of the one below."""

import asyncio

import pytest

from asynctree import Agent, Budget, Message, Profile, ProviderError
from asynctree._calls.adapt import Fitter
from asynctree._calls.cache import SampleCache
from asynctree._calls.call import Call, Failure, Sample
from asynctree._calls.copies import Peers, Race
from asynctree._calls.endpoints import Endpoint
from asynctree._calls.job import Job
from asynctree._calls.layers import MoreRoom, Retry, Send
from asynctree._calls.meter import Exhausted, Meter
from asynctree._calls.pace import Pace
from asynctree._calls.replicas import Replicas
from asynctree._calls.retry import Wait
from asynctree._provider import Completion, Reply, Request
from asynctree.testing import FakeProvider
from tests.support.load import simulate

AGENT = Agent(model="vllm:test", retries=2, backoff=0)
MESSAGES = (Message("user", ("How many?",)),)
WHOLE, CUT = Sample("42"), Sample("4", "length")


class Below:
    """Gives its lines in turn, and then the last for ever."""

    def __init__(self, *lines):
        self.lines, self.jobs = lines, []

    async def sample(self, job):
        line = self.lines[min(len(self.jobs), len(self.lines) - 1)]
        self.jobs.append(job)
        await asyncio.sleep(0)
        if isinstance(line, Exception):
            raise line
        return [line] * len(job.keys)


def job(n=1, **budget):
    keys = [f"abcdef0.{index}@here" for index in range(n)]
    return Job(Call(MESSAGES, 100, temperature=1), {"draw": []}, keys, Meter(Budget(**budget)))


async def test_the_cache_splits_a_job_into_requests_and_merges_equal_ones():
    cache = SampleCache(below := Below(WHOLE), lambda _: 2, 8)
    assert await asyncio.gather(cache.sample(job(3)), cache.sample(job(3))) == [[WHOLE] * 3] * 2
    assert [len(one.keys) for one in below.jobs] == [2, 1]


async def test_the_cache_turns_errors_into_outcomes():
    cache = SampleCache(Below(ProviderError("no key", fatal=True)), lambda _: 2, 8)
    assert await cache.sample(job(2)) == [Failure("error", "no key", fatal=True)] * 2


async def test_more_room_doubles_the_limit_and_remembers():
    layer = MoreRoom(below := Below(CUT, CUT, WHOLE), Fitter("test", Profile()))
    assert [await layer.sample(job()) for _ in range(2)] == [[WHOLE]] * 2
    assert [one.room for one in below.jobs] == [100, 200, 400, 400]


@pytest.mark.parametrize(("retry", "tries"), [(True, 3), (False, 1)])
async def test_retry_gives_up(retry, tries):
    below = Below(ProviderError("broken", retry=retry))
    with pytest.raises(ProviderError, match="broken"):
        await Retry(below, AGENT).sample(job())
    assert len(below.jobs) == tries


async def test_retry_does_not_count_waiting():
    slip, busy = ProviderError("broken", retry=True), Wait("busy", retry=True)
    assert await Retry(Below(slip, *[busy] * 9, slip, WHOLE), AGENT).sample(job()) == [WHOLE]


async def test_send_fits_a_job_to_the_profile_and_the_budget():
    provider, endpoint = FakeProvider("42"), Endpoint(Replicas("test", [""]))
    send = Send(AGENT, endpoint, {"": provider}, Fitter("test", Profile(n=2)))
    three = job(3, requests=1)
    assert [sample.text for sample in await send.sample(three)] == ["42", "42"]
    with pytest.raises(Exhausted):
        await send.sample(three)
    assert [request.n for request in provider.requests] == [2]


def test_the_pace_is_the_rate_at_which_requests_passed():
    pace = Pace()
    for _ in range(28):
        pace.sent(0)
    assert all(pace.refused(0, 0.1, 1.9, AGENT) for _ in range(24))
    assert pace.next_at == 2
    pace.sent(2)
    assert pace.next_at == 2.5


@pytest.mark.parametrize(("seconds", "winner"), [(1.5, "first"), (30, "copy")])
def test_a_race_gives_the_first_reply(seconds, winner):
    request, replicas, peers = Request(MESSAGES, 100), Replicas("test", [""]), Peers()

    async def send(*_, text="copy", seconds=1):
        await asyncio.sleep(seconds)
        return request, Reply([Completion(text)])

    async def work():
        for _ in range(30):
            peers.add(*await send(), seconds=1)
        race = Race(send, job(), request, replicas, peers)
        async with race.running():
            race.begin(replicas.all[0])
            race.finish(await send(text="first", seconds=seconds))
        return [reply.completions[0].text for _, reply in race.results]

    assert simulate(work()) == [winner]
