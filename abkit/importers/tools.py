"""Read the files of promptfoo, Inspect and lm-evaluation-harness as rows of results."""

import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from abkit.errors import InputError
from abkit.importers.rows import (
    Row,
    Scores,
    Traits,
    against_the_prompt,
    as_traits,
    reply_with,
    scores_in,
    with_usage,
)
from abkit.inputs.cases import Case, number_in
from abkit.inputs.experiment import CarriedHold
from abkit.inputs.tables import MAX_FILE_BYTES, read_text
from abkit.inputs.templates import conversation, unanswered
from abkit.jsondata import LENIENT, Json, amount, as_object, children, dig, parse_json
from abkit.models.reply import NOT_CALLED, Kind, Reply, read_usage
from abkit.text import SERIAL, as_text, digest

UNASSERTED = CarriedHold(
    "no-answer", "Tests with no assertion pass whatever the reply, so score them with --score"
)
SCORED_THINKING = CarriedHold(
    "reading", "The tool scored the model's thinking too, so score the replies again with --score"
)
THINKING = "Thinking: "
# The assertions that can be made again on a reply without its thinking.
ASSERTIONS: dict[str, Callable[[str, str], bool]] = {
    "equals": lambda reply, expected: reply == expected,
    "contains": lambda reply, expected: expected in reply,
    "icontains": lambda reply, expected: expected.lower() in reply.lower(),
}

CONVERT = "convert it with: inspect log convert LOGS --to json --output-dir OUT"

KNOWN_ACCURACY = re.compile(
    r"(?:^|_)(?:acc|accuracy|exact_match|em|f1|math_verify)(?:$|_)|^pass[@_]"
)
SAMPLES = re.compile(r"(?:samples_)?(.*?)(?:_(\d{4}-\d\d-\d\dT.*))?")  # The task, and the time.


def promptfoo_rows(path: Path, records: list[object]) -> Iterator[Row]:
    # An assertion of the user's own may score on any scale. Then take whether the test passed.
    in_range = all(0 <= (number_in(dig(result, "score")) or 0) <= 1 for result in records)
    primary = "score" if in_range else "success"
    # Its own pass mark can fall while the score rises.
    marks_apart = any(dig(one, "success") not in (None, dig(one, primary)) for one in records)
    ordered = sorted(enumerate(records, 1), key=lambda item: place_of(item[1]))
    tests = Tests(path, records)
    for number, result in ordered:
        reply, scores = promptfoo_reply(result), promptfoo_scores(result, primary, marks_apart)
        row = Row(
            case=replace(tests.case_of(result), row=number),
            traits=promptfoo_traits(result, path),
            reply=reply,
            scores=against_the_prompt(reply, scores),
            same=("input", variables_of(result)),
            doubt=UNASSERTED if scores.get(primary) == 1 and not is_graded(result) else None,
        )
        yield without_shown_thinking(row, list(children(dig(result, "testCase", "assert"))))


def place_of(result: object) -> list[float]:
    return [amount(dig(result, key)) or 0 for key in ("promptIdx", "testIdx")]


def test_name(result: object) -> str:
    return as_text(dig(result, "repeatGroupId") or f"test-{dig(result, 'testIdx')}")


def variables_of(result: object) -> Json:
    return as_object(dig(result, "vars") or dig(result, "testCase", "vars"))


