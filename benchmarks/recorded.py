"""`auto` against a vote of ten, on large models' recorded samples.

    python -m benchmarks.recorded DATA/replies

A scripted model gives one model's samples for a question, in a seeded order. The call that compares
rival chains gets one more sample, so it is worth no more here than another attempt.
"""

import argparse
import asyncio
import random
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from statistics import fmean

from asynctree import NoAnswerError, Solver
from asynctree.images import load_picture
from asynctree.strategies import Auto, CoT, Vote
from asynctree.testing import FakeProvider

from .reading import CHART, questions
from .simulated import difference, row, table

STRATEGIES = {"`vote` of ten": Vote(), "`cot`": CoT(), "`auto`": Auto()}


def cases(file, prefix):
    """For each question and model with enough samples: the answers, and which are right."""
    for one in questions(file):
        by_model = defaultdict(list)
        for sample in one["samples"] if str(one["id"]).startswith(prefix) else ():
            answer = sample.get("extracted", sample["text"]) or ""
            by_model[sample["model"]].append((answer, sample.get("correct")))
        yield from (samples for samples in by_model.values() if len(samples) >= 20)


async def play(strategy, all_cases, orders):
    """The share that is right for each case, and the mean calls."""
    queue, picture, rights, calls = [], load_picture(CHART), [], []
    model = FakeProvider(lambda _: f"<answer>{queue.pop()}</answer>" if queue[-1] else queue.pop())
    solver = Solver(model=model, strategy=strategy)
    for index, samples in enumerate(all_cases):
        right = {answer for answer, correct in samples if correct}
        rights.append(0)
        for order in range(orders):
            queue[:] = [one for one, _ in random.Random(f"{index} {order}").sample(samples, 20)]
            with suppress(NoAnswerError):
                rights[-1] += ((await solver.solve(picture, "?")).answer in right) / orders
            calls.append(len(model.requests))
            model.requests.clear()
    return rights, fmean(calls)


async def main(args):
    table("Samples", "Strategy", "Right", "Against the vote", "Calls")
    for name, file, prefix in (("GPQA", "best-of-infinity", "gpqa"), ("Dates", "date", "")):
        all_cases = list(cases(args.replies / f"{file}.jsonl.gz", prefix))
        results = {one: await play(STRATEGIES[one], all_cases, args.orders) for one in STRATEGIES}
        for label, (rights, calls) in results.items():
            against = difference(rights, results["`vote` of ten"][0])
            row(f"{name}, {len(rights)}", label, f"{fmean(rights):.1%}", against, f"{calls:.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("replies", type=Path)
    parser.add_argument("--orders", type=int, default=5)
    asyncio.run(main(parser.parse_args()))
