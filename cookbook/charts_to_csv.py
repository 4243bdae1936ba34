"""Ask one question of every chart in a folder, and set doubtful answers aside for a person.

    ASYNCTREE_MODEL=local python cookbook/charts_to_csv.py charts/ "What is the top value?" out/

It writes out/answers.csv, and out/review.csv with a report page for each doubtful answer.
"""

import asyncio
import csv
import re
import sys
from pathlib import Path

from asynctree import AsyncTreeError, Question, Solver

SURE = 0.7
"""Set this from a few charts whose answers you know. Confidence is agreement, not accuracy."""
SUFFIXES = {".png", ".jpg", ".jpeg", ".webp"}


async def main(charts: list[Path], question: str, out: Path) -> None:
    answers, review = [], []
    # With a cache, a second run after a crash pays only for what is left.
    async with Solver(strategy="vote", cache=out / "cache") as solver:
        questions = (Question(chart, question, id=chart.name) for chart in charts)
        async for asked, outcome in solver.solve_many(questions):
            if isinstance(outcome, AsyncTreeError):
                review.append([asked.id, "", "", str(outcome)])
                continue
            row = [asked.id, outcome.answer, f"{outcome.confidence:.2f}"]
            if outcome.confidence >= SURE and outcome.answer != "Cannot be determined":
                answers.append(row)
            else:
                report = out / f"{asked.id}.html"
                await asyncio.to_thread(report.write_text, outcome.to_html(), encoding="utf-8")
                review.append([*row, report.name])
    write_csv(out / "answers.csv", ["chart", "answer", "confidence"], answers)
    write_csv(out / "review.csv", ["chart", "answer", "confidence", "see"], review)
    print(f"{len(answers)} answered, {len(review)} for review")


def write_csv(path: Path, header: list[str], rows: list[list[str]]) -> None:
    with path.open("w", newline="", encoding="utf-8-sig", errors="replace") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerows([header, *(map(as_text, row) for row in sorted(rows))])


def as_text(cell: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, and a chart can dictate an answer."""
    is_number = re.fullmatch(r"[-+]?\d+(\.\d+)?%?", cell)
    return f"'{cell}" if re.match(r"\s*[-+=@]|[\t\r]", cell) and not is_number else cell


if __name__ == "__main__":
    folder, question, out = sys.argv[1:] if len(sys.argv) == 4 else sys.exit(__doc__)
    charts = sorted(path for path in Path(folder).iterdir() if path.suffix.lower() in SUFFIXES)
    Path(out).mkdir(parents=True, exist_ok=True)
    asyncio.run(main(charts, question, Path(out)))
