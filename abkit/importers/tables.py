"""A table of results, from a spreadsheet, another tool or our own export, to rows."""

from collections.abc import Iterable

from abkit.errors import InputError
from abkit.importers.rows import Row
from abkit.inputs.cases import Case
from abkit.inputs.result_tables import (
    CHECK_COLUMN,
    COLUMNS,
    FIGURES,
    NEEDS,
    SETTINGS_COLUMN,
    figure_in,
    score_in,
)
from abkit.jsondata import Json, dig, unpacked
from abkit.models.reply import PROMPT_FAULTS, Kind, Reply
from abkit.models.response import kind_of_ending
from abkit.running.exported import Exported, exported_from
from abkit.text import as_text, find_name, fold, is_blank

OWN_STATUSES = (Kind.NOT_CALLED, Kind.CUT_OFF, Kind.REFUSAL, *PROMPT_FAULTS)


def exported_in(table: list[Case]) -> Exported | None:
    """None unless it is our own export."""
    if not find_name(table[0].fields, SETTINGS_COLUMN):
        return None
    row = next((row for row in table if not is_blank(row.get(SETTINGS_COLUMN))), None)
    if row is None:
        return None
    settings = unpacked(row.get(SETTINGS_COLUMN))
    if dig(settings, "experiment"):
        raise InputError(f"{row.place}: a live experiment; report on it with ab_live.py")
    try:
        return exported_from(settings)
    except ValueError:
        raise InputError(f"{row.place}: {SETTINGS_COLUMN} was edited; empty it") from None


def case_in(row: Case, taken: Iterable[str] = ()) -> Case:
    if is_blank(name := row.need("id", NEEDS)):
        raise InputError(f"{row.place}: the id is empty; fill it in or remove the row")
    fields = row.without([*COLUMNS, SETTINGS_COLUMN, *taken])
    fields = {name: value for name, value in fields.items() if not name.startswith(CHECK_COLUMN)}
    return Case(as_text(name).strip(), fields, row.source, row.row)


def reply_in(row: Case, scored: bool) -> Reply:
    output = row.get("output") if scored else row.need("output", NEEDS)
    error = None if is_blank(row.get("error")) else as_text(row.get("error"))
    kind = kind_in(row, output, error)
    if kind == Kind.ERROR:
        error = error or "its status is error"
    figures: Json = {figure: figure_in(row, figure) for figure in FIGURES}
    return Reply("" if output is None else as_text(output), kind, error, **figures)


def kind_in(row: Case, output: object, error: str | None) -> Kind:
    status = as_text(row.get("status"))
    if status in OWN_STATUSES:
        return Kind(status)
    if fold(status) == "error" or (error and is_blank(output)):
        return Kind.ERROR  # Some tools give a failed call a score of 0.
    if output is None or status == Kind.SCORED:
        return Kind.SCORED
    return kind_of_ending(as_text(row.get("finish_reason") or ""))


def score_rows(file_name: str, scored: bool, expected: str, row: Case) -> list[Row]:
    """In a table with no variant column, the file is the variant."""
    name = row.fields.get(find_name(row.fields, "variant") or "", file_name)
    if is_blank(name):
        raise InputError(f"{row.place}: the variant is empty; fill it in or remove the row")
    reply = reply_in(row, scored)
    scores = scores_of(row, reply) if scored else {}
    same = ("expected answer", None if scored else row.get(expected))
    traits = (("variant", as_text(name).strip()),)
    return [Row(case_in(row), traits, reply, scores, same, figure_in(row, "order") or 0)]


def scores_of(row: Case, reply: Reply) -> dict[str, float | None]:
    """An empty check does not apply to the case, unless something failed."""
    scores = {"score": score_in(row)}
    for column in row.fields:
        if column.startswith(CHECK_COLUMN) and (reply.error or not is_blank(row.get(column))):
            scores.setdefault(column.removeprefix(CHECK_COLUMN), score_in(row, column))
    return scores


def preference_rows(row: Case) -> list[Row]:
    """A judge's preference, from -1 for A to 1 for B, is the share of the pair that B won."""
    case, liking = case_in(row, ["preference", "rating"]), score_in(row, "preference", -1)
    rating = score_in(row, "rating", -1) if find_name(row.fields, "rating") else None
    if rating not in (None, -1, 0, 1):
        raise InputError(f"{row.place}: the rating {rating:g} is not -1, 0 or 1; correct it")
    first = Row(case, (("variant", "A"),), Reply(kind=Kind.SCORED), {"score": 0.5})
    share = None if liking is None else (liking + 1) / 2
    return [first, Row(case, (("variant", "B"),), first.reply, {"score": share}, rating=rating)]
