"""Files that version 0.1.0 wrote still open. They are in `stored/`, and are never made anew.

`cache/` and `recording.jsonl` hold the same three searches of `bars.png`: a vote, a chain that
crops, and a vote that lost a sample. `prompts.json` has the prompts that these were made with.
`result.json` is a VReST search, and `eval-run/` is one navigation map under two strategies.
"""

import json
import shutil
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from asynctree import Cache, ConfigError, Profile, ProviderError, ReplayMiss, Result, solve
from asynctree._cli import app
from asynctree.testing import FakeProvider
from tests.support.server import Server

STORED = Path(__file__).parent / "stored"
OLD_PROMPTS = json.loads((STORED / "prompts.json").read_text())
VOTE = {"name": "vote", "samples": 3}

each_store = pytest.mark.parametrize("store", ["cache", "recording.jsonl"])


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)  # a plot is slow


def command(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False).stdout


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def is_within(stored, loaded):
    """Whether `loaded` has all the JSON data of `stored`. It may have new keys."""
    if isinstance(stored, dict):
        return all(key in loaded and is_within(stored[key], loaded[key]) for key in stored)
    if isinstance(stored, list):
        return len(stored) == len(loaded) and all(map(is_within, stored, loaded))
    return stored == loaded


async def replay(store, question, strategy, profile=None):
    model = FakeProvider(AssertionError("A replay made a call."), profile=profile)
    place = {"file" if store.endswith(".jsonl") else "dir": store}
    return await solve(
        "bars.png",
        question,
        model=model,
        strategy=strategy,
        cache=Cache(**place, mode="replay"),
        config={"prompts": OLD_PROMPTS},
    )


@each_store
def test_every_entry_is_counted(store):
    assert "samples: 7, observations: 1, journals: 1" in command(f"cache stats --cache {store}")


@each_store
def test_every_entry_is_exported(store):
    exported = command(f"cache export --cache {store}").splitlines()
    recorded = Path("recording.jsonl").read_text().splitlines()

    def without_timing(line):
        entry = json.loads(line)
        entry.get("sample", {}).get("bill", {}).pop("seconds", None)
        return entry

    assert list(map(without_timing, exported)) == list(map(without_timing, recorded))


@each_store
async def test_samples_replay(store):
    result = await replay(store, "How many?", VOTE)
    assert (result.votes, result.usage.requests) == ({"42": 2, "41": 1}, 0)


@each_store
async def test_an_observation_replays(store, monkeypatch):
    monkeypatch.setattr("asynctree.tools.Crop.use", lambda *_: pytest.fail("The tool ran."))
    result = await replay(store, "Which bar is taller?", {"name": "visuothink", "rollouts": False})
    assert result.answer == "red"
    assert result.steps[0].observation == "The box [50, 0, 100, 100], enlarged."


@each_store
async def test_a_journal_replays_its_failure(store):
    result = await replay(store, "How many bars?", VOTE, Profile(n=1))
    assert result.votes == {"2": 2}
    assert "The server is busy." in result.notes[0]


async def test_restored_prompts_do_not_take_the_journal_of_todays():
    async def vote(reply, mode, prompts):
        options = {"strategy": VOTE, "config": {"prompts": prompts}}
        cache = Cache(file="new.jsonl", mode=mode)
        return await solve("bars.png", "How?", model=FakeProvider(reply), cache=cache, **options)

    unused = {"use_tools": OLD_PROMPTS["use_tools"]}  # so both runs make the same calls
    await vote(["2", "2", ProviderError("down")], "record", {})
    with pytest.raises(ReplayMiss):
        await vote("2", "replay", unused)


def test_a_result_loads_whole_and_draws():
    text = Path("result.json").read_text()
    result = Result.model_validate_json(text)
    assert is_within(json.loads(text), result.model_dump(mode="json"))
    page = result.to_html("bars.png")
    assert page.count('<details id="node-') == len(result.tree.nodes) - 1 == 9


@pytest.mark.parametrize(("strategy", "images"), [("direct", 1), ("visuothink", 4)])
def test_an_eval_run_is_shown(strategy, images):
    command(f"show eval-run level-3-0 --strategy {strategy} --out page.html")
    page = Path("page.html").read_text(encoding="utf-8")
    assert "Walk from S to D" in page
    assert page.count('src="data:image/') == images


def test_an_eval_run_is_summarised_as_it_was():
    command("merge eval-run --out merged")
    old, new = Path("eval-run"), Path("merged")
    assert is_within(*(json.loads((run / "summary.json").read_text()) for run in (old, new)))
    sheets = ((run / "answers.csv").read_text("utf-8").splitlines() for run in (old, new))
    assert all(ours.startswith(f"{theirs},") for theirs, ours in zip(*sheets, strict=True))
    assert len(contents(new / "searches")) == 2


def test_resuming_an_eval_run_loses_nothing_and_says_what_to_do():
    before = contents("eval-run")
    with Server(lambda _: "") as server:
        agent = f'model = "vllm:test"\nbase_url = "{server.url}"\ncache_id = "stored"'
        Path("team.toml").write_text(f"[[agents]]\n{agent}\n")
        with pytest.raises(ConfigError, match=r"version 1 of the prompts.*another --out"):
            command("eval navigation --config team.toml --out eval-run --limit 2 --strategy direct")
    assert not server.requests
    assert contents("eval-run") == before
