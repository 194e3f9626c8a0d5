"""Reading a run's input. Whatever is wrong with it is found here, before any paid call."""

from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from abkit.base.errors import InputError, extra
from abkit.base.options import comma_list
from abkit.base.records import Json
from abkit.base.text import nearest
from abkit.calls.client import Models
from abkit.cli.flags import Options
from abkit.inputs.cases import CaseSource
from abkit.inputs.variants import Prompts, Variant, load_variants
from abkit.running.log import first_header
from abkit.running.logfile import now
from abkit.running.prepare import cases_for, confounds, half_of, input_columns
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
    variants, warnings = on_models(load_variants(prompts), options.calls.models), []
    variants = list(
        map(models.complete, priced(variants, options.prices, models.defaults.get("model")))
    )
    if any(variant.code for variant in variants):
        logs = [options.calls.log or "", *options.calls.reused]
        variants, warnings = extra("code.resumed", "your own code")(variants, logs)
    shared = options.settings.get("price")
    if shared and len({variant.model for variant in variants if variant.price == shared}) > 1:
        warnings.append(
            "Several models have one price; give each its own, as --price MODEL=IN,OUT."
        )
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
    variants, baseline = spec.variants, spec.variant(spec.baseline)
    warnings = [*spec.warnings, *confounds(baseline, variants)]
    checks = answer_checks(spec.scoring, variants, first_header(options.calls.log))
    cases = cases_for(source, spec, options.calls.encoding, checks)
    marking = with_labels(spec.scoring, cases, variants)
    warnings += answer_warnings(marking, cases, variants)
    if spec.rules.split:
        asked = input_columns(replace(spec, cases=cases, variants=[baseline]))
        cases = half_of(cases, spec.rules.split, spec.rules.unit, asked, marking.answer_columns)
    spec = replace(spec, cases=cases, scoring=marking, warnings=warnings)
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
