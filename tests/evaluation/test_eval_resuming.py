"""What a later command does with the results that a folder holds."""

import json

import pytest

from asynctree import ConfigError
from tests.support import evaluating
from tests.support.evaluating import doubling
from tests.support.server import Say, error

bare_project, project = evaluating.bare_project, evaluating.project


def rewrite_results(project, **fields):
    file = project.path / "run/results.jsonl"
    lines = (json.loads(line) | fields for line in file.read_text().splitlines())
    file.write_text("".join(json.dumps(line) + "\n" for line in lines))


@pytest.mark.parametrize("stored_as_answered", [False, True])
def test_a_vote_that_an_outage_thinned_is_finished_on_resuming(project, stored_as_answered):
    project.ask(1)
    project.configure(after="profile = { n = 1 }")
    project.server.script = lambda seen: error(500) if seen.number else Say("The answer is 7.")
    vote = project.eval("--strategy vote")["vote"]
    assert (vote["incomplete"], vote["accuracy"]) == (1, 0)
    assert "1 lost calls" in project.printed
    if stored_as_answered:
        rewrite_results(project, status="answered")
    project.server.script, before = doubling, project.server.count
    vote = project.eval("--strategy vote")["vote"]
    assert (vote["incomplete"], vote["accuracy"], project.server.count - before) == (0, 1, 9)


def test_a_lower_limit_loses_no_answers_and_runs_no_more_than_it_says(project):
    project.eval()
    summary = project.eval("--strategy cot --limit 2")
    assert (summary["direct"]["n"], summary["cot"]["n"], len(project.sheet())) == (6, 2, 8)
    assert project.server.count == 8


def test_stored_answers_follow_todays_rule(project):
    project.eval()
    rewrite_results(project, correct=False)
    assert project.eval()["direct"]["accuracy"] == 0.5
    assert project.server.count == 6


@pytest.mark.parametrize("first", ["", 'instructions = "In euros."'])
def test_changed_instructions_are_not_mixed_in(project, first):
    project.configure(first)
    project.eval()
    project.configure("" if first else 'instructions = "In dollars."')
    with pytest.raises(ConfigError, match="other settings: instructions"):
        project.eval()


def test_a_config_runs_its_strategy_and_its_variants(project):
    project.configure('strategy = "direct"\n[variants]\nfew = { name = "vote", samples = 2 }')
    assert list(project.eval("")) == ["direct", "few"]


def test_the_sheet_names_the_image_and_keeps_signed_numbers(project):
    project.ask(1, answer="-3.2%", question="-2+cmd|' /C calc'!A0, twice 1")
    project.eval()
    (row,) = project.sheet()
    assert (row["gold"], row["question"][0]) == ("-3.2%", "'")
    assert row["image"] == str(project.path / "chart.png")


def test_tables_fit_100_columns_and_lose_no_figure(project):
    names = [f"a-variant-with-a-long-name-{n}" for n in range(6)]
    project.configure("[variants]\n" + "".join(f'{name} = "cot"\n' for name in names))
    rows = (
        {"image": "chart.png", "question": f"What is twice {n}?", "answer": 2 * n}
        | {"category": f"a category that has a very long name, number {n}"}
        for n in range(4)
    )
    (project.path / "q.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    project.eval(" ".join(f"--strategy {name}" for name in names))
    lines = [line for line in project.printed.splitlines() if str(project.path) not in line]
    assert max(len(line) for line in lines if "extra" not in line) <= 100
    assert project.printed.count("100.0% of 1") == 6 * 4
    assert "…" not in project.printed
