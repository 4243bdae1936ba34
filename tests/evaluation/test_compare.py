import json
import math

import pytest

from asynctree import ConfigError
from asynctree._evaluation.stats import Paired
from tests.support import evaluating
from tests.support.server import Say, error

bare_project, project = evaluating.bare_project, evaluating.project


def test_two_strategies_of_one_run(project):
    project.ask(12)
    project.eval("--strategy direct --strategy cot")
    printed = project.command("compare run")
    assert "A: direct in run: 50.0% right" in printed
    assert "only A is right on 0, only B on 6" in printed
    assert "B is better (McNemar's exact test, p = 0.031)" in printed
    assert "  3  What is twice 3?\n      A: 7   B: 6   label: 6" in printed
    assert "twice 2?" not in printed
    assert "A is better" in project.command("compare run --strategy cot --strategy direct")


def test_two_runs_are_paired_on_what_both_finished(project):
    project.eval("--strategy direct", "a")
    project.eval("--strategy cot --limit 4", "b")
    printed = project.command("compare a b")
    assert "Left out: 2 that only A finished" in printed
    assert "Of 4 questions" in printed
    assert "B - A: +50.0 points" in printed
    assert "may be chance (McNemar's exact test, p = 0.5)" in printed


def test_runs_are_compared_on_each_strategy_that_they_share(project):
    for out in "ab":
        project.eval("--strategy direct --strategy cot --limit 1", out)
    assert project.command("compare a b").count("p = 1)") == 2
    assert project.command("compare a b --strategy cot").count("p = 1)") == 1


def test_a_failure_and_another_rule_are_told(project):
    project.eval("--strategy cot --limit 2", "a")
    project.server.script = lambda seen: error(500) if "twice 0" in seen.text else Say("2")
    project.eval("--strategy cot --limit 2 --tolerance 0.1", "b")
    printed = project.command("compare a b")
    assert "B: (failed)" in printed
    assert "B failed on 1" in printed
    assert "scored differently" in printed


def test_without_labels_the_answers_are_compared_and_stay_text(project):
    project.ask(2, answer=None, question="\x1b[2J twice 1")
    project.eval("--strategy direct --strategy cot")
    printed = project.command("compare run")
    assert "2 of 2 answers differ" in printed
    assert "\\x1b[2J" in printed


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("a", "Name a second run"),
        ("a b", "no question in common"),
        ("a b --strategy vote", "--strategy: direct"),
        ("a nowhere", "not a run folder"),
    ],
)
def test_what_cannot_be_compared_is_refused(project, line, cause):
    project.eval("--strategy direct --limit 1", "a")
    project.ask(1, answer="another label")
    project.eval("--strategy direct", "b")
    with pytest.raises(ConfigError, match=cause):
        project.command(f"compare {line}")


@pytest.mark.parametrize(("wins", "losses"), [(0, 0), (1, 9), (25, 12), (7, 7), (700, 620)])
def test_the_test_is_the_two_sided_binomial(wins, losses):
    n = wins + losses
    as_uneven = sum(math.comb(n, k) for k in range(n + 1) if abs(2 * k - n) >= abs(wins - losses))
    assert Paired(wins, losses).p_value() == pytest.approx(as_uneven / 2**n)


def test_questions_with_no_ids_are_paired_by_their_content(project):
    file = project.path / "q.jsonl"
    rows = [json.loads(line) for line in file.read_text().splitlines()]
    for out, own in ("a", rows[1:]), ("b", rows):
        file.write_text("".join(json.dumps(row | {"id": None}) + "\n" for row in own))
        project.eval("--strategy cot", out)

    assert "Of 5 questions" in project.command("compare a b")
