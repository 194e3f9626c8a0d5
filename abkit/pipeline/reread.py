"""Results to a run that can be weighed again. A judge or a rater needs a log to write to."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

from abkit.console import note
from abkit.errors import InputError
from abkit.inputs.experiment import Experiment
from abkit.inputs.marking import JudgeOptions
from abkit.judge.setup import logged_marking, with_opinions
from abkit.models.client import Models
from abkit.models.endpoint import is_configured
from abkit.pipeline.job import Job
from abkit.pipeline.options import Options
from abkit.pipeline.results import Results, open_results, respecified
from abkit.running.dispatch import Dispatcher
from abkit.running.log import RunLog
from abkit.running.logfile import now, reply_record
from abkit.running.records import marking_record, with_plan
from abkit.running.run import REPORT, Run
from abkit.running.store import InMemory
from abkit.scoring.pipeline import Scorer
from abkit.text import digest


@contextmanager
def reread(
    files: Sequence[str | Path], options: Options, to_rate: bool = False
) -> Iterator[tuple[Run, Scorer]]:
    """Nothing is called, unless the options name a judge."""
    if not files:
        raise InputError("report takes a run log or another tool's results; see --help")
    paths = list(map(Path, files))
    results = open_results(paths, options)
    kept = Path(options.calls.log or results.store.path or own_log_for(paths))
    with ExitStack() as stack:
        if kept != results.store.path and kept.exists():
            results = keeping(results, kept, stack)
        job = with_judge(results, to_rate)
        is_open = isinstance(results.store, RunLog) and results.store.lines.writable
        if (job.judge or to_rate) and not is_open:
            results = keeping(results, kept, stack)
        dispatcher = None
        if job.judge and isinstance(results.store, RunLog):
            dispatcher = stack.enter_context(closing(judging(job, results.store, options)))
        yield Run(job.experiment, results.store, dispatcher), job.scorer(results.store)


def own_log_for(paths: list[Path]) -> Path:
    """Opinions on another tool's results are kept in a log of their own."""
    fingerprint = digest(list(map(os.path.abspath, paths)))[:6]
    return Path("runs", f"{paths[0].stem[:40]}-{fingerprint}.jsonl")


def with_judge(results: Results, to_rate: bool) -> Job:
    store, options = results.store, results.options
    is_rated = to_rate or bool(store.ratings.samples)
    marking = logged_marking(results.experiment, store.judgings, options.scoring.score, is_rated)
    job = respecified(replace(results, experiment=replace(results.experiment, marking=marking)))
    if to_rate or store.ratings.samples:  # A sample is of one plan, which --unit can reorder.
        job = replace(job, experiment=with_plan(job.experiment))
    if job.experiment.marking.has_opinions or options.judge != JudgeOptions():
        return with_configured_judge(job, options)
    return job


def with_configured_judge(job: Job, options: Options) -> Job:
    """Only a judge that the user configures is called, never one that a log names."""
    logged = job.experiment.marking.judging.judge
    settings = {k: v for k, v in options.settings.items() if k not in ("price", "json_key")}
    where = settings | ({"model": options.model} if options.model else {})
    is_asked = options.judge != JudgeOptions() or (where and is_configured(where))
    is_implied = options.scoring.score is not None and is_configured({})
    if logged and not is_asked and not is_implied:
        return job
    models = Models(options.model, settings, options.calls.timeout)
    experiment, judge = with_opinions(job.experiment, options.judge, models)
    if logged and not is_asked and experiment.marking.judging.judge != logged:
        return job  # The environment names another model; the log's judge has answered.
    if judge:
        judge.check()
    return replace(job, experiment=experiment, judge=judge)


def judging(job: Job, log: RunLog, options: Options) -> Dispatcher:
    experiment, record = job.experiment, marking_record(job.experiment.marking)
    if record not in map(marking_record, log.judgings[-1:]):
        log.append({"type": "judging", **record})
    rounds = job.rounds(log)
    note(f"Judging with {rounds[0].about}; its replies are kept in {log.path}.")
    log.origin = REPORT
    dispatcher = Dispatcher(experiment, log, rounds, options.calls)
    dispatcher.progress.total = rounds[0].most(0, experiment.names) * len(experiment.cases)
    return dispatcher


def keeping(results: Results, path: Path, stack: ExitStack) -> Results:
    """The same results in a log that is open to write. Any from elsewhere are copied into it."""
    log = stack.enter_context(closing(RunLog(path)))
    store = results.store
    if store.path and path.samefile(store.path):
        return replace(results, store=log)
    if log.runs.latest and log.runs.latest.get("tool") != "report":
        raise InputError(f"{path} is the log of another run; name a new file for --log")
    log.ratings.better = store.ratings.better | log.ratings.better
    log.lenders = list(results.logs)
    experiment = with_plan(with_kept_keys(results, log))
    if log.runs.latest.get("plan") != experiment.plan:
        log.begin(replace(experiment, tool="report", date=now()))
    for key, kept in zip(results.experiment.all_keys(), experiment.all_keys(), strict=True):
        reply = store.reply(key)
        if store.holds(key) and replace(reply, origin=None) != replace(
            log.reply(kept), origin=None
        ):
            log.append({"type": "reply", "key": kept, **reply_record(reply)})
    return replace(results, experiment=experiment, store=log)


def with_kept_keys(results: Results, log: RunLog) -> Experiment:
    """A reply keeps its key, and so its verdicts and ratings, while its text is the same."""
    ours = results.experiment
    if not log.runs.latest or not isinstance(results.store, InMemory):
        return ours
    kept = log.experiment()
    known: dict[tuple[str, str, int], str] = {}
    for name, column in kept.keys.items():
        for case, keys in zip(kept.cases, column, strict=True):
            known |= {(name, case.id, repeat): key for repeat, key in enumerate(keys)}

    def key_for(name: str, case_id: str, repeat: int, key: str) -> str:
        old, text = known.get((name, case_id, repeat), key), results.store.reply(key).text
        return old if text and log.reply(old).text == text else key

    columns: dict[str, list[list[str]]] = {name: [] for name in ours.keys}
    for name, column in ours.keys.items():
        for case, keys in zip(ours.cases, column, strict=True):
            columns[name].append([key_for(name, case.id, n, key) for n, key in enumerate(keys)])
    return replace(ours, keys=columns)
