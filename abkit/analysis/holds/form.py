"""Does the form of the replies decide a verdict? Would another reading give another one?"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from abkit.analysis.claim import REGRESSION_GATES, Claim
from abkit.analysis.holds.hold import Hold, Holds, RightScore, Sample
from abkit.analysis.pairing import Difference, Pairing
from abkit.scoring.score import Reading, Score, Way
from abkit.scoring.table import ScoreTable, Values
from abkit.scoring.thinking import readable
from abkit.stats import Level

MOST_READINGS = 8  # JSON replies can have any number of keys.
ALL_ITEMS, NEAR_MISS = Reading(Way.ALL_ITEMS), Reading(Way.NEAR_MISS)
CAUSES = {ALL_ITEMS: RightScore.LIST, NEAR_MISS: RightScore.NEAR_MISS}
Changed = Mapping[Reading, Difference]


def list_meaning(claim: Claim) -> Holds:
    """Under any scorer, until --lists says whether a list of answers needs any item or all."""
    if not claim.by_people and (changed := other_verdicts(claim, [ALL_ITEMS])):
        yield hold_about(claim, changed)


def other_readings(claim: Claim) -> Holds:
    """With no scorer chosen, the fair readings, and then the near misses."""
    if claim.by_people or not is_unchosen(claim.table, claim.names):
        return
    if changed := other_verdicts(claim, [*fair_readings(claim.table, claim.names), NEAR_MISS]):
        yield hold_about(claim, changed)


def is_unchosen(table: ScoreTable, names: Sequence[str]) -> bool:
    marking = table.marking
    has_key = any(table.experiment.variant(name).json_key for name in names)
    return marking.name == "exact" and not (marking.chosen or marking.extract or has_key)


def speaks_for(score: Score) -> list[Reading]:
    """The readings that this reply gives a reason to try: those that it does no worse under."""
    others = score.other_values or {}
    return [reading for reading, value in others.items() if value >= (score.value or 0)]


def helped_by(table: ScoreTable, *names: str) -> Counter[Reading]:
    scores = (score for name in names for score in table.all(name))
    return Counter(reading for score in scores for reading in speaks_for(score))


def fair_readings(table: ScoreTable, names: Sequence[str]) -> list[Reading]:
    """Those that help most replies come first."""
    readings = [reading for reading, _ in helped_by(table, *names).most_common()]
    return [reading for reading in readings if reading not in CAUSES][:MOST_READINGS]


def other_verdicts(claim: Claim, readings: list[Reading]) -> Changed:
    """What each of these readings gives, where that would change the verdict or the gate."""
    helped = helped_by(claim.table, *claim.names)
    changed = {}
    for reading in filter(helped.get, readings):
        other = read_as(claim.pairing, reading)
        theirs = other.difference()
        # At an early stop our own reading has only just crossed the line, so allow for that.
        at_the_end = replace(other, level=Level(other.level.alpha, other.level.comparisons))
        same = (theirs.verdict, at_the_end.difference().verdict, "incomplete")
        if claim.difference.verdict not in same or newly_fails(claim, theirs):
            changed[reading] = theirs
    return changed


def read_as(pairing: Pairing, reading: Reading) -> Pairing:
    def values(scores: Sequence[Score]) -> Values:
        return [(score.other_values or {}).get(reading, score.value) for score in scores]

    return pairing.over(values)


def newly_fails(claim: Claim, theirs: Difference) -> bool:
    rules = claim.rules
    gate = "unproven" if rules.saves else rules.fail_if
    if gate is None or gate not in REGRESSION_GATES or claim.pairing.stopped:
        return False
    return theirs.fails(gate, rules) and not claim.difference.fails(gate, rules)


def hold_about(claim: Claim, changed: Changed) -> Hold:
    """It tells of the first reading, and fails the gates that any of them would."""
    table = claim.table
    reading, theirs = next(iter(changed.items()))
    name = max(claim.names, key=lambda name: helped_by(table, name)[reading])
    others = changed.values()
    return Hold(
        cause=CAUSES.get(reading, RightScore.FORM),
        gates=[g for g in REGRESSION_GATES if any(one.fails(g, claim.rules) for one in others)],
        variant=name,
        count=helped_by(table, name)[reading],
        total=helped_by(table, *claim.names)[reading],
        sample=first_helped(table, name, reading),
        otherwise=theirs,
        reading=reading,
    )


def first_helped(table: ScoreTable, name: str, reading: Reading) -> Sample | None:
    for position, scores in enumerate(table.columns[name]):
        for repeat, score in enumerate(scores):
            if reading in speaks_for(score):
                attempt = table.reader.attempts(name, position)[repeat]
                return Sample(attempt.case, readable(attempt.reply))
    return None


@dataclass(frozen=True)
class Hint:
    """Of a variant's failed replies, so many would pass under another reading."""

    reading: Reading
    variant: str
    passing: int
    failed: int
    otherwise: Difference | None  # The result, if that would change the verdict.


def best_hint(table: ScoreTable, names: Sequence[str], claim: Claim | None) -> Hint | None:
    """The one reading that is most worth knowing of, where it is no hold."""
    readings = fair_readings(table, names)
    changed = other_verdicts(claim, readings) if claim else {}
    hints = []
    for name in names:
        helped = helped_by(table, name)
        failed = sum(score.value == 0 for score in table.all(name))
        for reading in filter(helped.get, readings):
            if reading in changed or helped[reading] >= max(2, failed / 4):
                hints.append(Hint(reading, name, helped[reading], failed, changed.get(reading)))
    return max(hints, key=lambda hint: (hint.otherwise is not None, hint.passing), default=None)
