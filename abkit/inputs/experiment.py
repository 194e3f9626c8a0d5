"""An experiment says who answers which cases. Some of those may be copies, or share a passage."""

import re
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from abkit.errors import InputError
from abkit.inputs.cases import Case, content_id, in_units, root_of, unit_of
from abkit.inputs.options import Marking, Rules
from abkit.inputs.templates import conversation, unanswered
from abkit.inputs.variants import Variant, columns_used, slots_of
from abkit.text import as_text, caseless, digest, find_name, is_blank

Keys = Sequence[str]  # Of one variant's calls on one case: one for each repeat.
Names = tuple[str, str]  # The baseline's and the variant's.
ANY_VARIANTS_TIME = ""  # In place of a variant's name: the holds on every saving of time.

LONG_FIELD = 100  # Characters. A shorter value that many cases share is just a category.
FEWEST_UNITS = 10
PROSE = re.compile(r"\S \S|[^\0-~]{4}")  # Two words, or a few letters of another script.


@dataclass(frozen=True)
class CarriedHold:
    """A hold that came with some results, since their scores alone do not show it."""

    name: str
    reason: str


@dataclass(frozen=True)
class Past:
    """What happened before this run, or outside it, that bears on its verdict."""

    tried: Sequence[str] = ()  # Earlier comparisons with this baseline that the run knew of.
    tried_since: Sequence[str] = ()  # Others that its log shows now.
    picked: bool = False  # Its cases were chosen because the baseline failed them.
    holds: Mapping[str, Sequence[CarriedHold]] = field(default_factory=dict)  # By variant.
    recorded: str | None = None  # The date of the recording that it replays.
    ran_in_full: bool = False  # Its calls were made before any rule to stop was chosen.

    @property
    def all_tried(self) -> list[str]:
        """Return all the tries that are known now. A run stops by those that it knew of."""
        return sorted({*self.tried, *self.tried_since})


@dataclass(frozen=True)
class Experiment:
    """`cases` are in their shuffled order, and each variant's `keys` stand beside them."""

    variants: list[Variant]
    cases: list[Case]
    rules: Rules
    marking: Marking
    keys: Mapping[str, Sequence[Keys]] = field(default_factory=dict)
    plan: str = ""  # A fingerprint of the cases and their calls.
    tool: str = "paired_harness"
    source: str | None = None
    date: str | None = None  # None for another tool's results.
    seed: int = 0
    repeats: int = 1
    warnings: Sequence[str] = ()  # About the input. They are only ever shown.
    past: Past = field(default_factory=Past)
    chosen_pairs: list[Names] | None = None
    ignores_ratings: bool = False  # The user has just asked for some other score.

    @cached_property
    def names(self) -> list[str]:
        return [variant.name for variant in self.variants]

    @cached_property
    def baseline(self) -> str:
        return self.rules.baseline_among(self.names)

    @cached_property
    def pairs(self) -> list[Names]:
        """Return the pairs to compare, which by default are the baseline with each variant."""
        if self.chosen_pairs is not None:
            return self.chosen_pairs
        return [(self.baseline, name) for name in self.names if name != self.baseline]

    @cached_property
    def units(self) -> int:
        return len({case.unit for case in self.cases}) if self.rules.unit else len(self.cases)

    def variant(self, name: str) -> Variant:
        return self.variants[self.names.index(name)]

    def keys_of(self, name: str) -> Iterator[str]:
        for keys in self.keys[name]:
            yield from keys

    def all_keys(self) -> Iterator[str]:
        for name in self.keys:
            yield from self.keys_of(name)

    def warning(self, *warnings: str) -> "Experiment":
        return replace(self, warnings=[*self.warnings, *warnings])

    def under(self, rules: Rules) -> "Experiment":
        """Return the same calls under other rules. Related cases move together."""
        rules.baseline_among(self.names)
        if not rules.unit:
            return replace(self, rules=rules)
        cases = [case for unit in in_units(self.cases, rules.unit) for case in unit]
        was_at = {case.id: position for position, case in enumerate(self.cases)}
        keys = {}
        for name, column in self.keys.items():
            keys[name] = [column[was_at[case.id]] for case in cases]
        return replace(self, rules=rules, cases=cases, keys=keys)


def input_columns(experiment: Experiment) -> list[str]:
    """Return what the variants were asked. A table of results may hold no more than a category."""
    case, rules = experiment.cases[0], experiment.rules
    if has_prompts(experiment):
        return filled_columns(experiment.variants, case)
    fields = case.without(["id", *experiment.marking.answer_columns])
    texts = [as_text(value) for name, value in fields.items() if name not in (rules.by, rules.unit)]
    is_asked = experiment.date or find_name(fields, "input") or any(map(PROSE.search, texts))
    return list(fields) if is_asked else []


def has_prompts(experiment: Experiment) -> bool:
    """Say whether the variants have templates. Own code and other tools' results have none."""
    return all(variant.template for variant in experiment.variants)


def filled_columns(variants: list[Variant], case: Case) -> list[str]:
    """List the columns that are filled in. A path such as user.name stands for its column."""
    slots = [slot for variant in variants for slot in slots_of(variant)]
    paths = [slot for slot in slots if root_of(slot) != slot and case.get(slot) is not None]
    roots = set(map(root_of, paths))
    whole = [column for column in columns_used(variants, case) if column not in roots]
    tools = [variant.tools for variant in variants if isinstance(variant.tools, str)]
    return list(dict.fromkeys([*whole, *paths, *tools]))


def originals_of(cases: list[Case], columns: Sequence[str]) -> list[Case]:
    """Find for each case the first that asks the same, apart from case, spacing and end marks."""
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
    """Warn of cases that ask the same thing, or nothing, since they weaken the evidence."""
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
    """Return each long field that cases share, and how many different values it has."""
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
    """Return the dev or the test cases. Users rely on these halves, so they must not change."""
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
