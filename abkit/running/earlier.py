"""What earlier runs mean for this one: the tries so far, what changed, and what is paid for."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice
from pathlib import Path

from abkit.errors import InputError
from abkit.inputs.experiment import Experiment, Keys
from abkit.jsondata import children, dig
from abkit.models.request import order_in, request_body
from abkit.models.server import Model
from abkit.running.dispatch import call_keys
from abkit.running.log import RunLog, identity_of, past_in, with_plan
from abkit.running.logfile import decode
from abkit.running.store import own_key
from abkit.text import digest

LATEST_LOGS = 5  # Those that are searched for calls to reuse.
MOST_READ = 20  # Logs in runs/ that are read whole for their tries.
FIRST_CASES = 100  # Of a log. They tell whether it shares any calls with this run.


@dataclass(frozen=True, order=True)
class RecentLog:
    """A file in runs/, with the time when it was last written."""

    written: float
    path: str


@dataclass(frozen=True)
class Reusable:
    """A log that holds some of the calls that are about to be made."""

    path: str
    calls: int
    is_unfinished: bool  # It is this same run, and stopped.


def own_keys(experiment: Experiment, name: str) -> set[str]:
    return set(map(own_key, experiment.keys_of(name)))


def with_older_keys(
    ours: Experiment, models: Mapping[str, Model], logs: list[RunLog]
) -> Experiment:
    """Keep the keys of calls that were logged before keys had the order of a schema in them.

    Such a reply is taken only if the run that made it sent the same order as this one would.
    """
    if not any(log.places for log in logs):
        return ours
    older = call_keys(ours.cases, models, ours.repeats, with_order=False)
    if older == ours.keys:
        return ours
    sent = {key: order for source in reversed(logs) for key, order in orders_sent(source)}
    keys: dict[str, list[Keys]] = {name: [] for name in ours.names}
    for variant in ours.variants:
        name = variant.name
        for case, new, old in zip(ours.cases, ours.keys[name], older[name], strict=True):
            order = None if new == old else order_in(request_body(variant, case))
            keys[name].append(
                [o if sent.get(o) == order else n for n, o in zip(new, old, strict=True)]
            )
    return with_plan(replace(ours, keys=keys))


def orders_sent(log: RunLog) -> Iterator[tuple[str, list[str]]]:
    """Yield each logged call's key, with the order that the run which made it sent."""
    for header in log.runs.headers:
        with suppress(InputError):  # A damaged run lends nothing.
            run = log.experiment(header)
            for variant in run.variants:
                for case, keys in zip(run.cases, run.keys[variant.name], strict=True):
                    for key in filter(log.holds, keys):
                        if log.runs.header_at(log.places[key]) is header and variant.template:
                            yield key, order_in(request_body(variant, case))


def comparisons(experiment: Experiment) -> dict[str, str]:
    """Fingerprint each variant's comparison, in a way that a resume or a new order keeps."""
    fingerprints = {}
    for name in experiment.names:
        if name != experiment.baseline:
            pairs = zip(experiment.keys[experiment.baseline], experiment.keys[name], strict=True)
            keys = [list(map(own_key, [*old, *new])) for old, new in pairs if old and new]
            fingerprints[name] = digest(sorted(keys))
    return fingerprints


def earlier_runs(logs: Iterable[RunLog], ours: Experiment) -> Iterator[tuple[RunLog, Experiment]]:
    """Yield each other run in the logs.

    A start of this same run comes as this one, with what it knew.
    """
    identity = ours.plan, str(ours.rules.baseline)
    for log in logs:
        for header in log.runs.headers:
            if identity_of(header) == identity:
                yield log, replace(ours, past=past_in(header))
        for other in log.experiments(but=identity):
            yield log, other


def tries_in(log: RunLog, other: Experiment, ours: Experiment) -> set[str]:
    """List a run's finished comparisons with this baseline, on some of these cases."""
    if other.keys is ours.keys:
        return set(other.past.tried)
    if own_keys(ours, ours.baseline).isdisjoint(own_keys(other, other.baseline)):
        return set()
    made = {mark for name, mark in comparisons(other).items() if is_finished(log, other, name)}
    return {*other.past.tried, *made} - set(comparisons(ours).values())


def is_finished(log: RunLog, experiment: Experiment, name: str) -> bool:
    made = map(log.holds, own_keys(experiment, name))
    return any(made) if experiment.rules.adaptive else all(made)  # It may have stopped at any case.


def recent_logs(log: RunLog) -> list[RecentLog]:
    """Return the other files in runs/, the newest first."""
    known = {os.path.realpath(one.path) for one in (log, *log.lenders) if one.path}
    found = []
    with suppress(OSError), os.scandir("runs") as entries:
        folder = os.path.realpath("runs")
        for entry in entries:
            with suppress(OSError):
                if entry.is_file() and os.path.join(folder, entry.name) not in known:
                    found.append(RecentLog(entry.stat().st_mtime, entry.path))
    return sorted(found, reverse=True)


def related_logs(recent: list[RecentLog], ours: Experiment) -> Iterator[RunLog]:
    """Open the logs that have this baseline on some of these cases.

    A run counts the tries before it, so nothing that ended before it began is news.
    """
    keys = own_keys(ours, ours.baseline)
    seen: set[str] = set()
    horizon, left = 0.0, MOST_READ
    for one in recent:
        if one.written < horizon or not left:
            return
        with suppress(OSError, ValueError):  # A damaged log never stops a run.
            if not is_related(one.path, keys, seen):
                continue
            log = RunLog(Path(one.path), write=False)
            left -= 1
            yield log
            other = log.experiment()
            if other.plan == ours.plan or all(is_finished(log, other, n) for _, n in other.pairs):
                seen.add(other.plan)
                horizon = max(horizon, counted_until(log, other, keys))


def is_related(path: str, keys: set[str], seen: set[str]) -> bool:
    """Say from its start whether a log is of another plan, and has any of these calls."""
    with open(path, "rb") as file:
        header = decode(file.readline(2**22))
        if header is None or str(header.get("plan")) in seen:
            return False
        for line in islice(file, FIRST_CASES):
            calls = children(dig(decode(line), "calls"))
            if any(str(key) in keys for repeats in calls for key in children(repeats)):
                return True
    return False


def counted_until(log: RunLog, other: Experiment, keys: set[str]) -> float:
    """Return the time up to which that run has counted every try that bears on these calls."""
    header = log.runs.headers[0]
    looked_in_runs = "picked" in header  # Releases before 1.1 did not.
    if not looked_in_runs or not keys <= own_keys(other, other.baseline):
        return 0.0
    return datetime.fromisoformat(str(header.get("date"))).timestamp()


def best_to_reuse(log: RunLog, ours: Experiment, recent: list[RecentLog]) -> Reusable | None:
    """Return the latest log that holds most of the calls that are about to be made."""
    wanted = [key for key in ours.all_keys() if not log.is_done(key)] if recent else []
    found = []
    for one in recent[:LATEST_LOGS]:
        with suppress(OSError, ValueError):  # It is only a hint.
            other = RunLog(Path(one.path), write=False)
            calls = sum(map(other.has_own, wanted))
            is_unfinished = other.runs.latest.get("plan") == ours.plan and calls < len(wanted)
            found.append(Reusable(one.path, calls, is_unfinished))
    best = max(found, key=lambda reusable: reusable.calls, default=None)
    return best if best and best.calls else None
