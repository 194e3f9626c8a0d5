"""Compare a variant with its baseline, case by case, and decide when to stop calling it."""

import math
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field, replace

from abkit import stats
from abkit.inputs.experiment import Names
from abkit.inputs.options import Rules
from abkit.scoring.table import (
    Among,
    Measure,
    ScoreTable,
    Unit,
    Values,
    filled_mean,
    on_check,
    primary,
)
from abkit.stats import (
    PRIOR,
    TIE,
    UNKNOWN,
    Level,
    Sums,
    TTest,
    futile,
    mean,
    paired_interval,
    paired_side,
    paired_t,
    paired_z,
    wilson,
)

Leads = Sequence[float | None]  # The lead on each case; None unless the pair is whole.

Interval = tuple[float, float]

FIRST_DROP, DROP_EVERY = 10, 5  # A race drops variants from the 10th unit on, at every 5th.


@dataclass(frozen=True)
class Lead:
    """The least and the most that a lead can be, whatever the missing scores are."""

    worst: float
    best: float
    whole: bool = True  # Nothing is missing, so the two are the same.
    baseline: float = 0.0  # The baseline's own score.


def case_lead(old: Values, new: Values) -> Lead:
    return Lead(
        worst=filled_mean(new, 0) - filled_mean(old, 1),
        best=filled_mean(new, 1) - filled_mean(old, 0),
        whole=None not in old and None not in new,
        baseline=filled_mean(old, 0),
    )


def share_lead(won: Values) -> Lead:
    """Turn the share of its pairs that the variant won into a lead.

    Where a score is the share of its pair that the variant won, the baseline has the rest.
    """
    least, most = filled_mean(won, 0), filled_mean(won, 1)
    return Lead(least - (1 - least), most - (1 - most), whole=None not in won, baseline=1 - most)


def lead_on(table: ScoreTable, names: Names, unit: Unit, measure: Measure = primary) -> Lead | None:
    """Return the variant's lead on one unit.

    Repeats are averaged within a case, and cases within a unit.
    """
    leads = []
    for position in unit:
        old, new = (measure(table.columns[name][position]) for name in names)
        if old and new:
            is_share = table.relative and measure is primary
            leads.append(share_lead(new) if is_share else case_lead(old, new))
    if len(leads) < 2:
        return leads[0] if leads else None
    return Lead(
        worst=mean([lead.worst for lead in leads]),
        best=mean([lead.best for lead in leads]),
        whole=all(lead.whole for lead in leads),
        baseline=mean([lead.baseline for lead in leads]),
    )


def leads_of(table: ScoreTable, names: Names, measure: Measure = primary) -> Leads:
    """Return the variant's lead on each case, or None where a score is missing."""
    leads = (lead_on(table, names, [n], measure) for n in range(table.reached(*names)))
    return [round(lead.worst, 11) if lead and lead.whole else None for lead in leads]


def sums_of(table: ScoreTable, leads: Leads, without: Container[int] = ()) -> Sums:
    """Return the paired test's sums, with related cases averaged."""
    kept = {n: lead for n, lead in enumerate(leads) if lead is not None and n not in without}
    units = table.units(table.experiment.baseline, among=kept)
    return Sums.of(mean([kept[position] for position in unit]) for unit in units)


@dataclass(frozen=True)
class Rate:
    """A mean over units, with its Wilson interval. Repeats of a case are not more cases."""

    mean: float = UNKNOWN
    low: float = UNKNOWN
    high: float = UNKNOWN


def rate_of(units: list[float], alpha: float) -> Rate:
    """Return the mean of the units' scores with Wilson's interval, or an unknown rate."""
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
        """Say whether this difference fails the gate `worse` or `unproven`."""
        if gate == "unproven":
            return not self.worst_low > -rules.margin / 100
        # A race drops a loser before its loss is proven.
        return self.verdict == "worse" or (self.dropped and self.estimate < 0)

    def is_safe(self, rules: Rules) -> bool:
        return self.verdict != "incomplete" and not self.fails("unproven", rules)

    def passes(self, rules: Rules) -> bool:
        """Say whether the scores are good enough to ship on: a gain, or for a saving no harm."""
        return self.is_safe(rules) if rules.saves else self.verdict == "better"


