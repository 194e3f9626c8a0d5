"""Scores to a comparison, as plain data: the verdict, when to stop, shipping and gates."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from ab_input import InputError, Json, as_text, check_number, fold
from ab_scoring import Trial
from ab_stats import (
    TIE,
    Level,
    Sums,
    cases_needed,
    futile,
    paired_interval,
    paired_side,
    paired_t,
    paired_z,
    wilson,
)

__all__: list[str] = []

GATES = ("worse", "unproven", "no-ship")
GUARDRAILS = ("cost", "tokens", "latency")
Scores = list[float | None]
ScoresOf = Callable[[Trial, str], Scores]


@dataclass(frozen=True)
class Rules:
    """How to decide. Margins are in points and limits in percent, as on the command line."""

    alpha: float = 0.05
    margin: float = 5.0
    ship_at: float = 5.0
    stop_early: bool = False
    prove: bool = False  # Under stop_early: go on until the margin is settled. Never give up.
    fail_if: str | None = None
    baseline: str | None = None
    by: str | None = None
    max_cost_increase: float | None = None
    max_tokens_increase: float | None = None
    max_latency_increase: float | None = None

    def __post_init__(self) -> None:
        # Alpha may be given in points, like the margin.
        if isinstance(self.alpha, int | float) and 1 <= self.alpha < 50:
            object.__setattr__(self, "alpha", self.alpha / 100)
        check_number("--alpha", self.alpha, 1e-9, 0.49)
        check_number("--margin", self.margin, 0.0, 99)
        check_number("--ship-at", self.ship_at, 0.0, 100)
        for name in GUARDRAILS:
            check_number(f"--max-{name}-increase", self.limit(name), -100.0)
        if self.fail_if == "unproven":
            object.__setattr__(self, "prove", True)
        if self.fail_if not in (None, *GATES):
            raise InputError(f"--fail-if must be one of {', '.join(GATES)}")

    def limit(self, guardrail: str) -> float | None:
        limit: float | None = getattr(self, f"max_{guardrail}_increase")
        return limit

    def too_small(self, gain: float, whose: str = "the gain is") -> list[str]:
        enough = gain >= self.ship_at / 100 - TIE
        return [] if enough else [f"{whose} below the {self.ship_at:g} points asked for"]

    def level(self, comparisons: int, cases: int) -> Level:
        return Level(self.alpha, comparisons, cases if self.stop_early else None)

    def baseline_among(self, names: list[str]) -> str:
        if len(names) < 2:
            raise InputError("a comparison needs at least two prompts")
        if self.baseline not in (None, *names):
            raise InputError(f"no variant {self.baseline!r}; --baseline takes {', '.join(names)}")
        return self.baseline or names[0]


def classify(low: float, high: float, margin: float) -> str:
    if low > 0:
        return "better"
    if high < 0:
        return "worse"
    return "equivalent" if -margin < low and high < margin else "inconclusive"


def filled_mean(scores: Scores, fill: float) -> float:
    return (sum(filter(None, scores)) + fill * scores.count(None)) / len(scores)


@dataclass
class Contest:
    """One variant against the baseline, case by case.

    Beside the pairs that are whole, it keeps the worst and the best that the missing scores
    could make of the variant. Nothing is concluded unless all three agree.
    """

    baseline: str
    variant: str
    level: Level
    rules: Rules
    whole: Sums = field(default_factory=Sums)
    worst: Sums = field(default_factory=Sums)
    best: Sums = field(default_factory=Sums)
    stopped: str | None = None  # "verdict" or "futility"

    def add(self, baseline: Scores, variant: Scores) -> None:
        if None in baseline or None in variant:
            self.worst.add(filled_mean(variant, 0) - filled_mean(baseline, 1))
            self.best.add(filled_mean(variant, 1) - filled_mean(baseline, 0))
        else:
            lead = filled_mean(variant, 0) - filled_mean(baseline, 0)
            for sums in (self.whole, self.worst, self.best):
                sums.add(lead)

    def settle(self, trials: Iterable[Trial], scores: ScoresOf = Trial.scores) -> Json:
        """Add all these cases, with no look in between, and sum up."""
        for trial in trials:
            self.add(scores(trial, self.baseline), scores(trial, self.variant))
        return self.summary()

    def look(self) -> bool:
        """Under --stop-early, whether the cases so far are enough."""
        if not self.whole.n or self.worst.n >= (self.level.planned or 0):
            return False
        readings = (self.whole, self.worst, self.best)
        if {paired_side(sums, self.level) for sums in readings} in ({1}, {-1}):
            self.stopped = "verdict" if not self.rules.prove or self.margin_is_settled() else None
        elif not self.rules.prove and all(futile(s, self.level) for s in readings):
            self.stopped = "futility" if self.verdict() != "incomplete" else None
        return self.stopped is not None

    def margin_is_settled(self) -> bool:
        """A variant can be clearly worse and yet within the margin; a gate must know which."""
        worst, best = (paired_z(sums, -self.rules.margin / 100) for sums in (self.worst, self.best))
        return max(worst, -best) > self.level.critical(self.worst.n)

    def verdict(self) -> str:
        if not self.whole.n:
            return "incomplete"
        readings = [self.whole] + [self.worst, self.best] * (self.whole.n < self.worst.n)
        margin = self.rules.margin / 100
        verdicts = {classify(*paired_interval(sums, self.level), margin) for sums in readings}
        return verdicts.pop() if len(verdicts) == 1 else "incomplete"

    def summary(self) -> Json:
        sums, verdict, margin = self.whole, self.verdict(), self.rules.margin / 100
        ties = sums.n - sums.wins - sums.losses
        result: Json = {
            "baseline": self.baseline,
            "variant": self.variant,
            "verdict": verdict,
            "pairs": sums.n,
            "left_out": self.worst.n - sums.n,
            "wins": sums.wins,
            "losses": sums.losses,
            "ties": ties,
            "stopped": self.stopped,
        }
        figures = ("difference", "low", "high", "p", "t", "t_p", "worst_low", "win_share")
        if not sums.n:
            return result | dict.fromkeys(figures)
        low, high = paired_interval(sums, self.level)
        t_test, share = paired_t(sums), sums.wins + ties / 2
        share_low, share_high = wilson(share, sums.n, self.level.alpha)
        worst_low = min(low, paired_interval(self.worst, self.level)[0])
        strict_low, strict_high = paired_interval(sums, self.level, strict=True)
        gate_passed = self.rules.fail_if == "unproven" and low > -margin
        fragile = (low > 0 >= strict_low) or (high < 0 <= strict_high)
        return result | {
            "difference": sums.mean,
            "low": low,
            "high": high,
            "p": self.level.p(paired_z(sums), sums.n),
            "t": t_test.t,
            "t_p": t_test.p,
            "worst_low": worst_low,
            "mean_square": sums.squares / sums.n,
            "graded": sums.step < 1,
            "win_share": {"mean": share / sums.n, "low": share_low, "high": share_high},
            "small": verdict in ("better", "worse") and -margin < low and high < margin,
            "assumes_no_rare_failures": fragile or (gate_passed and strict_low <= -margin),
            "cases_to_settle": self.cases_to_settle() if verdict == "inconclusive" else None,
        }

    def cases_to_settle(self) -> int | None:
        """If the difference stays as it is: the cases that would show it, or show it small."""
        sums, margin = self.whole, self.rules.margin / 100
        size, critical = abs(sums.mean), self.level.critical(self.level.planned or 1)
        aims = [(size, 0.0)] * (size > TIE) + [(-size, margin)] * (margin - size > TIE)
        needs = [
            cases_needed(effect, sums.squares / sums.n, critical, 0.8, sums.step < 1, within)
            for effect, within in aims
        ]
        return max(min(needs), sums.n + 1) if needs else None


def contest_on(like: Contest, trials: list[Trial], scores: ScoresOf, among: int) -> Json:
    """The same comparison on other cases or other scores, as one of `among` such."""
    level = replace(like.level, comparisons=like.level.comparisons * among)
    if level.planned:  # A part of the run has come as far as the whole has.
        level = replace(level, planned=round(len(trials) * level.planned / max(1, like.worst.n)))
    return Contest(like.baseline, like.variant, level, like.rules).settle(trials, scores)


def by_group(contest: Contest, trials: list[Trial], column: str) -> list[Json]:
    groups: dict[str, list[Trial]] = {}
    for trial in trials:
        groups.setdefault(fold(as_text(trial.case.get(column))), []).append(trial)
    rows = [
        {"group": as_text(members[0].case.get(column)).strip()}
        | contest_on(contest, members, Trial.scores, len(groups))
        for members in groups.values()
    ]
    return sorted(rows, key=lambda row: (row["difference"] or 0, row["group"]))


def by_criterion(contest: Contest, trials: list[Trial], criteria: list[str]) -> list[Json]:
    def ratings(index: int) -> ScoresOf:
        return lambda trial, name: [
            o.ratings[index] if o.ratings else o.score for o in trial.outcomes[name]
        ]

    return [
        {"criterion": name} | contest_on(contest, trials, ratings(index), len(criteria))
        for index, name in enumerate(criteria)
    ]


def difference(trial: Trial, baseline: str, variant: str) -> float | None:
    """The variant's lead on one case, if the pair is whole."""
    a, b = trial.scores(baseline), trial.scores(variant)
    return None if None in a + b else round(filled_mean(b, 0) - filled_mean(a, 0), 11)


