"""Write a run as CSV that `report` can read back, in which no text can run as a formula."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from abkit.analysis.summary import timed_apart
from abkit.console import visible
from abkit.holds.decision import Result
from abkit.inputs.cases import CHECK_COLUMN, COLUMNS, SETTINGS_COLUMN, SHEET_FORMULA
from abkit.inputs.experiment import ANY_VARIANTS_TIME, CarriedHold
from abkit.inputs.variants import Variant, slots_of
from abkit.jsondata import Json
from abkit.models.reply import price_ends
from abkit.running.log import Exported, exported_record
from abkit.scoring.find import calls_as_text
from abkit.scoring.scorers import Score
from abkit.scoring.table import ScoreTable, on_check
from abkit.text import as_text, find_name, plain_name

LONGEST_CELL = 32_000  # Excel spills a longer cell into the next row.


def exported_rows(result: Result) -> Iterator[Json]:
    """Yield a row for each reply. The first also has the settings that decided."""
    table = result.table
    columns, checks = case_columns(table), table.check_names(*table.columns)
    settings: Json | None = exported_record(settings_of(result, columns))
    for position, case in enumerate(table.cases[: table.length]):
        fields = {column: case.fields.get(name) for name, column in columns.items()}
        for row in reply_rows(table, position, checks):
            yield row | fields | {SETTINGS_COLUMN: settings}
            settings = None


def case_columns(table: ScoreTable) -> dict[str, str]:
    """Return each field of the cases, and its column. One that has a name of ours gets a prefix."""
    names = dict.fromkeys(name for case in table.cases[: table.length] for name in case.fields)
    taken = (*COLUMNS, SETTINGS_COLUMN)
    columns = {name: f"case_{name}" if plain_name(name) in taken else name for name in names}
    columns.pop(find_name(names, "id") or "", None)
    return columns


def reply_rows(table: ScoreTable, position: int, checks: list[str]) -> Iterator[Json]:
    for variant in table.experiment.variants:
        if position >= table.reached(variant.name):
            continue
        for repeat, score in enumerate(table.columns[variant.name][position]):
            reply = table.store.reply(table.experiment.keys[variant.name][position][repeat])
            row: Json = {
                "order": position + 1,
                "id": table.cases[position].id,
                "variant": variant.name,
                "repeat": repeat + 1,
                "score": score.value,
                "status": score.status,
                "output": reply.text or calls_as_text(reply),
                "error": score.error,
            }
            yield row | figures_of(score, variant) | checks_of(score, checks)


def figures_of(score: Score, variant: Variant) -> Json:
    dearest, cheapest = map(score.spent.cost, price_ends(variant.price))
    return {
        "latency": score.spent.latency,
        "input_tokens": score.spent.input_tokens,
        "output_tokens": score.spent.output_tokens,
        "cost": dearest if dearest == cheapest else None,
        "cached_tokens": score.spent.cached_tokens,
        "cache_write_tokens": score.spent.cache_write_tokens,
    }


def checks_of(score: Score, names: list[str]) -> Json:
    return {CHECK_COLUMN + name: next(iter(on_check(name)([score])), None) for name in names}


def settings_of(result: Result, columns: dict[str, str]) -> Exported:
    experiment, rules = result.experiment, result.rules

    def renamed(column: str | None) -> str | None:
        return columns.get(find_name(columns, column) or "") if column else None

    return Exported(
        rules=replace(rules, by=renamed(rules.by), unit=renamed(rules.unit)),
        cases=len(experiment.cases),
        variants=experiment.names,
        recorded=experiment.past.recorded,
        holds=lasting_holds(result),
        relative=result.table.relative,
        units=experiment.units,
        tried=experiment.past.all_tried,
        people=experiment.marking.name == "people",
    )


def lasting_holds(result: Result) -> dict[str, list[CarriedHold]]:
    """Return the doubts that cannot be worked out from the rows, whichever is then the baseline."""
    table = result.table
    kept = {}
    came = {hold.name: hold for holds in table.experiment.past.holds.values() for hold in holds}
    for decision in result.decisions:
        holds = [hold for hold in decision.holds if hold.doubts_scores]
        kept[decision.variant] = [came.get(h.name, CarriedHold(h.name, h.facts)) for h in holds]
    kept[result.experiment.baseline] = list(baselines_holds(table))
    was_retried = any(score.spent.wasted for score in table.all(*table.columns))
    if was_retried or any(timed_apart(table, *pair) for pair in result.experiment.pairs):
        why = "An export leaves out retries and dates, which a saving of time depends on"
        kept[ANY_VARIANTS_TIME] = [CarriedHold("saving", why)]
    return kept


def baselines_holds(table: ScoreTable) -> Iterator[CarriedHold]:
    baseline = table.experiment.baseline
    if find_name(slots_of(table.experiment.variant(baseline)), table.marking.expected):
        yield CarriedHold("leak", f"The prompt {baseline!r} is shown the answer")
    if table.store.ratings.better:
        yield CarriedHold("ratings", "An export leaves out people's ratings")


def as_csv(rows: Iterable[Json]) -> Iterator[str]:
    """Write rows as CSV. The first row names the columns."""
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
