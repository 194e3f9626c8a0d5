"""The options of a run: how its calls are made, and how its result is decided."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from abkit.errors import InputError
from abkit.inputs.options import check_options, comma_list, option
from abkit.stats import Level
from abkit.text import listing

FORMATS = ("text", "json", "markdown", "html", "csv")
GOALS = ("quality", "cost", "tokens", "latency")


def check_floor(name: str, percent: float | None) -> None:
    """A floor under 1 was meant as a share, and would pass anything."""
    if percent and percent < 1:
        raise InputError(f"{name} is in percent; write {percent * 100:g}")


@dataclass(frozen=True)
class CallOptions:
    """How the calls are made."""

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
        """Whether the scores so far decide which calls are made."""
        return self.stop_early or self.pick_best

    @property
    def saves(self) -> bool:
        """Whether a variant ships for what it saves, and not for what it gains."""
        return self.goal != "quality"

    @property
    def unit_noun(self) -> str:
        return "unit" if self.unit else "case"

    @property
    def limits(self) -> dict[str, float | None]:
        """The guardrails, by the figure that each is on."""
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
    """Where the report goes."""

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
