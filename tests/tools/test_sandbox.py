"""Each kernel costs seconds to start, so a test plays many blocks in one run."""

import asyncio
import json
import socket
import sys
import tempfile
from pathlib import Path

import pytest

from asynctree import Cache, ConfigError, ImageError, Question, Solver, ToolEvent, solve
from asynctree.strategies import VisuoThink
from asynctree.testing import FakeProvider
from asynctree.tools import Python, Solve
from tests.strategies.test_visuothink import by_turn, comparable, said

nono_py = pytest.importorskip("nono_py")
pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not nono_py.is_supported(), reason="needs Landlock"
)

TRIANGLE = """
import matplotlib.pyplot as plt
A, B, C = (5, 12), (0, 0), (10, 0)
plt.fill(*zip(A, B, C), color="lightblue")
plt.show()
"""


def block(code):
    return f"```python\n{code}\n```"


async def play(image, replies, *tools, name="fake", cache=None):
    """What the tools said to each reply."""
    strategy = VisuoThink(tools=tools or ["python"], rollouts=False, steps=len(replies) + 1)
    model = by_turn(*replies, "The answer is 1.", name=name)
    result = await solve(image, "Q?", model=model, strategy=strategy, cache=cache)
    return result.steps[:-1]


def kernels():
    """This test process's kernels, and their children."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            if b"kernel.server" in (command := (folder / "cmdline").read_bytes()):
                found += [int(folder.name)] * (sys.path[-1].encode() in command)
        except OSError:
            continue
    return found


@pytest.fixture(autouse=True)
def no_kernel_outlives_its_run(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])  # it shows in their arguments
    yield
    assert not kernels()


def magenta(picture):
    colours = picture.open().getcolors(2**24)
    return sum(n for n, (r, g, b) in colours if r > 200 and g < 60 and b > 150)


async def test_blocks_work_as_in_a_notebook(chart):
    cases = {
        "x = 6\nprint(image.size, sympy.sqrt(8))": "(640, 440) 2*sqrt(2)",
        "x = 0\nprint('before')\n1 / x": "before\nZeroDivisionError on line 3: division by zero\n",
        "x * 7": "42",
        "def broken(": "SyntaxError",
        "plt.plot(np.arange(x))\nplt.savefig('plot.png')\nplt.show()": "Here is the figure.",
        "import statistics": "It ran and printed nothing.",
        "print('a' * 10**7)": "a" * 2000 + "\n[output cut]",
        "raise SystemExit(3)": "SystemExit on line 1: 3",
        "import os\nos._exit(0)": "The process ended before the code did.",
        "input()": "EOFError",
    }
    steps = await play(chart, [*map(block, cases)])
    for step, start in zip(steps, cases.values(), strict=True):
        assert step.observation.startswith(start)
        assert bool(step.image) == ("figure" in start)


async def test_files_and_the_environment_are_out_of_reach(chart, tmp_path, monkeypatch):
    monkeypatch.setenv("NOTE_FOR_THE_TEST", "private")
    (file := tmp_path / "notes.txt").write_text("private")
    before = file.stat()
    attempts = [
        f"print(open({str(file)!r}).read())",
        f"open({str(file)!r}, 'w').write('changed')",
        f"open({str(tmp_path / 'new.txt')!r}, 'w')",
        f"os.listdir({str(tmp_path)!r})",
        f"os.remove({str(file)!r})",
        f"os.chmod({str(file)!r}, 0o777)",
        "os.fork() or os._exit(0)",
    ]
    first, *steps = await play(chart, [*map(block, ["import os\ndict(os.environ)", *attempts])])
    assert first.observation == "{}"
    assert [step.observation.split()[0] for step in steps] == ["PermissionError"] * len(attempts)
    assert (file.stat(), file.read_text()) == (before, "private")
    assert list(tmp_path.iterdir()) == [file]


async def test_nothing_reaches_a_listener(chart):
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.create_server(f"{folder}/s", family=socket.AF_UNIX) as unix,
    ):
        udp.bind(("127.0.0.1", 0))
        attempts = [
            "import socket",
            f"socket.socket().connect({tcp.getsockname()})",
            f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'hi', {udp.getsockname()})",
            f"socket.socket(socket.AF_UNIX).connect({unix.getsockname()!r})",
        ]
        _, *steps = await play(chart, [*map(block, attempts)])
        assert [step.observation.split()[0] for step in steps] == ["PermissionError"] * 3
        for listener, receive in (tcp, tcp.accept), (unix, unix.accept), (udp, lambda: udp.recv(9)):
            listener.setblocking(False)
            with pytest.raises(BlockingIOError):
                receive()


async def test_an_endless_loop_and_a_memory_hog_are_stopped(chart):
    hog = "hog = []\nwhile True: hog.append(bytearray(2**24))"
    blocks = ["x = 5", "while True: pass", hog, "print(x)"]
    _, loop, hog, after = await play(chart, [*map(block, blocks)], Python(seconds=2, megabytes=64))
    assert "more than 2 seconds" in loop.observation
    assert "MemoryError" in hog.observation
    assert after.observation == "5"


async def test_a_block_inside_a_list_is_not_an_indentation_error(chart):
    (step,) = await play(chart, ["1. Add:\n   ```python\n   x = 1\n   print(x + 1)\n   ```"])
    assert step.observation == "2"


async def test_a_higher_limit_gets_past_a_recorded_failure(chart, tmp_path):
    for megabytes, output in ((50, "MemoryError"), (500, "104857600")):
        replies, python = [block("len(bytes(100 * 2**20))")], Python(megabytes=megabytes)
        (step,) = await play(chart, replies, python, cache=tmp_path)
        assert output in step.observation


async def test_a_branch_sees_its_ancestors_and_not_its_siblings(chart):
    def reply(request):
        turns = [f"v{request.seed % 3} = 1", "[name for name in dir() if name[0] == 'v']"]
        return block(turns[len(said(request))]) if len(said(request)) < 2 else "The answer is 1."

    strategy = VisuoThink(tools=["python"])
    tree = (await solve(chart, "Q?", model=FakeProvider(reply), strategy=strategy)).tree
    seen = [tree.children(branch)[0].observation for branch in tree.children(tree.root)]
    assert sorted(seen) == ["['v0']", "['v1']", "['v2']"]


async def test_a_cached_step_rebuilds_its_state_and_a_replay_needs_no_sandbox(
    chart, tmp_path, monkeypatch
):
    first = block("x = np.random.rand()\nplt.plot([x, 1])\nprint(x)")
    (recorded,) = await play(chart, [first], cache=tmp_path)
    replies = [first, block("print(x)")]
    steps = await play(chart, replies, name="another", cache=tmp_path)
    assert steps[1].observation == recorded.observation
    monkeypatch.setattr(nono_py, "is_supported", lambda: False)
    replay = Cache(dir=tmp_path, mode="replay")
    assert await play(chart, replies, name="another", cache=replay) == steps


async def test_cancelling_a_run_ends_its_processes(chart):
    search = asyncio.create_task(play(chart, [block("while True: pass")], Python(seconds=60)))
    async with asyncio.timeout(60):
        while len(kernels()) < 2:
            await asyncio.sleep(0.05)
    search.cancel()
    with pytest.raises(asyncio.CancelledError):
        await search
    assert not kernels()


@pytest.mark.parametrize("strategy", [VisuoThink(tools=["python"]), VisuoThink(task="geometry")])
async def test_with_no_sandbox_it_refuses_before_any_request(chart, monkeypatch, strategy):
    model = FakeProvider("1")
    monkeypatch.setattr(nono_py, "is_supported", lambda: False)
    with pytest.raises(ConfigError, match="No sandbox is available"):
        await solve(chart, "Q?", model=model, strategy=strategy)
    monkeypatch.setitem(sys.modules, "nono_py", None)
    with pytest.raises(ConfigError, match=r"asynctree\[tools\]"):
        await solve(chart, "Q?", model=model, strategy=strategy)
    assert not model.requests


async def test_equations_are_solved(chart):
    cases = {
        ("2*x = 4 + 6",): "x = 5",
        ("x^2 = 2",): "x = -sqrt(2) (about -1.414213562)\nor x = sqrt(2) (about 1.414213562)",
        ("a + b = 0.3", "a - b == 0.1"): "a = 1/5 (about 0.2000000000), b = 1/10",
        ("x**2 = -1",): "No real solution",
        ("x = x",): "It holds for any value",
        ("x = 9**9**9",): "Stopped",
        ("x = open('notes.txt')",): "Error: Use only numbers",
        ("x + 1",): 'Error: An equation is text with one "="',
    }
    calls = [json.dumps({"tool": "solve", "equations": one}) for one in cases]
    for step, start in zip(await play(chart, calls, Solve(seconds=2)), cases.values(), strict=True):
        assert step.observation.startswith(start)


async def test_geometry_goes_through_both_phases_and_replays(chart, tmp_path):
    model = by_turn(
        block("H = perpendicular(A, B, C)\nprint(H)"),
        block("parallel(A, B, C)") + "\nAUX-END",
        block("h = sympy.Symbol('h', positive=True)\nsympy.solve(h**2 + 5**2 - 13**2)[0] * 10 / 2"),
        "The answer is 60.",
    )
    options = {"model": model, "strategy": "visuothink", "figure_source": TRIANGLE}
    result = await solve(chart, "What is the area?", cache=tmp_path, **options)
    observations = [step.observation for step in result.steps]
    assert observations == ["(5.0, 0.0)", "Here is the figure.", "60", None]
    last = model.requests[-1]
    assert TRIANGLE.strip() in last.messages[0].text
    assert ["AUX-END" in one.text for one in last.messages[::2]] == [True, True, False, False]
    assert 100 < magenta(last.pictures[1]) < magenta(last.pictures[2])
    replay = Cache(dir=tmp_path, mode="replay")
    again = await solve(chart, "What is the area?", cache=replay, **options)
    assert comparable(again) == comparable(result)


async def test_geometry_starts_from_the_picture_alone(chart):
    model, events = by_turn(block("connect((0, 0), (600, 400))"), "The answer is 2."), []
    strategy = {"name": "visuothink", "task": "geometry", "single_shot": True}
    await solve(chart, "Q?", model=model, strategy=strategy, on_event=events.append)
    (picture,) = [event.picture for event in events if isinstance(event, ToolEvent)]
    assert magenta(picture) > 100
    assert (0x35, 0x72, 0xB0) in [colour for _, colour in picture.open().getcolors(2**24)]
    assert "640 by 440" in model.requests[0].text
    assert "equations" in model.requests[1].messages[-1].text


async def test_a_broken_figure_source_fails_its_own_question_alone(chart):
    sources = "plt.plot(nothing)", TRIANGLE
    questions = [Question(chart, "Q?", {"figure_source": source}) for source in sources]
    solver = Solver(model=FakeProvider("The answer is 1."))
    broken, whole = [outcome async for _, outcome in solver.solve_many(questions, concurrency=1)]
    with pytest.raises(ImageError, match=r"could not be drawn.*NameError.*'nothing'"):
        raise broken
    assert whole.answer == "1"
