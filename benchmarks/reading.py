"""How the answer reader does on gold labels and on large models' recorded replies.

    python -m benchmarks.reading DATA

DATA holds a folder for each benchmark, and `replies`, with a NAME.jsonl.gz for each set: one
question a line, with its `choices`, its `gold` answer and the `samples` that models gave. Each
reply goes through `solve`. A scripted model gives it, and restates it truthfully if asked.
"""

import argparse
import asyncio
import gzip
import json
from dataclasses import dataclass
from pathlib import Path

from asynctree import NoAnswerError, Solver
from asynctree._answers import Reader, canonical
from asynctree._evaluation.catalog import BENCHMARKS, load
from asynctree.testing import FakeProvider

CHART = (Path(__file__).parents[1] / "cookbook/chart.png").read_bytes()
SHORT = 4


@dataclass
class Reading:
    text: str
    gold: str
    holds_gold: bool
    answer: str | None
    asked_again: bool


def questions(file):
    with gzip.open(file, "rt") as lines:
        return [json.loads(line) for line in lines]


def holds_gold(row, sample):
    """The source's judge errs, so its extraction and the text must agree with it."""
    gold = str(row["gold"])
    return bool(sample.get("correct")) and sample.get("extracted") == gold in sample["text"]


async def read_set(file):
    script, seen, readings = [], {}, []
    model = FakeProvider(lambda request: script[len(request.messages) > 1])
    solver = Solver(model=model, strategy="direct")
    for row in questions(file):
        for sample in row["samples"]:
            text = sample["text"] or ""
            if file.name.startswith("date"):  # its few-shot label stands for the ending asked for
                body, label, answer = text.rpartition("\nA: ")
                text = f"{body}\n<answer>{answer}</answer>" if label else text
            script[:] = text, f"<answer>{sample.get('extracted') or ''}</answer>"
            key = (*script, str(row["choices"]))
            if key not in seen:
                seen[key] = await read_one(solver, row["choices"])
                model.requests.clear()
            readings.append(Reading(text, str(row["gold"]), holds_gold(row, sample), *seen[key]))
    return readings


async def read_one(solver, choices):
    try:
        result = await solver.solve(CHART, "?", choices=choices)
    except NoAnswerError as error:
        return None, error.usage.samples > 1
    return result.answer, result.usage.samples > 1


def share(part, whole):
    return f"{len(part):,} of {len(whole):,} ({len(part) / len(whole):.2%})"


def report_losses(readings, verbose):
    right = [one for one in readings if one.holds_gold]
    changed = [one for one in right if canonical(one.answer or "") != canonical(one.gold)]
    print(f"  hold the right answer, and come out otherwise: {share(changed, right)}")
    for name, group in (("those", right), ("all", readings)):
        short = [one for one in group if len(one.text.split()) <= SHORT]
        again = [one for one in short if one.asked_again]
        print(f"  of {name} with up to {SHORT} words, asked again: {share(again, short)}")
    for one in changed if verbose else ():
        print(f"    {one.gold!r} came out as {one.answer!r} from {one.text[-120:]!r}")


def labels(data):
    """Each set's name, and its labels with their choices."""
    for name, benchmark in BENCHMARKS.items():
        folder = data / name.partition("-")[0]
        if folder.is_dir() and not benchmark.generate:
            yield name, [(item.gold, item.choices) for item in load(name, folder)[1]]
    for file in sorted(data.glob("verdicts/*.jsonl")):
        rows = map(json.loads, file.read_text("utf-8").splitlines())
        yield f"verdicts/{file.stem}", [(row["gold"], None) for row in rows]
    for file in sorted(data.glob("replies/*.jsonl.gz")):
        rows = questions(file)
        yield f"replies/{file.name.partition('.')[0]}", [_label(row) for row in rows]


def _label(row):
    choices, gold = row["choices"], str(row["gold"])
    return (choices[ord(gold) - ord("A")], choices) if choices and len(gold) == 1 else (gold, None)


def report_labels(data, verbose):
    for name, pairs in labels(data):
        read = [(gold, Reader(one).read(f"So:\n<answer>{gold}</answer>")) for gold, one in pairs]
        changed = [(gold, answer) for gold, answer in read if answer not in (gold, gold.strip())]
        print(f"{name}: labels that change: {share(changed, pairs)}")
        for gold, answer in changed if verbose else ():
            print(f"    {gold!r} came out as {answer!r}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--verbose", action="store_true", help="list what comes out otherwise")
    args = parser.parse_args()
    report_labels(args.data, args.verbose)
    for file in sorted(args.data.glob("replies/*.jsonl.gz")):
        readings = asyncio.run(read_set(file))
        again = [one for one in readings if one.asked_again]
        print(f"{file.name.partition('.')[0]}: asked again: {share(again, readings)}")
        if file.name.startswith("charxiv"):
            report_losses(readings, args.verbose)


if __name__ == "__main__":
    main()
