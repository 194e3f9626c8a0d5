"""The results table, one row a reply: written for spreadsheets, read from any tool."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ab_cases import Case, is_blank, shuffled
from ab_console import visible
from ab_input import InputError, Json, as_text, digest, find_name, fold, parse_json, plain_name
from ab_prompts import Variant
from ab_run import Run
from ab_runlog import Planned, RunLog, new_header
from ab_scoring import GIVEN, Trial
from ab_tables import read_rows
from ab_tally import cost_of
from ab_wire import PROMPT_FAULTS

__all__: list[str] = []

FIGURES = ("latency", "input_tokens", "output_tokens", "cost")
COLUMNS = ("order", "id", "variant", "repeat", "score", "status", "output", "error", *FIGURES)
SETTINGS_COLUMN = "prompt_ab_settings"  # Filled on one row: what it takes to decide the same way.
FORMULA = r"'*(\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|\t)"
LONGEST_CELL = 32_000  # Excel spills a longer cell into the next row.
VERDICTS = {"true": 1, "pass": 1, "yes": 1, "false": 0, "fail": 0, "no": 0}
NEEDS = "a results table needs id, variant, and either score or output and expected"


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


def unguarded_rows(path: Path, wanted: Iterable[str], encoding: str | None) -> Iterator[Case]:
    """The rows of a table, without the apostrophes that kept text from running as formulas."""

    def unguard(value: Any) -> Any:
        return value[1:] if isinstance(value, str) and re.match("'" + FORMULA, value) else value

    for place, row in read_rows(path, list(wanted), encoding):
        yield Case("", {name: unguard(value) for name, value in row.items()}, place)


def table_settings(row: Case) -> Json:
    if is_blank(text := row.get(SETTINGS_COLUMN)):
        return {}
    try:
        return dict(parse_json(text))
    except (ValueError, TypeError):
        raise InputError(f"{row.place}: {SETTINGS_COLUMN} was edited; empty that cell") from None


def result_rows(
    run: Run, trials: list[Trial], variants: list[Variant], rules: Json
) -> Iterator[Json]:
    prices = {variant.name: variant.price for variant in variants}
    names = dict.fromkeys(name for trial in trials for name in trial.case.fields)
    taken = (*COLUMNS, SETTINGS_COLUMN)
    columns = {name: "case_" * (plain_name(name) in taken) + name for name in names}
    columns.pop(find_name(names, "id") or "", None)
    settings: Json | None = {
        "rules": rules | {"by": rules["by"] and columns.get(find_name(names, rules["by"]) or "")},
        "cases": len(run.plan),
        "variants": list(prices),
        "recorded": run.header.get("recorded"),
    }
    for order, trial in enumerate(trials, 1):
        for name, outcomes in trial.outcomes.items():
            for repeat, outcome in enumerate(outcomes, 1):
                reply = run.log.reply(outcome.key)
                reply.cost = cost_of(reply, prices[name])
                status = outcome.problem or outcome.reply.kind
                values = [order, trial.case.id, name, repeat, outcome.score, status, reply.text]
                values += [outcome.error, *(getattr(reply, figure) for figure in FIGURES)]
                fields = {column: trial.case.fields.get(n) for n, column in columns.items()}
                yield dict(zip(COLUMNS, values, strict=True)) | fields | {SETTINGS_COLUMN: settings}
                settings = None


def figure_in(row: Case, column: str) -> float | None:
    text = as_text(row.get(column)).strip().replace(",", ".")  # A decimal comma is a point.
    return float(text) if re.fullmatch(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d\d?)?", text) else None


def score_in(row: Case) -> float | None:
    if is_blank(value := row.need("score", NEEDS)):
        return None
    score = VERDICTS.get(fold(as_text(value)), figure_in(row, "score"))
    if score is None or score > 1:
        raise InputError(
            f"{row.place}: the score {value!r} is not from 0 to 1, or true or false; rescale it, "
            "or leave it empty for a call that failed"
        )
    return float(score)


def reply_in(row: Case, scored: bool) -> Json:
    """A row as a record of the log. A row without a result is an error, never a wrong answer."""
    status, output = row.get("status"), row.get("output") if scored else row.need("output", NEEDS)
    record: Json = {"type": "reply", "text": "" if output is None else as_text(output)}
    record |= {figure: figure_in(row, figure) for figure in FIGURES}
    record["score"] = score_in(row) if scored else None
    error = None if is_blank(row.get("error")) else row.get("error")
    if status == "not_called":
        return record | {"kind": status}
    # Some tools give a failed call a score of 0.
    if (record["score"] if scored else output) is None or (error and is_blank(output)):
        return record | {"kind": "error", "error": as_text(error or "the table has no result")}
    known = status in ("cut_off", "refusal", *PROMPT_FAULTS)
    return record | {"kind": status if known else "scored" if output is None else "ok"}


def read_results(path: Path, options: Json) -> Run:
    """Another tool's table as a run, so that it is weighed exactly as our own logs are."""
    log = RunLog(None)
    plan: dict[str, Planned] = {}
    places: dict[str, float] = {}
    names: dict[str, None] = {}
    settings: Json = {}
    scored = None
    column = options.get("expected", "expected")
    for row in unguarded_rows(path, [*COLUMNS, column], options.get("encoding")):
        if scored is None:
            rescore = any(flag in options for flag in ("score", "extract", "json_key"))
            scored = not rescore and find_name(row.fields, "score") is not None
        if any(is_blank(row.need(key, NEEDS)) for key in ("id", "variant")):
            raise InputError(f"{row.place}: id or variant is empty; fill it in or remove the row")
        case_id, name = (as_text(row.get(key)).strip() for key in ("id", "variant"))
        settings = table_settings(row) or settings
        fields = {k: v for k, v in row.fields.items() if plain_name(k) not in COLUMNS}
        fields.pop(SETTINGS_COLUMN, None)
        item = plan.setdefault(case_id, Planned(Case(case_id, fields, row.place), {}))
        if not scored and row.need(column, NEEDS) != item.case.get(column):
            raise InputError(
                f"{row.place}: case {case_id} has another expected answer at {item.case.place}; "
                "give each case its own id"
            )
        names[name], places[case_id] = None, figure_in(row, "order") or 0
        keys = item.keys.setdefault(name, [])
        keys.append(digest([case_id, name, len(keys)]))
        log.append({"key": keys[-1], **reply_in(row, scored)})
    if "experiment" in settings:
        raise InputError(f"{path} holds a live experiment; report on it with ab_live.py")
    if len(names) < 2:
        raise InputError(f"{path} has rows for fewer than two variants; {NEEDS}")

    seed = options.get("seed", 0)
    ordered = [plan[case.id] for case in shuffled((item.case for item in plan.values()), seed)]
    if settings:  # Our own export: keep its order, and the cases that an early stop spared.
        ordered.sort(key=lambda item: places[item.case.id])
        if settings.get("rules", {}).get("stop_early"):
            spared = range(len(ordered), settings.get("cases", 0))
            ordered += [Planned(Case(f"not run {n}", ordered[0].case.fields), {}) for n in spared]
    variants = list(
        dict.fromkeys([*(n for n in settings.get("variants", []) if n in names), *names])
    )
    repeats = max(len(keys) for item in ordered for keys in item.keys.values())
    for item in ordered:
        item.keys = {name: item.keys.get(name, ["absent"]) for name in variants}
    log.header = new_header(
        "run",
        date=None,
        variants=[{"name": name, "template": ""} for name in variants],
        scoring={"blend": [(1, GIVEN if scored else "exact")], "expected": column, "extract": None},
        rules=settings.get("rules", {}),
        recorded=settings.get("recorded"),
        seed=seed,
        repeats=repeats,
        warnings=[],
    )
    return Run(log, ordered)
