"""`asynctree cache stats`, `export` and `clear`."""

import diskcache
import pytest
from typer.testing import CliRunner

from asynctree import ConfigError, ReplayMiss
from asynctree._cli.cache import app
from asynctree.testing import FakeProvider
from tests.calls.test_cache import ask, replay, same, sql
from tests.support.server import Server


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


@pytest.mark.parametrize("place", [".asynctree", "calls.jsonl"])
async def test_stats_counts_by_model(place):
    await ask(place)
    await ask(place, model=FakeProvider("42", name="other"), strategy="direct")
    lines = run("stats", "--cache", place).stdout.splitlines()
    assert lines == [place, "samples: 4, observations: 0, journals: 0", "  fake: 3", "  other: 1"]


async def test_the_cache_is_the_configs_or_else_the_default(tmp_path, monkeypatch):
    await ask(".asynctree")
    assert "samples: 3" in run("stats").stdout
    await ask("app/calls", strategy="direct")
    (tmp_path / "app" / "team.toml").write_text('[cache]\ndir = "calls"')
    assert "samples: 1" in run("stats", "--config", "app/team.toml").stdout
    monkeypatch.setenv("ASYNCTREE_CONFIG", "app/team.toml")
    assert "samples: 1" in run("stats").stdout
    (tmp_path / "app" / "team.toml").write_text("seed = 1")
    with pytest.raises(ConfigError, match=r"no \[cache\]"):
        run("clear")


@pytest.mark.parametrize("place", [".", "missing", "missing.jsonl"])
def test_no_command_creates_a_cache(place, tmp_path):
    assert "samples: 0" in run("stats", "--cache", place).stdout
    assert "Removed 0" in run("clear", "--cache", place).stdout
    with pytest.raises(ConfigError, match="Nothing is recorded"):
        run("export", "--cache", place, "--out", "out.jsonl")
    assert not list(tmp_path.iterdir())


async def test_an_export_replays_at_any_endpoint(tmp_path):
    with Server("The answer is 1.") as first, Server("The answer is 2.") as second:
        recorded = await ask(".asynctree", model=first.agent())
        await ask(".asynctree", model=second.agent())
    out = tmp_path / "new" / "calls.jsonl"
    assert "Left out 3 calls" in run("export", "--out", out).stderr
    assert run("export").stdout == out.read_text()
    for cache in (replay(out), str(out)):
        assert same(recorded, await ask(cache, model=second.agent()))


@pytest.mark.parametrize("place", ["", "calls.jsonl"])
async def test_clear_removes_entries_and_no_file(place, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    await ask(tmp_path / place)
    before = set(tmp_path.iterdir())
    assert "Removed 3" in run("clear", "--cache", tmp_path / place).stdout
    assert set(tmp_path.iterdir()) == before
    with pytest.raises(ReplayMiss, match="Nothing is recorded"):
        await ask(replay(tmp_path / place))


async def test_clear_spares_a_file_that_a_row_names(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    await ask("cache")
    sql(tmp_path / "cache", "UPDATE Cache SET filename = '../notes.txt'")
    run("clear", "--cache", "cache")
    assert (tmp_path / "notes.txt").exists()


@pytest.mark.parametrize("command", ["stats", "export", "clear"])
def test_another_programs_data_is_refused_and_left_alone(command, tmp_path):
    with diskcache.Cache("theirs") as theirs:
        theirs["session"] = {"pickled": True}
    (tmp_path / "data.jsonl").write_text('{"question": "How many?"}\n')
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    for place in ("theirs", "data.jsonl"):
        with pytest.raises(ConfigError, match="did not write"):
            run(command, "--cache", place)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before
