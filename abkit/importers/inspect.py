"""Inspect's logs to rows."""

import zipfile
from collections import Counter
from pathlib import Path

from abkit.errors import InputError
from abkit.importers.peers import (
    Scores,
    against_the_prompt,
    as_traits,
    reply_with,
    scores_in,
    with_usage,
)
from abkit.importers.rows import Row, Traits
from abkit.inputs.cases import Case
from abkit.inputs.conversations import conversation, unanswered
from abkit.inputs.experiment import CarriedHold
from abkit.inputs.tables import MAX_FILE_BYTES
from abkit.jsondata import LENIENT, Json, amount, as_object, children, dig, parse_json
from abkit.models.reply import NOT_CALLED, Reply
from abkit.models.usage import read_usage
from abkit.text import as_text

CONVERT = "convert it with: inspect log convert LOGS --to json --output-dir OUT"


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
    return CarriedHold("reading", f"{fact}: report on a table of the reduced scores")


def inspect_rows(path: Path, log: object) -> list[Row]:
    """One for each sample and epoch."""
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
    """Those of a cancelled run are missing: they may be the slow, hard ones."""
    if dig(log, "status") == "success":
        return []
    planned = set(map(as_text, children(dig(log, "eval", "dataset", "sample_ids"))))
    names = sorted(planned - {row.case.id for row in rows})
    return [
        Row(Case(name, {}), rows[0].traits, NOT_CALLED, {}, time=rows[0].time) for name in names
    ]
