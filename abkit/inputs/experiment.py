"""A run as one frozen specification: who answers what, under which keys, and how it is weighed."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any

from abkit.inputs.cases import Case, in_units
from abkit.inputs.rules import Rules
from abkit.inputs.variants import Variant
from abkit.jsondata import Json, Private, Record, as_json, dig, from_json
from abkit.models.model import Model
from abkit.models.request import public
from abkit.running.logfile import new_header
from abkit.text import digest

# The scorers of results that bring their own scores: plain ones, or a judge's between two replies.
GIVEN, PREFERENCE = "given", "preference"
JUDGED = ("judge", "prefer", "people")  # The scorers that are a model's or a person's opinion.
RELATIVE = ("prefer", "people", PREFERENCE)  # The score is against the baseline's reply.
WITH_ANSWERS = (
    "exact",
    "answer",
    "loose",
    "contains",
    "number",
    "regex",
    "json",
    "f1",
    "fields",
    "tools",
)
Keys = Sequence[str]  # Of one variant's calls on one case: one for each repeat.


@dataclass(frozen=True)
class CheckSpec:
    """A secondary check."""

    score: str
    expected: str | None = None
    extract: str | None = None
    json_key: str | None = None


@dataclass(frozen=True)
class Marking:
    """How replies are scored, by name only: a log holds this, and must not be able to run code."""

    blend: list[tuple[float, str]]
    expected: str = "expected"
    extract: str | None = None
    chosen: bool = False  # The user named the scorer.
    labels: list[str] | None = None
    lists: str | None = None  # "any" or "all", if the user has said what a list of answers means.
    checks: dict[str, CheckSpec] = field(default_factory=dict)
    criteria: list[str] = field(default_factory=list)
    rubric: str | None = None
    sees: list[str] | None = None
    judge: str | None = None  # The fingerprint of the judge's settings.
    judge_variant: Variant | None = None
    # What the user named in person, and so may be run. Never logged.
    functions: Private[Mapping[str, Any]] = field(default_factory=dict, compare=False)
    judge_model: Private[Model | None] = field(default=None, compare=False)

    def __post_init__(self) -> None:
        if not self.blend or not all(0 < share <= 1 for share, _ in self.blend):
            raise ValueError("the scorers' shares are out of range")
        if self.judge and self.uses("judge") and not self.criteria:
            raise ValueError("the judge has no criteria")

    @cached_property
    def name(self) -> str:
        if len(self.blend) == 1:
            return self.blend[0][1]
        return " + ".join(f"{share:.2g} {name}" for share, name in self.blend)

    @property
    def answer_columns(self) -> list[str]:
        return [self.expected, *(c.expected for c in self.checks.values() if c.expected)]

    @property
    def has_opinions(self) -> bool:
        return self.uses(*JUDGED)

    def reading(self, check: CheckSpec | None, variant: Variant) -> tuple[str | None, str | None]:
        """The pattern and the field by which a check, or else the score, reads a reply.

        A check that compares with the answer, and sets nothing, reads what the score reads.
        """
        if check is None or (check == CheckSpec(check.score) and check.score in WITH_ANSWERS):
            return self.extract, variant.json_key
        return check.extract, check.json_key

    def uses(self, *scorers: str) -> bool:
        used = [*(name for _, name in self.blend), *(c.score for c in self.checks.values())]
        return any(name in scorers for name in used)


class Trial(Record):
    """One case, with the keys of the variants that are still running."""

    case: Case
    keys: Mapping[str, Keys]


class KeyColumn(Sequence[Keys]):
    """One variant's keys, case by case. A list for each case would nearly double their memory."""

    def __init__(self, keys: list[str], repeats: int) -> None:
        self.keys, self.repeats = keys, repeats

    def __len__(self) -> int:
        return len(self.keys) // self.repeats

    def __getitem__(self, position: Any) -> Any:
        start = range(0, len(self.keys), self.repeats)[position]
        return self.keys[start : start + self.repeats]


