"""Results as a table: from a spreadsheet or another tool to rows, and our own export of them."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from abkit.analysis.doubt import TIMING, Doubt
from abkit.analysis.recount import timed_apart
from abkit.console import visible
from abkit.errors import InputError, Problems
from abkit.importers.builder import Exported, Row
from abkit.inputs.cases import Case
from abkit.inputs.tables import read_rows
from abkit.inputs.variants import slots_of
from abkit.jsondata import Json, amount, as_json, dig, from_json, picked, unpacked
from abkit.models.cost import cost_of, price_ends
from abkit.models.model import PROMPT_FAULTS, Reply
from abkit.models.response import kind_of_ending
from abkit.reports.report import Result
from abkit.scoring.table import Scorecard, check
from abkit.scoring.thinking import calls_as_text
from abkit.text import as_text, find_name, fold, is_blank, plain_name

FIGURES = ("latency", "input_tokens", "output_tokens", "cost", "cached_tokens")
COLUMNS = ("order", "id", "variant", "repeat", "score", "status", "output", "error", *FIGURES)
CHECK_COLUMN = "check:"  # And the check's name.
SETTINGS_COLUMN = "prompt_ab_settings"  # Filled on one row: what it takes to decide the same way.
FORMULA = r"'*(\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|\t)"
GUARDED = re.compile(f"'{FORMULA}")
Table = Iterator[Case]
VERDICTS = {"true": 1, "pass": 1, "yes": 1, "false": 0, "fail": 0, "no": 0}
NEEDS = "a results table needs id, variant, and either score or output and expected"
NEEDS += " (from promptfoo, export JSON with -o results.json)"
LONGEST_CELL = 32_000  # Excel spills a longer cell into the next row.


def unguarded_rows(path: Path, wanted: list[str], encoding: str | None, bad: Problems) -> Table:
    """The rows of a table, without the apostrophes that kept text from running as formulas."""

    def plain(cell: Any) -> Any:
        return cell[1:] if isinstance(cell, str) and GUARDED.match(cell) else cell

    for place, number, row in read_rows(path, wanted, encoding, bad, NEEDS):
        yield Case("", {plain(name): plain(cell) for name, cell in row.items()}, place, number)


def number_in(value: Any) -> float | None:
    text = as_text(value).strip().replace(",", ".").replace("\u2212", "-")  # As sheets write them.
    return float(text) if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d\d?)?", text) else None


def figure_in(row: Case, column: str) -> float | None:
    text = as_text(row.get(column)).strip()
    is_grouped = column.endswith("tokens") and re.fullmatch(r"\d{1,3}([,. ]\d{3})+", text)
    return cast(float | None, amount(number_in(re.sub(r"\D", "", text) if is_grouped else text)))


def score_in(row: Case, column: str = "score", low: int = 0) -> float | None:
    if is_blank(value := row.need(column, NEEDS)):
        return None
    score = VERDICTS.get(fold(as_text(value)), number_in(value)) if not low else number_in(value)
    if score is None or not low <= score <= 1:
        problem = f"the {column} {value!r:.40} is not from {low} to 1"
        problem += "" if low else ", or true or false"
        raise InputError(f"{row.place}: {problem}; rescale it, or leave it empty if there is none")
    return float(score)


def exported_in(table: list[Case]) -> Exported | None:
    for row in table if find_name(table[0].fields, SETTINGS_COLUMN) else ():
        if not is_blank(cell := row.get(SETTINGS_COLUMN)):
            if dig(settings := unpacked(cell), "experiment"):
                raise InputError(f"{row.place}: a live experiment; report on it with ab_live.py")
            try:
                return cast(Exported, from_json(Exported, settings))
            except ValueError:
                raise InputError(f"{row.place}: {SETTINGS_COLUMN} was edited; empty it") from None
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
    elif kind == "ok":
        kind = kind_of_ending(as_text(row.get("finish_reason") or ""))
    figures: Json = {figure: figure_in(row, figure) for figure in FIGURES}
    return Reply("" if output is None else as_text(output), kind, error, **figures)


def score_rows(file_name: str, scored: bool, expected: str, row: Case) -> list[Row]:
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
    return [Row(case_in(row), traits, reply, scores, same, figure_in(row, "order") or 0)]


def preference_rows(row: Case) -> list[Row]:
    """A judge's preference, from -1 for A to 1 for B, is the share of the pair that B won."""
    case, liking = case_in(row, ["preference", "rating"]), score_in(row, "preference", -1)
    rating = score_in(row, "rating", -1) if find_name(row.fields, "rating") else None
    if rating not in (None, -1, 0, 1):
        raise InputError(f"{row.place}: the rating {rating:g} is not -1, 0 or 1; correct it")
    first = Row(case, (("variant", "A"),), Reply(kind="scored"), {"score": 0.5})
    share = None if liking is None else (liking + 1) / 2
    return [first, Row(case, (("variant", "B"),), first.reply, {"score": share}, rating=rating)]


