"""Copy a table out of a PDF into a CSV file, and mark the cells that a person should check.

    python cookbook/pdf_to_csv.py report.pdf "Copy out the sales by region." sales.csv

It needs asynctree[pdf]. Change `Row` to the columns of your table.
"""

import csv
import re
import sys
from decimal import Decimal
from pathlib import Path

from pydantic import BaseModel, Field

from asynctree import solve_sync

SURE = 0.65


class Row(BaseModel):
    label: str = Field(description="The row's name, as it is printed")
    value: Decimal | None = Field(description="Null where the table has no figure")


def as_text(cell: object) -> object:
    """A spreadsheet runs text that starts like a formula, and a document can dictate a cell."""
    return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[-+=@]|[\t\r]", cell) else cell


if __name__ == "__main__":
    pdf, question, out = sys.argv[1:] if len(sys.argv) == 4 else sys.exit(__doc__)
    result = solve_sync(pdf, question, answer_type=list[Row])
    with Path(out).open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow([*Row.model_fields, "check"])
        for index, row in enumerate(result.value):
            doubtful = [name for name, _ in row if result.fields[f"{index}.{name}"] < SURE]
            writer.writerow([*(as_text(cell) for _, cell in row), " ".join(doubtful)])
    print(f"{len(result.value)} rows from {result.source or pdf}, {result.confidence:.0%} sure")
    if result.confidence < min([SURE, *result.fields.values()]):
        print("Rows may be missing.")
