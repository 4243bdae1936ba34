"""`--total` covers the grader, and every command on a folder."""

import asyncio
import json

import pytest

from asynctree import ConfigError
from tests.support import evaluating
from tests.support.evaluating import doubling
from tests.support.server import Say, verdict

bare_project, project = evaluating.bare_project, evaluating.project


def with_grader(project):
    url = project.server.url
    project.configure(after=f'[grader]\nmodel = "vllm:grader"\nbase_url = "{url}"\n')
    project.server.script = lambda seen: verdict(0.9) if seen.is_verdict else Say("many")


def test_the_total_holds_over_resumes(project):
    for total, done in [(2, 2), (2, 2), (5, 5)]:
        assert project.eval(f"--strategy cot --total requests={total}")["cot"]["n"] == done
        assert project.server.count == done


def test_a_folder_from_before_the_count_was_kept_starts_from_its_records(project):
    project.eval("--strategy cot --limit 3")
    (project.path / "run/spent.json").unlink()
    project.eval("--strategy cot --total requests=4")
    assert project.server.count == 4


def test_a_request_is_on_disk_before_it_is_sent(project):
    counts = []

    async def script(seen):
        await asyncio.sleep(0)
        counts.append(json.loads((project.path / "run/spent.json").read_text())["requests"])
        return doubling(seen)

    project.server.script = script
    project.eval("--strategy cot --concurrency 1")
    assert counts == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(("total", "graded", "unfinished"), [(1, 0, 1), (12, 6, 0)])
def test_the_grader_is_inside_the_total(project, total, graded, unfinished):
    with_grader(project)
    cot = project.eval(f"--strategy cot --total requests={total}")["cot"]
    assert (project.server.count, cot["n"], cot["unfinished"]) == (total, graded, unfinished)


def test_a_total_in_dollars_needs_the_graders_price(project):
    with_grader(project)
    with pytest.raises(ConfigError, match="none is known for vllm:grader"):
        project.eval("--strategy cot --total usd=1")
    assert not project.server.count
