"""Cases and variants to a run's specification, with warnings of what would weaken it."""

import re
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from abkit.errors import InputError
from abkit.inputs.cases import (
    Case,
    CaseSource,
    Check,
    check_unit,
    content_id,
    load_cases,
    root_of,
    unit_of,
)
from abkit.inputs.conversations import conversation, unanswered
from abkit.inputs.experiment import KeyColumn, RunSpec, Trial
from abkit.inputs.rules import Rules
from abkit.inputs.templates import looks_like_field
from abkit.inputs.variants import check_fills, columns_used, prompt_slips, slots_of, with_own_answer
from abkit.models.client import Models
from abkit.models.model import Model
from abkit.running.dispatch import Call, Source
from abkit.running.log import RunLog
from abkit.text import as_text, caseless, digest, find_name, is_blank

LONG_FIELD = 100  # Characters. A shorter value that many cases share is just a category.
FEWEST_UNITS = 10


def rule_checks(rules: Rules) -> list[Check]:
    checks: list[Check] = []
    if rules.unit and not rules.unit_was_found:
        checks.append(partial(check_unit, column=rules.unit))
    if rules.by:
        checks.append(partial(Case.need, column=rules.by, fix="name one of them with --by"))
    return checks


def cases_for(source: CaseSource, spec: RunSpec, encoding: str | None, *more: Check) -> list[Case]:
    """The cases, once each is known to fill every prompt and to pass the checks."""
    asked = (root_of(slot) for variant in spec.variants for slot in slots_of(variant))
    wanted = [*filter(looks_like_field, asked), root_of(spec.scoring.expected)]
    fills = [partial(check_fills, variant) for variant in spec.variants]
    # Code would see the closing turn, and a logged opinion is known by the columns that it saw.
    keyless = spec.scoring.has_opinions or any(variant.code for variant in spec.variants)
    finish = partial(with_own_answer, [] if keyless else spec.variants)
    return load_cases(source, wanted, encoding, [*fills, *more, *rule_checks(spec.rules)], finish)


def paired(spec: RunSpec, cases: list[Case], models: Models) -> tuple[RunSpec, Source]:
    """Give each case a call for each variant. They go back to back, in random order."""
    answering = {v.name: models.connect(v, spec.scoring.answer_columns) for v in spec.variants}
    spec = replace(spec, cases=cases, keys=call_keys(cases, answering, spec.repeats))
    spec = with_default_unit(spec)
    slips = (text for v in spec.variants for text in prompt_slips(v, cases, spec.scoring.expected))
    warnings = [*spec.warnings, *case_warnings(spec), *slips]

    def calls(trial: Trial, log: RunLog) -> Iterator[Call]:
        for name, keys in trial.keys.items():
            yield from (Call(k, answering[name], trial.case, name, n) for n, k in enumerate(keys))

    source = Source(list(answering.values()), calls, lambda _: len(answering) * spec.repeats)
    return replace(spec, warnings=warnings), source


def call_keys(cases: list[Case], models: dict[str, Model], repeats: int) -> dict[str, KeyColumn]:
    """A log knows its calls by these, so they must not change."""
    asked: Counter[str] = Counter()  # Twin variants and duplicate cases get calls of their own.
    keys: dict[str, list[str]] = {name: [] for name in models}
    for case in cases:
        for name, model in models.items():
            asked[request := model.identity(case)] += 1
            keys[name] += [digest([request, asked[request], n]) for n in range(repeats)]
    return {name: KeyColumn(column, repeats) for name, column in keys.items()}


def input_columns(spec: RunSpec) -> list[str]:
    """What the variants were asked. A table of results may hold no more than a category."""
    case, variants = spec.cases[0], spec.variants
    if all(variant.template for variant in variants):
        offered = {variant.tools for variant in variants if isinstance(variant.tools, str)}
        slots = (slot for variant in variants for slot in slots_of(variant))
        paths = [slot for slot in slots if root_of(slot) != slot and case.get(slot) is not None]
        whole = [c for c in columns_used(variants, case) if c not in map(root_of, paths)]
        return [*whole, *dict.fromkeys(paths), *offered]
    fields = case.without(["id", *spec.scoring.answer_columns])
    prose = (v for name, v in fields.items() if name not in (spec.rules.by, spec.rules.unit))
    has_prose = any(re.search(r"\S \S|[^\0-~]{4}", as_text(value)) for value in prose)
    return list(fields) if spec.date or find_name(fields, "input") or has_prose else []


