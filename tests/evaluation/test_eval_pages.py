"""A run's page, and the pages of its searches."""

import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from asynctree import ConfigError, NoAnswerError, solve
from asynctree.report import page
from asynctree.testing import FakeProvider
from tests.support import evaluating
from tests.support.evaluating import doubling
from tests.support.server import Say, error

bare_project, project = evaluating.bare_project, evaluating.project

CROP = '{"tool": "crop", "box": [0, 0, 50, 50]}'
ONE_CHAIN = '[variants]\nlook = { name = "visuothink", rollouts = false }'
HOSTILE = "</script><img src=x onerror=\"document.title='owned'\">"


def pictures(html):
    return html.count('src="data:image/')


def crop_and_then(reply):
    return lambda seen: Say(reply if len(seen.body["messages"]) > 1 else CROP)


def shown(project, line):
    project.command(f"show {line} --out page.html")
    return (project.path / "page.html").read_text("utf-8")


def test_a_run_shows_its_images_after_they_and_it_have_moved(project):
    project.eval("--strategy direct --limit 1")
    (project.path / "chart.png").unlink()
    (project.path / "run").rename(project.path / "moved")
    assert pictures(shown(project, "moved 0")) == 1
    (search,) = (project.path / "moved/pages").glob("*.html")
    (source,) = re.findall(r'<img [^>]*src="([^"]+)"', search.read_text("utf-8"))
    assert (search.parent / source).read_bytes().startswith(b"\x89PNG")


def test_an_older_run_names_the_image_that_it_cannot_find(project):
    project.eval("--strategy direct --limit 1")
    shutil.rmtree(project.path / "run/images")
    assert pictures(shown(project, "run 0")) == 1
    (project.path / "chart.png").unlink()
    assert re.search(r"chart\.png.*no such file", shown(project, "run 0"))


@pytest.mark.parametrize("reply", ["The answer is 0.", "I'm sorry, I can't help with that."])
def test_what_a_tool_drew_is_shown_also_from_the_cache_and_without_an_answer(project, reply):
    project.configure(ONE_CHAIN)
    project.server.script = crop_and_then(reply)
    counts = []
    for out in ("first", "again"):
        project.eval("--strategy look --limit 1 --cache replies", out)
        counts.append(project.server.count)
        assert pictures(shown(project, f"{out} 0")) == 2
    assert counts[0] == counts[1]


def test_the_report_of_a_cached_search_shows_what_a_tool_drew(project):
    project.configure(ONE_CHAIN)
    project.server.script = crop_and_then("The answer is 0.")
    for _ in range(2):
        project.command("solve chart.png Q --config team.toml --strategy look --cache c --report r")
        assert pictures((project.path / "r").read_text("utf-8")) == 2


async def test_the_page_of_a_no_answer_error_has_its_pictures(chart):
    model = FakeProvider([CROP, *["I'm sorry, I can't help with that."] * 9])
    with pytest.raises(NoAnswerError) as caught:
        await solve(chart, "Q?", model=model, strategy={"name": "visuothink", "rollouts": False})
    assert pictures(page(question="Q?", tree=caught.value.tree, error=caught.value)) == 2


def test_a_run_of_the_first_release_gets_its_page_and_can_be_compared(project):
    shutil.copytree(Path(__file__).parents[1] / "stored/eval-run", project.path / "old")
    assert project.command("show old").strip().endswith("answers.html")
    searches = (project.path / "old/pages").glob("*.html")
    assert sorted(
        len(set(re.findall("images/\\w+", one.read_text("utf-8")))) for one in searches
    ) == [1, 4]
    assert "only B on 1" in project.command("compare old")
    with pytest.raises(ConfigError, match="ID and --out"):
        project.command("show old level-3-0")


@pytest.fixture
def browse():
    screenshot = pytest.importorskip("benchmarks.screenshot", reason="needs playwright")
    if not screenshot.CHROMIUM:
        pytest.skip("needs Chromium")

    def browse(work):
        def run():  # playwright keeps a loop running on its thread
            with screenshot.chromium() as browser:
                work(browser.new_page())

        with ThreadPoolExecutor(1) as thread:
            thread.submit(run).result()

    return browse


def test_the_page_filters_its_answers_and_opens_their_trees(project, browse):
    def script(seen):
        if "twice 4?" in seen.text:
            return error(500)
        is_split = "twice 6?" in seen.text and seen.n > 1
        return Say(["12", "12", "11"]) if is_split else doubling(seen)

    project.ask(30)
    with (project.path / "q.jsonl").open("a") as file:
        row = {"id": HOSTILE, "image": "chart.png", "question": f"{HOSTILE} twice 0", "answer": 0}
        print(json.dumps(row), file=file)
    project.configure('[variants]\nfew = { name = "vote", samples = 3 }')
    project.server.script = script
    project.eval("--strategy direct --strategy few")

    def work(tab):
        def ids():
            return tab.locator("#list a").all_inner_texts()

        troubles, urls = [], []
        tab.on("pageerror", lambda trouble: troubles.append(trouble))
        tab.on("console", lambda message: troubles.append(message.text))
        tab.on("request", lambda request: urls.append(request.url))
        tab.goto((project.path / "run/answers.html").as_uri())
        tab.locator("#list tr").first.wait_for()
        assert len(ids()) < 62
        tab.locator("#more").scroll_into_view_if_needed()
        tab.locator("#list tr").nth(61).wait_for()
        assert ids()[-1] == HOSTILE

        tab.check("#wrong")
        assert tab.inner_text("#count") == "17 of 62"
        tab.select_option("#strategy", "few")
        assert ids() == ["4"]
        tab.uncheck("#wrong")
        tab.check("#doubtful")
        assert ids() == ["4", "6"]
        tab.fill("#search", "TWICE 6")
        assert ids() == ["6"]

        tab.click("#list a")
        search = tab.frame_locator("iframe")
        assert search.locator(".final").inner_text() == "12"
        tab.frames[-1].wait_for_load_state()
        assert search.locator("img").evaluate("image => image.naturalWidth") == 640
        assert (
            search.locator(".card").first.evaluate("e => getComputedStyle(e).borderRadius") != "0px"
        )
        assert "label: 12" in tab.inner_text("#about")
        assert (tab.title(), troubles) == ("run: own data", [])
        assert all(url.startswith((project.path / "run").as_uri()) for url in urls)

    browse(work)
