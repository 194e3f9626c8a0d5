"""Signs that the scores say more about the scorer or the set-up than about the prompts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from abkit.analysis.contest import Contest, Contrast
from abkit.analysis.doubt import REGRESSION_GATES, Doubt, Doubts, fails, remark
from abkit.analysis.scorecard import Scorecard, Scores
from abkit.analysis.summary import VariantSummary
from abkit.base.stats import Level
from abkit.base.text import count, fold, listing, one_line
from abkit.scoring.outcome import UNRATED, Outcome
from abkit.scoring.parts import WHOLE_LIST
from abkit.scoring.reading import readable


def remarks(card: Scorecard, variants: list[VariantSummary]) -> Iterator[str]:
    for v in variants:
        answered = v.scored + v.kinds.get(UNRATED, 0)
        replies = f"of {count(answered, 'reply')} of {v.name}"
        if v.cut_off > answered / 5:
            yield f"{v.cut_off} {replies} were cut off. Raise --max-tokens, unless you meant that."
        if (empty := v.kinds.get("empty", 0)) > answered / 10:
            yield f"{empty} {replies} were empty, and count as wrong. Is the server well?"
    checks = card.check_names(*card.outcomes) if card.marking.checks else []
    for name in (name for name in checks if all(v.checks.get(name) == 0 for v in variants)):
        yield f"No reply passed the check {name}, so it guards nothing. Is it written rightly?"
    yield from one_label(card, variants)
    if card.rules.unit and len(sizes := set(Counter(c.unit for c in card.cases).values())) > 1:
        yield f"The units have from {min(sizes)} to {max(sizes)} cases; each weighs the same."


def one_label(card: Scorecard, variants: list[VariantSummary]) -> Iterator[str]:
    """Valid is not right: a wording can push a model to one label whatever the input."""
    marking, stuck = card.marking, []
    key = next((v.settings.json_key for v in variants if v.settings.json_key), None)
    answers = Counter(fold(some[0]) for some in card.answers_by_case(key)[: card.length] if some)
    for v in variants if answers else ():
        for label, times in Counter(o.label for o in card.all(v.name)).most_common(1):
            due = round(answers[fold(label or "")] * v.scored / card.length)
            if label and times >= max(8, 0.9 * v.scored) and due < 0.9 * times:
                share = f"{times} of {count(v.scored, 'reply')}, where {due} should have it"
                stuck.append((v.name, f"nearly always gives one label: {label!r} in {share}."))
    if stuck:
        others = listing((name for name, _ in stuck[1:]), 6)
        yield " ".join(stuck[0]) + (f" The same goes for {others}." if others else "")
    if marking.name == "exact" and answers and any(v.rate.mean > 0 for v in variants):
        answer, times = answers.most_common(1)[0]
        beaten = any(v.rate.mean >= times / card.length for v in variants)
        if 5 <= times < card.length and not beaten:
            yield f"Every prompt does worse than always answering {one_line(answer, 40)!r}."


def other_verdict(contest: Contest, ours: Contrast, reading: str) -> Contrast | None:
    """What this reading gives, if that would change the verdict or the gate."""

    def scores(outcomes: Sequence[Outcome]) -> Scores:
        return [float(not o.score) if reading in o.flipped_by else o.score for o in outcomes]

    other = contest.over(scores)
    gate = "unproven" if contest.rules.saves else contest.rules.fail_if
    theirs = other.contrast()
    # At an early stop our own reading has only just crossed the line; allow a near miss.
    plain = replace(other, level=Level(other.level.alpha, other.level.comparisons)).verdict()
    failed = [gate in REGRESSION_GATES and fails(gate, c, contest.rules) for c in (ours, theirs)]
    newly = failed == [False, True] and not contest.stopped
    return theirs if newly or ours.verdict not in (theirs.verdict, plain, "incomplete") else None


def other_readings(card: Scorecard, contest: Contest | None, ours: Contrast | None) -> Doubts:
    """A hold if the user has not said how replies are to be read, and else a note."""
    marking = card.marking
    names = contest.names if contest else (card.spec.baseline,)
    flips = Counter((r, name) for name in names for o in card.all(name) for r in o.flipped_by)
    changed = {
        reading: theirs
        for reading in dict.fromkeys(reading for (reading, _), _ in flips.most_common(8))
        if contest and ours and (theirs := other_verdict(contest, ours, reading))
    }
    keyed = any(card.spec.variant(name).json_key for name in names)
    if changed and marking.name == "exact" and not (marking.chosen or marking.extract or keyed):
        (reading, theirs), rules = next(iter(changed.items())), card.rules
        name, times = max(((name, flips[reading, name]) for name in names), key=lambda f: f[1])
        made = (pair for n in range(card.reached(name)) for pair in card.attempts(name, n))
        first = next(attempt for attempt, outcome in made if reading in outcome.flipped_by)
        shown = f"[{first.case.title}] {one_line(readable(first.reply), 50)!r}"
        fact = f"{times:,} of {name}'s fail only by form, such as {shown}"
        effect = f"if those pass, it is {theirs.verdict} ({theirs.difference * 100:+.1f} points)"
        fix = f"use {reading} if they should, and else --score exact"
        gates = [g for g in REGRESSION_GATES for c in changed.values() if fails(g, c, rules)]
        reason = f"the form of the replies decides it. {fact}; {effect}: {fix}"
        yield Doubt("reading", reason, gates)
        return
    noted = False
    for (reading, name), times in sorted(flips.most_common(), key=lambda f: f[0][0] not in changed):
        failed = sum(outcome.score == 0 for outcome in card.all(name))
        effect = " The verdict is the same either way." if contest else ""
        if c := changed.get(reading):
            effect = f" Read so, {c.variant} is {c.verdict} ({c.difference * 100:+.1f} points)."
        if reading == WHOLE_LIST:
            fact = f"{count(times, 'reply')} of {name} passed with one item"
            fix = 'To need the whole list, write [["a", "b"]].'
            yield remark(f"A list of answers is read as any one of them, and {fact}. {fix}{effect}")
        elif not noted and (c or times >= max(2, failed / 4)):
            share, noted = f"{times} of {count(failed, 'failed reply')}", True
            yield remark(f"{share} of {name} would pass with {reading}.{effect}")
