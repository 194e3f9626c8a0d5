"""Cases and variants to a run's specification, with warnings of what would weaken it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from abkit.base.text import as_text, digest, find_name, is_blank
from abkit.calls.client import Models
from abkit.calls.model import Model
from abkit.inputs.cases import Case, CaseSource, Check, load_cases, shuffled, unit_of
from abkit.inputs.prompts import check_fills
from abkit.inputs.templates import SLOT, looks_like_field, root_of, slots_in
from abkit.inputs.variants import SETTINGS, Variant, columns_used, slots_of, text_of
from abkit.running.logfile import now
from abkit.running.rules import CallOptions, Rules
from abkit.running.spec import KeyColumn, Marking, RunSpec

INCIDENTAL = ("api_key_env", "api_key_header", "header", "price", "json_key")
LONG_FIELD = 50  # Characters. A shorter value that many cases share is just a category.


def rule_checks(rules: Rules) -> list[Check]:
    checks: list[Check] = [partial(unit_of, column=rules.unit)] if rules.unit else []
    if rules.by:
        checks.append(partial(Case.need, column=rules.by, fix="name one of them with --by"))
    return checks


def cases_for(
    source: CaseSource,
    variants: list[Variant],
    expected: str,
    encoding: str | None,
    checks: Sequence[Check],
) -> list[Case]:
    """The cases, once each is known to fill every prompt and to pass the checks."""
    asked = (root_of(slot) for variant in variants for slot in slots_of(variant))
    wanted = [*filter(looks_like_field, asked), expected]
    fills = [partial(check_fills, variant) for variant in variants]
    return load_cases(source, wanted, encoding, [*fills, *checks])


def prepare(
    tool: str,
    source: CaseSource,
    loaded: list[Case],
    variants: list[Variant],
    models: Models,
    options: CallOptions,
    rules: Rules,
    marking: Marking,
    warnings: list[str],
) -> tuple[RunSpec, dict[str, Model]]:
    """The specification, and what answers for each variant."""
    cases = shuffled(loaded, options.seed, rules.unit, options.limit)
    answering = {v.name: models.connect(v, marking.answer_columns) for v in variants}
    warnings = [*warnings, *case_warnings(cases, variants, marking, rules)]
    warnings += prompt_warnings(variants, cases[0], marking.expected)
    spec = RunSpec(
        variants,
        cases,
        call_keys(cases, answering, options.repeats),
        rules,
        marking,
        tool,
        Path(source).name if isinstance(source, str | Path) else None,
        now(),
        options.seed,
        options.repeats,
        warnings,
    )
    return spec, answering


def call_keys(cases: list[Case], models: dict[str, Model], repeats: int) -> dict[str, KeyColumn]:
    """A log knows its calls by these, so they must not change."""
    asked: Counter[str] = Counter()  # Twin variants and duplicate cases get calls of their own.
    keys: dict[str, list[str]] = {name: [] for name in models}
    for case in cases:
        for name, model in models.items():
            asked[request := model.identity(case)] += 1
            keys[name] += [digest([request, asked[request], n]) for n in range(repeats)]
    return {name: KeyColumn(column, repeats) for name, column in keys.items()}


def confounds(baseline: Variant, variants: list[Variant]) -> Iterator[str]:
    """When two things change at once, the result cannot say which one mattered."""
    for variant in (v for v in variants if not v.code and not baseline.code):
        settings = (key for key in SETTINGS if key not in INCIDENTAL)
        changed = [key for key in settings if getattr(variant, key) != getattr(baseline, key)]
        if len(changed) > 1:
            yield (
                f"{variant.name} differs from {baseline.name} in more than one thing "
                f"({', '.join(changed)}), so the result cannot say which one mattered."
            )


def shows_answer(variant: Variant, case: Case, column: str) -> bool:
    return find_name(columns_used([variant], case), column) is not None


def prompt_warnings(variants: list[Variant], case: Case, expected: str) -> Iterator[str]:
    for v in variants:
        if shows_answer(v, case, expected):
            yield f"Prompt {v.name} contains {{{expected}}}, the expected answer."
        for stray in re.finditer(r"\$(\w+)|\{ *(\w+)", SLOT.sub("", text_of(v))):
            if column := find_name(case.fields, stray[1] or stray[2]):
                yield f"Prompt {v.name} sends {stray[0]} as it is; to fill it, write {{{column}}}."
        parts = [frozenset(slots_in(part)) for part in re.split(r"(?m)^---$", v.template)]
        if len(parts) > 1 and len(set(parts)) == 1:  # As some tools keep several in one file.
            yield f"Prompt {v.name} looks like several joined by ---, and is sent as one."


def case_warnings(
    cases: list[Case], variants: list[Variant], marking: Marking, rules: Rules
) -> Iterator[str]:
    """What weakens the evidence: cases that ask the same thing, or nothing, or are related."""
    inputs = filled = columns_used(variants, cases[0])
    if any(variant.code for variant in variants):
        inputs = list(cases[0].without(["id", *marking.answer_columns]))
    inputs = [*inputs, *{v.tools for v in variants if isinstance(v.tools, str)}]
    texts = {name: [as_text(case.get(name)) for case in cases] for name in inputs}
    first: dict[tuple[str, ...], Case] = {}
    asking = zip(cases, zip(*texts.values(), strict=True), strict=False)
    if copies := [(c, first[asked]) for c, asked in asking if first.setdefault(asked, c) is not c]:
        yield (
            f"Duplicate cases: {len(copies)} ({copies[0][0].place} has the input of "
            f"{copies[0][1].place}). They overstate the evidence; remove them and use --repeats."
        )
    for name in filled:
        if blank := [case for case in cases if is_blank(case.get(name))]:
            yield f"Cases with an empty {{{name}}}: {len(blank)} ({blank[0].place})."
    for name, values in texts.items() if len(texts) > 1 and not rules.unit else ():
        distinct = set(values)
        is_long = sum(map(len, distinct)) >= LONG_FIELD * len(distinct)
        if is_long and 1 < len(distinct) <= len(cases) / 2:
            yield (
                f"{len(cases):,} cases share {len(distinct):,} values of {name}. Related cases "
                f"overstate the evidence; add --unit {name}."
            )
