"""Find which tool wrote each file of results, and read those that are plain tables."""

import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from abkit.errors import InputError, Problems
from abkit.importers.rows import Row, build, score_names
from abkit.importers.tools import inspect_rows, lm_eval_rows, promptfoo_rows, unzipped
from abkit.inputs.cases import (
    CHECK_COLUMN,
    COLUMNS,
    FIGURES,
    NEEDS,
    SETTINGS_COLUMN,
    Case,
    check_each,
    figure_in,
    score_in,
    unguarded_rows,
)
from abkit.inputs.experiment import Experiment
from abkit.inputs.options import GIVEN, PREFERENCE, Marking
from abkit.inputs.tables import BINARY_TABLES, json_values, read_text
from abkit.jsondata import Json, as_object, dig, unpacked
from abkit.models.reply import PROMPT_FAULTS, Kind, Reply
from abkit.models.response import kind_of_ending
from abkit.running.log import Exported, exported_from
from abkit.running.logfile import log_kind
from abkit.running.store import InMemory
from abkit.text import as_text, find_name, fold, is_blank, listing, plain_name

READABLE = (".json", ".jsonl", ".eval", ".csv", ".tsv")
Files = list[tuple[Path, list[Row] | None]]  # Each with its rows, unless it is a plain table.

OWN_STATUSES = (Kind.NOT_CALLED, Kind.CUT_OFF, Kind.REFUSAL, *PROMPT_FAULTS)


@dataclass(frozen=True)
class Wanted:
    """How the user wants the results read."""

    expected: str
    encoding: str | None
    seed: int
    score: object  # A scorer, or the name of one of the files' own scores.
    rescore: bool  # Some other flag asks for the replies to be scored afresh.


@dataclass(frozen=True)
class Imported:
    """`own_score` says that --score named one of the files' own, which now decides."""

    experiment: Experiment
    store: InMemory
    own_score: bool


def peer_rows(path: Path, encoding: str | None) -> list[Row] | None:
    """Read another tool's file, or return None if no tool that we know wrote it."""
    if path.suffix.lower() in BINARY_TABLES:  # The reader of tables says how to convert these.
        return None
    if zipfile.is_zipfile(path):
        return inspect_rows(path, unzipped(path))
    if path.suffix.lower() in (".yaml", ".yml", ".html", ".xml"):
        fix = "from promptfoo, export JSON with -o results.json"
        raise InputError(f"{path}: {path.suffix} results are not read; {fix}")
    text = read_text(path, encoding)
    if not re.match(r"\s*[\[{]", text):
        return None
    problems = Problems()
    rows = rows_in_json(path, (value for _, value in json_values(path, text, problems)))
    if rows is not None:
        problems.raise_any()
    return rows


def rows_in_json(path: Path, values: Iterator[object]) -> list[Row] | None:
    first = next(values, None)
    if isinstance(dig(first, "eval"), dict):
        return inspect_rows(path, first)
    if dig(first, "results") and dig(first, "configs"):
        raise InputError(f"{path} has totals only; give the samples_*.jsonl of --log_samples")
    inner = (dig(first, "results", "results"), dig(first, "results"), first)
    records = next((found for found in inner if isinstance(found, list) and found), [first])
    keys = {key for key, value in as_object(records[0]).items() if value is not None}
    if "promptIdx" in keys:
        return list(promptfoo_rows(path, [*records, *values]))
    if keys >= {"doc_id", "filtered_resps"}:
        return list(lm_eval_rows(path, [*records, *values]))
    return None


def in_folder(folder: Path, encoding: str | None) -> Files:
    """List another tool's runs in a folder, the oldest first, or else every table in it."""
    paths = [p for p in sorted(folder.rglob("*")) if p.suffix.lower() in READABLE and p.is_file()]
    if any(log_kind(path) == "run" for path in paths):
        raise InputError(f"{folder} holds run logs; name them, as in {folder / '*.jsonl'}")
    found = [(p, peer_rows(p, encoding)) for p in paths if not p.match("results_*.json")]
    if not found:
        raise InputError(f"{folder} holds no results for each case; for lm_eval add --log_samples")
    runs = [(min(row.time for row in rows), path, rows) for path, rows in found if rows]
    return [(path, rows) for _, path, rows in sorted(runs, key=lambda run: run[:2])] or found


