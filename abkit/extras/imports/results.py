"""Files and folders of results that are not our logs, recognised by their content."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from abkit.base.errors import InputError, Problems
from abkit.base.records import Json
from abkit.base.text import find_name, listing, plain_name
from abkit.extras.imports import sheets
from abkit.extras.imports.builder import Exported, Row, build, score_names
from abkit.extras.imports.peers import peer_rows
from abkit.inputs.cases import Case
from abkit.running.logfile import log_kind
from abkit.running.run import Run
from abkit.running.spec import GIVEN, PREFERENCE, Marking

READABLE = (".json", ".jsonl", ".eval", ".csv", ".tsv")


def in_folder(folder: Path, encoding: str | None) -> list[tuple[Path, list[Row] | None]]:
    """Another tool's runs, the oldest first, without its other files. Else every table."""
    paths = [p for p in sorted(folder.rglob("*")) if p.suffix.lower() in READABLE and p.is_file()]
    if any(log_kind(path) == "run" for path in paths):
        raise InputError(f"{folder} holds run logs; name them, as in {folder / '*.jsonl'}")
    found = [(p, peer_rows(p, encoding)) for p in paths if not p.match("results_*.json")]
    if not found:
        raise InputError(f"{folder} holds no results for each case; for lm_eval add --log_samples")
    runs = [(min(row.time for row in rows), path, rows) for path, rows in found if rows]
    return [(path, rows) for _, path, rows in sorted(runs, key=lambda run: run[:2])] or found


def read_results(paths: Sequence[Path], options: Json) -> Run:
    """A `score` that names one of the files' own is taken out of the options, and decides."""
    expected, encoding = options.get("expected", "expected"), options.get("encoding")
    files = []
    for path in dict.fromkeys(paths):
        files += in_folder(path, encoding) if path.is_dir() else [(path, peer_rows(path, encoding))]
    own = [name for _, found in files for name in score_names(found or [])]
    chosen = options.pop("score") if options.get("score") in own else None
    rescore = any(name in options for name in ("score", "extract", "json_key"))
    stems = [path.stem for path, _ in files]
    rows, bad, scorers, exported = list[Row](), Problems(), set[str](), Exported()

    def add(read: Callable[[Case], list[Row]], row: Case) -> None:
        rows.extend(read(row))

    for path, found in files:
        scorer = "exact" if rescore else GIVEN
        if found is None:
            wanted = [*sheets.COLUMNS, "preference", expected]
            if not (table := list(sheets.unguarded_rows(path, wanted, encoding, bad))):
                bad.add(f"{path} has no rows; {sheets.NEEDS}")
                continue
            exported = sheets.exported_in(table) or exported
            if not find_name(table[0].fields, "score"):
                scorer = "exact"
            columns = set(map(plain_name, table[0].fields))
            paired = "preference" in columns and not columns & {"variant", "score", "output"}
            if paired or (exported.relative and not rescore):
                scorer = "people" if exported.people else PREFERENCE
            name = path.stem if stems.count(path.stem) == 1 else str(path)
            scored = partial(sheets.score_rows, name, scorer in (GIVEN, PREFERENCE), expected)
            bad.each(partial(add, sheets.preference_rows if paired else scored), table)
        rows += found or []
        scorers.add(scorer)
    bad.raise_any()
    where = listing(map(str, paths), 3) if len(paths) > 1 else str(paths[0])
    if len(scorers) > 1:
        raise InputError(f"{where}: some have scores and some not; score all afresh with --score")
    marking = Marking([(1.0, scorers.pop())], expected)
    return build(rows, where, marking, options.get("seed", 0), exported, chosen)
