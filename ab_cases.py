"""Rows to cases: what each is known by, and the order in which they run."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ab_input import InputError, Json, as_text, digest, find_name, plain_name
from ab_tables import Rows, read_rows

__all__: list[str] = []

CaseSource = str | Path | Iterable[Mapping[str, Any]]


@dataclass(slots=True)
class Case:
    id: str
    fields: Json
    place: str = ""  # Where it was read, for messages.

    @property
    def where(self) -> str:
        return self.place or f"case {self.id}"

    def get(self, column: str) -> Any:
        name = find_name(self.fields, column)
        return None if name is None else self.fields[name]

    def need(self, column: str, fix: str) -> Any:
        name = find_name(self.fields, column)
        if name is None:
            columns = ", ".join(self.fields)
            problem = f"no column {column!r} (the columns are {columns})"
            raise InputError(f"{self.where}: {problem}; {fix}")
        return self.fields[name]


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def load_cases(source: CaseSource, wanted: Collection[str], encoding: str | None) -> list[Case]:
    """Cases from a file or from dicts, each known by its id or else by its content."""
    if isinstance(source, str | Path):
        name, rows = str(source), read_rows(source, ["id", *wanted], encoding)
    else:
        name, rows = "the case list", given_rows(source)
    cases: dict[str, Case] = {}
    copies: Counter[str] = Counter()
    for place, fields in rows:
        case = Case("", fields, place)
        known_as = content_id(fields) if is_blank(case.get("id")) else as_text(case.get("id"))
        case.id = known_as = known_as.strip()
        if known_as in cases and content_id(cases[known_as].fields) != content_id(fields):
            raise InputError(
                f"{place}: the id {known_as!r} is also at {cases[known_as].place}; "
                "give each case its own id"
            )
        while case.id in cases:
            copies[known_as] += 1
            case.id = f"{known_as}#{copies[known_as] + 1}"
        cases[case.id] = case
    if not cases:
        raise InputError(f"{name} has no cases; it needs column names and one row for each case")
    return list(cases.values())


def source_name(source: CaseSource) -> str | None:
    """The file's name without its folder, since reports get shared."""
    return Path(source).name if isinstance(source, str | Path) else None


def given_rows(source: Iterable[Mapping[str, Any]]) -> Rows:
    for number, row in enumerate(source, 1):
        if not isinstance(row, Mapping):
            raise InputError(f'case {number} must be a dict, such as {{"text": "..."}}')
        yield f"case {number}", {str(name): value for name, value in row.items()}


def content_id(fields: Json) -> str:
    # The leading letter keeps a spreadsheet from reading the id as a number.
    return "c" + digest({plain_name(name): value for name, value in fields.items()})[:12]


def shuffled(cases: Iterable[Case], seed: int) -> list[Case]:
    """A random order that does not depend on the order of the rows."""
    return sorted(cases, key=lambda case: digest([seed, case.id]))


def case_warnings(cases: list[Case], inputs: Collection[str]) -> list[str]:
    """What weakens the evidence: cases that ask the same thing, or nothing."""
    warnings = []
    first: dict[str, Case] = {}
    copies = [
        (case, original)
        for case in cases
        if (original := first.setdefault(digest([case.get(n) for n in inputs]), case)) is not case
    ]
    if copies:
        case, original = copies[0]
        warnings.append(
            f"Duplicate cases: {len(copies)} ({case.place} has the input of {original.place}). "
            "They overstate the evidence; remove them and use --repeats."
        )
    for name in inputs:
        if blank := [case for case in cases if is_blank(case.get(name))]:
            warnings.append(f"Cases with an empty {{{name}}}: {len(blank)} ({blank[0].place}).")
    return warnings
