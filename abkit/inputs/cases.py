"""Turn rows into cases, give each an id, and put them in the order in which they run."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import starmap
from pathlib import Path
from typing import Any

from abkit.errors import InputError, MissingColumn, Problems
from abkit.inputs.tables import cell_value, read_rows
from abkit.jsondata import Json, amount, json_field
from abkit.text import as_text, caseless, digest, find_name, fold, is_blank, listing, plain_name

CaseSource = str | Path | Iterable[Mapping[str, Any]]
Check = Callable[["Case"], object]  # Raises InputError.
Step = Callable[["Case"], "Case"]
PATH = re.compile(r"([^.\[\]]+)((?:\.[^.\[\]]+|\[\w+\])+)")  # user.name, or items[0]
Cases = list["Case"]
HEADER = "start with a row of the column names that the prompts use"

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


def root_of(name: str) -> str:
    return path[1] if (path := PATH.fullmatch(name)) else name


@dataclass(frozen=True, slots=True)
class Case:
    """One row of the user's table."""

    id: str
    fields: Json
    source: str = ""  # Where it was read, as in "cases.csv, line".
    row: int | None = None
    unit: str | None = None  # Shared by related cases.

    @property
    def place(self) -> str:
        return f"{self.source} {self.row or ''}".strip() if self.source else f"case {self.id}"

    @property
    def title(self) -> str:
        """Return the case's name in a report: its id, or its row if the id is only a digest."""
        if not re.fullmatch(r"c[0-9a-f]{12}(#\d+)?", self.id):
            return self.id
        return f"row {self.row}" if self.row else "no id"

    def find(self, name: str) -> Any:
        """Return a column's value, or what a path such as user.name reaches in it.

        Raises KeyError.
        """
        if column := find_name(self.fields, name):
            return self.fields[column]
        root = root_of(name)
        whole = cell_value(self.fields[find_name(self.fields, root) or name])
        return json_field(whole, name[len(root) :].removeprefix("."))

    def get(self, column: str) -> Any:
        try:
            return self.find(column)
        except KeyError:
            return None

    def need(self, column: str, fix: str) -> Any:
        if (name := find_name(self.fields, column)) is None:
            problem = f"no column {column!r} (the columns are {listing(self.fields)})"
            raise MissingColumn(f"{self.place}: {problem}; {fix}")
        return self.fields[name]

    def without(self, columns: Iterable[str]) -> Json:
        hidden = {plain_name(find_name(self.fields, name) or root_of(name)) for name in columns}
        return {name: cell for name, cell in self.fields.items() if plain_name(name) not in hidden}


def load_cases(
    source: CaseSource, wanted: list[str], encoding: str | None, checks: list[Check], finish: Step
) -> list[Case]:
    """Load cases from a file or from dicts. Each is known by its id, or else by its content."""
    problems, checks = Problems(), list(checks)
    if isinstance(source, str | Path):
        name = str(source)
        rows = read_rows(name, wanted and ["id", *wanted], encoding, problems, HEADER)
    else:
        name, rows = "the case list", starmap(given_row, enumerate(source, 1))
    cases: dict[str, Case] = {}
    copies: Counter[str] = Counter()
    for place, row, fields in rows:
        case = finish(Case(id_of(fields), fields, place, row))
        case = with_own_id(case, cases, copies, problems)
        cases[case.id] = case
        for check in list(checks):
            with problems.gathering():
                check(case)
            if problems.column_is_missing and len(cases) == 1:
                checks.remove(check)
    problems.raise_any()
    if not cases:
        raise InputError(f"{name} has no cases; it needs column names and one row for each case")
    return list(cases.values())


def id_of(fields: Json) -> str:
    given = fields.get(find_name(fields, "id") or "id")
    return content_id(fields) if is_blank(given) else as_text(given).strip()


