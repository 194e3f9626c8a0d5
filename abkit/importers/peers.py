"""Files and folders of results that are not our logs: promptfoo's, Inspect's, lm-eval's, tables."""

import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import filterfalse
from pathlib import Path
from typing import Any

from abkit.analysis.doubt import Doubt
from abkit.analysis.suspects import SERIAL
from abkit.errors import InputError, Problems
from abkit.importers import sheets
from abkit.importers.builder import Exported, Row, build, score_names
from abkit.importers.sheets import VERDICTS, number_in
from abkit.inputs.cases import Case
from abkit.inputs.conversations import conversation, text_length, unanswered
from abkit.inputs.experiment import GIVEN, PREFERENCE, Marking
from abkit.inputs.tables import BINARY_TABLES, MAX_FILE_BYTES, json_values, read_text
from abkit.jsondata import LENIENT, Json, amount, children, dig, parse_json
from abkit.models.faults import prompt_fault_in
from abkit.models.model import NOT_CALLED, PROMPT_FAULTS, Reply
from abkit.models.response import kind_of_ending
from abkit.models.usage import Usage, read_usage
from abkit.running.logfile import log_kind
from abkit.running.run import Run
from abkit.text import as_text, digest, find_name, fold, listing, plain_name

GRADES = {"c": 1, "p": 0.5, "i": 0, "n": 0, **VERDICTS}  # Inspect's letters, and plain words.
CONVERT = "convert it with: inspect log convert LOGS --to json --output-dir OUT"
LESS_IS_BETTER = re.compile(r"perplexity|bits_per_byte|brier|loss|error|^([wct]er|r?mse|mae)$")
SAMPLES = re.compile(r"(?:samples_)?(.*?)(?:_(\d{4}-\d\d-\d\dT.*))?")  # The task, and the time.
UNASSERTED = Doubt("no-answer", "tests with no assertion pass whatever the reply: give --score")
SCORED_THINKING = Doubt("reading", "promptfoo scored the model's thinking too: give --score")
THINKING = "Thinking: "
# The assertions that can be made again on a reply without its thinking.
ASSERTIONS: dict[str, Callable[[str, str], bool]] = {
    "equals": lambda reply, expected: reply == expected,
    "contains": lambda reply, expected: expected in reply,
    "icontains": lambda reply, expected: expected.lower() in reply.lower(),
}
Scores = dict[str, float | None]
READABLE = (".json", ".jsonl", ".eval", ".csv", ".tsv")


def peer_rows(path: Path, encoding: str | None) -> list[Row] | None:
    """None if no tool that we know wrote the file."""
    if path.suffix.lower() in BINARY_TABLES:  # The reader of tables says how to convert these.
        return None
    if zipfile.is_zipfile(path):
        return inspect_rows(path, unzipped(path))
    if path.suffix.lower() in (".yaml", ".yml", ".html", ".xml"):
        fix = "from promptfoo, export JSON with -o results.json"
        raise InputError(f"{path}: {path.suffix} results are not read; {fix}")
    if not re.match(r"\s*[\[{]", text := read_text(path, encoding)):
        return None
    bad = Problems()
    values = (value for _, value in json_values(path, text, bad))
    first = next(values, None)
    if isinstance(dig(first, "eval"), dict):
        return inspect_rows(path, first)
    if dig(first, "results") and dig(first, "configs"):
        raise InputError(f"{path} has totals only; give the samples_*.jsonl of --log_samples")
    inner = (dig(first, "results", "results"), dig(first, "results"), first)
    records = next((list(found) for found in inner if isinstance(found, list) and found), [first])
    keys = {key for key, value in table(records[0]).items() if value is not None}
    if "promptIdx" not in keys and not keys >= {"doc_id", "filtered_resps"}:
        return None
    records.extend(values)
    bad.raise_any()
    read = promptfoo_rows if "promptIdx" in keys else lm_eval_rows
    return list(read(path, records))


