"""What tracing costs, as a ratio to the same code with its spans taken out.

    python -m benchmarks.tracing [searches] [start]

The cases take turns. Each ratio is the median over the turns, with its middle half.
"""

import argparse
import asyncio
import compileall
import random
import sys
import tempfile
import time
from contextlib import contextmanager, nullcontext
from pathlib import Path
from statistics import median, quantiles
from unittest.mock import patch

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

from asynctree import Solver, _solver
from asynctree._calls import layers
from asynctree.testing import FakeProvider
from tests.support.load import pictures, reasoner

from .client import FIRST_ANSWER, cpu_of, draw
from .mock import mock

WITHOUT_SPANS = """
import contextlib, sys, types
stub = sys.modules["asynctree._calls.tracing"] = types.ModuleType("tracing")
stub.question_span = stub.request_span = stub.tool_span = lambda *_: contextlib.nullcontext(id)
stub.is_traced = bool
"""


@contextmanager
def without_spans():
    with (
        patch.object(_solver, "question_span", lambda *_: nullcontext(id)),
        patch.object(layers, "is_traced", bool),
    ):
        yield


@contextmanager
def never_imported():
    module = sys.modules.pop("opentelemetry.trace")
    yield
    sys.modules["opentelemetry.trace"] = module


def report(title, turns):
    """The first case of each turn is the one without spans."""
    base, *cases = turns[0]
    print(f"{title}: {1000 * median(turn[base] for turn in turns):.2f} CPU ms {base}")
    for case in cases:
        low, middle, high = quantiles(turn[case] / turn[base] for turn in turns)
        print(f"  {case:<36} {middle:.3f}  ({low:.3f} to {high:.3f})")


async def search(strategy, repeats):
    """A model that takes no time leaves the spans the largest share that they can have."""
    (picture,), provider = pictures(1), TracerProvider()
    cases = {
        "without spans": without_spans,
        "without spans again, for the noise": without_spans,
        "no tracer": never_imported,
        "no tracer, OpenTelemetry imported": nullcontext,
        "recording, with no exporter": lambda: patch.object(trace, "_TRACER_PROVIDER", provider),
    }
    turns, luck = [], random.Random(0)
    for _ in range(repeats + 1):  # the first warms up
        turns.append(dict.fromkeys(cases))
        for name in luck.sample(list(cases), len(cases)):
            solver = Solver(model=FakeProvider(reasoner), strategy=strategy)
            with cases[name]():
                started = time.process_time()
                result = await solver.solve(picture, "How many?")
                turns[-1][name] = time.process_time() - started
    report(f"{strategy}, {result.usage.requests} requests", turns[1:])


def searches(repeats):
    asyncio.run(search("direct", 25 * repeats))
    asyncio.run(search("vrest", 2 * repeats))


def start(repeats):
    for package in ("asynctree", "providers"):
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)
    with tempfile.TemporaryDirectory() as work, mock(n=True) as url:
        code = FIRST_ANSWER.format(url=url, image=str(draw(Path(work, "one"), 0) / "0000.png"))
        cases = {"without spans": WITHOUT_SPANS + code, "no tracer": code}
        turns = [{name: cpu_of(code) for name, code in cases.items()} for _ in range(repeats)]
    report("A fresh process to its first answer", turns)


def main():
    parts = {part.__name__: part for part in (searches, start)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--repeats", type=int, default=40)
    args = parser.parse_args()
    for name in args.parts:
        parts[name](args.repeats)


if __name__ == "__main__":
    main()
