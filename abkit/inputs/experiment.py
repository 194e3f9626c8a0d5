"""What was asked for: who answers which cases, how that is scored, and how it is decided."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from abkit.inputs.cases import Case, in_units
from abkit.inputs.marking import Marking
from abkit.inputs.rules import Rules
from abkit.inputs.variants import Variant

Keys = Sequence[str]  # Of one variant's calls on one case: one for each repeat.
Names = tuple[str, str]  # The baseline's and the variant's.
TIMING = ""  # In place of a variant's name: the holds on every saving of time.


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
        """A run stops by the tries that it knew of. It ships by all that are known now."""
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
        """Who is compared with whom: unless others were chosen, the baseline with each variant."""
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
        """The same, with these warnings too."""
        return replace(self, warnings=[*self.warnings, *warnings])

    def under(self, rules: Rules) -> "Experiment":
        """The same calls, weighed by other rules. Related cases move together."""
        rules.baseline_among(self.names)
        if not rules.unit:
            return replace(self, rules=rules)
        cases = [case for unit in in_units(self.cases, rules.unit) for case in unit]
        was_at = {case.id: position for position, case in enumerate(self.cases)}
        keys = {}
        for name, column in self.keys.items():
            keys[name] = [column[was_at[case.id]] for case in cases]
        return replace(self, rules=rules, cases=cases, keys=keys)
