import asyncio
import re
import signal
import subprocess
import sys
import threading

import pytest

from asynctree import AsyncTreeError, Budget, ConfigError, ImageError, Question, Solver
from asynctree.testing import FakeProvider
from tests.support import evaluating
from tests.support.evaluating import doubling
from tests.support.server import Say, Server, error

MAIN = "from asynctree._cli import main; main()"


bare_project, project = evaluating.bare_project, evaluating.project


def test_strategies_are_compared_item_by_item(bare_project):
    summary = bare_project.eval("--strategy direct --strategy cot")
    direct, cot = summary["direct"], summary["cot"]
    assert (direct["n"], direct["accuracy"], cot["accuracy"]) == (6, 0.5, 1)
    assert direct["interval"] == pytest.approx([0.1876, 0.8124], abs=1e-4)
    interval = pytest.approx([-0.0404, 0.7904], abs=1e-4)
    paired = {"difference": 0.5, "interval": interval, "wins": 3, "losses": 0, "n": 6}
    assert cot["versus_direct"] == paired
    assert (cot["requests"], cot["input_tokens"], cot["output_tokens"]) == (6, 1800, 30)
    assert cot["cost"] == pytest.approx(1860e-6)
    assert "+50.0" in bare_project.printed
    assert (bare_project.path / "run/accuracy.png").read_bytes().startswith(b"\x89PNG")


def test_a_missing_extra_costs_only_the_plot(project):
    assert project.eval()["direct"]["n"] == 6
    assert "asynctree[eval]" in project.printed


def test_confidence_is_judged_against_correctness(project):
    def split_when_wrong(seen):
        right = int(re.search(r"twice (\d+)", seen.text)[1]) * 2
        answers = [right] * 10 if right % 4 else [-1] * 6 + [right] * 4
        return Say([f"The answer is {answer}." for answer in answers])

    project.server.script = split_when_wrong
    vote = project.eval("--strategy vote")["vote"]
    assert (vote["accuracy"], vote["confidence"]["auroc"]) == (0.5, 1)


def test_a_variant_that_the_cache_serves_is_charged_in_full(project):
    project.configure('[variants]\nagain = { name = "cot" }')
    summary = project.eval("--strategy cot --strategy again")
    assert project.server.count == 6
    assert summary["again"]["cost"] == summary["cot"]["cost"] > 0


@pytest.mark.parametrize("name", ["best-of-n", "tot", "cantor"])
def test_the_baselines_run(project, name):
    row = project.eval(f"--strategy {name} --limit 1")[name]
    assert (row["accuracy"], row["requests"]) == (1, project.server.count)


def test_a_label_never_reaches_the_model(project):
    project.ask(1, answer="zanzibar")
    project.eval("--strategy best-of-n")
    assert not any(b"zanzibar" in seen.raw for seen in project.server.requests)


def test_a_run_grows_without_paying_twice(project):
    project.eval("--strategy direct --limit 2")
    project.eval("--strategy direct")
    summary = project.eval("--strategy cot")
    assert project.server.count == 12
    assert summary["cot"]["versus_direct"]["n"] == 6


def test_an_edited_label_is_scored_again_for_free(project):
    project.eval()
    project.ask(6, answer=0)
    assert project.eval()["direct"]["accuracy"] == pytest.approx(1 / 6)
    assert project.server.count == 6


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("seed = 1", "seed"),
        ('[strategy]\nname = "direct"\nmax_tokens = 9', "options of direct"),
        ('[prompts]\ndirect = "Be brief."', "prompts"),
        ("[budget]\nrequests = 5", "budget"),
    ],
)
def test_a_changed_config_is_not_mixed_in(project, change, named):
    before = project.eval()
    project.configure(change)
    with pytest.raises(ConfigError, match=f"other settings: {named}"):
        project.eval()
    assert project.summary() == before


def test_speed_settings_may_change(project):
    project.eval("--strategy direct --limit 1")
    project.configure(after="max_concurrency = 2")
    assert project.eval("--strategy direct --concurrency 2")["direct"]["n"] == 6


def test_failures_are_wrong_listed_and_retried(project):
    project.server.script = lambda seen: error(500) if "twice 2" in seen.text else doubling(seen)
    cot = project.eval("--strategy cot")["cot"]
    assert (cot["n"], cot["failed"], cot["accuracy"]) == (6, 1, pytest.approx(5 / 6))
    assert "2 (cot): No answer" in project.printed
    project.server.script = doubling
    assert project.eval("--strategy cot")["cot"]["accuracy"] == 1
    assert project.server.count == 7