def with_own_id(
    case: Case, cases: dict[str, Case], copies: Counter[str], problems: Problems
) -> Case:
    """A copy of a case gets a number after its id. Another case with the same id is a mistake."""
    first = cases.get(case.id)
    if first is None:
        return case
    if content_id(first.fields) != content_id(case.fields):
        other = f"the id {first.id!r} is also at {first.place}"
        problems.add(f"{case.place}: {other}; give each case its own id")
    while case.id in cases:
        copies[first.id] += 1
        case = replace(case, id=f"{first.id}#{copies[first.id] + 1}")
    return case


def check_each(cases: Iterable[Case], check: Callable[[Case], object], problems: Problems) -> None:
    """Run a check on every case, and report a missing column only once."""
    for case in cases:
        with problems.gathering():
            check(case)
        if problems.column_is_missing:
            return


def given_row(number: int, row: object) -> tuple[str, int, Json]:
    if not isinstance(row, Mapping):
        raise InputError(f'case {number} must be a dict, such as {{"text": "..."}}')
    return "case", number, {str(name): value for name, value in row.items()}


def content_id(fields: Json) -> str:
    # The leading letter keeps a spreadsheet from reading the id as a number.
    return "c" + digest({plain_name(name): value for name, value in fields.items()})[:12]


def check_unit(case: Case, column: str) -> None:
    """A column that the user names as the unit has to be filled in."""
    if is_blank(case.get(column)):
        case.need(column, "name one of them with --unit")
        raise InputError(f"{case.place}: the --unit column {column!r} is empty; fill it in")


def unit_of(case: Case, column: str) -> str:
    """Return what related cases share. A case with nothing there stands alone."""
    value = case.get(column)
    return f"\0{case.id}" if is_blank(value) else caseless(as_text(value))


def in_units(cases: Iterable[Case], column: str) -> Iterable[list[Case]]:
    """Group related cases together, in order of first appearance."""
    units: dict[str, list[Case]] = {}
    for case in cases:
        unit = unit_of(case, column)
        units.setdefault(unit, []).append(replace(case, unit=unit))
    return units.values()


def shuffled(cases: Cases, seed: int, unit: str | None = None, limit: int | None = None) -> Cases:
    """Shuffle whole units, in an order that does not depend on the order of the rows."""
    ordered = sorted(cases, key=lambda case: digest([seed, case.id]))
    if not unit:
        return ordered[:limit]
    units = sorted(in_units(ordered, unit), key=lambda members: digest([seed, members[0].unit]))
    return [case for members in units[:limit] for case in members]


def unguarded_rows(
    path: Path, wanted: list[str], encoding: str | None, problems: Problems
) -> Iterator[Case]:
    """Read a table's rows, without the apostrophes that kept text from running as formulas."""
    for place, number, row in read_rows(path, wanted, encoding, problems, NEEDS):
        fields = {str(unguarded(name)): unguarded(cell) for name, cell in row.items()}
        yield Case("", fields, place, number)


def unguarded(cell: object) -> object:
    return cell[1:] if isinstance(cell, str) and GUARDED.match(cell) else cell


def number_in(value: object) -> float | None:
    """Read a number, also with a decimal comma or a true minus sign, as sheets write them."""
    text = as_text(value).strip().replace(",", ".").replace("\u2212", "-")
    return float(text) if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d\d?)?", text) else None


def figure_in(row: Case, column: str) -> float | None:
    """Return a count, a time or a cost, if the cell has one."""
    text = as_text(row.get(column)).strip()
    if column.endswith("tokens") and re.fullmatch(r"\d{1,3}([,. ]\d{3})+", text):
        text = re.sub(r"\D", "", text)
    figure: float | None = amount(number_in(text))
    return figure


def score_in(row: Case, column: str = "score", low: int = 0) -> float | None:
    """Read a score from `low` to 1, or None from an empty cell."""
    value = row.need(column, NEEDS)
    if is_blank(value):
        return None
    score = number_in(value) if low else VERDICTS.get(fold(as_text(value)), number_in(value))
    if score is None or not low <= score <= 1:
        problem = f"the {column} {value!r:.40} is not from {low} to 1"
        problem += "" if low else ", or true or false"
        raise InputError(f"{row.place}: {problem}; rescale it, or leave it empty if there is none")
    return float(score)
