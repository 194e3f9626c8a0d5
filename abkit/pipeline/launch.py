"""Start a job: look at earlier runs, then forecast its calls, replay them or make them."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from abkit.analysis.difference import Pairings, Rate, rate_of
from abkit.blame.edits import Edits
from abkit.blame.effects import Mixer
from abkit.blame.report import Keeper
from abkit.console import note, shell_words
from abkit.errors import InputError
from abkit.holds.decision import Result, result_of
from abkit.holds.hold import REGRESSION_GATES
from abkit.inputs.experiment import Experiment
from abkit.inputs.options import CallOptions
from abkit.inputs.variants import Variant, messages_for
from abkit.jsondata import children, dig
from abkit.judge.asking import Judge
from abkit.models.client import Models, load_variants
from abkit.models.request import request_body
from abkit.models.server import Model
from abkit.pipeline.load import Job
from abkit.pipeline.request import KEEP, Options, Request
from abkit.pipeline.reread import BLAME
from abkit.plan import forecast, forecast_text, outlook
from abkit.running.dispatch import Call, Dispatcher, Round, Run
from abkit.running.earlier import (
    RecentLog,
    Reusable,
    best_to_reuse,
    earlier_runs,
    own_keys,
    recent_logs,
    related_logs,
    tries_in,
    with_older_keys,
)
from abkit.running.log import RunLog
from abkit.running.store import Ending, InMemory
from abkit.scoring.table import Scorer, ScoreTable
from abkit.stats import known_mean, mean
from abkit.text import as_text, count, listing

SAMPLE = 200  # Cases that are enough to tell a rate.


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
    """Count the calls that follow the variants' own, on so many cases."""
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
    """Open the run's log, and those that it reuses. A dry run writes nothing."""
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
    """Estimate the cost of one call. About four characters make a token."""
    if not variant.price or variant.code:
        return None
    sent = mean([len(as_text(request_body(variant, case))) / 4 for case in experiment.cases[:200]])
    return (sent * variant.price[0] + (variant.max_tokens or 200) * variant.price[1]) / 1e6


def with_past(experiment: Experiment, log: RunLog, recent: list[RecentLog]) -> Experiment:
    """Add the tries so far to an experiment, and whether its cases were picked."""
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
    """Say whether these cases are mostly the baseline's failures in a larger run."""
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
    """Warn if a command's logged replies are reused, since what it loads cannot be seen."""
    headers = [header for one in (log, *log.lenders) for header in one.runs.headers]
    logged = [dig(one, "code") for header in headers for one in children(header.get("variants"))]
    commands = [variant for variant in experiment.variants if variant.command]
    reused = listing(v.name for v in commands if v.code in logged and not v.version)
    if reused:
        fact = f"The logged replies of {reused} are reused, and the kit cannot see all that"
        fix = "If any of it has changed, raise version in the prompt's or experiment's file."
        yield f"{fact} they depend on. {fix}"


def result_without_calls(job: Job) -> Result | None:
    """Pass a regression gate at once if the prompts are identical, or return None."""
    rules = job.experiment.rules
    needs_scores = rules.min_score is not None or rules.saves
    if rules.fail_if not in REGRESSION_GATES or needs_scores or not job.asks_the_same():
        return None
    table = ScoreTable(job.scorer(InMemory({})))
    rates = dict.fromkeys(table.columns, Rate())
    result = result_of(Pairings(table), rates, [], Ending(), floor=None)
    return replace(result, incomplete=False, is_unchanged=True)


def keeper_for(request: Request, options: Options) -> Keeper | None:
    """Prepare the file of --keep, which is checked before any call."""
    if not options.named.get("keep"):
        return None
    KEEP.check("--keep", options.named["keep"])
    path = Path(options.named["keep"]).absolute()
    keeper = Keeper(path, load_variants(request.prompts), "template" in options.named)
    others = {name: value for name, value in options.named.items() if name != "keep"}
    keeper.check([request.inputs, request.cases, request.prompts, request.output, others])
    return keeper


def with_mixes(job: Job, edits: Edits, models: Models) -> Job:
    """Add blame's calls to a job: each changed case is put to mixes of the edits."""

    def connect(variant: Variant) -> Model:
        model = models.connect(variant)
        model.check()
        return model

    def further(scorer: Scorer) -> list[Round]:
        mixer = Mixer(edits, scorer)
        mixing = mixer.round(connect)
        return [mixing, judging_round(mixer, job.judge, mixing)] if job.judge else [mixing]

    return replace(job, experiment=replace(job.experiment, tool=BLAME), further=further)


def judging_round(mixer: Mixer, model: Model, mixing: Round) -> Round:
    judge = Judge(mixer.reader)

    def calls(position: int, names: Sequence[str]) -> Iterator[Call]:
        for repeat, attempt in mixer.wanted(position):
            yield from judge.calls_on(attempt, model, mixer.edits.new.name, repeat)

    def most(position: int, names: Sequence[str]) -> int:
        return mixer.calls_a_case * len(judge.uses)

    likely = (mixing.likely or 0) * len(judge.uses)
    return Round([], calls, most, "a judge's call for each of those", likely)
