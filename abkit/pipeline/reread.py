"""A command's input to a run, new or from results that exist. Mistakes are found before a call."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, cast

from abkit.cli.command import Command
from abkit.cli.flags import HARNESS_FLAGS, REPORT_FLAGS, Options, Parser, read_options
from abkit.errors import InputError, Problems, extra
from abkit.inputs.cases import CaseSource
from abkit.inputs.experiment import RunSpec
from abkit.inputs.options import comma_list, own
from abkit.inputs.rules import Rules
from abkit.inputs.variants import (
    Prompts,
    Variant,
    checked_settings,
    confounds,
    load_variants,
    with_template,
)
from abkit.jsondata import Json, dig
from abkit.models.client import Models
from abkit.pipeline.choose_scorers import JudgeOptions, marking_for, with_opinions
from abkit.pipeline.load import cases_for, half_of, rule_checks, with_default_unit
from abkit.reports.report import Result
from abkit.running import earlier, logfile
from abkit.running.log import RunLog, first_header
from abkit.running.run import Run
from abkit.scoring.expected import answer_checks, answer_warnings, with_labels
from abkit.scoring.scorers import LABEL
from abkit.text import digest, nearest


def read_prompts(source: CaseSource, prompts: Prompts, options: Options) -> tuple[RunSpec, Models]:
    """A run that has no cases yet, and what will answer for its variants."""
    models = Models(options.model, options.settings, options.calls.timeout)
    variants = with_template(load_variants(prompts), options.settings.get("template"))
    variants, warnings = on_models(variants, options.calls.models), []
    variants = priced(variants, options.prices, models.defaults.get("model"))
    variants = list(map(models.complete, variants))
    if any(variant.code for variant in variants):
        logs = [options.calls.log or "", *options.calls.reused]
        warnings = extra("code", "your own code").unseen_edits(variants, logs)
    shared = options.settings.get("price")
    if shared and len({variant.model for variant in variants if variant.price == shared}) > 1:
        warnings.append("Several models have one price; give each its own: --price MODEL=IN,OUT.")
    spec = RunSpec(
        variants=variants,
        warnings=warnings,
        cases=[],
        keys={},
        rules=options.rules,
        scoring=marking_for(options.scoring),
        source=Path(source).name if isinstance(source, str | Path) else None,
        date=logfile.now(),
        seed=options.calls.seed,
        repeats=options.calls.repeats,
    )
    return spec, models


def read_run(source: CaseSource, prompts: Prompts, options: Options) -> tuple[RunSpec, Models]:
    """The same with its cases, in the order of their file, and its scorers."""
    spec, models = read_prompts(source, prompts, options)
    variants, baseline = spec.variants, spec.variant(spec.baseline)
    warnings = [*spec.warnings, *confounds(baseline, variants)]
    checks = answer_checks(spec.scoring, variants, first_header(options.calls.log))
    cases = cases_for(source, spec, options.calls.encoding, *checks)
    marking = with_labels(spec.scoring, cases, variants)
    warnings += answer_warnings(marking, cases, variants)
    spec = replace(spec, cases=cases, scoring=marking, warnings=warnings)
    spec = replace(spec, cases=half_of(spec)) if spec.rules.split else spec
    return with_opinions(spec, options.opinions, models), models


def on_models(variants: list[Variant], given: Any) -> list[Variant]:
    """Each prompt on each model. The first of both is the baseline."""
    if given is None:
        return variants
    if not (models := comma_list(given)) or len(set(models)) < len(models):
        raise InputError("--models takes different names, such as big,small")
    for variant in (variant for variant in variants if variant.model or variant.code):
        raise InputError(f"prompt {variant.name} chooses its own model; remove that, or --models")
    return [
        replace(v, name=f"{v.name}@{model}" if len(variants) > 1 else model, model=model)
        for v, model in product(variants, models)
    ]


def priced(variants: list[Variant], prices: Json, usual: str | None = None) -> list[Variant]:
    """With their models' prices, where they have none. Other tools' variants go by their names."""
    models = [v.name if v.code else v.model or usual or v.name for v in variants]
    for model in prices.keys() - set(models):
        raise InputError(f"--price names {model!r}, which is not run; {nearest(model, models)}")
    both = zip(variants, models, strict=True)
    return [replace(v, price=v.price or prices.get(model)) for v, model in both]


def are_logs(paths: Sequence[Path]) -> bool:
    kinds = {path: logfile.log_kind(path) for path in paths}
    for path, kind in kinds.items():
        if kind == "live":
            raise InputError(f"{path} holds a live experiment; report on it with ab_live.py")
        if "run" in kinds.values() and (kind is None or not path.exists()):
            raise InputError(f"{path} is not a run log, and the others are; report on it alone")
    return "run" in kinds.values()


def open_results(paths: Sequence[Path], pair: bool, given: Json) -> Run:
    if not are_logs(paths):
        return cast(Run, extra("imports.results", f"{paths[0]} is no log, and so")(paths, given))
    if pair:
        return cast(Run, extra("imports.paired", "--pair")(paths))
    if len(set(paths)) > 1:
        raise InputError("to compare several logs give pair=True; else report on one at a time")
    if "log" in given:
        raise InputError("a judge's replies are kept in the log that they judge; drop --log")
    run = Run((log := RunLog(paths[0], write=False)).spec(), log)
    past = earlier.earlier_runs([log], run.spec)
    run.tried = sorted(set().union(*(earlier.tries_in(*both, run.spec) for both in past)))
    if given.get("seed", run.spec.seed) != run.spec.seed:
        raise InputError("a log keeps the order in which it ran; --seed shuffles tables only")
    return run


def respecified(spec: RunSpec, options: Options, log: RunLog) -> RunSpec:
    """The results' own settings, bar their gates, hold unless an option replaces them."""
    rules = replace(replace(spec.rules, fail_if=None, min_score=None), **own(Rules, options.given))
    if "unit" in options.given:
        rules = replace(rules, unit_was_found=False)
    settings = checked_settings(options.settings)
    shared = {key: settings[key] for key in ("price", "json_key") if key in settings}
    repriced = iter(priced([replace(v, price=None) for v in spec.variants], options.prices))
    variants = [replace(v, **shared) for v in spec.variants]
    variants = [replace(v, price=next(repriced).price or v.price) for v in variants]
    spec = replace(spec, variants=variants, ran_in_full=not spec.rules.adaptive).under(rules)
    marking = marking_for(options.scoring, spec.scoring)
    other_answers = options.scoring.expected or options.scoring.lists or shared.get("json_key")
    if not marking.labels or other_answers or spec.scoring.name == LABEL:
        marking = with_labels(marking, spec.cases, spec.variants)
    checks = answer_checks(marking, spec.variants, dig((log.lenders or [log])[-1].headers, 0))
    bad = Problems()
    for check in [*checks, *rule_checks(rules)]:
        bad.each(check, spec.cases)
    bad.raise_any()
    return with_default_unit(replace(spec, scoring=marking))


