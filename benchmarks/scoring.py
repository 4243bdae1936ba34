"""Check the scoring rules against published verdicts, and each loader against its own labels.

    python benchmarks/scoring.py --data DIR

DIR holds a folder of official files for each benchmark, under its name, and `verdicts`, with
`mathvista.jsonl` and `mathvision.jsonl`: published responses, each with the official extraction
and verdict. No model is called: an unclear response is restated as its official extraction.
 Images are not needed.
"""

import argparse
from pathlib import Path

from asynctree._answers import Reader
from asynctree._evaluation.catalog import BENCHMARKS, load
from asynctree._evaluation.items import read_json
from asynctree._evaluation.maths import mathvision_item, mathvista_item

# What the loaders read and the published verdicts leave out.
UNUSED = {"metadata": {"task": "", "skills": []}, "subject": "", "level": 0}


def as_item(name, verdict):
    row = verdict | UNUSED
    row |= {"pid": row["id"], "answer": row["gold"], "options": row["choices"]}
    return (mathvista_item if name == "mathvista" else mathvision_item)(row, "")


def scored(benchmark, item, reply, restated="", guessing=False):
    """What `asynctree eval` makes of a reply, in `accuracy` or in `with_guesses`."""
    reader = Reader(item.choices)
    answer = reader.read(reply) or reader.reread(reply, f"<answer>{restated}</answer>")
    if answer is None:
        return bool(guessing and benchmark.guess and benchmark.guess(item))
    return benchmark.rule(item, answer)


def agreement(name, file, verbose):
    benchmark, verdicts = BENCHMARKS[name], read_json(file)
    extracted = raw = strict = 0
    for verdict in verdicts:
        item, official = as_item(name, verdict), verdict["official_correct"]
        by_extraction = benchmark.rule(item, verdict["official_extraction"] or "") == official
        said = verdict["response"], verdict["official_extraction"] or ""
        by_response = scored(benchmark, item, *said, guessing=True) == official
        strict += scored(benchmark, item, *said) == official
        extracted += by_extraction
        raw += by_response
        if verbose and not (by_extraction and by_response):
            ours = Reader(item.choices).read(verdict["response"])
            theirs = verdict["official_extraction"][:40]
            print(
                f"  {item.id}: label {item.gold!r}, ours {ours!r}, theirs {theirs!r} ({official})"
            )
    n = len(verdicts)
    print(
        f"{name}: of {n} verdicts, {extracted / n:.1%} agree from the official extractions and "
        f"{raw / n:.1%} from the responses ({strict / n:.1%} if no answer is always wrong)"
    )


def gold_check(name, folder):
    """A model that gives the label must score, also by its letter where there are choices."""
    benchmark, items = load(name, folder)
    items, missed = list(items), []
    for item in items:
        replies = [f"<answer>{item.gold}</answer>"]
        if item.choices:
            listed = Reader(item.choices).options.listing().splitlines()
            label = next(
                line.split()[0]
                for line in listed
                if line.endswith(f") {item.gold}".splitlines()[0])
            )
            replies.append(f"<answer>{label}</answer>")
        failed = [reply for reply in replies if not scored(benchmark, item, reply)]
        missed += [(item, reply) for reply in failed[:1]]
    print(f"{name}: {len(items) - len(missed)} of {len(items)} labels score")
    return missed


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--verbose", action="store_true", help="list each disagreement")
    options = parser.parse_args()
    for file in sorted(options.data.glob("verdicts/math*.jsonl")):
        agreement(file.stem, file, options.verbose)
    for name, benchmark in BENCHMARKS.items():
        folder = options.data / name.partition("-")[0]
        if folder.is_dir() or benchmark.generate:
            for item, reply in gold_check(name, folder if folder.is_dir() else None):
                if options.verbose:
                    print(f"  {item.id}: {reply!r} is read as {Reader(item.choices).read(reply)!r}")


if __name__ == "__main__":
    main()
