"""What earlier runs mean for this one: the tries so far, what changed, and what is paid for."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from itertools import product
from pathlib import Path

from abkit.console import shell_words
from abkit.inputs.experiment import RunSpec, identity_of, own_key
from abkit.inputs.variants import SETTINGS
from abkit.jsondata import as_json, children, dig
from abkit.models.request import public
from abkit.running import logfile
from abkit.running.log import RunLog
from abkit.text import digest

LATEST_LOGS = 5  # Those that are searched for calls to reuse.
MOST_READ = 20  # Logs in runs/ that are read whole for their tries.
KEY = re.compile(r'\["([0-9a-f]{20})"')
REPLY = b'{"type":"reply","key":"'  # How the line of a reply starts.
FAILED = re.compile(b'"kind":"(error|too_long)"')


def keys_of(spec: RunSpec, name: str) -> Iterator[str]:
    return (own_key(key) for keys in spec.keys[name] for key in keys)


def comparisons(spec: RunSpec) -> dict[str, str]:
    """For each variant, a fingerprint of its comparison that a resume or a new order keeps."""
    marks = {}
    for name in (name for name in spec.names if name != spec.baseline):
        pairs = zip(spec.keys[spec.baseline], spec.keys[name], strict=True)
        marks[name] = digest(sorted(list(map(own_key, (*a, *b))) for a, b in pairs if a and b))
    return marks


def earlier_runs(logs: Iterable[RunLog], spec: RunSpec) -> Iterator[tuple[RunLog, RunSpec]]:
    """Each other run in the logs. A start of this same run comes as this one, with what it knew."""
    identity = spec.plan, str(spec.rules.baseline)
    for log in logs:
        for header in log.headers:
            if identity_of(header) == identity:
                tried = list(map(str, children(header.get("tried"))))
                yield log, replace(spec, tried=tried, picked=header.get("picked") is True)
        yield from ((log, other) for other in log.specs(but=identity))


def tries_in(log: RunLog, other: RunSpec, spec: RunSpec) -> set[str]:
    """The finished comparisons with this baseline, on some of these cases, that a run knows of."""
    if other.keys is spec.keys:
        return set(other.tried)
    if set(keys_of(spec, spec.baseline)).isdisjoint(keys_of(other, other.baseline)):
        return set()
    made = {mark for name, mark in comparisons(other).items() if is_finished(log, other, name)}
    return {*other.tried, *made} - set(comparisons(spec).values())


def is_finished(log: RunLog, spec: RunSpec, name: str) -> bool:
    finished = any if spec.rules.adaptive else all  # It may have stopped at any case.
    return finished(map(log.holds, keys_of(spec, name)))


def recent_logs(log: RunLog) -> list[tuple[float, str]]:
    """The other files in runs/, the newest first, each with the time when it was last written."""
    known, found = {os.path.realpath(one.path) for one in (log, *log.lenders) if one.path}, []
    with suppress(OSError), os.scandir("runs") as entries:
        folder = os.path.realpath("runs")
        for entry in entries:
            with suppress(OSError):
                if entry.is_file() and folder + os.sep + entry.name not in known:
                    found.append((entry.stat().st_mtime, entry.path))
    return sorted(found, reverse=True)


def related_logs(recent: list[tuple[float, str]], spec: RunSpec) -> Iterator[RunLog]:
    """Those that have this baseline on some of these cases. Few need to be read.

    A run counts the tries before it, so nothing that ended before it began is news.
    """
    keys, baseline = set(keys_of(spec, spec.baseline)), spec.variant(spec.baseline)
    wording = logfile.ENCODER.encode(baseline.code or baseline.template).encode()
    seen, horizon, left = set(), 0.0, MOST_READ
    for written, path in recent:
        if written < horizon or not left:
            return
        with suppress(OSError, ValueError):  # A damaged log never stops a run.
            with open(path, "rb") as file:
                header = file.readline(2**22)
                plan = header.rpartition(b'"plan":"')[2][:20].decode()
                head = file.read(2**14) if wording in header and plan not in seen else b""
            if keys.isdisjoint(KEY.findall(head.decode())):
                continue
            log, left = RunLog(Path(path), write=False, header_only=plan == spec.plan), left - 1
            yield log
            run = spec if plan == spec.plan else log.spec()
            if run is spec or all(is_finished(log, run, name) for _, name in run.pairs):
                seen.add(plan)
                if b'"picked":' in header and keys <= set(keys_of(run, run.baseline)):
                    began = datetime.fromisoformat(str(log.headers[0].get("date")))
                    horizon = max(horizon, began.timestamp())


def changes_since(log: RunLog, spec: RunSpec) -> Iterator[str]:
    """Why a resumed run may reuse less than its user expects."""
    before = {str(dig(v, "name")): v for v in children(log.latest.get("variants"))}
    for variant, key in product([public(v) for v in spec.variants if v.name in before], SETTINGS):
        if as_json(getattr(variant, key)) != dig(before[variant.name], key):
            yield f"{key} of {variant.name}"


def reuse_hint(log: RunLog, spec: RunSpec, recent: list[tuple[float, str]]) -> str:
    """Names the latest log that holds most of the calls that are about to be made."""
    best, hint = 0, ""
    wanted = {key.encode() for key in spec.all_keys() if recent and not log.is_done(key)}
    with suppress(OSError):  # It is only a hint.
        for _, path in recent[:LATEST_LOGS]:
            held, same_plan = glance(path, wanted, spec.plan.encode())
            if held > best:
                unfinished = same_plan and held < len(wanted)
                aim, flag = ("continue it", "--log") if unfinished else ("pay only once", "--reuse")
                best, words = held, shell_words([flag, path])
                hint = f" An earlier run made {held:,} of these calls; to {aim}, add {words}"
            if best == len(wanted):
                break
    return hint


def glance(path: str, wanted: set[bytes], plan: bytes) -> tuple[int, bool]:
    """How many of these calls a log holds, and whether it had this plan. Parsing would be slow."""
    held, same_plan = set(), False
    with open(path, "rb") as lines:
        for line in lines:
            if line.startswith(REPLY) and not FAILED.search(line):
                held.add(line[len(REPLY) : len(REPLY) + 20])
            elif line.startswith(b'{"kit"'):
                if b'"type":"run"' not in line:
                    break
                same_plan = plan in line
    return len(held & wanted), same_plan
