"""Does the way in which the replies are read decide the result?"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import islice

from abkit.analysis.claim import REGRESSION_GATES, Claim
from abkit.analysis.holds.hold import EVERY_GATE, FLOOR, Cause, Hold, Holds, RightScore, Sample
from abkit.analysis.holds.suspects import replies_where
from abkit.analysis.pairing import Difference, Pairing
from abkit.scoring.score import ALL_ITEMS, ANY_ITEM, BY_ANSWER, Score
from abkit.scoring.table import ScoreTable, Values
from abkit.scoring.thinking import readable
from abkit.stats import TIE

NEGLIGIBLE = 0.02  # Another reading has to move the difference by more than this.
UNSURE = ""  # In place of a flag: the reading as it is.


def read_with(pairing: Pairing, flag: str, flipped: bool = False) -> Pairing:
    """Compare again under this flag. If `flipped`, each unsure reply is scored the other way."""

    def values(scores: Sequence[Score]) -> Values:
        marks = [score.under(flag) for score in scores]
        return [
            mark.value + mark.swing if flipped and mark.value is not None else mark.value
            for mark in marks
        ]

    return pairing.over(values)


def conclusion(difference: Difference, claim: Claim) -> list[object]:
    """List all that is decided from a difference: the verdict, shipping, and each gate."""
    rules = claim.rules
    gate = "unproven" if rules.saves else rules.fail_if
    return [
        difference.verdict,
        difference.verdict == "better" and difference.estimate >= rules.ship_at / 100 - TIE,
        gate in REGRESSION_GATES and not claim.pairing.stopped and difference.fails(gate, rules),
    ]


def changes(ours: Difference, other: Pairing, claim: Claim) -> bool:
    """Say whether another reading concludes something else, by more than a negligible step."""
    theirs = other.difference()
    if "incomplete" in (ours.verdict, theirs.verdict):
        return False
    floor = (claim.floor or 0) / 100
    if abs(ours.variant_mean - theirs.variant_mean) > NEGLIGIBLE + TIE:
        if (ours.variant_mean < floor) != (theirs.variant_mean < floor):
            return True
    # At an early stop our own reading has only just crossed the line, so allow for that.
    at_the_end = replace(other, level=replace(other.level, planned=None)).difference()
    is_the_same = conclusion(ours, claim) in (
        conclusion(one, claim) for one in (theirs, at_the_end)
    )
    return not is_the_same and abs(ours.estimate - theirs.estimate) > NEGLIGIBLE + TIE


def gates_failed(claim: Claim, readings: Sequence[Pairing]) -> list[str]:
    """Return the gates that would fail under any of these readings."""
    others = [reading.difference() for reading in readings]
    gates = [gate for gate in REGRESSION_GATES if any(d.fails(gate, claim.rules) for d in others)]
    is_below = any(other.variant_mean < (claim.floor or 0) / 100 for other in others)
    return [*gates, FLOOR] if is_below else gates


def list_meaning(claim: Claim) -> Holds:
    """Under any scorer, ask whether a list of answers needs any item or all, if that matters."""
    scorer = claim.table.scorer

    def is_a_sign(score: Score) -> bool:
        """A reply that gives one alias of several is no sign that all are needed."""
        others = [score.under(flag) for flag in scorer.meanings if score.under(flag) is not score]
        return any(scorer.key.has_tags or (o.value or 0) >= (score.value or 0) for o in others)

    signs = [score for name in claim.names for score in claim.table.all(name) if is_a_sign(score)]
    if claim.by_people or len(signs) <= NEGLIGIBLE * claim.table.length:
        return
    readings = {flag: read_with(claim.pairing, flag) for flag in (ALL_ITEMS, ANY_ITEM)}
    if any(changes(claim.difference, reading, claim) for reading in readings.values()):
        yield hold_on_replies(claim, RightScore.LIST, is_a_sign, readings, [*readings.values()])


def unsure_replies(claim: Claim) -> Holds:
    """Under `answer`, hold a result that the replies which may be misread could change."""
    is_unsure = any(score.swing for name in claim.names for score in claim.table.all(name))
    if claim.by_people or not is_unsure:
        return
    flipped = read_with(claim.pairing, UNSURE, flipped=True)
    if changes(claim.difference, flipped, claim):
        readings = {UNSURE: flipped}
        yield hold_on_replies(claim, RightScore.UNSURE, lambda s: s.swing, readings, [flipped])


def needs_a_scorer(table: ScoreTable, names: Sequence[str]) -> bool:
    """Say whether the user chose no scorer, and `answer` disagrees with `exact` on a reply."""
    marking = table.marking
    has_key = any(table.experiment.variant(name).json_key for name in names)
    if marking.name != "exact" or marking.chosen or marking.extract or has_key:
        return False
    return any(differs_by_answer(score) for name in names for score in table.all(name))


def differs_by_answer(score: Score) -> bool:
    return score.under(BY_ANSWER) is not score


def form_of_replies(claim: Claim) -> Holds:
    """With no scorer chosen, hold a result that `--score answer` would or could change."""
    ours = claim.difference
    if claim.by_people or not claim.is_complete or not needs_a_scorer(claim.table, claim.names):
        return
    read, flipped = (read_with(claim.pairing, BY_ANSWER, flip) for flip in (False, True))
    theirs = read.difference()
    is_mostly_form = claim.wins and theirs.estimate < ours.estimate / 2
    is_moved = changes(ours, read, claim) or changes(ours, flipped, claim)
    if is_moved or is_mostly_form or misses_most(ours, theirs):
        readings = {BY_ANSWER: read} | (
            {UNSURE: flipped} if changes(theirs, flipped, claim) else {}
        )
        hold = hold_on_replies(claim, RightScore.FORM, differs_by_answer, readings, [read, flipped])
        yield replace(hold, gates=EVERY_GATE) if misses_most(ours, theirs) else hold


def misses_most(exact: Difference, answer: Difference) -> bool:
    """Say whether `exact` misses nearly all the right answers of both prompts."""
    best = max(exact.baseline_mean, exact.variant_mean)
    return best < max(answer.baseline_mean, answer.variant_mean) / 10


def hold_on_replies(
    claim: Claim,
    cause: Cause,
    is_in_doubt: Callable[[Score], object],
    offered: Mapping[str, Pairing],
    possible: Sequence[Pairing],
) -> Hold:
    """Build a hold that counts the replies in doubt, and shows a few of them."""
    table, positions = claim.table, list(range(claim.table.reached(*claim.names)))
    counts = {name: sum(map(bool, map(is_in_doubt, table.all(name)))) for name in claim.names}
    name = max(counts, key=lambda name: counts[name])
    replies = islice(replies_where(is_in_doubt, table, [name], positions), 3)
    return Hold(
        cause=cause,
        gates=gates_failed(claim, possible),
        variant=name,
        count=counts[name],
        total=sum(counts.values()),
        samples=[Sample(attempt.case, readable(attempt.reply)) for _, attempt in replies],
        readings={flag: reading.difference() for flag, reading in offered.items()},
    )