def classify(low: float, high: float, margin: float) -> str:
    """Return the verdict that an interval gives."""
    if low > 0:
        return "better"
    if high < 0:
        return "worse"
    return "equivalent" if -margin < low and high < margin else "inconclusive"


def agreed(intervals: Iterable[Interval], margin: float) -> str:
    """Return the verdict, if it is the same whatever the missing scores are."""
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
        return replace(self, whole=Sums(), worst=Sums(), best=Sums(), baseline_total=0.0)

    def over(self, measure: Measure = primary, among: Among = None, of: int = 1) -> "Pairing":
        """Repeat the comparison on other scores or some cases, as one `of` several such."""
        other = self.emptied()
        for unit in self.table.units(*self.names, among=among):
            other.add(lead_on(self.table, self.names, unit, measure))
        planned = self.level.planned
        if planned and self.worst.n:  # A part of the run has come as far as the whole has.
            planned = round(other.worst.n * planned / self.worst.n)
        other.level = Level(self.level.alpha, self.level.comparisons * of, planned)
        return other

    def on_checks(self, names: list[str]) -> dict[str, "Pairing"]:
        """Compare on each check. Alpha is divided, so that more checks add no false alarms."""
        return {name: self.over(on_check(name), of=len(names)) for name in names}

    def side(self) -> int:
        """Return +1 or -1 if the whole pairs show a difference in that direction, else 0."""
        return stats.paired_side(self.whole, self.level) if self.whole.n else 0

    def difference(self) -> Difference:
        interval = paired_interval(self.whole, self.level)
        return difference_from(self, interval, paired_t(self.whole))


def difference_from(pairing: Pairing, interval: Interval, t_test: TTest) -> Difference:
    """Put the figures of a comparison together.

    The verdict is read from this interval, and stands if no missing score could change it.
    """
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
    """Estimate how many cases would give a verdict, if the difference stays as it is."""
    size, spread = abs(sums.mean), sums.squares / sums.n
    critical = level.critical(level.planned or 1)
    needs = []
    if size > TIE:
        needs.append(stats.cases_needed(size, spread, critical, graded=sums.graded))
    if margin - size > TIE:
        needs.append(stats.cases_needed(-size, spread, critical, graded=sums.graded, margin=margin))
    return max(min(needs), sums.n + 1) if needs else None


class Pairings:
    """Each variant against its baseline, kept up to date as the table grows."""

    def __init__(self, table: ScoreTable) -> None:
        self.table = table
        experiment, rules = table.experiment, table.rules
        level = rules.level(len(experiment.pairs), experiment.units)
        self.all = [Pairing(table, *names, level, rules) for names in experiment.pairs]
        self.race = Race(table)

    @property
    def running(self) -> list[Pairing]:
        return [pairing for pairing in self.all if not pairing.stopped]

    def add(self, unit: Unit) -> None:
        """Add one unit's differences. Whatever makes a case hard cancels out of them."""
        for pairing in self.running:
            pairing.add(lead_on(self.table, pairing.names, unit))
        if self.table.rules.pick_best:
            self.race.add(unit, [pairing.variant for pairing in self.running])

    def variants_to_stop(self) -> list[str]:
        """Return the variants whose comparison ends here, and mark each with the reason."""
        running = self.running
        reasons = self.race.endings(running) if self.table.rules.pick_best else decided(running)
        for pairing in running:
            if pairing.variant in reasons:
                pairing.stopped = reasons[pairing.variant]
                # The data chose this moment, so the interval must be one that holds at any moment.
                pairing.level = replace(pairing.level, planned=self.table.experiment.units)
        return [pairing.variant for pairing in running if pairing.stopped]


def decided(running: list[Pairing]) -> dict[str, str]:
    """Return the variants that --stop-early ends now, and why."""
    reasons = {}
    for pairing in running:
        reason = reason_to_stop(pairing, len(pairing.table.experiment.past.tried))
        if reason and not checks_may_fall(pairing):
            reasons[pairing.variant] = reason
    return reasons


