"""A table of results, from a spreadsheet, another tool or our own export, to rows."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from abkit.base.errors import InputError, MissingColumn, Problems
from abkit.base.records import dig, from_json, unpacked
from abkit.base.text import as_text, find_name, fold, is_blank, plain_name
from abkit.calls.model import PROMPT_FAULTS, Reply
from abkit.extras.imports.builder import Exported, Row
from abkit.inputs.cases import Case
from abkit.inputs.tables import read_rows

FIGURES = ("latency", "input_tokens", "output_tokens", "cost")
COLUMNS = ("order", "id", "variant", "repeat", "score", "status", "output", "error", *FIGURES)
CHECK_COLUMN = "check:"  # And the check's name.
SETTINGS_COLUMN = "prompt_ab_settings"  # Filled on one row: what it takes to decide the same way.
FORMULA = r"'*(\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|\t)"
VERDICTS = {"true": 1, "pass": 1, "yes": 1, "false": 0, "fail": 0, "no": 0}
NEEDS = (
    "a results table needs id, variant, and either score or output and expected (from promptfoo, "
    "export JSON with -o results.json)"
)


def unguarded_rows(
    path: Path, wanted: Iterable[str], encoding: str | None, bad: Problems
) -> Iterator[Case]:
    """The rows of a table, without the apostrophes that kept text from running as formulas."""

    def unguard(value: Any) -> Any:
        guarded = isinstance(value, str) and value[:1] == "'" and re.match(FORMULA, value)
        return value[1:] if guarded else value

    for place, number, row in read_rows(path, list(wanted), encoding, bad, NEEDS):
        yield Case("", {name: unguard(value) for name, value in row.items()}, place, number)


def number_in(value: Any) -> float | None:
    text = as_text(value).strip().replace(",", ".").replace("\u2212", "-")  # As sheets write them.
    return float(text) if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d\d?)?", text) else None


def figure_in(row: Case, column: str) -> float | None:
    figure = None if is_blank(value := row.get(column)) else number_in(value)
    return figure if figure is not None and 0 <= figure < 1e12 else None


def score_in(row: Case, column: str = "score", low: int = 0) -> float | None:
    if is_blank(value := row.need(column, NEEDS)):
        return None
    score = VERDICTS.get(fold(as_text(value)), number_in(value)) if not low else number_in(value)
    if score is None or not low <= score <= 1:
        raise InputError(
            f"{row.place}: the {column} {value!r:.40} is not from {low} to 1"
            f"{'' if low else ', or true or false'}; rescale it, or leave it empty if there is none"
        )
    return float(score)


def exported_in(table: list[Case]) -> Exported | None:
    for row in table if find_name(table[0].fields, SETTINGS_COLUMN) else ():
        if not is_blank(cell := row.get(SETTINGS_COLUMN)):
            if dig(settings := unpacked(cell), "experiment"):
                raise InputError(f"{row.place}: a live experiment; report on it with ab_live.py")
            try:
                exported: Exported = from_json(Exported, settings)
            except ValueError:
                raise InputError(f"{row.place}: {SETTINGS_COLUMN} was edited; empty it") from None
            return exported
    return None


def case_in(row: Case, taken: Iterable[str] = ()) -> Case:
    if is_blank(name := row.need("id", NEEDS)):
        raise InputError(f"{row.place}: the id is empty; fill it in or remove the row")
    fields = row.without([*COLUMNS, SETTINGS_COLUMN, *taken])
    fields = {name: value for name, value in fields.items() if not name.startswith(CHECK_COLUMN)}
    return Case(as_text(name).strip(), fields, row.source, row.row)


def reply_in(row: Case, scored: bool) -> Reply:
    status, output = row.get("status"), row.get("output") if scored else row.need("output", NEEDS)
    error = None if is_blank(row.get("error")) else as_text(row.get("error"))
    kind = status if status in ("not_called", "cut_off", "refusal", *PROMPT_FAULTS) else "ok"
    # Some tools give a failed call a score of 0.
    if kind == "ok" and (fold(as_text(status)) == "error" or (error and is_blank(output))):
        kind, error = "error", error or "its status is error"
    elif kind == "ok" and (output is None or status == "scored"):
        kind = "scored"
    figures: list[Any] = [figure_in(row, figure) for figure in FIGURES]
    return Reply("" if output is None else as_text(output), kind, error, *figures)


def result_row(row: Case, file_name: str, scored: bool, expected: str) -> Row:
    """In a table with no variant column, the file is the variant."""
    name = row.fields.get(find_name(row.fields, "variant") or "", file_name)
    if is_blank(name):
        raise InputError(f"{row.place}: the variant is empty; fill it in or remove the row")
    reply, scores = reply_in(row, scored), {"score": score_in(row)} if scored else {}
    for column in row.fields if scored else ():
        # An empty check does not apply to the case, unless something failed.
        if column.startswith(CHECK_COLUMN) and (reply.error or not is_blank(row.get(column))):
            scores.setdefault(column.removeprefix(CHECK_COLUMN), score_in(row, column))
    same = ("expected answer", None if scored else row.get(expected))
    traits = (("variant", as_text(name).strip()),)
    return Row(case_in(row), traits, reply, scores, same, figure_in(row, "order") or 0)


def is_preference(table: list[Case]) -> bool:
    columns = set(map(plain_name, table[0].fields))
    return "preference" in columns and not columns & {"variant", "score", "output"}


def preference_rows(row: Case) -> list[Row]:
    """A judge's preference, from -1 for A to 1 for B, is the share of the pair that B won."""
    case, liking = case_in(row, ["preference", "rating"]), score_in(row, "preference", -1)
    rating = score_in(row, "rating", -1) if find_name(row.fields, "rating") else None
    if rating not in (None, -1, 0, 1):
        raise InputError(f"{row.place}: the rating {rating:g} is not -1, 0 or 1; correct it")
    first = Row(case, (("variant", "A"),), Reply(kind="scored"), {"score": 0.5})
    share = None if liking is None else (liking + 1) / 2
    second = replace(first, traits=(("variant", "B"),), scores={"score": share}, rating=rating)
    return [first, second]


def result_rows(
    table: list[Case], file_name: str, scored: bool, expected: str, bad: Problems
) -> list[Row]:
    rows, paired = list[Row](), is_preference(table)
    for row in table:
        try:
            rows += (
                preference_rows(row) if paired else [result_row(row, file_name, scored, expected)]
            )
        except InputError as error:
            bad.add(error)
            if isinstance(error, MissingColumn):
                break
    return rows
