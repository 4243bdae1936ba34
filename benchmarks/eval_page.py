"""How quick a run's page is, with few rows and with many. The model is simulated.

It needs playwright, and Chromium on the PATH.

    python benchmarks/eval_page.py [--rows 5000] [--keep DIR]
"""

import argparse
import asyncio
import random
import re
import statistics
import tempfile
import time
from pathlib import Path

from screenshot import chromium

from asynctree import Profile, evaluate
from asynctree._evaluation.folder import Folder
from asynctree._evaluation.overview import write_overview
from asynctree.testing import FakeProvider

CHART = Path(__file__).parents[1] / "cookbook/chart.png"
STRATEGIES = {"direct": "direct", "vote-5": {"name": "vote", "samples": 5}}
DRAWN = "new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)))"


def reply(request):
    number = int(re.search(r"shop (\d+)", request.text)[1])
    is_right = random.Random(request.seed).random() > random.Random(number).random() ** 2
    answer = number % 90 + (0 if is_right else 1 + request.seed % 3)
    return f"The bar for that year ends at {answer}. The answer is {answer}."


def questions(count):
    for n in range(count):
        text = f"How many more bicycles did shop {n} sell in 2021 than in the year before?"
        group = ("bar", "line", "pie")[n % 3]
        yield {"image": CHART, "question": text, "answer": n % 90, "category": group}


def measure(rows, out):
    model, start = FakeProvider(reply, profile=Profile(n=8)), time.process_time()
    run = evaluate(questions(rows // 2), out=out, model=model, strategies=STRATEGIES)
    summary = asyncio.run(run)
    figures = {"run, CPU ms a row": 1000 * (time.process_time() - start) / rows}
    with Folder.open(out) as folder:
        start = time.process_time()
        page = write_overview(folder, summary)
        figures["writing the page, CPU ms"] = 1000 * (time.process_time() - start)
    figures["its size, kB"] = page.stat().st_size / 1000
    with chromium() as browser:
        tries = [browse(browser.new_page(), page) for _ in range(5)]
    return figures | {name: statistics.median(one[name] for one in tries) for name in tries[0]}


def browse(tab, page):
    """The CPU time of the page's main thread, which other load on the machine does not add to."""
    tools = tab.context.new_cdp_session(tab)
    tools.send("Performance.enable", {"timeDomain": "threadTicks"})
    actions = {
        "loading it": lambda: tab.goto(page.as_uri()),
        "filtering to wrong": lambda: tab.check("#wrong"),
        "searching": lambda: tab.fill("#search", "shop 1"),
        "opening a tree": lambda: open_a_tree(tab),
    }
    figures, before = {}, 0
    for name, act in actions.items():
        act()
        tab.evaluate(DRAWN)
        metrics = {
            one["name"]: one["value"] for one in tools.send("Performance.getMetrics")["metrics"]
        }
        figures[f"{name}, CPU ms"] = 1000 * (metrics["TaskDuration"] - before)
        before = metrics["TaskDuration"]
    tab.close()
    return figures


def open_a_tree(tab):
    tab.click("#list a")
    tab.frame_locator("iframe").locator(".tree").wait_for()


def main():
    parser = argparse.ArgumentParser(description="Time a run's page.")
    parser.add_argument("--rows", type=int, default=5000)
    parser.add_argument("--keep", type=Path, help="leave the runs in this folder")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = (args.keep or Path(scratch)).absolute()
        few, many = (measure(rows, root / f"rows-{rows}") for rows in (200, args.rows))
    print(f"{'rows':<28}{200:>8}{args.rows:>8}{'ratio':>8}")
    for name in few:
        print(f"{name:<28}{few[name]:>8.1f}{many[name]:>8.1f}{many[name] / few[name]:>8.1f}")


if __name__ == "__main__":
    main()