class Tests:
    """Turns promptfoo's tests into cases. The same test again is a repeat, whatever its number."""

    def __init__(self, path: Path, records: list[object]) -> None:
        self.place = f"{path}, result"
        self.cases: dict[str, Case] = {}
        self.names: dict[str, str] = {}  # Of the first test with each content.
        self.first_prompts: dict[str, set[str]] = {}  # For each set of variables.
        self.prompts: dict[str, set[str]] = {}
        for result in records:
            sent = as_text(dig(result, "prompt", "raw"))  # A template may add ids and times to it.
            self.prompts.setdefault(test_name(result), set()).add(SERIAL.sub("#", sent))

    def case_of(self, result: object) -> Case:
        name = test_name(result)
        if name not in self.cases:
            fields, known_as = self.fields_of(result), name
            if variables_of(result):
                content = digest([fields, dig(result, "testCase", "assert")])
                known_as = self.names.setdefault(content, name)
            self.cases[name] = Case(known_as, fields, self.place)
        return self.cases[name]

    def fields_of(self, result: object) -> Json:
        test, variables = as_object(dig(result, "testCase")), variables_of(result)
        fields, check = variables | as_object(test.get("metadata")), dig(test, "assert", 0)
        if dig(check, "type") in list(ASSERTIONS):
            answer = dig(result, "gradingResult", "componentResults", 0, "metadata")
            fields.setdefault(
                "expected", dig(answer, "renderedAssertionValue") or check.get("value")
            )
        # The turns of different conversations can have the same variables.
        prompts = self.prompts[test_name(result)]
        first = self.first_prompts.setdefault(digest(variables), prompts)
        if first != prompts:
            fields["prompt"] = max(prompts - first or prompts)
        about = as_text(test.get("description") or "")
        if not re.fullmatch(r"(Row #\d+)?", about):
            fields.setdefault("description", about)
        return fields


def promptfoo_traits(result: object, path: Path) -> Traits:
    return as_traits(
        {
            "prompt": dig(result, "prompt", "label"),
            "provider": dig(result, "provider", "label") or dig(result, "provider", "id"),
            "file": path.stem,
            "folder": path.parent,
            "index": dig(result, "promptIdx"),
        }
    )


def promptfoo_scores(result: object, primary: str, marks_apart: bool) -> Scores:
    own = scores_in({primary: dig(result, primary)})
    passed = scores_in({"success": dig(result, "success")}) if marks_apart else {}
    return own | passed | scores_in(dig(result, "namedScores")) | own


def is_graded(result: object) -> bool:
    test, grading = dig(result, "testCase"), dig(result, "gradingResult")
    if dig(test, "assert") or dig(grading, "componentResults"):
        return True
    return not test and dig(grading, "reason") != "No assertions"


def promptfoo_reply(row: object) -> Reply:
    response = dig(row, "response")
    # `error` is also set on a wrong answer, and a failed call has a score of 0.
    failed = dig(row, "failureReason") == 2 or dig(response, "error")
    if grader_failed(dig(row, "gradingResult")):
        return Reply(kind=Kind.ERROR, error=as_text(dig(row, "error") or "the grader failed"))
    error = failed and (dig(row, "error") or dig(response, "error") or "the call failed")
    ending = "refusal" if dig(response, "isRefusal") else dig(response, "finishReason")
    reply = reply_with(dig(response, "output"), error, ending)
    usage = replace(read_usage(dig(response, "tokenUsage")), billed=amount(dig(row, "cost")))
    milliseconds = amount(dig(row, "latencyMs"))
    seconds, is_cached = milliseconds and milliseconds / 1000, dig(response, "cached") is True
    return with_usage(reply, usage, seconds, dig(row, "prompt", "raw"), is_cached)


def without_shown_thinking(row: Row, assertions: list[object]) -> Row:
    """Take the thinking out of a reply of promptfoo's.

    promptfoo puts a model's thinking in front of its reply, and scores the two together.
    """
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


def grader_failed(result: object) -> bool:
    parts = children(dig(result, "componentResults"))
    return bool(dig(result, "metadata", "graderError")) or any(map(grader_failed, parts))