def shipping(contest: Contest, comparison: Json) -> Json:
    """Ship a win that is large enough and within every limit. Otherwise name the reason."""
    rules = contest.rules
    if comparison["verdict"] != "better":
        return {"ship": False, "ship_proven": False, "holds": []}
    holds = rules.too_small(contest.whole.mean) or rules.too_small(
        contest.worst.mean, "missing scores could put the gain"
    )
    for name in GUARDRAILS:
        limit, change = rules.limit(name), comparison["guardrails"][name]
        if limit is None:
            continue
        if change is None:
            holds.append(
                f"{name} has a limit but is unknown" + " (give --price)" * (name == "cost")
            )
        elif change["difference"] > change["baseline"] * limit / 100 + TIE:
            rise = "from zero" if change["relative"] is None else f"by {change['relative']:+.0%}"
            holds.append(f"{name} changed {rise}, over the limit of {limit:+g}%")
    proven = not holds and comparison["worst_low"] > rules.ship_at / 100
    return {"ship": not holds, "ship_proven": proven, "holds": holds}


def gates(rules: Rules, comparisons: list[Json]) -> list[Json]:
    """Which variants meet the --fail-if condition."""
    if rules.fail_if is None:
        return []
    if rules.fail_if == "worse":
        failing = [c for c in comparisons if c["verdict"] == "worse"]
    elif rules.fail_if == "unproven":
        failing = [
            c for c in comparisons if not c["pairs"] or c["worst_low"] <= -rules.margin / 100
        ]
    else:
        failing = [] if any(c["ship"] for c in comparisons) else comparisons
    return [{"condition": rules.fail_if, "failing": [c["variant"] for c in failing]}]
