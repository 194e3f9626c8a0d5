"""What earlier runs mean for a new one. It goes in the log, so that a report needs no other."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from abkit.analysis.difference import Rate, rate_of
from abkit.inputs.experiment import Experiment
from abkit.jsondata import children, dig
from abkit.pipeline.job import Job
from abkit.running.earlier import RecentLog, earlier_runs, own_keys, related_logs, tries_in
from abkit.running.log import RunLog
from abkit.scoring.pipeline import Scorer
from abkit.stats import known_mean
from abkit.text import listing

SAMPLE = 200  # Cases that are enough to tell a rate.


def with_past(experiment: Experiment, log: RunLog, recent: list[RecentLog]) -> Experiment:
    """With the tries so far, and whether its cases were picked."""
    experiment = experiment.warning(*unseen_edits(experiment, log), *changed_size(experiment, log))
    if not experiment.pairs:
        return experiment
    tried: set[str] = set()
    picked = False
    logs = chain([log], log.lenders, related_logs(recent, experiment))
    for source, other in earlier_runs(logs, experiment):
        tried |= tries_in(source, other, experiment)
        picked = picked or was_picked(experiment, source, other)
    return replace(experiment, past=replace(experiment.past, tried=sorted(tried), picked=picked))


def was_picked(ours: Experiment, log: RunLog, other: Experiment) -> bool:
    """Whether these cases are mostly the baseline's failures in a larger run."""
    keys = own_keys(ours, ours.baseline)
    for name in other.names:
        inside = [n for n, some in enumerate(other.keys[name]) if not keys.isdisjoint(some)]
        if len(inside) < 0.8 * len(ours.cases):
            continue
        outside = sorted(set(range(len(other.cases))).difference(inside))
        if other.past.picked or not outside:
            return other.past.picked
        scorer = Job(other).scorer(log)
        here, elsewhere = rate_on(scorer, name, inside), rate_on(scorer, name, outside)
        return here.mean < 0.5 and here.high < elsewhere.low
    return False


def rate_on(scorer: Scorer, name: str, positions: list[int]) -> Rate:
    names, means = [scorer.reader.experiment.baseline, name], []
    for position in positions[:SAMPLE]:
        attempts = scorer.reader.side_by_side(names, position)[name]
        means.append(known_mean(scorer.score(attempt).value for attempt in attempts))
    return rate_of([mean for mean in means if mean is not None], alpha=0.05)


def changed_size(experiment: Experiment, log: RunLog) -> Iterator[str]:
    then, now = log.runs.latest.get("cases"), len(experiment.cases)
    if dig(log.runs.latest, "rules", "stop_early") and then != now:
        fact = f"This log began with --stop-early on {then} cases and now has {now}."
        yield f"{fact} Changing that number after a look makes a false verdict more likely."


def unseen_edits(experiment: Experiment, log: RunLog) -> Iterator[str]:
    """A warning if a command's logged replies are reused, since what it loads cannot be seen."""
    headers = [header for one in (log, *log.lenders) for header in one.runs.headers]
    logged = [dig(one, "code") for header in headers for one in children(header.get("variants"))]
    commands = [variant for variant in experiment.variants if variant.command]
    reused = listing(v.name for v in commands if v.code in logged and not v.version)
    if reused:
        fact = f"The logged replies of {reused} are reused, and the kit cannot see all that"
        fix = "If any of it has changed, raise version in the prompt's or experiment's file."
        yield f"{fact} they depend on. {fix}"
