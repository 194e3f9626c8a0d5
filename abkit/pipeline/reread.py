"""Open results that exist already, so that they can be weighed, judged or rated."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from abkit.console import note
from abkit.errors import InputError, Problems
from abkit.importers.pairing import paired_logs
from abkit.importers.results import Wanted, read_results
from abkit.inputs.cases import check_each
from abkit.inputs.experiment import Experiment, with_default_unit
from abkit.inputs.options import VALID_LABEL, JudgeOptions, Rules, given_for
from abkit.inputs.settings import checked_settings
from abkit.inputs.variants import Variant
from abkit.jsondata import dig
from abkit.judge.asking import logged_marking, with_opinions
from abkit.models.client import Models
from abkit.models.server import is_configured
from abkit.pipeline.load import Job, marking_for, priced, rule_checks
from abkit.pipeline.request import Options
from abkit.running.dispatch import REPORT, Dispatcher, Run
from abkit.running.earlier import earlier_runs, tries_in
from abkit.running.log import RunLog, marking_record, with_plan
from abkit.running.logfile import log_kind, now, reply_record
from abkit.running.store import InMemory, Store
from abkit.scoring.expected import answer_checks, with_labels
from abkit.scoring.table import Scorer
from abkit.text import digest

STOPS = ("stop_early", "pick_best")
BLAME = "blame"  # As the tool that wrote a log.


@dataclass(frozen=True)
class Results:
    """`options` are the user's, less any that the reading itself has used up."""

    experiment: Experiment
    store: Store
    options: Options
    logs: Sequence[RunLog] = ()  # Those of ours that it is read from.


def are_logs(paths: Sequence[Path]) -> bool:
    """Say whether the files are run logs, and raise InputError if only some are."""
    kinds = {path: log_kind(path) for path in paths}
    for path, kind in kinds.items():
        if kind == "live":
            raise InputError(f"{path} holds a live experiment; report on it with ab_live.py")
        if "run" in kinds.values() and (kind is None or not path.exists()):
            raise InputError(f"{path} is not a run log, and the others are; report on it alone")
    return "run" in kinds.values()


def open_results(paths: Sequence[Path], options: Options) -> Results:
    """Open logs or other tools' results, without writing or calling anything."""
    if not are_logs(paths):
        return imported(paths, options)
    if options.named.get("pair"):
        experiment, store = paired_logs(paths)
        return Results(experiment, store, options, list(store.logs.values()))
    if len(set(paths)) > 1:
        raise InputError("to compare several logs give pair=True; else report on one at a time")
    if options.calls.log:
        raise InputError("a judge's replies are kept in the log that they judge; drop --log")
    log = RunLog(paths[0], write=False, stay_open=True)
    experiment = log.experiment()
    if options.named.get("seed", experiment.seed) != experiment.seed:
        raise InputError("a log keeps the order in which it ran; --seed shuffles tables only")
    tried: set[str] = set()
    for source, other in earlier_runs([log], experiment):
        tried |= tries_in(source, other, experiment)
    past = replace(experiment.past, tried_since=sorted(tried))
    return Results(replace(experiment, past=past), log, options, [log])


def imported(paths: Sequence[Path], options: Options) -> Results:
    wanted = Wanted(
        expected=options.scoring.expected or "expected",
        encoding=options.calls.encoding,
        seed=options.calls.seed,
        score=options.scoring.score,
        rescore=any(name in options.named for name in ("extract", "json_key", "lists")),
    )
    found = read_results(paths, wanted)
    if found.own_score:
        options = replace(options, scoring=replace(options.scoring, score=None))
    return Results(found.experiment, found.store, options)


def respecified(results: Results) -> Job:
    """Apply the options to stored results. Their other settings hold, but for their gates."""
    experiment, options = results.experiment, results.options
    if experiment.tool == BLAME:
        options = on_every_case(options)
    past = replace(experiment.past, ran_in_full=not experiment.rules.adaptive)
    variants = with_new_settings(experiment.variants, options)
    experiment = replace(experiment, variants=variants, past=past)
    experiment = experiment.under(with_new_rules(experiment.rules, options))
    marking, functions = marking_for(options.scoring, experiment.marking)
    other_answers = any(name in options.named for name in ("expected", "lists", "json_key"))
    if not marking.labels or other_answers or experiment.marking.name == VALID_LABEL:
        marking = with_labels(marking, experiment.cases, variants)
    header = dig(results.logs[-1].runs.headers, 0) if results.logs else None
    problems = Problems()
    for check in [*answer_checks(marking, variants, header), *rule_checks(experiment.rules)]:
        check_each(experiment.cases, check, problems)
    problems.raise_any()
    # Ratings decide, unless the user has just asked for some other score.
    ignores_ratings = options.scoring.score is not None
    experiment = replace(experiment, marking=marking, ignores_ratings=ignores_ratings)
    return Job(with_default_unit(experiment), functions)


def with_new_rules(logged: Rules, options: Options) -> Rules:
    rules = replace(logged, fail_if=None, min_score=None)
    if "unit" in options.named:
        rules = replace(rules, unit_was_found=False)
    return replace(rules, **given_for(Rules, options.named))


def with_new_settings(variants: list[Variant], options: Options) -> list[Variant]:
    """Apply a new price or JSON key, which are all that can change after the calls."""
    settings = checked_settings(options.settings)
    shared = {key: settings[key] for key in ("price", "json_key") if key in settings}
    by_model = priced([replace(variant, price=None) for variant in variants], options.prices)
    changed = [replace(variant, **shared) for variant in variants]
    both = zip(changed, by_model, strict=True)
    return [replace(variant, price=other.price or variant.price) for variant, other in both]


def on_every_case(options: Options) -> Options:
    """Turn off early stops for blame, which needs every changed case."""
    rules = replace(options.rules, stop_early=False, pick_best=False)
    if rules.baseline:
        raise InputError("blame takes the old prompt first, and then the new one; drop --baseline")
    named = {name: value for name, value in options.named.items() if name not in STOPS}
    return replace(options, rules=rules, named=named)


@contextmanager
def reread(
    files: Sequence[str | Path], options: Options, to_rate: bool = False
) -> Iterator[tuple[Run, Scorer]]:
    """Read results again. Nothing is called, unless the options name a judge."""
    if not files:
        raise InputError("report takes a run log or another tool's results; see --help")
    paths = list(map(Path, files))
    results = open_results(paths, options)
    kept = Path(options.calls.log or results.store.path or own_log_for(paths))
    with ExitStack() as stack:
        for log in results.logs:
            stack.callback(log.close)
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
    """Name the log that keeps opinions on another tool's results."""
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
    """Return the same results in a log that is open to write.

    Any from elsewhere are copied into it.
    """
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