def test_a_dead_server_ends_the_run_early(project):
    project.ask(100)
    project.server.script = error(401)
    with pytest.raises(AsyncTreeError, match="failed in a row"):
        project.eval("--strategy direct --concurrency 2")
    assert project.summary()["direct"]["not_run"] > 70


def test_items_that_always_fail_do_not_hold_up_the_rest(project):
    project.ask(50)
    project.server.script = lambda s: error(400) if re.search(r"[02468]\?", s.text) else doubling(s)
    assert project.eval("--strategy cot --concurrency 1 --limit 44")["cot"]["failed"] == 22
    assert project.eval("--strategy cot --concurrency 1")["cot"]["n"] == 50


def test_the_total_budget_holds_and_its_victims_are_left_out(project):
    cot = project.eval("--strategy cot --total requests=4")["cot"]
    assert project.server.count == 4
    assert (cot["n"], cot["accuracy"], cot["failed"]) == (4, 1, 0)
    assert cot["unfinished"] + cot["not_run"] == 2
    assert project.eval("--strategy cot")["cot"]["n"] == project.server.count == 6


@pytest.mark.parametrize(("limit", "own"), [("samples", 3), ("tokens", 1500), ("usd", 0.003)])
def test_a_question_that_meets_its_own_budget_counts(project, limit, own):
    project.configure(f"[budget]\n{limit} = {own}")
    vote = project.eval(f"--strategy vote --total {limit}={own * 1000}")["vote"]
    assert (vote["n"], vote["cut_short"], vote["unfinished"], vote["accuracy"]) == (6, 6, 0, 1)


def test_the_total_is_not_taken_for_a_questions_own_budget(project):
    project.configure("[budget]\ntokens = 100_000")
    cot = project.eval("--strategy cot --total tokens=1000 --concurrency 1")["cot"]
    assert (cot["cut_short"], cot["unfinished"]) == (0, 1)


