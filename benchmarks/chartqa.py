"""Strategies side by side on ChartQA, with the local model. Run it again to resume.

    python -m benchmarks.chartqa DATA direct auto vrest --limit 200 --out runs/chartqa.jsonl

The first 100 questions of each ChartQA file are for tuning (--tune), and the rest for reporting.
Times are CPU seconds on one thread. A chart is encoded once and every strategy is charged for it.
"""

import argparse
import asyncio
import json
import math
import time
from collections import defaultdict
from contextlib import suppress
from itertools import islice
from pathlib import Path
from statistics import fmean, median, stdev

from asynctree.providers.local import adapter

from asynctree import Agent, NoAnswerError, Solver
from asynctree._evaluation.catalog import load

TUNING = 100
MAX_TOKENS = 64  # its answers are a few words long, and a longer reply is a loop
SMALL = "local:HuggingFaceTB/SmolVLM-256M-Instruct"
VARIANTS = {
    "auto-without-logprobs": ("auto", [Agent(model="local", profile={"logprobs": 0})]),
    "pheromone-two-agents": ("pheromone", ["local", SMALL]),
    "vrest-plain-generate": ("vrest", [Agent(model="local", options={"reuse": False})]),
}


async def measure(names, items, benchmark, out):
    done = {(row["id"], row["strategy"]) for row in read(out)}
    setups = {name: VARIANTS.get(name, (name, ["local"])) for name in names}
    solvers = {name: Solver(model=models) for name, (_, models) in setups.items()}
    encoder, encoding = Solver(model="local"), {}
    await encode(encoder, Path(__file__).parents[1] / "cookbook/chart.png")  # loads the weights
    for item in items:
        todo = [name for name in names if (item.id, name) not in done]
        (image,) = item.images
        if todo:
            seconds = await encode(encoder, image)
            encoding[image] = max(seconds, encoding.get(image, 0))
        for name in todo:
            strategy = {"name": setups[name][0], "max_tokens": MAX_TOKENS}
            forget_text()
            row = await answer(solvers[name], strategy, item, benchmark)
            row["encoding"] = 0 if name == "vrest-plain-generate" else encoding[image]
            with out.open("a") as file:
                print(json.dumps({"id": item.id, "strategy": name, **row}), file=file)


async def encode(solver, image):
    started = time.process_time()
    with suppress(NoAnswerError):
        await solver.solve(image, "?", strategy={"name": "direct", "max_tokens": 1})
    return time.process_time() - started


def forget_text():
    """Keep the encoded charts, but let no strategy profit from the prompts of the one before."""
    for engine in filter(None, (worker._engine for worker in adapter._workers.values())):
        for prefix in engine._prefixes.values():
            prefix.forget_text()


async def answer(solver, strategy, item, benchmark):
    started = time.process_time()
    try:
        result = await solver.solve(item.images, item.question, strategy=strategy)
    except NoAnswerError as error:
        usage, row = error.usage, {"answer": None, "right": False, "confidence": 0, "steps": 0}
    else:
        usage, row = result.usage, {"answer": result.answer, "confidence": result.confidence}
        row["right"] = benchmark.rule(item, result.answer)
        row |= {"steps": len(result.steps)}
    seconds = time.process_time() - started
    return {**row, "requests": usage.requests, "samples": usage.samples, "seconds": seconds}


def report(names, ids, out):
    rows = defaultdict(dict)
    for row in read(out):
        rows[row["strategy"]][row["id"]] = row
    ids = [one for one in ids if all(one in rows[name] for name in names)]
    base = [rows[names[0]][one] for one in ids]
    print(f"{len(ids)} questions\n")
    columns = ["Strategy", "Right", f"Against {names[0]}", "Requests", "Samples", "Seconds"]
    columns += ["After encoding", "Its median", "Several steps", "No answer", "AUROC"]
    print("|", " | ".join(columns), "|\n" + "|---" * len(columns) + "|")
    for name in names:
        own = [rows[name][one] for one in ids]
        gains = [100 * (a["right"] - b["right"]) for a, b in zip(own, base, strict=True)]
        cells = [
            f"`{name}`",
            f"{100 * fmean(row['right'] for row in own):.1f}%",
            f"{fmean(gains):+.1f} ± {1.96 * stdev(gains) / math.sqrt(len(gains)):.1f}",
            *(f"{fmean(row[key] for row in own):.1f}" for key in ("requests", "samples")),
            f"{fmean(row['seconds'] + row['encoding'] for row in own):.1f}",
            *(f"{average(row['seconds'] for row in own):.1f}" for average in (fmean, median)),
            str(sum(row["steps"] > 1 for row in own)),
            str(sum(row["answer"] is None for row in own)),
            f"{auroc([(row['confidence'], row['right']) for row in own]):.2f}",
        ]
        print("|", " | ".join(cells), "|")


def auroc(pairs):
    right, wrong = ([score for score, ok in pairs if ok == wanted] for wanted in (True, False))
    return fmean([(a > b) + (a == b) / 2 for a in right for b in wrong] or [math.nan])


def read(out):
    return [json.loads(line) for line in out.read_text().splitlines()] if out.exists() else []


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("strategies", nargs="+", help=f"names, or {', '.join(VARIANTS)}")
    parser.add_argument("--limit", type=int, default=200)
    parser.add_argument("--out", type=Path, default=Path("runs/chartqa.jsonl"))
    parser.add_argument("--tune", action="store_true")
    parser.add_argument("--report-only", action="store_true")
    args = parser.parse_args()
    benchmark, items = load("chartqa", args.data)
    half = (item for item in items if (int(item.id.partition("-")[2]) < TUNING) == args.tune)
    items = list(islice(half, args.limit))
    if not args.report_only:
        import torch

        torch.set_num_threads(1)
        args.out.parent.mkdir(parents=True, exist_ok=True)
        asyncio.run(measure(args.strategies, items, benchmark, args.out))
    report(args.strategies, [item.id for item in items], args.out)


if __name__ == "__main__":
    main()
