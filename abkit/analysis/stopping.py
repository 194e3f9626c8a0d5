"""When to stop calling a variant: never, once its verdict is clear, or when it loses a race."""

import math
from dataclasses import replace
from itertools import accumulate

from abkit.analysis.pairing import Contest
from abkit.jsondata import Record
from abkit.running.run import Run
from abkit.scoring.table import Scorecard, Unit, check
from abkit.stats import PRIOR, Sums, futile, paired_side, paired_z

FIRST_HEAT, HEAT = 10, 5  # A race drops variants from the 10th unit on, at every 5th.


def stop_early(running: list[Contest]) -> dict[str, str]:
    """The contests that end now, and why."""
    reasons = ((c, reason_to_stop(c, len(c.card.spec.tried))) for c in running if c.level.planned)
    return {c.variant: why for c, why in reasons if why and not checks_may_fall(c)}


def reason_to_stop(contest: Contest, earlier_tries: int) -> str | None:
    level, rules = contest.level, contest.rules
    if not contest.whole.n or contest.worst.n >= (level.planned or 0):
        return None
    readings = (contest.whole, contest.worst, contest.best)
    if {paired_side(sums, level) for sums in readings} in ({1}, {-1}):
        # A variant can be clearly worse and yet within the margin; a gate must know which.
        worst, best = (paired_z(sums, -rules.margin / 100) for sums in readings[1:])
        settled = max(worst, -best) > level.critical(contest.worst.n)
        # A win that only just crosses the line would be held for the tries before it.
        stricter = replace(level, comparisons=level.comparisons + earlier_tries)
        clear = contest.whole.mean < 0 or paired_side(contest.whole, stricter)
        return "verdict" if clear and (settled or not rules.prove) else None
    hopeless = not rules.prove and all(futile(sums, level) for sums in readings)
    return "futility" if hopeless and contest.verdict() != "incomplete" else None


def checks_may_fall(contest: Contest) -> bool:
    """A quick win must not end the run before a loss on some check has had time to show."""
    if contest.side() < 0:
        return False
    names, marking = contest.card.check_names(contest.variant), contest.card.marking
    summed = [*marking.criteria, *(name for _, name in marking.blend)]  # The score has these in it.
    others = [contest.over(check(name), of=len(names)) for name in names if name not in summed]
    trailing = [other for other in others if other.whole.n and other.whole.mean < 0]
    shown = any(other.side() for other in trailing)
    return not shown and any(not futile(other.whole, other.level) for other in trailing)


def course_of(card: Scorecard) -> dict[str, list[tuple[float, float]]]:
    """Each variant's mean so far, at up to 40 points of a race."""
    course = {}
    for name in card.outcomes if card.rules.pick_best else ():
        totals = list(accumulate(card.means(name, check(card.rules.race_on))))
        marks = [*range(HEAT, len(totals), max(HEAT, card.spec.units // 40)), len(totals)]
        course[name] = [(float(n), totals[n - 1] / n) for n in marks if n]
    return course


class Race:
    """Drops a variant once it trails the leader by more than it is likely to make up."""

    def __init__(self, card: Scorecard) -> None:
        self.card, self.measure = card, check(card.rules.race_on)
        self.units: list[Unit] = []
        self.totals = dict.fromkeys(card.spec.names, 0.0)
        self.gaps: dict[tuple[str, str], Sums] = {}
        self.leader: str | None = None  # Of those that ran the last unit. A tie goes to the first.

    def __call__(self, running: list[Contest], unit: Unit) -> dict[str, str]:
        """The contests that end after this unit, and why."""
        names = [self.card.spec.baseline, *(contest.variant for contest in running)]
        self.units.append(unit)
        for name in names:
            self.totals[name] += self.card.filled(name, unit, 0, self.measure) or 0
        self.leader = first = max(names, key=self.totals.__getitem__)
        n, ending = len(self.units), {}
        if FIRST_HEAT <= n < self.card.spec.units and n % HEAT == 0:
            ending = {name: "dropped" for name in names[1:] if self.is_beaten(name, first)}
        left = [contest for contest in running if contest.variant not in ending]
        decided = stop_early(left)
        # One that has beaten the baseline races on while any of its rivals is undecided.
        won = [c.variant for c in left if decided.get(c.variant) == "verdict" and c.whole.mean > 0]
        waiting = won if len(decided) < len(left) else []
        return ending | {name: why for name, why in decided.items() if name not in waiting}

    def is_beaten(self, name: str, first: str) -> bool:
        """Missing scores count for the one behind, so that an outage drops nobody."""
        gaps = self.gaps.setdefault((first, name), Sums())
        for unit in self.units[gaps.n :]:
            ahead = self.card.filled(first, unit, 0, self.measure)
            behind = self.card.filled(name, unit, 1, self.measure)
            gaps.add(0 if ahead is None or behind is None else ahead - behind)
        left = 1 - gaps.n / self.card.spec.units
        return gaps.gained - gaps.lost > 2 * left * math.sqrt(gaps.squares + PRIOR)


class Weighing(Record):
    card: Scorecard
    contests: list[Contest]
    best: str | None  # The leader, if it was a race.


def weigh(run: Run) -> Weighing:
    """Score the units in their shuffled order, until they or the open questions run out.

    Both scripts, a run being made and a log being read all pass through here.
    """
    spec, card = run.spec, Scorecard(run)
    level, race = spec.rules.level(len(spec.pairs), spec.units), Race(card)
    running = contests = [Contest(card, *names, level, spec.rules) for names in spec.pairs]
    for trials in run.units():
        unit = card.add(trials)
        # The pairing: on one case, whatever makes it hard cancels out of the difference.
        for contest in running:
            contest.add(card.lead(contest.names, unit))
        ended = race(running, unit) if spec.rules.pick_best else stop_early(running)
        for contest in (contest for contest in running if contest.variant in ended):
            contest.stopped = ended[contest.variant]
            # The data chose this moment, so the interval must be one that holds at any moment.
            contest.level = replace(contest.level, planned=spec.units)
            run.drop(contest.variant)  # The others go on without it.
        if ended and not (running := [contest for contest in running if not contest.stopped]):
            break
    run.finish()
    return Weighing(card, contests, race.leader)
