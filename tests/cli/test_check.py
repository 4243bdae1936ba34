"""`asynctree check`, against servers that lack one ability each."""

import io
import re

import pytest
from PIL import Image
from typer.testing import CliRunner

from asynctree._cli import app
from asynctree.strategies import Vote, VReST
from asynctree.testing.replay import RecordingForTest
from tests.support.server import Server, error, helpful


def sighted(seen):
    if "response_format" in seen.body:
        return '{"total": 4}'
    if "surprising" in seen.text:
        return [f"Fish number {seen.number}.{index} can fly." for index in range(seen.n)]
    if not seen.images:
        return helpful(seen)
    image = Image.open(io.BytesIO(seen.images[0]))
    red, _, blue = image.getpixel((image.width // 2, image.height // 2))
    return " Red." if red > blue else "The circle is blue."


@pytest.fixture
def server():
    with Server(sighted) as server:
        yield server


@pytest.fixture
def check(server, tmp_path):
    def check(more="", model="vllm:test", urls=None):
        agent = f'model = "{model}"\nbase_url = {urls or [server.url]}\nbackoff = 0.001'
        (tmp_path / "team.toml").write_text(f"[[agents]]\n{agent}\n{more}")
        result = CliRunner().invoke(app, ["check", "--config", str(tmp_path / "team.toml")])
        return result.exit_code, re.sub(" +", " ", result.output)

    return check


def test_a_good_model_passes(check, server):
    code, output = check()
    assert code == 0
    assert f"agent vllm:test at {server.url}" in output
    abilities = ("answers", "sees images", "samples", "stop strings", "prefill", "follows schema")
    for ability in (*abilities, "gives logprobs", "honours n"):
        assert f" {ability} yes\n" in output
    assert server.count == 9


@pytest.mark.parametrize("status", [400, 500])
@pytest.mark.parametrize(
    ("field", "ability"), [("stop", "stop strings"), ("continue_final_message", "prefill")]
)
def test_a_feature_that_is_refused_without_a_word_is_found(check, server, status, field, ability):
    server.script = lambda seen: error(status) if field in seen.body else sighted(seen)
    code, output = check()
    assert code == 0
    assert re.findall(r"\n (.+) no ", output) == [ability]


def test_ignored_sampling_and_an_ignored_schema_are_found(check, server):
    server.script = lambda seen: sighted(seen) if seen.images else helpful(seen)
    _, output = check()
    assert "samples no three samples were the same" in output
    assert "follows schema no set `profile.json_schema = false`" in output


def test_a_request_that_a_search_would_lose_fails_the_check(check, server):
    server.script = lambda seen: error(500) if seen.body["temperature"] else sighted(seen)
    code, output = check()
    assert code == 1
    assert "samples no HTTP 500" in output


def test_shows_each_strategys_worst_case(check):
    _, output = check('[strategy]\nname = "vote"\nsamples = 7\n[variants.big]\nname = "vote"')
    assert " vote 7 (configured)" in output
    assert f" big {Vote().max_samples(1)}\n" in output
    assert f" vrest {VReST().max_samples(1)}\n" in output


def test_logprobs_and_n_are_not_required(check, server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "test-key")
    code, output = check(model="anthropic:test", urls=[server.root])
    assert code == 0
    assert "gives logprobs no verdicts will be stated" in output
    assert "honours n no" in output


def test_an_ability_that_the_profile_leaves_unused_is_pointed_out(check):
    assert "unless you set `profile.n`" in check(model="llamacpp:test")[1]


@pytest.mark.parametrize("guess", ["Red.", "Red or blue.", "I cannot see any image."])
def test_a_model_that_guesses_is_blind(check, server, guess):
    server.script = lambda seen: guess if seen.images else helpful(seen)
    code, output = check()
    assert code == 1
    assert re.search(r"sees images no .*Choose a vision model", output)


def test_only_roles_that_get_images_need_to_see(check, server):
    with Server(lambda seen: error(400) if seen.images else helpful(seen)) as blind:
        seat = f'model = "vllm:blind"\nbase_url = "{blind.url}"'
        assert check(f"[text_model]\n{seat}")[0] == 0
        assert check(f"[judge]\n{seat}")[0] == 1


def test_a_bad_key_is_explained_and_not_shown(check, server, monkeypatch):
    monkeypatch.setenv("VLLM_API_KEY", "hush-word")
    server.script = error(401, "Wrong key: hush-word \x1b[2J")
    code, output = check()
    assert (code, server.count) == (1, 1)
    assert "Check the API key" in output
    assert "hush-word" not in output
    assert "\x1b" not in output


def test_one_agents_trouble_does_not_hide_the_others(check, server):
    keyless = f'[[agents]]\nmodel = "openai:test"\nbase_url = "{server.url}"'
    code, output = check(f'{keyless}\n[[agents]]\nmodel = "vlm:test"')
    assert code == 1
    assert "sees images yes" in output
    assert "Set the environment variable OPENAI_API_KEY" in output
    assert "Did you mean vllm?" in output


def test_each_replica_is_checked(check, server):
    with Server() as dead:
        dead.stop()
        code, output = check(urls=[server.url, dead.url])
    assert code == 1
    assert f"{server.url}\n answers yes" in output
    assert f"{dead.url}\n answers no cannot connect" in output


def test_it_replays_under_the_pytest_fixture(check, server, tmp_path):
    def under_the_fixture(record):
        recording = RecordingForTest(tmp_path / "test_app.py", "check", record=record, remedy="")
        with recording.in_force():
            return check(urls=[server.url, dead.url]), server.count

    with Server(error(404)) as dead:
        (code, output), sent = recorded = under_the_fixture(record=True)
        assert (code, output.count("answers yes"), output.count("answers no")) == (1, 1, 1)
        assert under_the_fixture(record=False) == recorded
    assert sent > 0
    assert "127.0.0.1" not in (tmp_path / "recordings/test_app/check.jsonl").read_text()
