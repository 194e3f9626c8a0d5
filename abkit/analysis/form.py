"""Whether the form of the replies decides a verdict: would another reading give another one?"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from abkit.analysis.doubt import REGRESSION_GATES, Doubt, Doubts, remark
from abkit.analysis.pairing import Contest, Contrast
from abkit.scoring.score import Outcome, Reading, Way
from abkit.scoring.table import Scorecard, Scores
from abkit.scoring.thinking import readable
from abkit.stats import Level
from abkit.text import count, one_line

MOST_READINGS = 8  # JSON replies can have any number of keys.
ALL_ITEMS, NEAR_MISS = Reading(Way.ALL_ITEMS), Reading(Way.NEAR_MISS)


def other_readings(contest: Contest, ours: Contrast) -> Doubts:
    """A hold if the user has not said how replies are to be read, and else a note."""
    card = contest.card
    times = Counter[Reading]()
    for name in contest.names:
        times += helped_by(card, name)
    fair = [reading for reading, _ in times.most_common() if reading not in (ALL_ITEMS, NEAR_MISS)]
    changed = other_verdicts(contest, ours, fair[:MOST_READINGS])
    if times[ALL_ITEMS] and (lists := other_verdicts(contest, ours, [ALL_ITEMS])):
        yield doubt_about(contest, lists)
    if is_unchosen(card, contest.names):
        if times[NEAR_MISS]:
            changed |= other_verdicts(contest, ours, [NEAR_MISS])
        if changed:
            yield doubt_about(contest, changed)
            return
    yield from map(remark, reading_notes(card, contest.names, changed))


def is_unchosen(card: Scorecard, names: Sequence[str]) -> bool:
    marking = card.marking
    keyed = any(card.spec.variant(name).json_key for name in names)
    return marking.name == "exact" and not (marking.chosen or marking.extract or keyed)


def speaks_for(outcome: Outcome) -> list[Reading]:
    """The readings that this reply gives a reason to try: those that it does no worse under."""
    others = outcome.other_scores or {}
    return [reading for reading, score in others.items() if score >= (outcome.score or 0)]


def helped_by(card: Scorecard, name: str) -> Counter[Reading]:
    return Counter(reading for outcome in card.all(name) for reading in speaks_for(outcome))


def other_verdicts(
    contest: Contest, ours: Contrast, readings: list[Reading]
) -> dict[Reading, Contrast]:
    """What each of these readings gives, where that would change the verdict or the gate."""
    changed = {}
    for reading in readings:
        other = read_as(contest, reading)
        theirs = other.contrast()
        # At an early stop our own reading has only just crossed the line, so allow for that.
        at_the_end = replace(other, level=Level(other.level.alpha, other.level.comparisons))
        is_same = ours.verdict in (theirs.verdict, at_the_end.verdict(), "incomplete")
        if not is_same or newly_fails(contest, ours, theirs):
            changed[reading] = theirs
    return changed


def read_as(contest: Contest, reading: Reading) -> Contest:
    def scores(outcomes: Sequence[Outcome]) -> Scores:
        return [(outcome.other_scores or {}).get(reading, outcome.score) for outcome in outcomes]

    return contest.over(scores)


def newly_fails(contest: Contest, ours: Contrast, theirs: Contrast) -> bool:
    rules = contest.rules
    gate = "unproven" if rules.saves else rules.fail_if
    if gate is None or gate not in REGRESSION_GATES or contest.stopped:
        return False
    return theirs.fails(gate, rules) and not ours.fails(gate, rules)


def doubt_about(contest: Contest, changed: Mapping[Reading, Contrast]) -> Doubt:
    """It tells of the first reading, and fails the gates that any of them would."""
    card = contest.card
    reading, theirs = next(iter(changed.items()))
    name = max(contest.names, key=lambda name: helped_by(card, name)[reading])
    times, shown = helped_by(card, name)[reading], first_helped(card, name, reading)
    result = f"it is {theirs.verdict} ({theirs.difference * 100:+.1f} points)"
    if reading == ALL_ITEMS:
        fact = f"{times:,} of {name}'s replies give several items, such as {shown}"
        effect = f"if every item is needed, {result}"
        fix = "use --lists all if it is, and else --lists any"
        reason = f"what a list of answers means decides it. {fact}; {effect}: {fix}"
    elif reading == NEAR_MISS:
        fact = f"{times:,} of {name}'s fail with every word of the answer in them, such as {shown}"
        fix = "read a few, then use --score answer or --extract, or else --score exact"
        reason = f"the form of the replies may decide it. {fact}: {fix}"
    else:
        fact = f"{times:,} of {name}'s fail only by form, such as {shown}"
        fix = f"use {as_flag(reading)} if they should, and else --score exact"
        reason = f"the form of the replies decides it. {fact}; if those pass, {result}: {fix}"
    contrasts = changed.values()
    gates = [g for g in REGRESSION_GATES if any(c.fails(g, contest.rules) for c in contrasts)]
    return Doubt("reading", reason, gates)


def first_helped(card: Scorecard, name: str, reading: Reading) -> str:
    for position, outcomes in enumerate(card.outcomes[name]):
        if any(reading in speaks_for(outcome) for outcome in outcomes):
            attempt = next(a for a, o in card.attempts(name, position) if reading in speaks_for(o))
            return f"[{attempt.case.title}] {one_line(readable(attempt.reply), 50)!r}"
    return ""


def as_flag(reading: Reading) -> str:
    """What the user would do to get this reading."""
    if reading.way is Way.WHOLE_REPLY:
        return "the whole reply, where nothing could be extracted"
    choice = f"'{reading.choice}'" if reading.way is Way.EXTRACT else reading.choice
    return f"{reading.way.value} {choice}".strip()


def reading_notes(
    card: Scorecard, names: Sequence[str], changed: Mapping[Reading, Contrast] | None
) -> Iterator[str]:
    """The one reading that is most worth knowing of. One prompt alone has no `changed`."""
    helped = Counter[tuple[Reading, str]]()
    for name in names:
        helped.update({(reading, name): times for reading, times in helped_by(card, name).items()})
    in_order = sorted(helped.most_common(), key=lambda item: item[0][0] not in (changed or {}))
    for (reading, name), times in in_order:
        theirs = (changed or {}).get(reading)
        failed = sum(outcome.score == 0 for outcome in card.all(name))
        if reading in (ALL_ITEMS, NEAR_MISS) or (not theirs and times < max(2, failed / 4)):
            continue
        text = f"{times} of {count(failed, 'failed reply')} of {name} would pass with "
        text += f"{as_flag(reading)}."
        if theirs:
            result = f"{theirs.verdict} ({theirs.difference * 100:+.1f} points)"
            text += f" Read so, {theirs.variant} is {result}."
        elif changed is not None:
            text += " The verdict is the same either way."
        yield text
        return