def unzipped(path: Path) -> Json:
    """Read Inspect's .eval file as its JSON log."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > 4 * MAX_FILE_BYTES:
                raise InputError(f"{path} is over the limit of 1 GB unpacked; use a sample of it")
            names = dict.fromkeys(archive.namelist())
            header = "header.json" if "header.json" in names else "_journal/start.json"
            wanted = [header, *(name for name in names if name.startswith("samples/"))]
            about, *samples = (parse_json(archive.read(name).decode(), LENIENT) for name in wanted)
            return as_object(about) | {"samples": samples}
    except NotImplementedError:
        raise InputError(f"{path}: reading .eval takes Python 3.14; or {CONVERT}") from None
    except InputError:
        raise
    except Exception:  # Each kind of compression has errors of its own.
        raise InputError(f"{path} is damaged, or not Inspect's; if it is, {CONVERT}") from None


def inspect_scores(sample: object) -> Scores:
    scores = as_object(dig(sample, "scores"))
    return scores_in({name: dig(score, "value") for name, score in scores.items()})


def inspect_reply(sample: object) -> Reply:
    output = dig(sample, "output")
    text = dig(output, "completion") or dig(output, "choices", 0, "message", "content") or ""
    text = dig(sample, "attachments", as_text(text).removeprefix("attachment://")) or text
    error = dig(sample, "error", "message") or dig(sample, "error")
    reply = reply_with(text, error, dig(output, "choices", 0, "stop_reason"))
    is_cached = any(dig(event, "cache") == "read" for event in children(dig(sample, "events")))
    prompt = unanswered(conversation(dig(sample, "messages")))
    # The output has only the last call's usage and time, and a solver may make several calls.
    last = read_usage(dig(output, "usage"))
    totals: Counter[str] = Counter()
    for usage in children(dig(sample, "model_usage")):
        totals.update({name: n for name, n in as_object(usage).items() if amount(n) is not None})
    calls = sum(dig(event, "event") == "model" for event in children(dig(sample, "events")))
    whole = read_usage(dict(totals))
    if calls <= 1 and whole.input_tokens in (None, last.input_tokens):
        return with_usage(reply, last, dig(output, "time"), prompt, is_cached)
    return reply if is_cached else with_usage(reply, whole, None, "", is_cached)


def inspect_traits(about: Json, path: Path) -> Traits:
    settings = as_object(about.get("task_args")) | as_object(about.get("model_generate_config"))
    traits = {kind: about.get(kind) for kind in ("task", "model", "solver")}
    traits |= {f"{key}=": f"{key}={value}" for key, value in settings.items()}
    return as_traits(traits | {"file": path.stem, "folder": path.parent})


def reducer_doubt(about: Json) -> CarriedHold | None:
    reducer = dig(about, "config", "epochs_reducer")
    reducer = dig(reducer, 0) if isinstance(reducer, list) else reducer
    if reducer in (None, "mean") or dig(about, "config", "epochs") == 1:
        return None
    fact = f"Inspect reduces epochs by {reducer}, and this averages them"
    return CarriedHold("reading", f"{fact}, so report on a table of the reduced scores")


def inspect_rows(path: Path, log: object) -> list[Row]:
    """Read a row from each sample and epoch of Inspect's log."""
    about, samples = as_object(dig(log, "eval")), list(children(dig(log, "samples")))
    if not samples:
        raise InputError(f"{path} holds no samples; run Inspect without --no-log-samples")
    traits, doubt = inspect_traits(about, path), reducer_doubt(about)
    first_score = [name for one in samples for name in inspect_scores(one)][:1]
    rows = []
    for number, sample in enumerate(samples, 1):
        reply, target = inspect_reply(sample), dig(sample, "target")
        own = {"input": dig(sample, "input"), "expected": target}
        fields = own | as_object(dig(sample, "metadata")) | own
        case = Case(as_text(dig(sample, "id")), fields, f"{path}, sample", number)
        time = str(dig(sample, "started_at") or about.get("created") or "")
        scores = against_the_prompt(reply, inspect_scores(sample) or dict.fromkeys(first_score))
        rows.append(Row(case, traits, reply, scores, ("target", target), time=time, doubt=doubt))
    return rows + never_reached(log, rows)


def never_reached(log: object, rows: list[Row]) -> list[Row]:
    """Add missing rows for the samples of a cancelled run. They may be the slow, hard ones."""
    if dig(log, "status") == "success":
        return []
    planned = set(map(as_text, children(dig(log, "eval", "dataset", "sample_ids"))))
    names = sorted(planned - {row.case.id for row in rows})
    return [
        Row(Case(name, {}), rows[0].traits, NOT_CALLED, {}, time=rows[0].time) for name in names
    ]


def lm_eval_metrics(line: Json) -> list[str]:
    """Name the metrics of a line.

    Older files do not list their metrics, which are all the numbers but the document's own.
    """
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
    """Read lm-evaluation-harness's lines. A case's several filters are scorings, not repeats."""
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
