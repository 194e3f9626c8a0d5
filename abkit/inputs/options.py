"""Every option of a run, each declared once as a field of the record that uses it.

Its flag, its key in an experiment file, its Python keyword and its checks all come from that.
"""

import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, TypeVar

from abkit.errors import InputError
from abkit.inputs.variants import Variant
from abkit.jsondata import Json
from abkit.stats import Level
from abkit.text import listing

T = TypeVar("T")
TEXT_TYPES = (str, str | None, str | Path | None)

FORMATS = ("text", "json", "markdown", "html", "csv")
GOALS = ("quality", "cost", "tokens", "latency")

# The scorers of results that bring their own scores: plain ones, or a judge's between two replies.
GIVEN, PREFERENCE = "given", "preference"
VALID_LABEL = "valid-label"  # The sensitivity tester's scorer.
OPINIONS = ("judge", "prefer", "people")  # The scorers that are a model's or a person's opinion.
RELATIVE = ("prefer", "people", PREFERENCE)  # The score is against the baseline's reply.
# Those that compare a reply with its expected answer.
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
OF_FORM = ("valid-json", "max-words:N", "matches:REGEX", "lacks:REGEX")  # They need no answer.
SCORE_HELP = (
    f"{', '.join([*WITH_ANSWERS, *OPINIONS])}, FILE.py:FUNCTION, "
    "or a blend such as '0.7*judge+0.3*f1' (exact)"
)
CHECK_HELP = f"another check: a scorer, or {', '.join(OF_FORM)}"


@dataclass(frozen=True)
class Option:
    """A whole `low` asks for a whole number, and any other `low` for a number."""

    takes: str | tuple[str, ...]  # A placeholder, the choices, or nothing for a switch.
    help: str
    low: float | None = None
    high: float = math.inf
    default: object = None
    many: bool = False  # The flag may be repeated.
    text: bool = False  # Python and TOML may give no list, table or object in its place.

    def check(self, name: str, value: object) -> None:
        if value is None:
            return
        if self.low is not None:
            check_number(name, value, self.low, self.high)
        elif isinstance(self.takes, tuple):
            if value not in self.takes:
                raise InputError(f"{name} must be one of {', '.join(self.takes)}")
        elif not self.takes:
            if value not in (True, False):
                raise InputError(f"{name} must be true or false, not {value!r}")
        elif self.text and not isinstance(value, str | os.PathLike):
            raise InputError(f"{name} must be text in quotes")


Flags = Mapping[str, Option]


def option(
    takes: str | tuple[str, ...],
    help: str,
    low: float | None = None,
    high: float = math.inf,
    default: object = None,
    many: bool = False,
) -> Any:
    """Declare a field of a dataclass that is also an option."""
    declared = Option(takes, help, low, high, default, many)
    return field(default=default, metadata={"option": declared})


def flags_of(record: type) -> dict[str, Option]:
    declared = [one for one in fields(record) if one.metadata]
    return {f.name: replace(f.metadata["option"], text=f.type in TEXT_TYPES) for f in declared}


def only(flags: Flags, *names: str) -> dict[str, Option]:
    return {name: flags[name] for name in names}


def without(flags: Flags, *names: str) -> dict[str, Option]:
    return {name: declared for name, declared in flags.items() if name not in names}


def flag(name: str) -> str:
    """Return an option's name as it is typed."""
    return "--" + name.replace("_", "-")


def check_options(record: object) -> None:
    """Raise InputError for the first option that has a value which it does not take."""
    for name, declared in flags_of(type(record)).items():
        declared.check(flag(name), getattr(record, name))


def given_for(record: type, given: Mapping[str, object]) -> Json:
    """Pick out the given options that this dataclass declares."""
    return {name: given[name] for name in flags_of(record) if name in given}


def record_from(record: type[T], given: Mapping[str, object]) -> T:
    """Return a checked record of the options that it declares."""
    made = record(**given_for(record, given))
    check_options(made)
    return made