def table(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def scores_in(named: Any, prefix: str = "") -> dict[str, float | None]:
    """Scores by name. One that is a table of scores gives each of them."""
    scores: dict[str, float | None] = {}
    for name, value in table(named).items():
        if isinstance(value, dict):
            scores |= scores_in(value, f"{prefix}{name}.")
        elif not isinstance(value, list):  # One that is not a number is missing.
            score = GRADES.get(fold(as_text(value)), number_in(value))
            scores[prefix + name] = None if score is None else float(score)
    return scores


def reply_with(text: Any, error: Any = None, ending: Any = None) -> Reply:
    """Of the kind that the same call would have in our own run."""
    said = "" if text is None else as_text(text)
    if error:
        return Reply(said, prompt_fault_in(as_text(error)) or "error", as_text(error))
    kind = kind_of_ending(as_text(ending or ""))
    return Reply(said, "scored" if text is None and kind == "ok" else kind)


def with_usage(reply: Reply, usage: Usage, seconds: Any, prompt: Any, is_cached: bool) -> Reply:
    """A reply from another tool's cache has no known cost or time."""
    reply = replace(reply, input_characters=text_length(prompt) or None)
    if usage.input_tokens or not is_cached:
        reply = replace(reply, input_tokens=usage.input_tokens, output_tokens=usage.output_tokens)
    if is_cached:
        return reply
    return replace(
        reply, cached_tokens=usage.cached_tokens, cost=usage.cost, latency=amount(seconds)
    )


def against_the_prompt(reply: Reply, scores: Scores) -> Scores:
    """A reply that was refused, filtered or over the context scores 0, whatever the tool gave."""
    return dict.fromkeys(scores, 0.0) if reply.kind in ("refusal", *PROMPT_FAULTS) else scores


def promptfoo_reply(row: Any) -> Reply:
    response = dig(row, "response")
    # `error` is also set on a wrong answer, and a failed call has a score of 0.
    failed = dig(row, "failureReason") == 2 or dig(response, "error")
    if grader_failed(dig(row, "gradingResult")):
        return Reply(kind="error", error=as_text(dig(row, "error") or "the grader failed"))
    error = failed and (dig(row, "error") or dig(response, "error") or "the call failed")
    ending = "refusal" if dig(response, "isRefusal") else dig(response, "finishReason")
    reply = reply_with(dig(response, "output"), error, ending)
    usage = replace(read_usage(dig(response, "tokenUsage")), cost=amount(dig(row, "cost")))
    milliseconds = amount(dig(row, "latencyMs"))
    seconds, is_cached = milliseconds and milliseconds / 1000, dig(response, "cached") is True
    return with_usage(reply, usage, seconds, dig(row, "prompt", "raw"), is_cached)


def without_shown_thinking(row: Row, assertions: Any) -> Row:
    """promptfoo puts a model's thinking in front of its reply, and scores the two together."""
    text = row.reply.text
    if not text.startswith(THINKING):
        return row
    signed = re.search(r"\nSignature: .*\n\n", text)
    # Without a signature, the reply starts after one of the blank lines.
    ends = [signed.end()] if signed else [gap.end() for gap in re.finditer(r"\n\n|\Z(?<!\n)", text)]
    ends = ends[:-1] or ends or [len(text)]
    reply = replace(row.reply, text=f"<think>{text[: ends[-1]]}</think>{text[ends[-1] :]}")
    test = ASSERTIONS.get(str(dig(assertions, 0, "type")))
    expected = row.case.fields.get("expected")
    if test and len(assertions) == 1 and isinstance(expected, str):
        passes = {test(text[end:], expected) for end in (ends[0], ends[-1])}
        if len(passes) == 1:
            return replace(row, reply=reply, scores=dict.fromkeys(row.scores, float(passes.pop())))
    return replace(row, reply=reply, doubt=SCORED_THINKING)


def promptfoo_rows(path: Path, records: list[Any]) -> Iterator[Row]:
    def place(item: tuple[int, Any]) -> list[float]:
        return [amount(dig(item[1], key)) or 0 for key in ("promptIdx", "testIdx")]

    # An assertion of the user's own may score on any scale. Then take whether the test passed.
    in_range = all(0 <= (number_in(dig(row, "score")) or 0) <= 1 for row in records)
    primary = "score" if in_range else "success"
    # Its own pass mark can fall while the score rises.
    marks_apart = any(dig(row, "success") not in (None, dig(row, primary)) for row in records)
    tests, names, first_prompts = dict[str, Case](), dict[str, str](), dict[str, Any]()
    ordered, prompts = sorted(enumerate(records, 1), key=place), dict[str, set[str]]()
    groups = [as_text(dig(r, "repeatGroupId") or f"test-{dig(r, 'testIdx')}") for _, r in ordered]
    for name, (_, row) in zip(groups, ordered, strict=True):
        sent = as_text(dig(row, "prompt", "raw"))  # A template may add ids and times to it.
        prompts.setdefault(name, set()).add(SERIAL.sub("#", sent))
    for name, (number, row) in zip(groups, ordered, strict=True):
        test, prompt = table(dig(row, "testCase")), prompts[name]
        given = table(dig(row, "vars") or test.get("vars"))
        if name not in tests:
            fields, check = given | table(test.get("metadata")), dig(test, "assert", 0)
            if re.fullmatch("equals|i?contains", str(dig(check, "type"))):
                answer = dig(row, "gradingResult", "componentResults", 0, "metadata")
                rendered = dig(answer, "renderedAssertionValue")
                fields.setdefault("expected", rendered or check.get("value"))
            # The turns of different conversations can have the same variables.
            if first_prompts.setdefault(digest(given), prompt) != prompt:
                fields["prompt"] = max(prompt - first_prompts[digest(given)] or prompt)
            if not re.fullmatch(r"(Row #\d+)?", about := as_text(test.get("description") or "")):
                fields.setdefault("description", about)
            # The same test again is a repeat, whatever its number.
            same = names.setdefault(digest([fields, test.get("assert")]), name) if given else name
            tests[name] = Case(same, fields, f"{path}, result", number)
        provider = dig(row, "provider", "label") or dig(row, "provider", "id")
        traits = {"prompt": dig(row, "prompt", "label"), "provider": provider, "file": path.stem}
        traits |= {"folder": path.parent, "index": dig(row, "promptIdx")}
        reply = promptfoo_reply(row)
        scores = scores_in({primary: dig(row, primary)})
        passed = scores_in({"success": dig(row, "success")} if marks_apart else {})
        scores = scores | passed | scores_in(dig(row, "namedScores")) | scores
        asserted = test.get("assert") or dig(row, "gradingResult", "componentResults")
        graded = not test and dig(row, "gradingResult", "reason") != "No assertions"
        doubt = None if asserted or graded or scores.get(primary) != 1 else UNASSERTED
        case = replace(tests[name], row=number)
        scores = against_the_prompt(reply, scores)
        made = Row(case, as_traits(traits), reply, scores, ("input", given), doubt=doubt)
        yield without_shown_thinking(made, test.get("assert"))


def grader_failed(result: Any) -> bool:
    parts = children(dig(result, "componentResults"))
    return bool(dig(result, "metadata", "graderError")) or any(map(grader_failed, parts))


def as_traits(traits: Json) -> tuple[tuple[str, str], ...]:
    return tuple((kind, "" if value is None else str(value)) for kind, value in traits.items())


def unzipped(path: Path) -> Json:
    """Inspect's .eval as its JSON log."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > 4 * MAX_FILE_BYTES:
                raise InputError(f"{path} is over the limit of 1 GB unpacked; use a sample of it")
            names = dict.fromkeys(archive.namelist())
            header = "header.json" if "header.json" in names else "_journal/start.json"
            wanted = [header, *(name for name in names if name.startswith("samples/"))]
            about, *samples = (parse_json(archive.read(name).decode(), LENIENT) for name in wanted)
            return table(about) | {"samples": samples}
    except NotImplementedError:
        raise InputError(f"{path}: reading .eval takes Python 3.14; or {CONVERT}") from None
    except InputError:
        raise
    except Exception:  # Each kind of compression has errors of its own.
        raise InputError(f"{path} is damaged, or not Inspect's; if it is, {CONVERT}") from None


def inspect_scores(sample: Any) -> Scores:
    scores = table(dig(sample, "scores"))
    return scores_in({name: dig(score, "value") for name, score in scores.items()})


def inspect_reply(sample: Any) -> Reply:
    output = dig(sample, "output")
    text = dig(output, "completion") or dig(output, "choices", 0, "message", "content") or ""
    text = dig(sample, "attachments", as_text(text).removeprefix("attachment://")) or text
    error = dig(sample, "error", "message") or dig(sample, "error")
    reply = reply_with(text, error, dig(output, "choices", 0, "stop_reason"))
    is_cached = any(dig(event, "cache") == "read" for event in children(dig(sample, "events")))
    prompt = unanswered(conversation(dig(sample, "messages")))
    return with_usage(
        reply, read_usage(dig(output, "usage")), dig(output, "time"), prompt, is_cached
    )


def inspect_rows(path: Path, log: Any) -> list[Row]:
    about = table(dig(log, "eval"))
    settings = table(about.get("task_args")) | table(about.get("model_generate_config"))
    traits = {kind: about.get(kind) for kind in ("task", "model", "solver")}
    traits |= {f"{key}=": f"{key}={value}" for key, value in settings.items()}
    variant = as_traits(traits | {"file": path.stem, "folder": path.parent})
    rows, doubt = [], None
    reducer = dig(about, "config", "epochs_reducer")
    reducer = dig(reducer, 0) if isinstance(reducer, list) else reducer
    if reducer not in (None, "mean") and dig(about, "config", "epochs") != 1:
        fact = f"Inspect reduces epochs by {reducer}, and this averages them"
        doubt = Doubt("reading", f"{fact}: report on a table of the reduced scores")
    samples = list(children(dig(log, "samples")))
    first_score = [name for one in samples for name in inspect_scores(one)][:1]
    for number, sample in enumerate(samples, 1):
        reply, target = inspect_reply(sample), dig(sample, "target")
        fields = {"input": dig(sample, "input"), "expected": target}
        fields = fields | table(dig(sample, "metadata")) | fields
        case = Case(as_text(dig(sample, "id")), fields, f"{path}, sample", number)
        time = str(dig(sample, "started_at") or about.get("created") or "")
        same = ("target", target)
        scores = against_the_prompt(reply, inspect_scores(sample) or dict.fromkeys(first_score))
        rows.append(Row(case, variant, reply, scores, same, time=time, doubt=doubt))
    if not rows:
        raise InputError(f"{path} holds no samples; run Inspect without --no-log-samples")
    # The samples that a cancelled run never reached are missing: they may be the slow, hard ones.
    planned = dig(about, "dataset", "sample_ids") if log.get("status") != "success" else None
    for name in sorted({*map(as_text, children(planned))} - {row.case.id for row in rows}):
        rows.append(Row(Case(name, {}), variant, NOT_CALLED, {}, time=rows[0].time))
    return rows


def lm_eval_metrics(line: Json) -> list[str]:
    """Older files do not list their metrics, which are all the numbers but the document's own."""
    if "metrics" in line:
        return list(map(str, children(line["metrics"])))
    numbers = (key for key, value in line.items() if isinstance(value, int | float))
    return [key for key in numbers if key not in ("doc_id", "target")]


def lm_eval_rows(path: Path, records: list[Any]) -> Iterator[Row]:
    """A case has a line for each filter. Those are further scorings, not repeats."""
    named = SAMPLES.fullmatch(path.stem.replace("\n", " "))
    task, time = named.groups("") if named else ("", "")
    traits = as_traits({"task": task, "model": path.parent.name, "time": time, "path": path})
    rows: dict[str, Row] = {}
    for number, line in enumerate(records, 1):
        name, how = as_text(dig(line, "doc_id")), dig(line, "filter")
        suffix = "" if how in (None, "none") else f" ({how})"
        metrics = filterfalse(LESS_IS_BETTER.search, lm_eval_metrics(table(line)))
        scores = scores_in({metric + suffix: dig(line, metric) for metric in metrics})
        if name in rows:
            rows[name] = replace(rows[name], scores={**rows[name].scores, **scores})
            continue
        fields = table(dig(line, "doc")) | {"expected": dig(line, "target")}
        raw = dig(line, "resps", 0, 0)  # A new scorer must not read another's extract.
        is_text = isinstance(raw, str) and isinstance(dig(line, "filtered_resps", 0), str)
        reply = reply_with(raw if is_text else dig(line, "filtered_resps", 0))
        case = Case(name, fields, f"{path}, line", number)
        rows[name] = Row(case, traits, reply, scores, ("document", dig(line, "doc")), time=time)
    return iter(rows.values())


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
    rescore = any(name in options for name in ("score", "extract", "json_key", "lists"))
    stems = [path.stem for path, _ in files]
    rows, bad, scorers, exported = list[Row](), Problems(), set[str](), Exported()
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
            read = sheets.preference_rows if paired else scored
            bad.each(lambda row: rows.extend(read(row)), table)  # noqa: B023
        rows += found or []
        scorers.add(scorer)
    bad.raise_any()
    where = listing(map(str, paths), 3) if len(paths) > 1 else str(paths[0])
    if len(scorers) > 1:
        raise InputError(f"{where}: some have scores and some not; score all afresh with --score")
    marking = Marking([(1.0, scorers.pop())], expected)
    return build(rows, where, marking, options.get("seed", 0), exported, chosen)
