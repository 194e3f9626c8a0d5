"""How cases relate to each other: copies, shared passages, and the two halves of --split."""

import re
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace

from abkit.errors import InputError
from abkit.inputs.cases import Case, content_id, root_of, unit_of
from abkit.inputs.conversations import conversation, unanswered
from abkit.inputs.experiment import Experiment
from abkit.inputs.variants import Variant, columns_used, slots_of
from abkit.text import as_text, caseless, digest, find_name, is_blank

LONG_FIELD = 100  # Characters. A shorter value that many cases share is just a category.
FEWEST_UNITS = 10
PROSE = re.compile(r"\S \S|[^\0-~]{4}")  # Two words, or a few letters of another script.


def input_columns(experiment: Experiment) -> list[str]:
    """What the variants were asked. A table of results may hold no more than a category."""
    case, rules = experiment.cases[0], experiment.rules
    if has_prompts(experiment):
        return filled_columns(experiment.variants, case)
    fields = case.without(["id", *experiment.marking.answer_columns])
    texts = [as_text(value) for name, value in fields.items() if name not in (rules.by, rules.unit)]
    is_asked = experiment.date or find_name(fields, "input") or any(map(PROSE.search, texts))
    return list(fields) if is_asked else []


def has_prompts(experiment: Experiment) -> bool:
    """The user's own code and other tools' results have no template to tell what they read."""
    return all(variant.template for variant in experiment.variants)


def filled_columns(variants: list[Variant], case: Case) -> list[str]:
    """A path such as user.name counts in place of its whole column."""
    slots = [slot for variant in variants for slot in slots_of(variant)]
    paths = [slot for slot in slots if root_of(slot) != slot and case.get(slot) is not None]
    roots = set(map(root_of, paths))
    whole = [column for column in columns_used(variants, case) if column not in roots]
    tools = [variant.tools for variant in variants if isinstance(variant.tools, str)]
    return list(dict.fromkeys([*whole, *paths, *tools]))


def originals_of(cases: list[Case], columns: Sequence[str]) -> list[Case]:
    """For each case, the first that asks the same, bar letter case, spacing and closing marks."""
    if not columns:
        return cases
    first: dict[str, Case] = {}
    originals = []
    for case in cases:
        asked = "\n".join(gist_of(case.get(column)) for column in columns)
        originals.append(first.setdefault(asked, case))
    return originals


def gist_of(value: object) -> str:
    text = as_text(unanswered(conversation(value)) or value)
    return " ".join(caseless(text).split()).rstrip(".!?\u3002 ")


def case_warnings(experiment: Experiment) -> Iterator[str]:
    """What weakens the evidence: cases that ask the same thing, or nothing."""
    cases = experiment.cases
    originals = zip(cases, originals_of(cases, input_columns(experiment)), strict=True)
    copies = [(case, first) for case, first in originals if first is not case]
    if copies:
        copy, first = copies[0]
        which = f"Duplicate cases: {len(copies)} ({copy.place} has the input of {first.place})"
        yield f"{which}. They overstate the evidence; remove them and use --repeats."
    for name in columns_used(experiment.variants, cases[0]):
        blank = [case for case in cases if is_blank(case.get(name))]
        if blank:
            yield f"Cases with an empty {{{name}}}: {len(blank)} ({blank[0].place})."


def shared_passages(experiment: Experiment) -> dict[str, int]:
    """Each long field that cases share, and how many different values it has."""
    columns, cases = input_columns(experiment), experiment.cases
    long_columns = [column for column in columns if is_long(cases, column)]
    if long_columns and has_prompts(experiment):  # Whole copies are another matter.
        originals = zip(cases, originals_of(cases, columns), strict=True)
        cases = [case for case, first in originals if first is case]
    shared = {}
    for column in long_columns:
        distinct = len({unit_of(case, column) for case in cases})
        if distinct > 1 and len(cases) - distinct >= max(2, len(cases) / 20):
            shared[column] = distinct
    return shared


def is_long(cases: list[Case], column: str) -> bool:
    values = [case.get(column) for case in cases]
    lengths = [len(as_text(value)) for value in values if not is_blank(value)]
    return bool(lengths) and statistics.median(lengths) > LONG_FIELD


def with_default_unit(experiment: Experiment) -> Experiment:
    """Ten questions on one passage are not ten independent cases, so the passage is the unit."""
    rules = experiment.rules
    if rules.unit or rules.singly:
        return experiment
    passages = {name: n for name, n in shared_passages(experiment).items() if n >= FEWEST_UNITS}
    if not passages:
        return experiment
    widest = min(passages, key=lambda name: passages[name])
    return experiment.under(replace(rules, unit=widest, unit_was_found=True))


def half_of(experiment: Experiment) -> list[Case]:
    """The dev or the test cases. Users rely on these halves, so they must not change."""
    cases, half = experiment.cases, experiment.rules.split
    hashes = {case.id: split_hash(case, experiment) for case in cases}
    follows: dict[str, str] = {}

    def leader(case: Case) -> str:
        found = hashes[case.id]
        while found in follows:
            found = follows[found]
        return found

    # Copies, and the units that they are in, all go where the least of their hashes goes.
    baseline_alone = replace(experiment, variants=[experiment.variant(experiment.baseline)])
    for case, first in zip(cases, originals_of(cases, input_columns(baseline_alone)), strict=True):
        least, other = sorted([leader(case), leader(first)])
        if least != other:
            follows[other] = least
    kept = [case for case in cases if int(leader(case), 16) % 2 == (half == "test")]
    if not kept:
        raise InputError(f"the {half} half has none of the cases; add more, or drop --split")
    return kept


def split_hash(case: Case, experiment: Experiment) -> str:
    if experiment.rules.unit:
        return digest(["split", unit_of(case, experiment.rules.unit)])
    known_as = case.get("id")
    if is_blank(known_as):  # Correcting an answer must not move its case.
        known_as = content_id(case.without(experiment.marking.answer_columns))
    return digest(["split", as_text(known_as).strip()])