@contextmanager
def reread(files: Sequence[str | Path], given: Json, rating: bool = False) -> Iterator[Run]:
    if not files:
        raise InputError("report takes a run log or another tool's results; see --help")
    paths, pair = list(map(Path, files)), bool(given.pop("pair", False))
    given = read_options(given, HARNESS_FLAGS | {"deciding": REPORT_FLAGS["deciding"]}).given
    found = open_results(paths, pair, given)  # It takes a score that the files have themselves.
    options, log = read_options(given, HARNESS_FLAGS), found.store
    # Opinions on another tool's results are kept in a log of their own.
    name = f"{paths[0].stem[:40]}-{digest(list(map(os.path.abspath, paths)))[:6]}.jsonl"
    kept = Path(options.calls.log or log.path or Path("runs", name))
    opinions = log.samples or log.ratings or log.judgings or (not log.path and kept.exists())
    with ExitStack() as stack:
        spec = None if rating or opinions else respecified(found.spec, options, log)
        if spec and not spec.scoring.has_opinions and options.opinions == JudgeOptions():
            run = Run(spec, log)
        else:
            reopened = extra("judge.reopened", "a judged or rated run")
            run = stack.enter_context(reopened(found, options, kept, rating))
        # Ratings decide, unless the user has just asked for some other score.
        run.tried, run.use_ratings = found.tried, options.scoring.score is None
        yield run


ABOUT_REPORT = """Weigh results again. Nothing is called, unless you name a judge.

  python paired_harness.py report runs/LOG.jsonl -o report.html
  python paired_harness.py report results.json      from another tool
  python paired_harness.py report runs/*.jsonl      one dated line a run
  python paired_harness.py report runs/*.jsonl --pair

It reads logs, the files or folders of promptfoo, Inspect and
lm-evaluation-harness, and tables of id, variant, and either score or output and
expected. A log's own settings, bar its gates, hold unless a flag replaces them."""


def report_command(report: Callable[..., Result], command: Command) -> Result:
    common = "output baseline score check pair"
    parser = Parser("report FILE... [flags]", ABOUT_REPORT, REPORT_FLAGS, common)
    files, options = command.parse(parser, skip=1, globs=True)
    if len(files) < 2 or options.get("pair") or not are_logs(list(map(Path, files))):
        return report(files, **options)
    return cast(Result, extra("imports.history", "a history of logs")(files, report, options))
