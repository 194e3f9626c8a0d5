"""Results that exist already: a log, several logs, or another tool's files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from abkit.errors import InputError, Problems
from abkit.importers.pairing import paired_logs
from abkit.importers.results import Wanted, read_results
from abkit.inputs.cases import check_each
from abkit.inputs.experiment import Experiment
from abkit.inputs.marking import VALID_LABEL
from abkit.inputs.options import given_for
from abkit.inputs.related import with_default_unit
from abkit.inputs.rules import Rules
from abkit.inputs.settings import checked_settings
from abkit.inputs.variants import Variant
from abkit.jsondata import dig
from abkit.pipeline.choose_scorers import marking_for
from abkit.pipeline.job import Job
from abkit.pipeline.load import priced, rule_checks
from abkit.pipeline.options import Options
from abkit.running.earlier import earlier_runs, tries_in
from abkit.running.log import RunLog
from abkit.running.logfile import log_kind
from abkit.running.store import Store
from abkit.scoring.expected import answer_checks, with_labels


@dataclass(frozen=True)
class Results:
    """`options` are the user's, less any that the reading itself has used up."""

    experiment: Experiment
    store: Store
    options: Options
    logs: Sequence[RunLog] = ()  # Those of ours that it is read from.


def are_logs(paths: Sequence[Path]) -> bool:
    """Raises InputError if only some are."""
    kinds = {path: log_kind(path) for path in paths}
    for path, kind in kinds.items():
        if kind == "live":
            raise InputError(f"{path} holds a live experiment; report on it with ab_live.py")
        if "run" in kinds.values() and (kind is None or not path.exists()):
            raise InputError(f"{path} is not a run log, and the others are; report on it alone")
    return "run" in kinds.values()


def open_results(paths: Sequence[Path], options: Options) -> Results:
    """Nothing is written, and nothing is called."""
    if not are_logs(paths):
        return imported(paths, options)
    if options.named.get("pair"):
        experiment, store = paired_logs(paths)
        return Results(experiment, store, options, list(store.logs.values()))
    if len(set(paths)) > 1:
        raise InputError("to compare several logs give pair=True; else report on one at a time")
    if options.calls.log:
        raise InputError("a judge's replies are kept in the log that they judge; drop --log")
    log = RunLog(paths[0], write=False)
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
    """The results' own settings, bar their gates, hold unless an option replaces them."""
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
    """Only a price and a JSON key can change once the calls are made."""
    settings = checked_settings(options.settings)
    shared = {key: settings[key] for key in ("price", "json_key") if key in settings}
    by_model = priced([replace(variant, price=None) for variant in variants], options.prices)
    changed = [replace(variant, **shared) for variant in variants]
    both = zip(changed, by_model, strict=True)
    return [replace(variant, price=other.price or variant.price) for variant, other in both]


STOPS = ("stop_early", "pick_best")
BLAME = "blame"  # As the tool that wrote a log.


def on_every_case(options: Options) -> Options:
    """A stop would leave too few changed cases, and the old prompt is always the baseline."""
    rules = replace(options.rules, stop_early=False, pick_best=False)
    if rules.baseline:
        raise InputError("blame takes the old prompt first, and then the new one; drop --baseline")
    named = {name: value for name, value in options.named.items() if name not in STOPS}
    return replace(options, rules=rules, named=named)
