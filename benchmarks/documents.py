"""Questions about PDFs.

    python -m benchmarks.documents text --reports 4      the local model; run it again to resume
    python -m benchmarks.documents scanned --reports 4   the same reports with no text layer
    python -m benchmarks.documents long                  50 and 500 pages, with a scripted server

The method was developed on `--seed 0`. The default seeds give other reports.
"""

import argparse
import asyncio
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean

import pypdfium2

from asynctree import NoAnswerError, Solver
from tests.support import pdfs
from tests.support.server import Server, verdict
from tests.support.zoomer import images

from .chartqa import read
from .reports import report, scanned
from .simulated import row, table

KINDS = {"one": "about one page", "two": "about two pages", "none": "about no page"}
CHILD = """
import asyncio, sys, time
from asynctree import Agent, solve

async def main(file, url):
    model = Agent(model="compatible:test", base_url=url)
    await solve("cookbook/chart.png", "?", model=model)  # so that imports are not timed
    for year in (2021, 2022):
        start = time.process_time()
        question = f"What was the number of ferry passengers in Bergen in {year}?"
        result = await solve(file, question, model=model)
        print(f"{time.process_time() - start:.2f}")
    peak = next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1]
    print(result.source.page, result.usage.requests, round(int(peak) * 1024 / 10**6))

asyncio.run(main(*sys.argv[1:]))
"""


async def measure(copy, seeds, out):
    done = {(one["seed"], one["index"]) for one in read(out)}
    solver = Solver(model="local", cache=out.with_suffix(""))
    for seed in seeds:
        pdf, questions = report(seed)
        pdf = scanned(pdf, seed) if copy == "scanned" else pdf
        for index, asked in enumerate(questions):
            if (seed, index) not in done:
                found = {"seed": seed, "index": index, **await answer(solver, pdf, asked)}
                with out.open("a") as file:
                    print(json.dumps(found), file=file)


async def answer(solver, pdf, asked):
    start = time.process_time()
    try:
        outcome = await solver.solve(pdf, asked.text)
        given, confidence, steps = outcome.answer, outcome.confidence, outcome.steps
        page = outcome.source and outcome.source.page
    except NoAnswerError as error:
        outcome, given, confidence, steps, page = error, "", 0, [], None
    shown = {step.source.page for step in steps if step.source}
    placed = set(asked.pages) <= shown if asked.kind == "two" else [page] == (asked.pages or [None])
    return {
        "kind": asked.kind,
        "right": given == asked.answer,
        "placed": placed,
        "page": page,
        "confidence": confidence,
        "pages": len({node.source.page for node in outcome.tree.nodes if node.source}),
        "requests": outcome.usage.samples,  # one each, without the cache
        "seconds": time.process_time() - start,
    }


def summarise(rows):
    columns = "Right page", "Right answer", "Pages encoded, mean and most", "Requests"
    table("Questions", *columns, "Most confident error", "CPU seconds")
    for kind, name in KINDS.items():
        if own := [one for one in rows if one["kind"] == kind]:
            placed, right = (sum(one[key] for one in own) for key in ("placed", "right"))
            pages = [one["pages"] for one in own]
            requests, seconds = (fmean(one[key] for one in own) for key in ("requests", "seconds"))
            worst = max((one["confidence"] for one in own if not one["right"]), default=0)
            figures = f"{fmean(pages):.1f}, {max(pages)}", f"{requests:.1f}", f"{worst:.2f}"
            row(f"{len(own)} {name}", str(placed), str(right), *figures, f"{seconds:.1f}")


def long_report(count, file):
    """Other reports' pages over and over, and near the end the one that is asked about."""
    others = [pypdfium2.PdfDocument(report(seed)[0]) for seed in range(4)]
    wanted = pdfs.page("Ferry passengers in Bergen\n2021 2022", marks=[(100, 200, 300, 400)])
    with pypdfium2.PdfDocument.new() as document:
        while len(document) < count - 1:
            pages = list(range(min(12, count - 1 - len(document))))
            document.import_pages(others[len(document) // 12 % 4], pages)
        document.import_pages(pypdfium2.PdfDocument(pdfs.pdf(wanted)), index=count - 4)
        document.save(file)


def scripted(seen):
    colours = images(seen)[0].reduce(8).getcolors(2**20)
    is_marked = any(red > 250 and green < 5 for _, (red, green, _) in colours)
    return verdict(0.95 if is_marked else 0.05) if seen.is_verdict else "<answer>42</answer>"


def long():
    columns = "First question, CPU seconds", "Second", "Page found", "Requests", "Peak memory, MB"
    table("Pages", "File, MB", *columns)
    with tempfile.TemporaryDirectory() as folder, Server(scripted) as server:
        for count in (50, 500):
            long_report(count, file := Path(folder, "report.pdf"))
            said = subprocess.check_output(
                [sys.executable, "-c", CHILD, file, server.url], text=True
            )
            row(str(count), f"{file.stat().st_size / 10**6:.1f}", *said.split())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["text", "scanned", "long"])
    parser.add_argument("--reports", type=int, default=4)
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--out", type=Path, default=Path("runs"))
    args = parser.parse_args()
    if args.what == "long":
        return long()
    import torch

    torch.set_num_threads(1)
    args.out.mkdir(parents=True, exist_ok=True)
    out, seeds = (
        args.out / f"documents-{args.what}.jsonl",
        range(args.seed, args.seed + args.reports),
    )
    asyncio.run(measure(args.what, seeds, out))
    return summarise([one for one in read(out) if one["seed"] in seeds])


if __name__ == "__main__":
    main()
