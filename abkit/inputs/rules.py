"""The options of a run: how its calls are made, and how its result is decided."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from abkit.errors import InputError
from abkit.inputs.options import check_options, comma_list, option
from abkit.jsondata import Record
from abkit.stats import Level
from abkit.text import listing, nearest

# What --accept takes. docs/verdicts.md says what each means.
HOLD_NAMES = (
    "cut-off empty missed stock-text copy example leak echo hedge padding picked served chance "
    "no-answer reading check group tries dev small cost tokens latency saving baseline opinion "
    "ratings exported"
)
GOALS = ("quality", "cost", "tokens", "latency")


def check_floor(name: str, percent: float | None) -> None:
    if percent and percent < 1:  # It was meant as a share, and would pass anything.
        raise InputError(f"{name} is in percent; write {percent * 100:g}")


class CallOptions(Record):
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
    reuse: Any = option("LOG", "also take finished calls from this log", default=(), many=True)
    encoding: str | None = option("NAME", "the encoding of the table (UTF-8)")
    dry_run: bool = option("", "show the filled prompts and the cost, and stop", default=False)
    recording: Path | None = None  # A log to replay in place of a model.

    @property
    def reused(self) -> list[Path]:
        return list(map(Path, [self.reuse] if isinstance(self.reuse, str | Path) else self.reuse))


@dataclass(frozen=True)
class Rules:
    """How to decide. Margins are in points and limits in percent, as on the command line."""

    alpha: float = option("A", "the accepted chance of a false verdict", 1e-9, 0.49, default=0.05)
    margin: float = option("POINTS", "differences within this do not matter", 0.0, 99, default=5.0)
    ship_at: float = option("POINTS", "the smallest gain worth shipping", 0.0, 100, default=5.0)
    stop_early: bool = option("", "stop as soon as the answer is clear", default=False)
    prove: bool = False  # Under stop_early: go on until the margin is settled. Never give up.
    fail_if: str | None = option(("worse", "unproven", "no-ship"), "exit with 1 if so")
    baseline: str | None = option("NAME", "the variant to compare with (the first)")
    by: str | None = option("COLUMN", "also compare within each group of cases")
    max_cost_increase: float | None = option("PCT", "hold a win that costs more", -100.0)
    max_tokens_increase: float | None = option("PCT", "the same for tokens", -100.0)
    max_latency_increase: float | None = option("PCT", "the same for latency", -100.0)
    unit: str | None = option(
        "COLUMN", "cases that share it count once (a shared passage), or none"
    )
    unit_was_found: bool = False  # The kit chose it, and not the user.
    singly: bool = False  # The user said --unit none.
    min_score: float | None = option("PCT", "exit with 1 if a variant scores less", 0.0, 100)
    pick_best: bool = option("", "race the variants, and drop those that trail", default=False)
    race_on: str | None = None  # A check to race on, in place of the score.
    goal: str = option(GOALS, "or ship what saves, if it is within --margin", default="quality")
    split: str | None = option(("dev", "test"), "tune on one half, confirm on the other")
    accept: Sequence[str] = option("NAME", "a hold that you have weighed", default=(), many=True)

    def __post_init__(self) -> None:
        if type(self.alpha) in (int, float) and 1 <= self.alpha < 50:  # In points, like the margin.
            object.__setattr__(self, "alpha", self.alpha / 100)
        check_options(self)
        if self.unit is not None:
            object.__setattr__(self, "singly", self.unit.lower() == "none")
            object.__setattr__(self, "unit", None if self.singly else self.unit)
        if self.fail_if == "unproven" or self.saves:
            object.__setattr__(self, "prove", True)
        if self.saves and self.pick_best:
            raise InputError("--pick-best races on quality, and --goal does not; drop one of them")
        check_floor("--min-score", self.min_score)
        object.__setattr__(self, "accept", tuple(comma_list(self.accept)))
        for name in set(self.accept) - set(HOLD_NAMES.split()):
            raise InputError(f"--accept: no hold {name!r}; {nearest(name, HOLD_NAMES.split())}")

    @property
    def adaptive(self) -> bool:
        """Whether the scores so far decide which calls are made."""
        return self.stop_early or self.pick_best

    @property
    def saves(self) -> bool:
        """Whether a variant ships for what it saves, and not for what it gains."""
        return self.goal != "quality"

    def level(self, comparisons: int, units: int) -> Level:
        return Level(self.alpha, comparisons, units if self.stop_early else None)

    def baseline_among(self, names: list[str]) -> str:
        if not names:
            raise InputError("give at least one prompt")
        if len(names) < 2 and (self.fail_if or self.adaptive or self.saves):
            flags = "--fail-if, --goal, --stop-early and --pick-best"
            raise InputError(f"{flags} take two prompts; for one, use --min-score")
        if self.baseline is None or self.baseline in names:
            return self.baseline or names[0]
        # Other tools' variants have long names, so one word will do.
        if len(found := [name for name in names if self.baseline in re.split(r"[ =/]", name)]) != 1:
            raise InputError(f"no variant {self.baseline!r}; --baseline takes {listing(names)}")
        return found[0]
