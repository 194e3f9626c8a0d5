"""Reading a run's input. Whatever is wrong with it is found here, before any paid call."""

from dataclasses import replace
from pathlib import Path

from abkit.base.seams import extra
from abkit.calls.client import Models
from abkit.cli.flags import Options
from abkit.inputs.cases import CaseSource
from abkit.inputs.prompts import Prompts, load_variants
from abkit.running.logfile import now
from abkit.running.prepare import cases_for, confounds
from abkit.running.spec import RunSpec
from abkit.scoring.marking import (
    answer_checks,
    answer_warnings,
    marking_for,
    with_labels,
    with_opinions,
)


def read_prompts(source: CaseSource, prompts: Prompts, options: Options) -> tuple[RunSpec, Models]:
    """A run that has no cases yet, and what will answer for its variants."""
    models = Models(options.model, options.settings, options.calls.timeout)
    variants, warnings = [models.complete(variant) for variant in load_variants(prompts)], []
    if any(variant.code for variant in variants):
        logs = [options.calls.log or "", *options.calls.reused]
        variants, warnings = extra("code.resumed", "your own code")(variants, logs)
    spec = RunSpec(
        variants=variants,
        warnings=warnings,
        cases=[],
        keys={},
        rules=options.rules,
        scoring=marking_for(options.scoring),
        source=Path(source).name if isinstance(source, str | Path) else None,
        date=now(),
        seed=options.calls.seed,
        repeats=options.calls.repeats,
    )
    return spec, models


def read_run(source: CaseSource, prompts: Prompts, options: Options) -> tuple[RunSpec, Models]:
    """The same with its cases, in the order of their file, and its scorers."""
    spec, models = read_prompts(source, prompts, options)
    variants, warnings = (
        spec.variants,
        [*spec.warnings, *confounds(spec.variant(spec.baseline), spec.variants)],
    )
    cases = cases_for(source, spec, options.calls.encoding, answer_checks(spec.scoring, variants))
    marking = with_labels(spec.scoring, cases, variants)
    warnings += answer_warnings(marking, cases, variants)
    spec = replace(spec, cases=cases, scoring=marking, warnings=warnings)
    return with_opinions(spec, options.opinions, models), models
