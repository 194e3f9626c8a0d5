"""One variant against the baseline: the running sums, and the contrast that they give."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from abkit import stats
from abkit.inputs.rules import Rules
from abkit.jsondata import UNKNOWN, Record
from abkit.scoring.table import Among, Lead, Measure, Names, Scorecard, check, mean, primary
from abkit.stats import TIE, Level, Sums, TTest, paired_interval, paired_t, wilson


class Rate(Record):
    """A mean over units, with its Wilson interval. Repeats of a case are not more cases."""

    mean: float = UNKNOWN
    low: float = UNKNOWN
    high: float = UNKNOWN


def rate(units: list[float], alpha: float) -> Rate:
    return Rate(mean(units), *wilson(sum(units), len(units), alpha)) if units else Rate()


class Contrast(Record):
    """The paired figures. With --unit, a pair is a unit."""

    baseline: str
    variant: str
    verdict: str
    pairs: int = 0
    left_out: int = 0
    wins: int = 0
    losses: int = 0
    ties: int = 0
    stopped: str | None = None  # "verdict", "futility" or "dropped"
    difference: float = UNKNOWN
    low: float = UNKNOWN
    high: float = UNKNOWN
    p: float = UNKNOWN
    t: float | None = None
    t_p: float | None = None
    worst_low: float = UNKNOWN  # The low end, with every missing score against the variant.
    mean_square: float = UNKNOWN
    graded: bool = False
    win_share: Rate | None = None
    small: bool = False
    cases_to_settle: int | None = None
    baseline_mean: float = UNKNOWN  # On the whole pairs.
    variant_mean: float = UNKNOWN

    def fails(self, gate: str, rules: Rules) -> bool:
        if gate == "unproven":
            return not self.worst_low > -rules.margin / 100
        dropped = self.stopped == "dropped"  # A race drops a loser before its loss is proven.
        return self.verdict == "worse" or (dropped and self.difference < 0)

    def is_safe(self, rules: Rules) -> bool:
        return self.verdict != "incomplete" and not self.fails("unproven", rules)

    def passes(self, rules: Rules) -> bool:
        """Whether the scores are good enough to ship on: a gain, or for a saving no harm."""
        return self.is_safe(rules) if rules.saves else self.verdict == "better"


def classify(low: float, high: float, margin: float) -> str:
    if low > 0:
        return "better"
    if high < 0:
        return "worse"
    return "equivalent" if -margin < low and high < margin else "inconclusive"


def agreed(intervals: Iterable[tuple[float, float]], margin: float) -> str:
    """The verdict, if it is the same on what is known and on the worst and best of what is not."""
    verdicts = {classify(low, high, margin) for low, high in intervals}
    return verdicts.pop() if len(verdicts) == 1 else "incomplete"


@dataclass
class Contest:
    """Beside the pairs that are whole, it keeps the worst and the best that the missing scores
    could make of the variant. Nothing is concluded unless all three agree.
    """

    card: Scorecard
    baseline: str
    variant: str
    level: Level
    rules: Rules
    whole: Sums = field(default_factory=Sums)
    worst: Sums = field(default_factory=Sums)
    best: Sums = field(default_factory=Sums)
    baseline_total: float = 0.0
    stopped: str | None = None

    @property
    def names(self) -> Names:
        return self.baseline, self.variant

    def add(self, lead: Lead | None) -> None:
        if lead:
            self.worst.add(lead.worst)
            self.best.add(lead.best)
            if lead.whole:
                self.whole.add(lead.worst)
                self.baseline_total += lead.baseline

    def over(self, measure: Measure = primary, among: Among = None, of: int = 1) -> "Contest":
        """The same comparison on other scores or on some of the cases, as one `of` several such."""
        other = Contest(self.card, *self.names, self.level, self.rules, stopped=self.stopped)
        for unit in self.card.units(*self.names, among=among):
            other.add(self.card.lead(self.names, unit, measure))
        planned = self.level.planned
        if planned and self.worst.n:  # A part of the run has come as far as the whole has.
            planned = round(other.worst.n * planned / self.worst.n)
        other.level = Level(self.level.alpha, self.level.comparisons * of, planned)
        return other

    def on_checks(self, only: list[str] | None = None) -> dict[str, "Contest"]:
        names = self.card.check_names(*self.names) if only is None else only
        return {name: self.over(check(name), of=len(names)) for name in names}

    def side(self) -> int:
        """+1 or -1 if the whole pairs show a difference in that direction, else 0."""
        return stats.paired_side(self.whole, self.level) if self.whole.n else 0

    def verdict(self) -> str:
        readings = [self.whole] if self.whole.n else []
        readings += [self.worst, self.best] if 0 < self.whole.n < self.worst.n else []
        return agreed((paired_interval(s, self.level) for s in readings), self.rules.margin / 100)

    def contrast(self) -> Contrast:
        return self.contrast_from(paired_interval(self.whole, self.level), paired_t(self.whole))

    def contrast_from(self, interval: tuple[float, float], t_test: TTest) -> Contrast:
        sums, verdict, margin = self.whole, self.verdict(), self.rules.margin / 100
        ties = sums.n - sums.wins - sums.losses
        counts = (sums.n, self.worst.n - sums.n, sums.wins, sums.losses, ties)
        counted = Contrast(*self.names, verdict, *counts, self.stopped)
        if not sums.n:
            return counted
        (low, high), share = interval, sums.wins + ties / 2
        return replace(
            counted,
            difference=sums.mean,
            low=low,
            high=high,
            p=self.level.p(stats.paired_z(sums), sums.n),
            t=t_test.t,
            t_p=t_test.p,
            worst_low=min(low, paired_interval(self.worst, self.level)[0]),
            mean_square=sums.squares / sums.n,
            graded=sums.graded,
            win_share=Rate(share / sums.n, *wilson(share, sums.n, self.level.alpha)),
            small=verdict in ("better", "worse") and -margin < low and high < margin,
            cases_to_settle=self.cases_to_settle() if verdict == "inconclusive" else None,
            baseline_mean=self.baseline_total / sums.n,
            variant_mean=(self.baseline_total + sums.gained - sums.lost) / sums.n,
        )

    def cases_to_settle(self) -> int | None:
        """If the difference stays as it is: the cases that would show it, or show it small."""
        sums, margin = self.whole, self.rules.margin / 100
        size, critical = abs(sums.mean), self.level.critical(self.level.planned or 1)
        aims = [(effect, m) for effect, m in ((size, 0.0), (-size, margin)) if effect + m > TIE]
        spread, graded = sums.squares / sums.n, sums.graded
        needs = [stats.cases_needed(gap, spread, critical, 0.8, graded, m) for gap, m in aims]
        return max(min(needs), sums.n + 1) if needs else None
