"""Recording and replaying through `cache=`, with a folder and with a file."""

import asyncio
import json
import os
import pickle
import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from pathlib import Path

import diskcache
import pytest

from asynctree import Agent, Cache, ConfigError, ProviderError, ReplayMiss, Solver, solve
from asynctree._calls import stores
from asynctree.testing import FakeProvider
from tests.support.server import Server

VOTE = {"name": "vote", "samples": 3}
REPLIES = ["The answer is 42.", "The answer is 41.", "So the answer is 42."]
FORMAT_1 = Path(__file__).parents[1] / "recordings" / "format-1.jsonl"
DOT = b"GIF89a\1\0\1\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\1\0\1\0\0\2\2D\1\0;"
"""One black pixel, as bytes that no version of Pillow can change."""

PRELUDE = f"""
import asyncio, os, signal, sys
from asynctree import Cache, Solver, solve
from asynctree.testing import FakeProvider
DOT, VOTE = {DOT!r}, {VOTE!r}
"""


@pytest.fixture(params=["folder", "file.jsonl"])
def place(request, tmp_path):
    return tmp_path / request.param


@pytest.fixture
def file(tmp_path):
    return tmp_path / "calls.jsonl"


def replay(path):
    return Cache(**{"file" if path.suffix else "dir": path}, mode="replay")


async def ask(cache, question="How many?", model=None, strategy=VOTE, image=DOT, **options):
    model = model or FakeProvider(REPLIES)
    return await solve(image, question, model=model, strategy=strategy, cache=cache, **options)


def same(one, other):
    return one.model_dump(exclude={"usage"}) == other.model_dump(exclude={"usage"})


def python(code, *arguments, prefix=()):
    command = [*prefix, sys.executable, "-W", "error", "-c", PRELUDE + code, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def printed(process):
    out, _ = process.communicate(timeout=120)
    assert process.returncode == 0
    return out.strip()


@contextmanager
def read_only(folder):
    """Yields what to put before a command so that permissions bind it, even as root."""
    prefix = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    probe = [*prefix, "test", "!", "-w", folder]
    modes = {path: path.stat().st_mode for path in [folder, *folder.rglob("*")]}
    try:
        for path, mode in modes.items():
            path.chmod(mode & 0o555)
        if not shutil.which(probe[0]) or subprocess.run(probe).returncode:
            pytest.skip("permissions do not bind this user")
        yield prefix
    finally:
        for path, mode in modes.items():
            path.chmod(mode)


def sql(folder, statement, *values):
    with closing(sqlite3.connect(folder / "cache.db")) as database, database:
        return database.execute(statement, values).fetchall()


async def test_a_second_run_is_equal_and_makes_no_call(place):
    first = await ask(place)
    assert (first.usage.requests, first.votes) == (3, {"42": 2, "41": 1})
    for cache in (place, replay(place)):
        again = await ask(cache, model=FakeProvider(AssertionError("called")))
        assert same(first, again)
        assert (again.usage.requests, again.usage.cached) == (0, 3)


async def test_only_the_missing_samples_are_drawn(place):
    await ask(place)
    more = await ask(place, strategy={**VOTE, "samples": 5})
    assert (more.usage.requests, more.usage.cached) == (2, 3)


async def test_a_failure_is_replayed_but_recording_tries_it_again(place):
    failed = await ask(place, model=FakeProvider([*REPLIES[:2], ProviderError("overloaded")]))
    assert "overloaded" in failed.notes[0]
    assert same(failed, await ask(replay(place)))
    mended = await ask(place)
    assert (mended.usage.requests, mended.notes) == (1, [])
    assert same(mended, await ask(replay(place)))


async def test_format_1_replays_under_its_own_prompts():
    chain = 'Think step by step, then end with "The answer is" and a single word, number or '
    chain += "short phrase."
    config = {"prompts": {"chain": chain}}

    result = await ask(replay(FORMAT_1), strategy={**VOTE, "samples": 3}, config=config)

    assert (result.votes, result.usage.requests) == ({"42": 2, "41": 1}, 0)
    with pytest.raises(ReplayMiss, match="recorded with prompts version 1"):
        await ask(replay(FORMAT_1))


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        ({"question": "How few?"}, "+user: Question: How few?"),
        ({"strategy": {**VOTE, "temperature": 0.3}}, "+temperature: 0.3"),
        ({"image": DOT + b"\0"}, "+user: <image "),
        ({"name": "other"}, "+model: other"),
    ],
)
async def test_a_miss_shows_the_request_and_the_nearest_one(place, change, difference):
    await ask(place, "Something else?", strategy="direct")
    await ask(place)
    change = dict(change)
    model = FakeProvider("42", name=change.pop("name", "fake"))
    with pytest.raises(ReplayMiss) as caught:
        await ask(replay(place), model=model, **change)
    request, _, nearest = str(caught.value).partition("The nearest recorded call")
    assert "Think step by step" in request
    _, removed, added, remedy = nearest.splitlines()
    assert removed.startswith("  -") and added.startswith(f"  {difference}")
    assert 'mode = "record"' in remedy
    assert not model.requests


