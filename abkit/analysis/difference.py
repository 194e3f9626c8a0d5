"""One variant against its baseline: the running sums, and the difference that they give."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from abkit import stats
from abkit.analysis.leads import Lead, lead_on
from abkit.inputs.experiment import Names
from abkit.inputs.rules import Rules
from abkit.scoring.table import Among, Measure, ScoreTable, on_check, primary
from abkit.stats import TIE, UNKNOWN, Level, Sums, TTest, mean, paired_interval, paired_t, wilson

Interval = tuple[float, float]


@dataclass(frozen=True)
class Rate:
    """A mean over units, with its Wilson interval. Repeats of a case are not more cases."""

    mean: float = UNKNOWN
    low: float = UNKNOWN
    high: float = UNKNOWN


def rate_of(units: list[float], alpha: float) -> Rate:
    """It is unknown if there are no units."""
    return Rate(mean(units), *wilson(sum(units), len(units), alpha)) if units else Rate()


@dataclass(frozen=True)
class Difference:
    """The variant's score less the baseline's, with its interval. With a unit, a pair is a unit."""

    baseline: str
    variant: str
    verdict: str  # better, worse, equivalent, inconclusive or incomplete
    pairs: int = 0
    left_out: int = 0
    wins: int = 0
    losses: int = 0
    ties: int = 0
    stopped: str | None = None  # verdict, futility or dropped
    estimate: float = UNKNOWN
    low: float = UNKNOWN
    high: float = UNKNOWN
    p: float = UNKNOWN
    t: float | None = None
    t_p: float | None = None
    worst_low: float = UNKNOWN  # The low end, with every missing score against the variant.
    mean_square: float = UNKNOWN
    graded: bool = False
    win_share: Rate | None = None
    small: bool = False  # It is real, and lies within the margin.
    cases_to_settle: int | None = None
    baseline_mean: float = UNKNOWN  # On the whole pairs.
    variant_mean: float = UNKNOWN

    @property
    def dropped(self) -> bool:
        return self.stopped == "dropped"

    def fails(self, gate: str, rules: Rules) -> bool:
        """Of the gates `worse` and `unproven`."""
        if gate == "unproven":
            return not self.worst_low > -rules.margin / 100
        # A race drops a loser before its loss is proven.
        return self.verdict == "worse" or (self.dropped and self.estimate < 0)

    def is_safe(self, rules: Rules) -> bool:
        return self.verdict != "incomplete" and not self.fails("unproven", rules)

    def passes(self, rules: Rules) -> bool:
        """Whether the scores are good enough to ship on: a gain, or for a saving no harm."""
        return self.is_safe(rules) if rules.saves else self.verdict == "better"


def classify(low: float, high: float, margin: float) -> str:
    """The verdict that an interval gives."""
    if low > 0:
        return "better"
    if high < 0:
        return "worse"
    return "equivalent" if -margin < low and high < margin else "inconclusive"


def agreed(intervals: Iterable[Interval], margin: float) -> str:
    """The verdict, if it is the same on what is known and on the worst and best of what is not."""
    verdicts = {classify(low, high, margin) for low, high in intervals}
    return verdicts.pop() if len(verdicts) == 1 else "incomplete"


@dataclass
class Pairing:
    """The sums of the paired differences so far.

    Beside the pairs that are whole, it keeps the worst and the best that the missing scores could
    make of the variant. Nothing is concluded unless all three agree.
    """

    table: ScoreTable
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

    def emptied(self) -> "Pairing":
        """The same two variants, with no pairs yet."""
        return replace(self, whole=Sums(), worst=Sums(), best=Sums(), baseline_total=0.0)

    def over(self, measure: Measure = primary, among: Among = None, of: int = 1) -> "Pairing":
        """The same comparison on other scores or on some of the cases, as one `of` several such."""
        other = self.emptied()
        for unit in self.table.units(*self.names, among=among):
            other.add(lead_on(self.table, self.names, unit, measure))
        planned = self.level.planned
        if planned and self.worst.n:  # A part of the run has come as far as the whole has.
            planned = round(other.worst.n * planned / self.worst.n)
        other.level = Level(self.level.alpha, self.level.comparisons * of, planned)
        return other

    def on_checks(self, names: list[str]) -> dict[str, "Pairing"]:
        """They share α."""
        return {name: self.over(on_check(name), of=len(names)) for name in names}

    def side(self) -> int:
        """+1 or -1 if the whole pairs show a difference in that direction, else 0."""
        return stats.paired_side(self.whole, self.level) if self.whole.n else 0

    def difference(self) -> Difference:
        interval = paired_interval(self.whole, self.level)
        return difference_from(self, interval, paired_t(self.whole))


def difference_from(pairing: Pairing, interval: Interval, t_test: TTest) -> Difference:
    """The verdict is read from this interval, and stands if no missing score could change it."""
    sums, level, margin = pairing.whole, pairing.level, pairing.rules.margin / 100
    ties = sums.n - sums.wins - sums.losses
    counted = Difference(
        baseline=pairing.baseline,
        variant=pairing.variant,
        verdict="incomplete",
        pairs=sums.n,
        left_out=pairing.worst.n - sums.n,
        wins=sums.wins,
        losses=sums.losses,
        ties=ties,
        stopped=pairing.stopped,
    )
    if not sums.n:
        return counted
    intervals = [interval]
    if counted.left_out:
        intervals += [paired_interval(pairing.worst, level), paired_interval(pairing.best, level)]
    verdict = agreed(intervals, margin)
    low, high = interval
    won = sums.wins + ties / 2
    return replace(
        counted,
        verdict=verdict,
        estimate=sums.mean,
        low=low,
        high=high,
        p=level.p(stats.paired_z(sums), sums.n),
        t=t_test.t,
        t_p=t_test.p,
        worst_low=min(low for low, _ in intervals[:2]),
        mean_square=sums.squares / sums.n,
        graded=sums.graded,
        win_share=Rate(won / sums.n, *wilson(won, sums.n, level.alpha)),
        small=verdict in ("better", "worse") and -margin < low and high < margin,
        cases_to_settle=cases_to_settle(sums, level, margin) if verdict == "inconclusive" else None,
        baseline_mean=pairing.baseline_total / sums.n,
        variant_mean=(pairing.baseline_total + sums.gained - sums.lost) / sums.n,
    )


def cases_to_settle(sums: Sums, level: Level, margin: float) -> int | None:
    """If the difference stays as it is: the cases that would show it, or show it to be small."""
    size, spread = abs(sums.mean), sums.squares / sums.n
    critical = level.critical(level.planned or 1)
    needs = []
    if size > TIE:
        needs.append(stats.cases_needed(size, spread, critical, graded=sums.graded))
    if margin - size > TIE:
        needs.append(stats.cases_needed(-size, spread, critical, graded=sums.graded, margin=margin))
    return max(min(needs), sums.n + 1) if needs else None
