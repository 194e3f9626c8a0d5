"""Results as CSV, one row a reply, which a spreadsheet can open and `report` can read back."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from abkit.analysis.doubt import Doubt
from abkit.analysis.scorecard import Scorecard, check
from abkit.analysis.summary import cost
from abkit.analysis.switching import TIMING, timed_apart
from abkit.base.console import visible
from abkit.base.records import Json, as_json
from abkit.base.text import as_text, find_name, plain_name
from abkit.extras.imports.builder import Exported
from abkit.extras.imports.sheets import CHECK_COLUMN, COLUMNS, FORMULA, SETTINGS_COLUMN
from abkit.inputs.variants import slots_of
from abkit.reports.result import Result
from abkit.running.log import RunLog
from abkit.scoring.reading import calls_as_text

LONGEST_CELL = 32_000  # Excel spills a longer cell into the next row.


def as_csv(result: Result) -> Iterator[str]:
    if not isinstance(card := result._rows, Scorecard):
        return csv_lines(card())
    holds = {d.contrast.variant: d.holds for d in result._found.comparisons}
    return csv_lines(result_rows(card, card.store, holds))


def csv_lines(rows: Iterable[Json]) -> Iterator[str]:
    """CSV in which no text can run as a formula. The first row names the columns."""

    def line(values: Iterable[Any]) -> str:
        buffer = io.StringIO()
        csv.writer(buffer).writerow(map(cell, values))
        return buffer.getvalue()

    def cell(value: Any) -> Any:
        if value is None or type(value) in (int, float):
            return value
        text = visible(as_text(value))[:LONGEST_CELL]
        return "'" + text if re.match(FORMULA, text) else text

    columns: list[str] = []
    for row in rows:
        if not columns:
            columns = list(row)
            yield "\ufeff" + line(columns)  # Without the mark, Excel misreads UTF-8.
        yield line(map(row.get, columns))


def lasting(card: Scorecard, holds: Mapping[str, Sequence[Doubt]]) -> dict[str, list[str]]:
    """The doubts that cannot be worked out from the rows, whichever is then the baseline."""
    reasons = {name: [h.as_json() for h in held if h.lasting] for name, held in holds.items()}
    baseline = card.spec.baseline
    reasons[baseline] = []
    if find_name(slots_of(card.spec.variant(baseline)), card.spec.scoring.expected):
        leak = Doubt("leak", f"{baseline} is shown the answer: take it out")
        reasons[baseline].append(leak.as_json())
    if card.store.ratings:
        unrated = Doubt("ratings", "an export leaves out the ratings: report on its source")
        reasons[baseline].append(unrated.as_json())
    retried = any(outcome.wasted for name in card.outcomes for outcome in card.all(name))
    if retried or any(timed_apart(card, *pair) for pair in card.spec.pairs):
        untimed = Doubt("saving", "an export leaves out retries and dates: report on its source")
        reasons[TIMING] = [untimed.as_json()]
    return reasons


def result_rows(
    card: Scorecard, store: RunLog, holds: Mapping[str, Sequence[Doubt]]
) -> Iterator[Json]:
    spec, checks = card.spec, card.check_names(*card.outcomes)
    names = dict.fromkeys(name for case in card.cases[: card.length] for name in case.fields)
    taken = (*COLUMNS, SETTINGS_COLUMN)
    columns = {name: f"case_{name}" if plain_name(name) in taken else name for name in names}
    columns.pop(find_name(names, "id") or "", None)
    by, unit = (
        n and columns.get(find_name(names, n) or "") for n in (spec.rules.by, spec.rules.unit)
    )
    rules = replace(spec.rules, by=by, unit=unit)
    exported = Exported(
        rules=rules,
        cases=len(spec.cases),
        variants=spec.names,
        recorded=spec.recorded,
        holds=lasting(card, holds),
        relative=card.relative,
        units=spec.units,
        tried=card.run.tried,
        people=spec.scoring.name == "people",
    )
    settings = as_json(exported)
    for n, case in enumerate(card.cases[: card.length]):
        fields = {column: case.fields.get(name) for name, column in columns.items()}
        for variant in (v for v in spec.variants if n < len(card.outcomes[v.name])):
            made = zip(spec.keys[variant.name][n], card.outcomes[variant.name][n], strict=True)
            for repeat, (key, o) in enumerate(made, 1):
                text = (reply := store.reply(key)).text or calls_as_text(reply)
                values = [n + 1, case.id, variant.name, repeat, o.score, o.status, text, o.error]
                values += [o.latency, o.input_tokens, o.output_tokens, cost(o, variant.price)]
                marks = {CHECK_COLUMN + name: next(iter(check(name)([o])), None) for name in checks}
                row = dict(zip(COLUMNS, values, strict=True))
                yield row | marks | fields | {SETTINGS_COLUMN: settings}
                settings = None
