"""A PDF on the command line, in a report and in `eval`."""

import json
from pathlib import Path

import pytest

from asynctree import Result
from asynctree.images import load_picture
from tests.cli.test_cli import server, solve  # noqa: F401 (fixtures)
from tests.support.evaluating import bare_project, project  # noqa: F401
from tests.support.pdfs import pdf

# ruff: noqa: F811

REPORT = pdf("A cover with some other words", "Twice a number is its double, as bicycles show")
SECOND_PAGE = load_picture(REPORT).page_now(2)


@pytest.mark.parametrize(("pages", "found"), [("1", 1), ("1, 2", 2), ("2-99", 2)])
def test_pages_limits_the_search(solve, pages, found):
    Path("report.pdf").write_bytes(REPORT)

    assert f"page {found}, from" in solve("--pages", pages, image="report.pdf").out


@pytest.mark.parametrize("pages", ["", "two", "3-1", "1,,2", "0"])
def test_pages_must_be_numbers(solve, pages):
    ran = solve("--pages", pages)

    assert (ran.code > 0, "pages" in ran.err) == (True, True)


def test_a_stored_result_shows_its_page_again(solve):
    Path("report.pdf").write_bytes(REPORT)

    result = Result.model_validate_json(solve("--json", image="report.pdf").out)

    assert SECOND_PAGE.base64.decode() in result.to_html("report.pdf")


def test_eval_takes_a_pdf_and_keeps_the_page_that_was_read(project):
    Path("report.pdf").write_bytes(REPORT)
    project.ask(1, image="report.pdf")

    project.eval()

    assert '"page": 2' in json.dumps(
        json.loads(next(Path("run/searches").glob("*.json")).read_text())
    )
    assert [file.read_bytes() for file in Path("run/images").iterdir()] == [SECOND_PAGE.data]
