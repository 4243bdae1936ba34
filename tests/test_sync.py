"""`solve_sync`, from wherever sync code runs."""

import asyncio
import contextvars
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from asynctree import ImageError, ResultEvent, solve, solve_sync
from asynctree.strategies import Vote
from asynctree.testing import FakeProvider
from tests.support.programs import Stall, until, write_config
from tests.support.server import ANSWER, Server

pytest_plugins = ["pytester"]


@pytest.fixture
def server():
    with Server() as server:
        yield server


@pytest.fixture
def program(server, chart, tmp_path):
    """Starts code in a process that reports whatever it leaves open."""
    (tmp_path / "chart.png").write_bytes(chart)
    config = write_config(tmp_path, server, "max_concurrency = 1")
    opening = "from asynctree import solve_sync\n"
    opening += f"ask = lambda q: solve_sync('chart.png', q, config={config!r}, strategy='cot')\n"
    started = []

    def program(code):
        command = [sys.executable, "-Wd::ResourceWarning", "-uc", opening + code]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        started.append(subprocess.Popen(command, cwd=tmp_path, text=True, **pipes))
        return started[-1]

    yield program
    for process in started:
        with process:
            process.kill()


def test_it_gives_what_solve_gives(chart, server):
    options = {"model": server.agent(), "answer_type": int, "strategy": "vrest"}

    result = solve_sync(chart, "How many?", **options)

    expected = asyncio.run(solve(chart, "How many?", **options))
    assert result.value == 42
    assert result.model_dump(exclude={"usage"}) == expected.model_dump(exclude={"usage"})
    with pytest.raises(ImageError, match="no such file"):
        solve_sync("missing.png", "How many?", **options)


def test_calls_keep_one_connection(chart, server):
    connections = set()
    server.script = lambda _: connections.update(server._connections) or ANSWER

    for number in range(3):
        solve_sync(chart, f"How many in {number}?", model=server.agent(), strategy="cot")

    assert (server.count, len(connections)) == (3, 1)


def test_threads_share_the_limits(chart, server):
    server.latency = 0.05

    def ask(number):
        model = server.agent(max_concurrency=3)
        return solve_sync(chart, f"How many in {number}?", model=model, strategy="cot").answer

    with ThreadPoolExecutor(12) as threads:
        assert list(threads.map(ask, range(24))) == ["42"] * 24
    assert server.peak == 3


async def test_a_blocked_loop_that_holds_every_slot_is_no_deadlock(chart, server):
    model = server.agent(max_concurrency=2, profile={"n": 1})
    options = {"model": model, "strategy": Vote(samples=4), "budget": {"seconds": 20}}
    server.latency = 0.2
    tasks = [asyncio.create_task(solve(chart, f"How many in {n}?", **options)) for n in range(2)]
    while server.active < 2:
        await asyncio.sleep(0.002)
    server.latency = 0.01

    result = solve_sync(chart, "How many in all?", **options)

    assert (result.votes, result.stop_reason) == ({"42": 4}, "finished")
    assert server.peak <= 3
    assert [one.votes for one in await asyncio.gather(*tasks)] == [{"42": 4}] * 2


async def test_a_running_loop_alone_gets_no_extra_slot(chart, server):
    server.latency = 0.02
    model = server.agent(max_concurrency=2, profile={"n": 1})

    solve_sync(chart, "How many?", model=model, strategy=Vote(samples=8))

    assert server.peak == 2


def test_a_callback_sees_the_callers_context_and_may_ask_too(chart):
    tenant, seen = contextvars.ContextVar("tenant"), set()

    def listen(_):
        seen.add((tenant.get(), solve_sync(chart, "And?", model=FakeProvider("7")).answer))

    tenant.set("acme")
    solve_sync(chart, "How many?", model=FakeProvider("42"), strategy="cot", on_event=listen)

    assert seen == {("acme", "7")}


def test_an_exit_in_a_callback_ends_only_its_own_call(chart):
    def leave(event):
        if isinstance(event, ResultEvent):
            sys.exit()

    with pytest.raises(SystemExit):
        solve_sync(chart, "How many?", model=FakeProvider("42"), on_event=leave)

    assert solve_sync(chart, "How many?", model=FakeProvider("42")).answer == "42"


def test_another_thread_can_stop_the_search(chart, server):
    stop, stall = threading.Event(), Stall(ANSWER)
    server.script, model = stall, server.agent(profile={"n": 1}, max_concurrency=1)

    with ThreadPoolExecutor() as threads:
        search = threads.submit(solve_sync, chart, "Most?", model=model, strategy="vote", stop=stop)
        until(lambda: stall.waiting)
        stop.set()

    assert (search.result().answer, search.result().stop_reason) == ("42", "stopped")


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_ctrl_c_cancels_the_search_and_the_process_ends_cleanly(program, server):
    server.script = stall = Stall()
    process = program("try: ask('A?')\nexcept KeyboardInterrupt: input(); print(ask('B?').answer)")
    until(lambda: stall.waiting)

    process.send_signal(signal.SIGINT)

    assert server.becomes(lambda: not server.active)
    server.script = ANSWER
    assert process.communicate("\n", timeout=60) == ("42\n", "")
    assert process.returncode == 0


def test_a_thread_may_ask_after_the_main_one_has_ended(program):
    work = "lambda: (threading.main_thread().join(), print(ask('B?').answer))"
    process = program(f"import threading; ask('A?'); threading.Thread(target={work}).start()")

    assert process.communicate(timeout=60) == ("42\n", "")


def test_a_search_in_a_daemon_thread_does_not_disturb_the_exit(program, server):
    server.script = stall = Stall()
    thread = "threading.Thread(target=ask, args=['A?'], daemon=True)"
    process = program(f"import threading; {thread}.start(); input()")
    until(lambda: stall.waiting)

    assert process.communicate("\n", timeout=60) == ("", "")
    assert process.returncode == 0


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_answers_though_its_parent_held_every_slot(program, server):
    release = threading.Event()

    async def script(seen):
        while "Slow" in seen.text and not release.is_set():
            await asyncio.sleep(0.01)
        return ANSWER

    server.script = script
    process = program(
        "import os, signal, threading\n"
        "slow = threading.Thread(target=lambda: print('parent', ask('Slow?').answer))\n"
        "slow.start(); input()\n"
        "if not os.fork(): signal.alarm(20); print('child', ask('Quick?').answer); exit()\n"
        "print('status', os.wait()[1]); slow.join()"
    )
    until(lambda: server.active)

    print(file=process.stdin, flush=True)

    assert process.stdout.readline() == "child 42\n"
    assert process.stdout.readline() == "status 0\n"
    release.set()
    assert process.stdout.read() == "parent 42\n"


def test_the_replay_fixture_covers_it(pytester, server, chart):
    (pytester.path / "chart.png").write_bytes(chart)
    config = write_config(pytester.path, server)
    pytester.makepyfile(f"""
        from asynctree import solve_sync

        def test_it(asynctree_replay):
            assert solve_sync("chart.png", "How many?", config={config!r}).answer == "42"
    """)
    flags = "-p", "no:asyncio"

    pytester.runpytest_inprocess(*flags).assert_outcomes(failed=1)
    pytester.runpytest_inprocess(*flags, "--asynctree-record").assert_outcomes(passed=1)
    server.stop()
    pytester.runpytest_inprocess(*flags).assert_outcomes(passed=1)
