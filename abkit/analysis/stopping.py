"""When to stop calling a variant: never, once its verdict is clear, or when it loses a race."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from itertools import accumulate

from abkit.analysis.contest import Contest
from abkit.analysis.scorecard import Scorecard, Unit, check
from abkit.base.stats import PRIOR, Sums, futile, paired_side, paired_z
from abkit.running.run import Run
from abkit.scoring.outcome import Outcome
from abkit.scoring.scorer import Scorer

# After each unit a policy is shown the running contests, and names those that end, with why.
Policy = Callable[[list[Contest], Unit], dict[str, str]]

FIRST_HEAT, HEAT = 10, 5  # A race drops variants from the 10th unit on, at every 5th.


def stop_early(card: Scorecard, running: list[Contest], unit: Unit) -> dict[str, str]:
    reasons = {
        contest.variant: reason_to_stop(contest, len(card.spec.tried)) for contest in running
    }
    waiting = [c.variant for c in running if reasons[c.variant] and checks_may_fall(card, c)]
    return {name: why for name, why in reasons.items() if why and name not in waiting}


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


def checks_may_fall(card: Scorecard, contest: Contest) -> bool:
    """A quick win must not end the run before a loss on some check has had time to show."""
    if paired_side(contest.whole, contest.level) < 0:
        return False
    names, marking = card.check_names(contest.variant), card.spec.scoring
    summed = [*marking.criteria, *(name for _, name in marking.blend)]  # The score has these in it.
    others = [
        contest.over(card, check(name), of=len(names)) for name in names if name not in summed
    ]
    trailing = [other for other in others if other.whole.n and other.whole.mean < 0]
    if any(paired_side(other.whole, other.level) for other in trailing):
        return False
    return any(not futile(other.whole, other.level) for other in trailing)


def course_of(card: Scorecard) -> dict[str, list[tuple[float, float]]]:
    """Each variant's mean so far, at up to 40 points of a race."""
    course = {}
    for name in card.outcomes if card.spec.rules.pick_best else ():
        totals = list(accumulate(card.means(name, check(card.spec.rules.race_on))))
        marks = [*range(HEAT, len(totals), max(HEAT, card.spec.units // 40)), len(totals)]
        course[name] = [(float(n), totals[n - 1] / n) for n in marks if n]
    return course


def best_of(card: Scorecard, contests: list[Contest]) -> str | None:
    """The leader of those that were in a race at its end. A tie goes to the first."""
    if not card.spec.rules.pick_best:
        return None
    stayed = [card.spec.baseline, *(c.variant for c in contests if c.stopped != "dropped")]
    names = [name for name in stayed if len(card.outcomes[name]) == card.length]
    measure, units = check(card.spec.rules.race_on), list(card.units(*names))
    return max(names, key=lambda name: sum(card.filled(name, u, 0, measure) or 0 for u in units))


class Race:
    """Drops a variant once it trails the leader by more than it is likely to make up."""

    def __init__(self, card: Scorecard, single: Policy) -> None:
        self.card, self.single, self.measure = card, single, check(card.spec.rules.race_on)
        self.units: list[Unit] = []
        self.totals = dict.fromkeys(card.spec.names, 0.0)
        self.gaps: dict[tuple[str, str], Sums] = {}

    def __call__(self, running: list[Contest], unit: Unit) -> dict[str, str]:
        names = [self.card.spec.baseline, *(contest.variant for contest in running)]
        self.units.append(unit)
        for name in names:
            self.totals[name] += self.card.filled(name, unit, 0, self.measure) or 0
        n, ending = len(self.units), {}
        if FIRST_HEAT <= n < self.card.spec.units and n % HEAT == 0:
            first = max(names, key=self.totals.__getitem__)
            ending = {name: "dropped" for name in names[1:] if self.is_beaten(name, first)}
        left = [contest for contest in running if contest.variant not in ending]
        decided = self.single(left, unit)
        # One that has beaten the baseline races on while any of its rivals is undecided.
        winners = [
            c.variant for c in left if decided.get(c.variant) == "verdict" and c.whole.mean > 0
        ]
        waiting = winners if len(decided) < len(left) else []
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


class Weighing:
    """Takes the units in their shuffled order, until they or the open questions run out.

    Both scripts, a run being made and a log being read all pass through here.
    """

    def __init__(self, run: Run, scorer: Scorer) -> None:
        rules, pairs = run.spec.rules, run.spec.pairs
        level = rules.level(len(pairs), run.spec.units)
        self.card = Scorecard(run, scorer)
        self.contests = [Contest(baseline, variant, level, rules) for baseline, variant in pairs]
        self.running = list(self.contests)
        single: Policy = partial(stop_early, self.card) if rules.stop_early else lambda *_: {}
        self.stops = Race(self.card, single) if rules.pick_best else single

    def add(self, outcomes: Iterable[Mapping[str, tuple[Outcome, ...]]]) -> bool:
        """Whether more units are wanted."""
        unit = self.card.add(outcomes)
        # The pairing: on one case, whatever makes it hard cancels out of the difference.
        for contest in self.running:
            contest.add(self.card.lead(contest.baseline, contest.variant, unit))
        ended = self.stops(self.running, unit)
        for contest in [contest for contest in self.running if contest.variant in ended]:
            contest.stop(ended[contest.variant], self.card.spec.units)
            self.running.remove(contest)
            self.card.run.drop(contest.variant)  # The others go on without it.
        return bool(self.running or not self.contests)
