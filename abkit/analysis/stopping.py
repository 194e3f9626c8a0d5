"""When to stop calling a variant: never, once its verdict is clear, or when it loses a race."""

import math
from dataclasses import replace

from abkit.analysis.difference import Pairing
from abkit.analysis.leads import lead_on
from abkit.scoring.table import ScoreTable, Unit, on_check
from abkit.stats import PRIOR, Sums, futile, paired_side, paired_z

FIRST_HEAT, HEAT = 10, 5  # A race drops variants from the 10th unit on, at every 5th.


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
        """On one case, whatever makes it hard cancels out of the difference."""
        for pairing in self.running:
            pairing.add(lead_on(self.table, pairing.names, unit))
        if self.table.rules.pick_best:
            self.race.add(unit, [pairing.variant for pairing in self.running])

    def variants_to_stop(self) -> list[str]:
        """Those whose comparison ends here. Each is marked with the reason."""
        running = self.running
        reasons = self.race.endings(running) if self.table.rules.pick_best else decided(running)
        for pairing in running:
            if pairing.variant in reasons:
                pairing.stopped = reasons[pairing.variant]
                # The data chose this moment, so the interval must be one that holds at any moment.
                pairing.level = replace(pairing.level, planned=self.table.experiment.units)
        return [pairing.variant for pairing in running if pairing.stopped]


def decided(running: list[Pairing]) -> dict[str, str]:
    """The variants that --stop-early ends now, and why."""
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
    """Whether a verdict that is shown leaves nothing more to wait for."""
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
    """A quick win must not end the run before a loss on some check has had time to show."""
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
        """The variants that end now, and why."""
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
        """Missing scores count for the one behind, so that an outage drops nobody."""
        done, planned = len(self.units), self.table.experiment.units
        if self.leader is None or done % HEAT or not FIRST_HEAT <= done < planned:
            return False
        gaps = self.gaps.setdefault((self.leader, name), Sums())
        for unit in self.units[gaps.n :]:
            ahead = self.table.filled(self.leader, unit, 0, self.measure)
            behind = self.table.filled(name, unit, 1, self.measure)
            gaps.add(0 if ahead is None or behind is None else ahead - behind)
        return gaps.gained - gaps.lost > 2 * (1 - done / planned) * math.sqrt(gaps.squares + PRIOR)