class Gathered:
    """The rows of several files, and the scorer that each file calls for."""

    def __init__(self, wanted: Wanted) -> None:
        self.wanted = wanted
        self.rows: list[Row] = []
        self.scorers: set[str] = set()
        self.exported = Exported()
        self.problems = Problems()

    def add_rows(self, rows: list[Row]) -> None:
        self.rows += rows
        self.scorers.add("exact" if self.wanted.rescore else GIVEN)

    def add_table(self, path: Path, name: str) -> None:
        expected, encoding = self.wanted.expected, self.wanted.encoding
        table = list(
            unguarded_rows(path, [*COLUMNS, "preference", expected], encoding, self.problems)
        )
        if not table:
            self.problems.add(f"{path} has no rows; {NEEDS}")
            return
        self.exported = exported_in(table) or self.exported
        columns = set(map(plain_name, table[0].fields))
        has_pairs = "preference" in columns and not columns & {"variant", "score", "output"}
        scorer = GIVEN if "score" in columns and not self.wanted.rescore else "exact"
        if has_pairs or (self.exported.relative and not self.wanted.rescore):
            scorer = "people" if self.exported.people else PREFERENCE
        self.scorers.add(scorer)

        def read(row: Case) -> None:
            if has_pairs:
                self.rows += preference_rows(row)
            else:
                self.rows += score_rows(name, scorer in (GIVEN, PREFERENCE), expected, row)

        check_each(table, read, self.problems)


def files_among(paths: Sequence[Path], encoding: str | None) -> Files:
    files: Files = []
    for path in dict.fromkeys(paths):
        files += in_folder(path, encoding) if path.is_dir() else [(path, peer_rows(path, encoding))]
    return files


def read_results(paths: Sequence[Path], wanted: Wanted) -> Imported:
    """Read other tools' results or tables of scores. Anything else raises InputError."""
    files = files_among(paths, wanted.encoding)
    own = [name for _, rows in files for name in score_names(rows or [])]
    chosen = str(wanted.score) if wanted.score in own else None
    names_a_scorer = wanted.score is not None and not chosen
    gathered = Gathered(replace(wanted, rescore=wanted.rescore or names_a_scorer))
    stems = [path.stem for path, _ in files]
    for path, rows in files:
        if rows is None:
            gathered.add_table(path, path.stem if stems.count(path.stem) == 1 else str(path))
        else:
            gathered.add_rows(rows)
    gathered.problems.raise_any()
    where = listing(map(str, paths), 3) if len(paths) > 1 else str(paths[0])
    if len(gathered.scorers) > 1:
        raise InputError(f"{where}: some have scores and some not; score all afresh with --score")
    marking = Marking([(1.0, gathered.scorers.pop())], wanted.expected)
    experiment, store = build(gathered.rows, where, marking, wanted.seed, gathered.exported, chosen)
    return Imported(experiment, store, own_score=chosen is not None)


def exported_in(table: list[Case]) -> Exported | None:
    """Return the settings that our own export carries, or None for any other table."""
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
    """Read one row of a table of scores. With no variant column, the file is the variant."""
    name = row.fields.get(find_name(row.fields, "variant") or "", file_name)
    if is_blank(name):
        raise InputError(f"{row.place}: the variant is empty; fill it in or remove the row")
    reply = reply_in(row, scored)
    scores = scores_of(row, reply) if scored else {}
    same = ("expected answer", None if scored else row.get(expected))
    traits = (("variant", as_text(name).strip()),)
    return [Row(case_in(row), traits, reply, scores, same, figure_in(row, "order") or 0)]


def scores_of(row: Case, reply: Reply) -> dict[str, float | None]:
    """Read a row's scores. An empty check does not apply to the case, unless something failed."""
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