def as_csv(result: Result) -> Iterator[str]:
    if not isinstance(card := result._rows, Scorecard):
        return csv_lines(card())
    holds = {d.contrast.variant: d.holds for d in result._found.comparisons}
    return csv_lines(exported_rows(card, holds))


def csv_lines(rows: Iterable[Json]) -> Iterator[str]:
    """CSV in which no text can run as a formula. The first row names the columns."""

    def line(values: Iterable[Any]) -> str:
        csv.writer(buffer := io.StringIO()).writerow(map(cell, values))
        return buffer.getvalue()

    def cell(value: Any) -> Any:
        if value is None or type(value) in (int, float):
            return value
        text = visible(as_text(value))[:LONGEST_CELL]
        return "'" + text if re.match(FORMULA, text) else text

    for number, row in enumerate(rows):
        if not number:
            yield "\ufeff" + line(row)  # Without the mark, Excel misreads UTF-8.
        yield line(row.values())


def lasting(card: Scorecard, holds: Mapping[str, Sequence[Doubt]]) -> dict[str, list[str]]:
    """The doubts that cannot be worked out from the rows, whichever is then the baseline."""
    baseline = card.spec.baseline
    kept = {name: [h for h in held if h.lasting] for name, held in holds.items()}
    kept[baseline] = []
    if find_name(slots_of(card.spec.variant(baseline)), card.marking.expected):
        kept[baseline] += [Doubt("leak", f"{baseline} is shown the answer: take it out")]
    if card.store.ratings:
        reason = "an export leaves out the ratings: report on its source"
        kept[baseline] += [Doubt("ratings", reason)]
    retried = any(outcome.wasted for name in card.outcomes for outcome in card.all(name))
    if retried or any(timed_apart(card, *pair) for pair in card.spec.pairs):
        reason = "an export leaves out retries and dates: report on its source"
        kept[TIMING] = [Doubt("saving", reason)]
    return {name: [doubt.as_json() for doubt in doubts] for name, doubts in kept.items()}


def exported_rows(card: Scorecard, holds: Mapping[str, Sequence[Doubt]]) -> Iterator[Json]:
    spec, checks = card.spec, card.check_names(*card.outcomes)
    names = dict.fromkeys(name for case in card.cases[: card.length] for name in case.fields)
    taken = (*COLUMNS, SETTINGS_COLUMN)
    columns = {name: f"case_{name}" if plain_name(name) in taken else name for name in names}
    columns.pop(find_name(names, "id") or "", None)
    named = picked(spec.rules, "by unit").items()
    renamed: Json = {rule: columns.get(find_name(names, n) or "") for rule, n in named if n}
    exported = Exported(
        rules=replace(spec.rules, **renamed),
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
                text = (reply := card.store.reply(key)).text or calls_as_text(reply)
                values = [n + 1, case.id, variant.name, repeat, o.score, o.status, text, o.error]
                dearest, cheapest = (cost_of(o, price) for price in price_ends(variant.price))
                cost = dearest if dearest == cheapest else None
                values += [o.latency, o.input_tokens, o.output_tokens, cost, o.cached_tokens]
                marks = {CHECK_COLUMN + name: next(iter(check(name)([o])), None) for name in checks}
                row = dict(zip(COLUMNS, values, strict=True))
                yield row | marks | fields | {SETTINGS_COLUMN: settings}
                settings = None
