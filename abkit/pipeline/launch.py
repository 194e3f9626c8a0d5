"""From a job to its calls: forecast them, replay a recording, or make them."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from abkit.console import note, shell_words
from abkit.errors import InputError
from abkit.inputs.experiment import Experiment
from abkit.inputs.rules import CallOptions
from abkit.inputs.variants import Variant, messages_for
from abkit.models.request import request_body
from abkit.pipeline.job import Job
from abkit.pipeline.options import Options
from abkit.pipeline.past import with_past
from abkit.plan import forecast
from abkit.reports.plan import forecast_text, outlook
from abkit.running.calls import Round
from abkit.running.dispatch import Dispatcher
from abkit.running.earlier import (
    RecentLog,
    Reusable,
    best_to_reuse,
    changes_since,
    recent_logs,
    with_older_keys,
)
from abkit.running.log import RunLog
from abkit.running.run import Run
from abkit.running.store import InMemory
from abkit.scoring.pipeline import Scorer
from abkit.stats import mean
from abkit.text import as_text, count


class DryRun(Exception):
    """Carries the filled prompts out of a run that is to make no calls."""


@contextmanager
def launch(job: Job, options: Options) -> Iterator[tuple[Run, Scorer]]:
    """Check what can be checked, say what is about to happen, and start the calls."""
    calls = options.calls
    check_ready(job, calls)
    with closing(open_log(calls)) as log:
        recent = [] if options.recording else recent_logs(log)
        recording = RunLog(options.recording, write=False) if options.recording else None
        logs = [log, *log.lenders, *([recording] if recording else [])]
        experiment = with_older_keys(job.experiment, job.models, logs)
        job = replace(job, experiment=with_past(experiment, log, recent))
        to_make = sum(not log.is_done(key) for key in job.experiment.all_keys())
        rounds = job.rounds(log) + job.later_rounds(log)
        if recording and not calls.dry_run:
            job = replaying(job, log, recording)
        else:
            announce(job, rounds, log, to_make, recent if calls.log else [])
        experiment = job.experiment
        if calls.dry_run:
            further = further_calls(experiment, rounds, len(experiment.cases))
            raise DryRun(preview(experiment, to_make, further, calls.max_calls))
        log.begin(experiment)
        dispatcher = Dispatcher(experiment, log, job.rounds(log), calls)
        with closing(Run(experiment, log, dispatcher)) as run:
            cases_left = to_make // (len(experiment.variants) * experiment.repeats)
            dispatcher.progress.total = to_make + further_calls(experiment, rounds, cases_left)
            if job.further:
                run.continue_with(partial(job.later_rounds, log))
            yield run, job.scorer(log)


def further_calls(experiment: Experiment, rounds: list[Round], cases: int) -> int:
    """Those that follow the variants' own, on so many cases."""
    total = 0
    for later in rounds[1:]:
        total += later.most(0, experiment.names) * cases if later.likely is None else later.likely
    return total


def check_budget(job: Job, max_calls: int) -> None:
    rounds = job.rounds(InMemory({})) + job.later_rounds(InMemory({}))
    needed = sum(one.most(0, job.experiment.names) for one in rounds)
    if max_calls < needed:
        raise InputError(f"one case takes {needed} calls; raise --max-calls to at least that")


def check_ready(job: Job, calls: CallOptions) -> None:
    if calls.max_calls:
        check_budget(job, calls.max_calls)
    for model in [*job.models.values(), job.judge]:
        if model and (model.variant.model or not calls.dry_run):
            model.check()


def open_log(calls: CallOptions) -> RunLog:
    """A dry run writes nothing."""
    lenders = [RunLog(path, write=False) for path in calls.reused]
    path = Path(calls.log) if calls.log else None
    if calls.dry_run and path and not path.is_file():
        path = None
    log = RunLog(path, write=not calls.dry_run)
    log.lenders = lenders
    return log


def replaying(job: Job, log: RunLog, recording: RunLog) -> Job:
    if job.judge or job.further or not all(map(recording.is_done, job.experiment.all_keys())):
        fix = "drop the flags that change the calls, or give --model and --base-url"
        raise InputError(f"the recording has no replies for these settings; {fix}")
    log.lenders.append(recording)
    past = replace(job.experiment.past, recorded=recording.runs.latest["date"])
    return replace(job, experiment=replace(job.experiment, past=past))


def announce(
    job: Job, rounds: list[Round], log: RunLog, to_make: int, recent: list[RecentLog]
) -> None:
    experiment = job.experiment
    for warning in experiment.warnings:
        note(f"Warning: {warning}")
    if changes := ", ".join(changes_since(log, experiment)):
        note(f"Changed since the last run in this log: {changes}.")
    text = count(to_make, "call")
    if done := sum(1 for _ in experiment.all_keys()) - to_make:
        text += f" to make ({done:,} {'reused' if log.lenders else 'in the log'})"
    for later in rounds[1:]:
        text += f", and {later.about}"
    hint = reuse_hint(best_to_reuse(log, experiment, recent)) if to_make else ""
    note(f"{text}; {outlook(experiment)}{job.remark}.{hint}")


def reuse_hint(other: Reusable | None) -> str:
    if other is None:
        return ""
    aim, flag = ("continue it", "--log") if other.is_unfinished else ("pay only once", "--reuse")
    words = shell_words([flag, other.path])
    return f" An earlier run made {other.calls:,} of these calls; to {aim}, add {words}"


def preview(experiment: Experiment, to_make: int, further: int, quota: int | None) -> str:
    prompts = len(experiment.variants)
    lines = [line for variant in experiment.variants for line in filled(variant, experiment)]
    costs = [likely_cost(variant, experiment) for variant in experiment.variants]
    cost = None if None in costs else mean([one or 0 for one in costs]) * to_make
    text = forecast_text(
        forecast(to_make + further, cost, prompts, experiment.rules, quota), "--price"
    )
    if cost is not None:
        text += (
            " That takes each reply as --max-tokens long (else 200), "
            "and leaves out any further calls."
        )
    return "\n".join([*lines, "", text]).lstrip()


def filled(variant: Variant, experiment: Experiment) -> Iterator[str]:
    case = experiment.cases[0]
    yield f"\n--- {variant.name}, case {case.title}"
    if variant.code:
        yield "[your code is given]"
        yield as_text(case.without(experiment.marking.answer_columns))
        return
    for turn in messages_for(variant, case):
        yield f"[{turn.get('role', 'item')}]"
        yield as_text(turn.get("content") or turn.get("tool_calls") or turn)


def likely_cost(variant: Variant, experiment: Experiment) -> float | None:
    """Of one call. About four characters make a token."""
    if not variant.price or variant.code:
        return None
    sent = mean([len(as_text(request_body(variant, case))) / 4 for case in experiment.cases[:200]])
    return (sent * variant.price[0] + (variant.max_tokens or 200) * variant.price[1]) / 1e6