def reason_to_stop(pairing: Pairing, earlier_tries: int) -> str | None:
    level = pairing.level
    if not pairing.whole.n or pairing.worst.n >= (level.planned or 0):
        return None
    all_sums = (pairing.whole, pairing.worst, pairing.best)
    sides = {paired_side(sums, level) for sums in all_sums}
    if sides in ({1}, {-1}):
        return "verdict" if is_final(pairing, earlier_tries) else None
    if pairing.rules.prove or not all(futile(sums, level) for sums in all_sums):
        return None
    return None if pairing.difference().verdict == "incomplete" else "futility"


def is_final(pairing: Pairing, earlier_tries: int) -> bool:
    """Say whether a verdict that is shown leaves nothing more to wait for."""
    level, rules = pairing.level, pairing.rules
    # A win that only just crosses the line would be held for the tries before it.
    stricter = replace(level, comparisons=level.comparisons + earlier_tries)
    if pairing.whole.mean >= 0 and not paired_side(pairing.whole, stricter):
        return False
    # A variant can be clearly worse and yet within the margin; a gate must know which.
    above = paired_z(pairing.worst, -rules.margin / 100)
    below = -paired_z(pairing.best, -rules.margin / 100)
    return not rules.prove or max(above, below) > level.critical(pairing.worst.n)


def checks_may_fall(pairing: Pairing) -> bool:
    """Say whether some check could still get worse. A quick win has to wait for it."""
    if pairing.side() < 0:
        return False
    marking = pairing.table.marking
    in_the_score = [*marking.judging.criteria, *marking.scorers]
    trailing = []
    for name, check in pairing.on_checks(pairing.table.check_names(pairing.variant)).items():
        if name not in in_the_score and check.whole.n and check.whole.mean < 0:
            trailing.append(check)
    if any(check.side() for check in trailing):
        return False
    return not all(futile(check.whole, check.level) for check in trailing)


class Race:
    """Drops a variant once it trails the leader by more than it is likely to make up."""

    def __init__(self, table: ScoreTable) -> None:
        self.table = table
        self.measure = on_check(table.rules.race_on)
        self.units: list[Unit] = []
        self.totals = dict.fromkeys(table.experiment.names, 0.0)
        self.gaps: dict[tuple[str, str], Sums] = {}
        self.leader: str | None = None  # Of those that ran the last unit. A tie goes to the first.

    def add(self, unit: Unit, variants: list[str]) -> None:
        names = [self.table.experiment.baseline, *variants]
        self.units.append(unit)
        for name in names:
            self.totals[name] += self.table.filled(name, unit, 0, self.measure) or 0
        self.leader = max(names, key=lambda name: self.totals[name])

    def endings(self, running: list[Pairing]) -> dict[str, str]:
        """Return the variants that end now, and why."""
        endings = {p.variant: "dropped" for p in running if self.is_beaten(p.variant)}
        left = [pairing for pairing in running if pairing.variant not in endings]
        reasons = decided(left)
        is_open = len(reasons) < len(left)
        for pairing in left:
            reason = reasons.get(pairing.variant)
            # One that has beaten the baseline races on while any of its rivals is undecided.
            races_on = is_open and reason == "verdict" and pairing.whole.mean > 0
            if reason and not races_on:
                endings[pairing.variant] = reason
        return endings

    def is_beaten(self, name: str) -> bool:
        """Say whether a variant is clearly behind. Its missing scores count as passes."""
        done, planned = len(self.units), self.table.experiment.units
        if self.leader is None or done % DROP_EVERY or not FIRST_DROP <= done < planned:
            return False
        gaps = self.gaps.setdefault((self.leader, name), Sums())
        for unit in self.units[gaps.n :]:
            ahead = self.table.filled(self.leader, unit, 0, self.measure)
            behind = self.table.filled(name, unit, 1, self.measure)
            gaps.add(0 if ahead is None or behind is None else ahead - behind)
        return gaps.gained - gaps.lost > 2 * (1 - done / planned) * math.sqrt(gaps.squares + PRIOR)