def check_number(name: str, value: object, low: float, high: float = math.inf) -> None:
    """Refuse a number that is out of range. A whole `low` asks for a whole number."""
    is_whole = isinstance(low, int)
    if value is None:
        return
    if type(value) is int or (isinstance(value, float) and not is_whole):
        if low <= value <= high and value != math.inf:
            return
    kind = "a whole number" if is_whole else "a number"
    span = f"of {low:g} or more" if high == math.inf else f"from {low:g} to {high:g}"
    quoted = "the text " if isinstance(value, str) else ""
    raise InputError(f"{name} must be {kind} {span}, not {quoted}{value!r}")


def comma_list(given: object) -> list[str]:
    """Return what a list gives, or a text with commas that says the same."""
    if isinstance(given, Iterable) and not isinstance(given, str):
        items = [str(item).strip() for item in given]
    else:
        items = [item.strip() for item in str(given).split(",")]
    return [item for item in items if item]


def named_values(name: str, given: object, form: str) -> Json:
    """Return what a repeated NAME=VALUE flag gives, or a table that says the same."""
    if isinstance(given, Mapping):
        return dict(given)
    named: Json = {}
    for item in given if isinstance(given, list | tuple) else [given]:
        key, equals, value = str(item).partition("=")
        if not equals or not key.strip() or key.strip() in named:
            raise InputError(f"{name} takes {form}, and each name once")
        named[key.strip()] = value
    return named


def check_floor(name: str, percent: float | None) -> None:
    """Refuse a floor under 1, which was meant as a share and would pass anything."""
    if percent and percent < 1:
        raise InputError(f"{name} is in percent; write {percent * 100:g}")


@dataclass(frozen=True)
class CallOptions:
    """The options that say how the calls are made."""

    models: str | Sequence[str] | None = option("A,B", "run each prompt on each")
    concurrency: int = option("N", "calls in flight", 1, 512, default=4)
    repeats: int = option("N", "calls for each case and prompt", 1, 10_000, default=1)
    seed: int = option("N", "the seed of the shuffle", -(2**64), default=0)
    limit: int | None = option("N", "use a random N of the cases", 1)
    timeout: float | None = option("SECONDS", "the longest call (120)", 0.001, 86_400)
    retries: int = option("N", "further tries of a call that fails", 0, default=4)
    rpm: float | None = option("N", "the most requests a minute", 0.01)
    max_calls: int | None = option("N", "stop, ready to resume, within N requests", 1)
    log: str | Path | None = option("FILE", "the log to continue (a new file in runs/)")
    reuse: str | Path | Sequence[str | Path] = option(
        "LOG", "also take finished calls from this log", default=(), many=True
    )
    encoding: str | None = option("NAME", "the encoding of the table (UTF-8)")
    dry_run: bool = option("", "show the filled prompts and the cost, and stop", default=False)

    @property
    def reused(self) -> list[Path]:
        if isinstance(self.reuse, str | Path):
            return [Path(self.reuse)]
        return [Path(log) for log in self.reuse]