@pytest.mark.parametrize("death", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_run_pays_again_only_for_calls_in_flight(project, death):
    """Cantor makes two calls in turn, so the kill finds one search half done."""
    stuck = threading.Event()

    async def hang_at_the_sixth(seen):
        if seen.number == 5:
            stuck.set()
            await asyncio.Event().wait()
        return Say("The answer is 4.")

    project.server.script = hang_at_the_sixth
    flags = "--strategy cantor --concurrency 1"
    line = f"eval q.jsonl --config team.toml --out run {flags}"
    no_plot = f"import sys; sys.modules['matplotlib'] = None; {MAIN}"
    with subprocess.Popen([sys.executable, "-c", no_plot, *line.split()]) as process:
        try:
            assert stuck.wait(120)
            with pytest.raises(ConfigError, match="Another run"):
                project.eval(flags)
        finally:
            process.send_signal(death)
    if death == signal.SIGINT:
        assert (process.returncode, project.summary()["cantor"]["n"]) == (130, 2)
    with (project.path / "run/results.jsonl").open("a") as file:
        file.write('{"key": "torn')
    assert project.eval(flags)["cantor"]["n"] == 6
    assert project.server.count == 12 + 1
    assert project.eval(flags)["cantor"]["n"] == 6


def test_merged_shards_equal_one_run(project):
    flags = "--strategy direct --strategy cot"
    whole = project.eval(flags)
    project.eval(f"{flags} --shard 0/2", "a")
    project.eval(f"{flags} --shard 1/2", "b")
    for _ in range(2):
        project.command("merge a b --out both")
    for name, row in project.summary("both").items():
        assert row | {"latency": 0} == whole[name] | {"latency": 0}
    project.command("show both 3 --strategy cot --out page.html")
    assert "twice 3" in (project.path / "page.html").read_text()


def test_shards_that_do_not_belong_together_are_refused(project):
    project.eval("--strategy direct --shard 1/2", "a")
    with pytest.raises(ConfigError, match="missing: 2/2"):
        project.command("merge a --out both")
    with pytest.raises(ConfigError, match="different shards"):
        project.command("merge a a --out both")
    project.eval("--strategy direct --shard 2/2 --limit 3", "few")
    with pytest.raises(ConfigError, match="different questions"):
        project.command("merge a few --out both")
    project.configure("seed = 1")
    project.eval("--strategy direct --shard 2/2", "b")
    with pytest.raises(ConfigError, match="seed"):
        project.command("merge a b --out both")


def test_without_labels_it_is_a_batch_run(project):
    project.ask(2, answer=None)
    cot = project.eval("--strategy cot")["cot"]
    assert (cot["n"], cot["accuracy"]) == (2, None)
    assert [row["answer"] for row in project.sheet()] == ["0", "2"]


def test_text_stays_text(project):
    project.ask(1, id="[red]x[/]\x1b[2J", question="=HYPERLINK(1)", answer=-3)
    project.server.script = Say("I'm sorry, I can't help with that.")
    project.eval()
    assert "[red]x[/]\\x1b[2J" in project.printed
    assert (project.sheet()[0]["question"], project.sheet()[0]["gold"]) == ("'=HYPERLINK(1)", "-3")


def test_no_key_reaches_the_folder(project, monkeypatch):
    monkeypatch.setenv("TEAM_KEY", "sk-secret-123456")
    extras = 'headers = { X-Key = "h-secret-123456" }\nextra_body = { k = "b-secret-123456" }'
    project.configure(after=f'api_key_env = "TEAM_KEY"\n{extras}')
    refusal = error(500, "Bad key sk-secret-123456")
    project.server.script = lambda seen: refusal if "twice 2" in seen.text else doubling(seen)
    project.eval()
    files = [file for file in (project.path / "run").rglob("*") if file.is_file()]
    assert not [file for file in files if b"secret-123456" in file.read_bytes()]


def test_a_grader_decides_and_its_failure_is_retried(project):
    project.ask(2, answer="nought")
    with Server(error(500)) as grader:
        project.configure(f'[grader]\nmodel = "vllm:g"\nbase_url = "{grader.url}"\nretries = 0')
        assert project.eval("--strategy cot")["cot"]["failed"] == 2
        grader.script = lambda seen: Say("Yes" if "to grade: 0" in seen.text else "No")
        cot = project.eval("--strategy cot")["cot"]
    assert (cot["accuracy"], cot["scoring"], project.server.count) == (0.5, "graded by vllm:g", 2)
    assert not any(seen.images for seen in grader.requests)


def test_any_item_opens_as_a_page(project):
    project.server.script = lambda seen: error(500) if "twice 1" in seen.text else doubling(seen)
    project.eval()
    for item, text in (("2", "The answer is 4"), ("1", "No answer")):
        project.command(f"show run {item} --out page.html")
        page = (project.path / "page.html").read_text()
        assert text in page
        assert "data:image/" in page
    with pytest.raises(ConfigError, match="no result for '9'"):
        project.command("show run 9 --out page.html")


def test_published_figures_stand_beside_ours(project):
    project.configure('[variants]\nmine = { name = "cot" }')
    (project.path / "paper.toml").write_text(
        '["own data"]\nnote = "Graded by a model."\naccuracy = { mine = 61.5 }'
    )
    assert list(project.eval("--published paper.toml")) == ["mine"]
    assert re.search(r"mine +6 +100.0% +61.5%", project.printed)
    assert "Graded by a model." in project.printed


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("chartqaa", "Did you mean chartqa"),
        ("geomverse", "--data"),
        ("chartqa --data .", "test_human.json"),
        ("q.jsonl --strategy nope", "Unknown strategy"),
        ("q.jsonl --total 5", "LIMIT=N"),
        ("q.jsonl --total usd=-1", "usd"),
        ("q.jsonl --shard 3/2", "I/N"),
        ("q.jsonl --out q.jsonl", "run folder"),
    ],
)
def test_bad_arguments_name_their_cause(project, line, cause):
    with pytest.raises(ConfigError, match=cause):
        project.command(f"eval --config team.toml --out run {line}")
    assert not project.server.count


def test_a_folder_of_other_files_is_not_overwritten(project):
    (project.path / "summary.json").write_text("mine")
    with pytest.raises(ConfigError, match="would overwrite"):
        project.eval(out=".")
    assert (project.path / "summary.json").read_text() == "mine"


async def test_solve_many_takes_questions_only_as_it_has_room(chart):
    taken = []

    def questions():
        for number in range(20):
            taken.append(number)
            yield Question(b"" if number == 7 else chart, f"Question {number}?", id=number)

    solver, outcomes = Solver(model=FakeProvider("42"), strategy="direct"), {}
    async for question, outcome in solver.solve_many(questions(), concurrency=3):
        outcomes[question.id] = outcome
        assert len(taken) <= len(outcomes) + 3
    assert isinstance(outcomes.pop(7), ImageError)
    assert [result.answer for result in outcomes.values()] == ["42"] * 19


async def test_solve_many_stops_at_its_total(chart):
    model = FakeProvider("42")
    endless = (Question(chart, f"Question {number}?") for number in range(10**9))
    solving = Solver(model=model, strategy="direct").solve_many(endless, total=Budget(requests=5))
    answered = [outcome async for _, outcome in solving if not isinstance(outcome, Exception)]
    assert len(answered) == len(model.requests) == 5
