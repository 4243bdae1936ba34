"""The page in headless Chromium."""

import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image

from asynctree.images import load_picture
from tests.report.test_report import HOSTILE, drawn, searched
from tests.support.charts import bar_chart

screenshot = pytest.importorskip("benchmarks.screenshot", reason="needs playwright")
pytestmark = pytest.mark.skipif(not screenshot.CHROMIUM, reason="needs Chromium")

SPILLS = "document.documentElement.scrollWidth > innerWidth"
# Each piece of text's colour, and the colour behind it.
COLOURS = """() => [...document.querySelectorAll("main *")].filter((one) => one.textContent)
  .map((one) => {
    let behind = one;
    while (getComputedStyle(behind).backgroundColor.startsWith("rgba")) behind = behind.parentNode;
    return getComputedStyle(one).color + "|" + getComputedStyle(behind).backgroundColor;
  })"""


def finished(search):
    """Playwright keeps a loop running on this thread."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, search).result()


@pytest.fixture(scope="module")
def browser():
    with screenshot.chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def big(chart):
    # Pheromone would make the size a matter of luck: the draws follow the chart's bytes.
    result = finished(searched(chart, iterations=130, width=8, alpha=0))
    assert len(result.tree.nodes) >= 500
    return result


@pytest.fixture
def show(browser, tmp_path):
    """Open a page, which may log no error and ask for nothing but itself."""
    tabs, faults, path = [], [], tmp_path / "report.html"

    def show(html, width=1200, **settings):
        path.write_text(html, encoding="utf-8")
        tab = browser.new_page(viewport={"width": width, "height": 800}, **settings)
        tabs.append(tab)
        tab.on("pageerror", faults.append)
        tab.on("console", faults.append)
        tab.on("request", lambda request: request.url == path.as_uri() or faults.append(request))
        tab.goto(path.as_uri())
        return tab

    yield show
    for tab in tabs:
        tab.close()
    assert not faults


def rows(tab):
    return tab.evaluate(
        "[...document.querySelectorAll('summary')].filter(s => s.checkVisibility())"
    )


def test_a_big_tree_opens_on_its_chosen_chain(show, big):
    tab = show(big.to_html())
    beside_chain = sum(len(node.children) for node in [big.tree.root, *big.steps])
    assert len(rows(tab)) == beside_chain
    shown = {}
    for button in ("Expand all", "Collapse all", "Chosen chain"):
        tab.click(f"button:text('{button}')")
        shown[button] = len(rows(tab))
        assert not tab.evaluate(SPILLS)
    assert [*shown.values()] == [len(big.tree.nodes) - 1, len(big.tree.root.children), beside_chain]


def test_the_keyboard_walks_the_tree(show, big):
    tab, tree = show(big.to_html()), big.tree

    def press(*keys):
        for key in keys:
            tab.keyboard.press(key)
        return int(tab.evaluate("document.activeElement.parentElement.id").removeprefix("node-"))

    tab.focus("button:text('Collapse all')")
    first, second, *_, last = tops = tree.children(tree.root)
    assert press("Enter", "Tab") == first.id
    assert press("ArrowDown") == second.id
    assert press("End") == last.id
    assert press("ArrowDown", "Home", "ArrowUp") == first.id
    place, parent = next((i, node) for i, node in enumerate(tops) if node.children)
    assert press(*["ArrowDown"] * place, "ArrowRight", "ArrowRight") == parent.children[0]
    assert press("ArrowLeft", "ArrowLeft") == parent.id
    assert len(rows(tab)) == len(tops)
    assert press("Enter", "ArrowDown") == parent.children[0]


def test_it_opens_without_scripts(show, big):
    tab = show(big.to_html(), java_script_enabled=False)
    closed = next(n for n in big.tree.children(big.tree.root) if n.children and n not in big.steps)
    child = tab.locator(f"#node-{closed.children[0]} > summary")
    assert not child.is_visible()
    tab.click(f"#node-{closed.id} > summary")
    assert child.is_visible()
    assert not tab.locator("button").first.is_visible()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_has_enough_contrast(show, big, scheme):
    tab = show(big.to_html(), color_scheme=scheme)
    background = luminance(tab.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert (background < 0.5) == (scheme == "dark")
    for pair in set(tab.evaluate(COLOURS)):
        darker, lighter = sorted(map(luminance, pair.split("|")))
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5, pair  # WCAG's level AA


def luminance(colour):
    channels = [int(part) / 255 for part in colour[4:-1].split(",")]
    linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


@pytest.mark.parametrize("width", [360, 1200])
def test_hostile_text_neither_runs_nor_breaks_the_layout(show, chart, width):
    text, sketch = HOSTILE + "w" * 2000, load_picture(bar_chart(size=(3000, 200)))
    result = finished(drawn(chart, *[sketch] * 30, text=text, agent=text))
    tab = show(result.to_html(), width)
    assert tab.title().startswith("</title>")
    assert tab.locator("#planted").count() == 0
    assert not tab.evaluate(SPILLS)
    assert tab.locator(".leaf .text").bounding_box()["width"] > 100
    assert tab.evaluate("[...document.images].map(one => one.naturalWidth)") == [640] + [3000] * 60


def test_the_page_works_inside_a_notebook(show, big):
    tab = show(f'<meta charset="utf-8">{big._repr_html_()}')
    tab.click("summary")
    frame = tab.frame_locator("iframe")
    frame.locator("button:text('Collapse all')").click()
    assert frame.locator("details[open]").count() == 0


def test_a_report_becomes_a_png(big, tmp_path):
    (report := tmp_path / "report.html").write_text(big.to_html(), encoding="utf-8")
    flags = ["--dark", "--height", "600", "--scale", "1"]
    png = tmp_path / "report.png"
    subprocess.run([sys.executable, screenshot.__file__, report, png, *flags], check=True)
    with Image.open(png) as image:
        assert image.size == (1200, 600)
        assert max(image.getpixel((0, 0))[:3]) < 64
