"""Rows as CSV in which no text can run as a formula."""

import csv
import io
import re
from collections.abc import Iterable, Iterator

from abkit.console import visible
from abkit.inputs.result_tables import SHEET_FORMULA
from abkit.jsondata import Json
from abkit.text import as_text

LONGEST_CELL = 32_000  # Excel spills a longer cell into the next row.


def as_csv(rows: Iterable[Json]) -> Iterator[str]:
    """The first row names the columns."""
    for number, row in enumerate(rows):
        if number == 0:
            yield "\ufeff" + csv_line(row)  # Without the mark, Excel misreads UTF-8.
        yield csv_line(row.values())


def csv_line(values: Iterable[object]) -> str:
    buffer = io.StringIO()
    csv.writer(buffer).writerow(map(cell, values))
    return buffer.getvalue()


def cell(value: object) -> object:
    if value is None or type(value) in (int, float):
        return value
    text = visible(as_text(value))[:LONGEST_CELL]
    return "'" + text if re.match(SHEET_FORMULA, text) else text