async def test_a_miss_names_older_prompts(file, monkeypatch):
    await ask(file)
    monkeypatch.setattr("asynctree._calls.recording.PROMPTS_VERSION", 99)
    with pytest.raises(ReplayMiss, match=r"prompts version \d+, not 99"):
        await ask(replay(file), "How few?")


async def test_replaying_nothing_creates_nothing(place, tmp_path):
    for cache in (replay(place), Cache(dir=tmp_path, mode="replay")):
        with pytest.raises(ReplayMiss, match="Nothing is recorded"):
            await ask(cache)
    assert not list(tmp_path.iterdir())


async def test_a_folder_keeps_endpoints_apart_unless_they_share_a_cache_id(tmp_path):
    with Server() as old, Server() as new:
        await ask(tmp_path, model=old.agent())
        with pytest.raises(ReplayMiss, match="another endpoint"):
            await ask(replay(tmp_path), model=new.agent())
        await ask(tmp_path, model=old.agent(cache_id="lab"))
        await ask(replay(tmp_path), model=new.agent(cache_id="lab"))
        assert not new.requests


async def test_replay_needs_no_key_sdk_or_weights(file):
    names = ["openai:some-model", "anthropic:some-model", "local:some/model"]
    for name in names:
        await ask(file, model=FakeProvider(REPLIES, name=name))
    code = """
for name in sys.argv[2:]:
    cache = Cache(file=sys.argv[1], mode="replay")
    print(asyncio.run(solve(DOT, "How many?", model=name, strategy=VOTE, cache=cache)).answer)
print(*sys.modules.keys() & {"openai", "anthropic", "torch", "transformers"})
"""
    assert printed(python(code, file, *names)).split() == ["42"] * 3


async def test_a_read_only_place_replays_and_refuses_to_record_before_any_call(tmp_path):
    await ask(tmp_path / "folder")
    await ask(tmp_path / "file.jsonl")
    code = """
from asynctree import ConfigError
for place in ({"dir": f"{sys.argv[1]}/folder"}, {"file": f"{sys.argv[1]}/file.jsonl"}):
    model = FakeProvider(AssertionError("called"))
    cache = Cache(**place, mode="replay")
    print(asyncio.run(solve(DOT, "How many?", model=model, strategy=VOTE, cache=cache)).answer)
    try:
        asyncio.run(solve(DOT, "New?", model=model, strategy=VOTE, cache=place))
    except ConfigError:
        print("refused")
"""
    with read_only(tmp_path) as prefix:
        assert printed(python(code, tmp_path, prefix=prefix)).split() == ["42", "refused"] * 2


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("in_file", [False, True])
@pytest.mark.parametrize("mode", ["record", "replay"])
async def test_a_pickled_value_is_never_loaded(tmp_path, mode, in_file):
    await ask(tmp_path)
    payload = pickle.dumps(Payload(tmp_path / "unpickled"))
    (tmp_path / "row.val").write_bytes(payload)
    row = ("row.val", None) if in_file else (None, payload)
    sql(tmp_path, "UPDATE Cache SET mode=?, filename=?, value=?", diskcache.core.MODE_PICKLE, *row)
    with pytest.raises(ConfigError, match="asynctree did not write"):
        await ask(Cache(dir=tmp_path, mode=mode))
    assert not (tmp_path / "unpickled").exists()


async def test_a_pickled_key_is_never_loaded(tmp_path):
    await ask(tmp_path)
    payload = pickle.dumps(Payload(tmp_path / "unpickled"))
    sql(tmp_path, "UPDATE Cache SET key = ?, raw = 0 WHERE rowid = 1", payload)
    with pytest.raises(ReplayMiss):
        await ask(replay(tmp_path), "How few?")
    assert (await ask(tmp_path)).usage.requests == 1
    assert not (tmp_path / "unpickled").exists()


async def test_nothing_is_evicted_whatever_the_folder_says(tmp_path):
    diskcache.Cache(tmp_path, size_limit=1, eviction_policy="least-recently-stored").close()
    long = FakeProvider("Well. " * 10_000 + "The answer is 42.")
    for question in ("One?", "Two?"):
        await ask(tmp_path, question, long)
    assert sql(tmp_path, "SELECT count(*) FROM Cache") == [(6,)]
    assert [path.name for path in tmp_path.iterdir()] == ["cache.db"]


