"""The samples of lm-evaluation-harness to rows."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from abkit.importers.peers import as_traits, reply_with, scores_in
from abkit.importers.rows import Row
from abkit.inputs.cases import Case
from abkit.inputs.tables import read_text
from abkit.jsondata import LENIENT, Json, as_object, children, dig, parse_json
from abkit.text import as_text

KNOWN_ACCURACY = re.compile(
    r"(?:^|_)(?:acc|accuracy|exact_match|em|f1|math_verify)(?:$|_)|^pass[@_]"
)
SAMPLES = re.compile(r"(?:samples_)?(.*?)(?:_(\d{4}-\d\d-\d\dT.*))?")  # The task, and the time.


def lm_eval_metrics(line: Json) -> list[str]:
    """Older files do not list their metrics, which are all the numbers but the document's own."""
    if "metrics" in line:
        return list(map(str, children(line["metrics"])))
    numbers = (key for key, value in line.items() if isinstance(value, int | float))
    return [key for key in numbers if key not in ("doc_id", "target")]


def higher_is_better(folder: Path, task: str) -> Json:
    """Read from the results files beside the samples whether more of each metric is better."""
    directions: Json = {}
    for path in sorted(folder.glob("results_*.json")):
        with suppress(ValueError):  # Without it, only a known accuracy counts.
            directions |= as_object(
                dig(parse_json(read_text(path), LENIENT), "higher_is_better", task)
            )
    return directions


def lm_eval_rows(path: Path, records: list[object]) -> Iterator[Row]:
    """A case has a line for each filter. Those are further scorings, not repeats."""
    named = SAMPLES.fullmatch(path.stem.replace("\n", " "))
    task, time = named.groups("") if named else ("", "")
    traits = as_traits({"task": task, "model": path.parent.name, "time": time, "path": path})
    directions = higher_is_better(path.parent, task)
    rows: dict[str, Row] = {}
    for number, line in enumerate(records, 1):
        name, how = as_text(dig(line, "doc_id")), dig(line, "filter")
        suffix = "" if how in (None, "none") else f" ({how})"
        named_here = lm_eval_metrics(as_object(line))
        metrics = [name for name in named_here if directions.get(name, KNOWN_ACCURACY.search(name))]
        scores = scores_in({metric + suffix: dig(line, metric) for metric in metrics})
        if name in rows:
            rows[name] = replace(rows[name], scores={**rows[name].scores, **scores})
            continue
        fields = as_object(dig(line, "doc")) | {"expected": dig(line, "target")}
        raw = dig(line, "resps", 0, 0)  # A new scorer must not read another's extract.
        is_text = isinstance(raw, str) and isinstance(dig(line, "filtered_resps", 0), str)
        reply = reply_with(raw if is_text else dig(line, "filtered_resps", 0))
        case = Case(name, fields, f"{path}, line", number)
        rows[name] = Row(case, traits, reply, scores, ("document", dig(line, "doc")), time=time)
    return iter(rows.values())