@dataclass(frozen=True)
class Rules:
    """How to decide. Margins are in points and limits in percent, as on the command line."""

    alpha: float = option("A", "the accepted chance of a false verdict", 1e-9, 0.49, default=0.05)
    margin: float = option("POINTS", "differences within this do not matter", 0.0, 99, default=5.0)
    ship_at: float = option("POINTS", "the smallest gain worth shipping", 0.0, 100, default=5.0)
    stop_early: bool = option("", "stop as soon as the answer is clear", default=False)
    fail_if: str | None = option(("worse", "unproven", "no-ship"), "exit with 1 if so")
    baseline: str | None = option("NAME", "the variant to compare with (the first)")
    by: str | None = option("COLUMN", "also compare within each group of cases")
    max_cost_increase: float | None = option("PCT", "hold a win that costs more", -100.0)
    max_tokens_increase: float | None = option("PCT", "the same for tokens", -100.0)
    max_latency_increase: float | None = option("PCT", "the same for latency", -100.0)
    unit: str | None = option("COLUMN", "cases that share it count once, or none")
    min_score: float | None = option("PCT", "exit with 1 if a variant scores less", 0.0, 100)
    pick_best: bool = option("", "race the variants, and drop those that trail", default=False)
    goal: str = option(GOALS, "or ship what saves, if it is within --margin", default="quality")
    split: str | None = option(("dev", "test"), "tune on one half, confirm on the other")
    accept: Sequence[str] = option("NAME", "a hold that you have weighed", default=(), many=True)

    # These follow from the options. A log keeps them, so that a report stops where its run did.
    prove: bool = False  # Under stop_early: go on until the margin is settled. Never give up.
    race_on: str | None = None  # A check to race on, in place of the score.
    unit_was_found: bool = False  # The kit chose the unit, and not the user.
    singly: bool = False  # The user said --unit none.

    def __post_init__(self) -> None:
        if type(self.alpha) in (int, float) and 1 <= self.alpha < 50:  # In points, like the margin.
            self.settle("alpha", self.alpha / 100)
        check_options(self)
        check_floor("--min-score", self.min_score)
        if self.saves and self.pick_best:
            raise InputError("--pick-best races on quality, and --goal does not; drop one of them")
        self.settle("accept", tuple(comma_list(self.accept)))
        if self.fail_if == "unproven" or self.saves:
            self.settle("prove", True)
        if self.unit is not None:
            self.settle("singly", self.unit.lower() == "none")
            self.settle("unit", None if self.singly else self.unit)

    def settle(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)  # Only while the record is being made.

    @property
    def adaptive(self) -> bool:
        """Say whether the scores so far decide which calls are made."""
        return self.stop_early or self.pick_best

    @property
    def saves(self) -> bool:
        """Say whether a variant ships for what it saves, and not for what it gains."""
        return self.goal != "quality"

    @property
    def unit_noun(self) -> str:
        return "unit" if self.unit else "case"

    @property
    def limits(self) -> dict[str, float | None]:
        """Return the guardrails, by the figure that each is on."""
        return {
            "cost": self.max_cost_increase,
            "tokens": self.max_tokens_increase,
            "latency": self.max_latency_increase,
        }

    def level(self, comparisons: int, units: int) -> Level:
        return Level(self.alpha, comparisons, units if self.stop_early else None)

    def baseline_among(self, names: list[str]) -> str:
        if not names:
            raise InputError("give at least one prompt")
        if len(names) < 2 and (self.fail_if or self.adaptive or self.saves):
            flags = "--fail-if, --goal, --stop-early and --pick-best"
            raise InputError(f"{flags} take two prompts; for one, use --min-score")
        if self.baseline is None:
            return names[0]
        if self.baseline in names:
            return self.baseline
        # Other tools' variants have long names, so one word will do.
        found = [name for name in names if self.baseline in re.split(r"[ =/]", name)]
        if len(found) != 1:
            raise InputError(f"no variant {self.baseline!r}; --baseline takes {listing(names)}")
        return found[0]


@dataclass(frozen=True)
class Output:
    """The options that say where the report goes."""

    output: str | Path | None = option("FILE", "also write the report: .html, .md, .json or .csv")
    format: str = option(FORMATS, "what to print", default="text")
    details: bool = option("", "print the full text report", default=False)


@dataclass(frozen=True)
class Sweep:
    """The tester's own options: what to vary, and what a valid reply is."""

    labels: object = option("A,B,C", "the valid labels, or a file of them (the expected answers)")
    temperatures: str | Sequence[float] | None = option("T,T", "run each prompt at each of these")
    reword: int | None = option("N", "add N rewordings of the one prompt", 1)
    json_key: str | None = option("KEY", "the field of a JSON reply that holds the label")
    min_valid: float | None = option("PCT", "exit with 1 if a valid rate is lower", 0.0, 100)
    fail_if: str | None = option(("worse", "unproven"), "exit with 1 if a valid rate is so")