async def test_a_locked_folder_does_not_block_the_loop(tmp_path):
    await ask(tmp_path)
    with closing(sqlite3.connect(tmp_path / "cache.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        waiting = asyncio.create_task(ask(tmp_path, "How few?"))
        assert (await ask(None)).answer == "42"
        await asyncio.sleep(0.05)
        assert not waiting.done()
    assert (await waiting).answer == "42"


async def test_a_reply_that_has_arrived_is_stored_despite_cancellation(tmp_path):
    await ask(tmp_path)
    replied = asyncio.Event()

    def lock_then_reply(request):
        other.execute("BEGIN IMMEDIATE")
        replied.set()
        return "42"

    with closing(sqlite3.connect(tmp_path / "cache.db")) as other:
        task = asyncio.create_task(ask(tmp_path, "Paid?", FakeProvider(lock_then_reply), "direct"))
        await replied.wait()
        await asyncio.sleep(0.02)
        task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert (await ask(replay(tmp_path), "Paid?", strategy="direct")).answer == "42"


async def test_a_failed_write_keeps_the_reply_and_warns_once(place, monkeypatch, caplog):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(stores.FolderStore, "add", full)
    monkeypatch.setattr(stores.FileStore, "add", full)
    assert (await ask(place)).votes == {"42": 2, "41": 1}
    (warning,) = caplog.messages
    assert str(place) in warning and "No space left" in warning


async def test_a_place_that_cannot_hold_a_cache_fails_before_any_call(tmp_path):
    (tmp_path / "cache.db").write_text("These are notes, and not a database.")
    model = FakeProvider("42")
    for path in (tmp_path, tmp_path / "cache.db", tmp_path / "cache.db" / "calls.jsonl"):
        with pytest.raises(ConfigError, match="Cannot use the cache"):
            await ask(path, model=model)
    assert not model.requests


async def test_no_thread_outlives_the_question(place):
    await ask(place)
    for thread in threading.enumerate():
        if thread.name.startswith("asynctree-cache"):
            thread.join(10)
            assert not thread.is_alive()


async def test_processes_that_share_a_folder_agree(tmp_path):
    code = """
async def main():
    model = FakeProvider(lambda request: f"The answer is {os.getpid()}.")
    for number in range(15):
        result = await solve(DOT, f"Q{number}?", model=model, strategy=VOTE, cache=sys.argv[1])
        print(result.votes)
asyncio.run(main())
"""
    outputs = {printed(one) for one in [python(code, tmp_path / "new") for _ in range(3)]}
    replayed = [await ask(replay(tmp_path / "new"), f"Q{number}?") for number in range(15)]
    assert outputs == {"\n".join(str(result.votes) for result in replayed)}


async def test_solvers_can_record_to_one_place_at_once(place):
    questions = [f"Q{number}?" for number in range(12)]
    await asyncio.gather(*(ask(place, question) for question in questions))
    for question in questions:
        assert (await ask(replay(place), question)).usage.cached == 3


async def test_a_killed_process_loses_no_finished_call(place):
    code = """
async def main():
    model = FakeProvider("Well. " * 2000 + "The answer is 42.")
    async with Solver(model=model, strategy=VOTE, cache=sys.argv[1]) as solver:
        async def work(start):
            for number in range(start, 10**6, 8):
                await solver.solve(DOT, f"Q{number}?")
                print(number, flush=True)
        await asyncio.gather(*map(work, range(8)))
asyncio.run(main())
"""
    with python(code, place) as process:
        finished = [process.stdout.readline() for _ in range(12)]
        process.kill()
        finished += process.stdout.readlines()
    async with Solver(model=FakeProvider("0"), strategy=VOTE, cache=replay(place)) as solver:
        for number in finished:
            assert (await solver.solve(DOT, f"Q{int(number)}?")).answer == "42"
    assert (await ask(place)).answer == "42"


@pytest.mark.parametrize("kept", [3, 40, -2])
async def test_a_half_written_line_is_dropped(file, kept):
    await ask(file)
    *whole, last = file.read_text().splitlines(keepends=True)
    file.write_text("".join([*whole, last[:kept]]))
    assert (await ask(file)).usage.requests == 1
    assert len([json.loads(line) for line in file.read_text().splitlines()]) == 3


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: ("\n" + text.replace("\n", "\n \n")).encode(),
        lambda text: text.rstrip().encode(),
        lambda text: (text + text).encode(),
    ],
    ids=["BOM", "UTF-16", "CRLF", "blank lines", "no last newline", "both sides of a merge"],
)
async def test_a_file_opens_as_people_save_it(file, save):
    first = await ask(file)
    file.write_bytes(save(file.read_text()))
    assert same(first, await ask(replay(file)))
    await ask(file, "How few?")
    lines = file.read_bytes().decode("ascii").splitlines()
    assert len(lines) == 6 and lines == sorted(lines)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n<<<<<<< HEAD\n", "line 2, is a merge conflict"),
        ('{"version": 2, "key": "a", "novelty": 1}\n', "format 2. Upgrade"),
        ('{"version": 1, "key": "a", "sam\n\n', "line 1, holds something"),
        ('{"question": "How many?"}\n', "did not write"),
        ('{"version": 1, "key": "of another program"}\n', "did not write"),
        ("{notes", "did not write"),
        ("[1]\n", "did not write"),
    ],
)
async def test_any_other_file_is_refused_and_left_alone(file, text, cause):
    file.write_text(text)
    with pytest.raises(ConfigError, match=cause):
        await ask(file)
    assert file.read_text() == text


async def test_secret_settings_stay_out_of_entries(file):
    secret = {"headers": {"x-key": "secret"}, "extra_body": {"token": "secret"}}
    await ask(file, model=Agent(model=FakeProvider(REPLIES), **secret))
    assert "secret" not in file.read_text()
