"""The cells of a table of results, ours or another tool's, as a spreadsheet may have saved them."""

import re
from collections.abc import Iterator
from pathlib import Path

from abkit.errors import InputError, Problems
from abkit.inputs.cases import Case
from abkit.inputs.tables import read_rows
from abkit.jsondata import amount
from abkit.text import as_text, fold, is_blank

FIGURES = (
    "latency",
    "input_tokens",
    "output_tokens",
    "cost",
    "cached_tokens",
    "cache_write_tokens",
)
COLUMNS = ("order", "id", "variant", "repeat", "score", "status", "output", "error", *FIGURES)
CHECK_COLUMN = "check:"  # And the check's name.
SETTINGS_COLUMN = "prompt_ab_settings"  # Filled on one row: what it takes to decide the same way.
SHEET_FORMULA = r"'*(\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|\t)"
GUARDED = re.compile(f"'{SHEET_FORMULA}")
VERDICTS = {"true": 1, "pass": 1, "yes": 1, "false": 0, "fail": 0, "no": 0}
NEEDS = (
    "a results table needs id, variant, and either score or output and expected"
    " (from promptfoo, export JSON with -o results.json)"
)


def unguarded_rows(
    path: Path, wanted: list[str], encoding: str | None, problems: Problems
) -> Iterator[Case]:
    """The rows of a table, without the apostrophes that kept text from running as formulas."""
    for place, number, row in read_rows(path, wanted, encoding, problems, NEEDS):
        fields = {str(unguarded(name)): unguarded(cell) for name, cell in row.items()}
        yield Case("", fields, place, number)


def unguarded(cell: object) -> object:
    return cell[1:] if isinstance(cell, str) and GUARDED.match(cell) else cell


def number_in(value: object) -> float | None:
    """With a decimal comma or a true minus sign, as sheets write them."""
    text = as_text(value).strip().replace(",", ".").replace("\u2212", "-")
    return float(text) if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d\d?)?", text) else None


def figure_in(row: Case, column: str) -> float | None:
    """A count, a time or a cost, if the cell has one."""
    text = as_text(row.get(column)).strip()
    if column.endswith("tokens") and re.fullmatch(r"\d{1,3}([,. ]\d{3})+", text):
        text = re.sub(r"\D", "", text)
    figure: float | None = amount(number_in(text))
    return figure


def score_in(row: Case, column: str = "score", low: int = 0) -> float | None:
    """None for an empty cell. Anything else has to lie from `low` to 1."""
    value = row.need(column, NEEDS)
    if is_blank(value):
        return None
    score = number_in(value) if low else VERDICTS.get(fold(as_text(value)), number_in(value))
    if score is None or not low <= score <= 1:
        problem = f"the {column} {value!r:.40} is not from {low} to 1"
        problem += "" if low else ", or true or false"
        raise InputError(f"{row.place}: {problem}; rescale it, or leave it empty if there is none")
    return float(score)