@dataclass(frozen=True)
class ScoreOptions:
    """What is unset stays as the log has it, or else takes its default."""

    score: object = option("HOW", SCORE_HELP)
    expected: str | None = option("PATH", "the column of answers, or a path into one (expected)")
    extract: str | None = option("REGEX", "score only the group of the last match")
    lists: str | None = option(("any", "all"), "whether a list of answers needs any item or all")
    check: object = option("NAME=HOW", CHECK_HELP, many=True)


@dataclass(frozen=True)
class JudgeOptions:
    """The judge is the model under test, unless these say otherwise."""

    judge_model: object = option("NAME", "the judge (the model under test)")
    judge_base_url: str | None = option("URL", "the judge's own server")
    judge_api_key_env: str | None = option("NAME", "the variable with the judge's key")
    judge_max_tokens: int | None = option("N", "the judge's longest reply", 1)
    judge_price: object = option("IN,OUT", "for a million of the judge's tokens")
    judge_sees: object = option("A,B", "the columns that the judge is shown")
    criteria: object = option("A,B", "what is rated (relevance,clarity,completeness,tone)")
    rubric: str | None = option("TEXT", "guidance for the judge, or a file of it")


@dataclass(frozen=True)
class CheckSpec:
    """A secondary check, as the user gave it."""

    score: str
    expected: str | None = None
    extract: str | None = None
    json_key: str | None = None


@dataclass(frozen=True)
class Judging:
    """What a judge or a rater is shown, and which judge it is."""

    criteria: list[str] = field(default_factory=list)
    rubric: str | None = None
    sees: list[str] | None = None
    judge: str | None = None  # The fingerprint of the judge's settings.
    judge_variant: Variant | None = None


@dataclass(frozen=True)
class Marking:
    """How replies are scored, by name only: a log holds this, and must not be able to run code."""

    blend: list[tuple[float, str]]  # Each scorer, after its share.
    expected: str = "expected"
    extract: str | None = None
    chosen: bool = False  # The user named the scorer.
    labels: list[str] | None = None
    lists: str | None = None  # "any" or "all", if the user has said what a list of answers means.
    checks: dict[str, CheckSpec] = field(default_factory=dict)
    judging: Judging = field(default_factory=Judging)

    def __post_init__(self) -> None:
        if not self.blend or not all(0 < share <= 1 for share, _ in self.blend):
            raise ValueError("the scorers' shares are out of range")
        if self.judging.judge and self.uses("judge") and not self.judging.criteria:
            raise ValueError("the judge has no criteria")

    @property
    def scorers(self) -> list[str]:
        """Return the names of the scorers that make up the primary score."""
        return [name for _, name in self.blend]

    @property
    def name(self) -> str:
        if len(self.blend) == 1:
            return self.blend[0][1]
        return " + ".join(f"{share:.2g} {name}" for share, name in self.blend)

    @property
    def answer_columns(self) -> list[str]:
        return [self.expected, *(c.expected for c in self.checks.values() if c.expected)]

    @property
    def has_opinions(self) -> bool:
        return self.uses(*OPINIONS)

    def uses(self, *scorers: str) -> bool:
        """Say whether the score or a check is one of these."""
        used = [*self.scorers, *(check.score for check in self.checks.values())]
        return any(name in scorers for name in used)

    def narrowing(self, check: CheckSpec | None, variant: Variant) -> tuple[str | None, str | None]:
        """Return the pattern and the field by which a check, or else the score, reads a reply.

        A check that compares with the answer, and sets nothing, reads what the score reads.
        """
        if check is None or (check == CheckSpec(check.score) and check.score in WITH_ANSWERS):
            return self.extract, variant.json_key
        return check.extract, check.json_key