def case_warnings(spec: RunSpec) -> Iterator[str]:
    """What weakens the evidence: cases that ask the same thing, or nothing."""
    cases, inputs = spec.cases, input_columns(spec)
    originals = zip(cases, originals_of(cases, inputs), strict=True)
    if copies := [(case, first) for case, first in originals if first is not case]:
        which = f"cases: {len(copies)} ({copies[0][0].place} has the input of {copies[0][1].place})"
        yield f"Duplicate {which}. They overstate the evidence; remove them and use --repeats."
    for name in columns_used(spec.variants, cases[0]):
        if blank := [case for case in cases if is_blank(case.get(name))]:
            yield f"Cases with an empty {{{name}}}: {len(blank)} ({blank[0].place})."


def shared_passages(spec: RunSpec) -> dict[str, int]:
    """Each long field that cases share, and how many different values it has."""
    columns, cases = input_columns(spec), spec.cases
    if all(variant.template for variant in spec.variants):  # Whole copies are another matter.
        originals = zip(cases, originals_of(cases, columns), strict=True)
        cases = [case for case, first in originals if first is case]
    shared = {}
    for column in columns:
        texts = [unit_of(case, column) for case in cases if not is_blank(case.get(column))]
        distinct = len(set(texts))
        is_long = texts and statistics.median(map(len, texts)) > LONG_FIELD
        if is_long and distinct > 1 and len(texts) - distinct >= max(2, len(cases) / 20):
            shared[column] = distinct
    return shared


def with_default_unit(spec: RunSpec) -> RunSpec:
    """Ten questions on one passage are not ten independent cases, so the passage is the unit."""
    if spec.rules.unit or spec.rules.singly:
        return spec
    passages = {name: n for name, n in shared_passages(spec).items() if n >= FEWEST_UNITS}
    if not passages:
        return spec
    widest = min(passages, key=lambda name: passages[name])
    return spec.under(replace(spec.rules, unit=widest, unit_was_found=True))


def originals_of(cases: list[Case], columns: Sequence[str]) -> list[Case]:
    """For each case, the first that asks the same, bar letter case, spacing and closing marks."""
    first, originals = dict[str, Case](), []
    for case in cases:
        values = (unanswered(conversation(value)) or value for value in map(case.get, columns))
        texts = (
            " ".join(caseless(as_text(value)).split()).rstrip(".!?\u3002 ") for value in values
        )
        originals.append(first.setdefault("\n".join(texts), case) if columns else case)
    return originals


def half_of(spec: RunSpec) -> list[Case]:
    """The dev or the test cases. Users rely on these halves, so they must not change."""
    cases, half, unit = spec.cases, spec.rules.split, spec.rules.unit

    def own_mark(case: Case) -> str:
        # Correcting an answer must not move its case.
        if is_blank(known := case.get("id")):
            known = content_id(case.without(spec.scoring.answer_columns))
        return digest(["split", unit_of(case, unit) if unit else as_text(known).strip()])

    def leader(mark: str) -> str:
        while mark in follows:
            mark = follows[mark]
        return mark

    # Copies, and the units that they are in, all go where the least of their marks goes.
    marks, follows = {case.id: own_mark(case) for case in cases}, dict[str, str]()
    asked = input_columns(replace(spec, variants=[spec.variant(spec.baseline)]))
    for case, first in zip(cases, originals_of(cases, asked), strict=True):
        least, other = sorted((leader(marks[case.id]), leader(marks[first.id])))
        follows |= {other: least} if least != other else {}
    kept = [case for case in cases if int(leader(marks[case.id]), 16) % 2 == (half == "test")]
    if not kept:
        raise InputError(f"the {half} half has none of the cases; add more, or drop --split")
    return kept