class RunSpec(Record):
    """`cases` are in their shuffled order, and each variant's `keys` stand beside them."""

    variants: list[Variant]
    cases: list[Case]
    keys: Mapping[str, Sequence[Keys]]
    rules: Rules
    scoring: Marking
    tool: str = "paired_harness"
    source: str | None = None
    date: str | None = None  # None for another tool's results.
    seed: int = 0
    repeats: int = 1
    warnings: list[str] = field(default_factory=list)
    recorded: str | None = None  # The date of the recording that it replays.
    tried: list[str] = field(default_factory=list)  # Earlier comparisons with this baseline.
    holds: dict[str, list[str]] = field(default_factory=dict)  # Those that an export carries.
    picked: bool = False  # Its cases were chosen because the baseline failed them.
    # Its calls were made before any rule to stop was chosen.
    ran_in_full: Private[bool] = field(default=False, compare=False)
    chosen_pairs: Private[list[tuple[str, str]] | None] = field(default=None, compare=False)
    remark: Private[str] = field(default="", compare=False)  # For the line before the run.

    @cached_property
    def names(self) -> list[str]:
        return [variant.name for variant in self.variants]

    @cached_property
    def baseline(self) -> str:
        return self.rules.baseline_among(self.names)

    @cached_property
    def pairs(self) -> list[tuple[str, str]]:
        """Who is compared with whom: unless others were chosen, the baseline with each variant."""
        usual = [(self.baseline, name) for name in self.names if name != self.baseline]
        return usual if self.chosen_pairs is None else self.chosen_pairs

    @cached_property
    def units(self) -> int:
        return len({case.unit for case in self.cases}) if self.rules.unit else len(self.cases)

    @cached_property
    def plan(self) -> str:
        """A fingerprint of the cases and their calls."""
        return digest([digest(self.listed(n)) for n in range(len(self.cases))])

    def listed(self, position: int) -> Json:
        """A case as a log lists it."""
        case = self.cases[position]
        calls = {name: column[position] for name, column in self.keys.items()}
        return {"type": "case", "id": case.id, "fields": case.fields, "calls": calls}

    def variant(self, name: str) -> Variant:
        return self.variants[self.names.index(name)]

    def trial(self, position: int, names: Iterable[str]) -> Trial:
        return Trial(self.cases[position], {name: self.keys[name][position] for name in names})

    def all_keys(self) -> Iterator[str]:
        return chain.from_iterable(chain.from_iterable(self.keys.values()))

    def under(self, rules: Rules) -> "RunSpec":
        """The same calls, weighed by other rules. Related cases move together."""
        rules.baseline_among(self.names)
        if not rules.unit:
            return replace(self, rules=rules)
        cases = list(chain.from_iterable(in_units(self.cases, rules.unit)))
        was_at = {case.id: position for position, case in enumerate(self.cases)}
        keys = {name: [column[was_at[c.id]] for c in cases] for name, column in self.keys.items()}
        return replace(self, rules=rules, cases=cases, keys=keys)


def own_key(key: str) -> str:
    """A call's own key. Where several logs are paired, a prefix says whose it is."""
    return key.rpartition(":")[2]


def header_of(spec: RunSpec) -> Json:
    shown = replace(spec, variants=list(map(public, spec.variants)), cases=[], keys={})
    content = as_json(shown) | {"cases": len(spec.cases), "plan": spec.plan}
    content["judge"] = content["scoring"].pop("judge_variant")
    del content["keys"]
    return new_header("run", **content)


def spec_from(header: Json, listed: Iterable[Json], known_keys: Iterable[str]) -> RunSpec:
    """Raises KeyError, TypeError or ValueError if a record is out of shape."""
    scoring = header["scoring"] | {"judge_variant": header.get("judge")}
    spec: RunSpec = from_json(RunSpec, header | {"cases": [], "keys": {}, "scoring": scoring})
    keys: dict[str, list[Keys]] = {name: [] for name in spec.names}
    # Equal keys, names and cells, such as labels and passages, are held once.
    cases, same = dict[str, Case](), {key: key for key in known_keys}
    place = f"{spec.source}, row" if spec.source else ""
    for record in listed:
        fields, row = record["fields"], record.get("row")
        if not isinstance(record["id"], str) or not isinstance(fields, dict):
            raise ValueError("a case is out of shape")
        cells = (same.setdefault(v, v) if isinstance(v, str) else v for v in fields.values())
        fields = dict(zip(map(sys.intern, fields), cells, strict=True))
        row = row if type(row) is int else None
        cases[record["id"]] = Case(record["id"], fields, place if row else "", row)
        for name, column in keys.items():
            column.append(tuple([same.get(key, key) for key in map(str, record["calls"][name])]))
    prices = {len(v.price) for v in (*spec.variants, spec.scoring.judge_variant) if v and v.price}
    if len(keys) < len(spec.names) or len(cases) != header["cases"] or prices - {2, 3}:
        raise ValueError("a name comes twice, or a price is out of shape")
    spec = replace(spec, cases=list(cases.values()), keys=keys).under(spec.rules)
    vars(spec)["plan"] = str(header["plan"])  # Known already, and slow to work out again.
    return spec


def identity_of(header: Json) -> tuple[str, str]:
    """A resumed run has the same."""
    return str(header.get("plan")), str(dig(header, "rules", "baseline"))
