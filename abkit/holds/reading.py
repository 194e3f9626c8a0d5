"""Does the way in which the replies are read decide the result?"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice

from abkit.analysis.difference import Difference, Pairing
from abkit.analysis.failures import CAUSES
from abkit.analysis.summary import FEW
from abkit.holds.hold import (
    EVERY_GATE,
    FLOOR,
    REGRESSION_GATES,
    Answer,
    Claim,
    Hold,
    Holds,
    Marked,
    Suspect,
    outcome,
)
from abkit.inputs.experiment import Names
from abkit.models.reply import Kind
from abkit.scoring.compare import mentions
from abkit.scoring.expected import answers_of
from abkit.scoring.find import SCORABLE, last_match, readable
from abkit.scoring.scorers import ALL_ITEMS, ANY_ITEM, BY_ANSWER, Attempt, Score
from abkit.scoring.table import ScoreTable, Values
from abkit.scoring.words import bare
from abkit.stats import TIE
from abkit.text import as_text, count, one_line

NEGLIGIBLE = 0.02  # Another reading has to move the difference by more than this.
HAS_TEXT = (*SCORABLE, Kind.REFUSAL_IN_TEXT, Kind.TOOL_CALL, Kind.OFF_SCHEMA)


def read_with(pairing: Pairing, flag: str = "", flipped: bool = False) -> Pairing:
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


def needs_a_scorer(table: ScoreTable, names: Sequence[str]) -> bool:
    """Say whether the user chose no scorer, and `answer` disagrees with `exact` on a reply."""
    marking = table.marking
    has_key = any(table.experiment.variant(name).json_key for name in names)
    if marking.name != "exact" or marking.chosen or marking.extract or has_key:
        return False
    return any(differs_by_answer(score) for score in table.all(*names))


def differs_by_answer(score: Score) -> bool:
    return score.under(BY_ANSWER) is not score


def list_meaning(claim: Claim) -> Holds:
    """Under any scorer, ask whether a list of answers needs any item or all, if that matters."""
    table, scorer = claim.table, claim.table.scorer

    def is_a_sign(score: Score) -> bool:
        """A reply that gives one alias of several is no sign that all are needed."""
        others = [score.under(flag) for flag in scorer.meanings if score.under(flag) is not score]
        return any(scorer.key.has_tags or (o.value or 0) >= (score.value or 0) for o in others)

    if claim.by_people or sum(map(is_a_sign, table.all(*claim.names))) <= NEGLIGIBLE * table.length:
        return
    every, either = (read_with(claim.pairing, flag) for flag in (ALL_ITEMS, ANY_ITEM))
    if changes(claim.difference, every, claim) or changes(claim.difference, either, claim):
        yield Hold(
            "reading",
            "Where the expected answer is a list, does a reply need all of its items?",
            f"It matters for {replies_in_doubt(claim, is_a_sign)}",
            [
                offer("If it needs all", ALL_ITEMS, every),
                offer("If one is enough", ANY_ITEM, either),
            ],
            "If the answer is one text, and no list" if scorer.key.has_tags else "",
            gates_failed(claim, [every, either]),
        )


def unsure_replies(claim: Claim) -> Holds:
    """Under `answer`, hold a result that the replies which may be misread could change."""
    if claim.by_people or not any(score.swing for score in claim.table.all(*claim.names)):
        return
    flipped = read_with(claim.pairing, flipped=True)
    if changes(claim.difference, flipped, claim):
        replies = replies_in_doubt(claim, lambda score: score.swing != 0, examples=3)

        yield Hold(
            "reading",
            "Were these replies scored rightly?",
            f"The kit could not find one clear answer in {replies} "
            "There are enough such replies to change the result.",
            [
                Answer("To be sure, ask both prompts to end with 'Answer: ...', and run again."),
                Answer("Or let a model (--score judge) or a person (--score people) read them."),
            ],
            "If you have read them and agree with their scores",
            gates_failed(claim, [flipped]),
        )


def form_of_replies(claim: Claim) -> Holds:
    """With no scorer chosen, hold a result that `--score answer` would or could change."""
    ours = claim.difference
    if claim.by_people or not claim.is_complete or not needs_a_scorer(claim.table, claim.names):
        return
    read, flipped = (read_with(claim.pairing, BY_ANSWER, flip) for flip in (False, True))
    theirs = read.difference()
    best_rates = [max(result.baseline_mean, result.variant_mean) for result in (ours, theirs)]
    misses_most = best_rates[0] < best_rates[1] / 10
    is_mostly_form = claim.wins and theirs.estimate < ours.estimate / 2
    if misses_most or is_mostly_form or changes(ours, read, claim) or changes(ours, flipped, claim):
        counted = offer("If it counts", BY_ANSWER, read)
        if changes(theirs, flipped, claim):
            also = "That would be held too, since the kit is unsure of many replies."
            counted = Answer(f"{counted.text} {also}", BY_ANSWER)
        yield Hold(
            "reading",
            "Does a right answer count if it is not written exactly as expected?",
            "The answer may be right, but written another way, in "
            + replies_in_doubt(claim, differs_by_answer),
            [counted, Answer(f"If not, {outcome(ours)}.", "--score exact")],
            gates=EVERY_GATE if misses_most else gates_failed(claim, [read, flipped]),
            better_figures=theirs if misses_most else None,
        )


def offer(condition: str, flag: str, reading: Pairing) -> Answer:
    """Offer a flag with the figures that it gives. A run that stops early would stop elsewhere."""
    result = "score the replies again" if reading.rules.adaptive else outcome(reading.difference())
    return Answer(f"{condition}, {result}.", flag)


def replies_in_doubt(claim: Claim, is_in_doubt: Callable[[Score], bool], examples: int = 1) -> str:
    """Count each side's replies that are in doubt, and quote some from the side that has most."""
    counts = Counter({name: sum(map(is_in_doubt, claim.table.all(name))) for name in claim.names})
    sides = [f"{count(n, 'reply')} from {name}" for name, n in counts.most_common() if n]
    replies = claim.table.replies_where(is_in_doubt, [counts.most_common()[0][0]])
    quotes = [said_and_expected(attempt) for _, attempt in islice(replies, examples)]
    return " ".join([f"{' and '.join(sides)}.", *quotes])


def said_and_expected(attempt: Attempt) -> str:
    text = one_line(readable(attempt.reply))
    ending = text if len(text) <= 60 else "..." + text[-57:]  # A long reply ends with its answer.
    said = f"At [{attempt.case.title}], {attempt.variant.name} said {ending!r}"
    return f"{said}, and {one_line(as_text(attempt.expected), 40)!r} was expected."


def nothing_scored(table: ScoreTable, *names: str) -> Holds:
    """Scores that are all 0 for want of an answer measure the set-up, not the prompts."""
    for name in names:
        scores = [score for score in table.all(name) if score.value is not None]
        unread = len(scores) - sum(map(has_answer, scores))
        if scores and unread >= len(scores) * (1 - FEW):  # A broken pattern can match a few.
            share = f"{unread:,} of {name}'s {len(scores):,} replies"
            yield replace(why_unread(table, name, scores, share), gates=EVERY_GATE)
    if {score.value for score in table.all(*table.columns)} - {None} == {0}:
        failed = table.replies_where(lambda score: score.value == 0 and score.length, names[-1:])
        quotes = [
            said_and_expected(one) for _, one in islice(failed, 1) if one.expected is not None
        ]
        yield Hold(
            "no-answer",
            "Is every reply really wrong?",
            " ".join(["Every reply scored 0.", *quotes]),
            [Answer("If some are right, choose another --score, or correct the expected answers.")],
            "If all are wrong",
            EVERY_GATE,
        )


def has_answer(score: Score) -> bool:
    if score.kind == Kind.SCORED or score.value:
        return True
    if score.kind == Kind.TOOL_CALL and not score.problem and not score.checks:
        return False  # The scorer looked for text.
    return score.kind in HAS_TEXT and score.length > 0 and score.problem != "no_answer"


def why_unread(table: ScoreTable, name: str, scores: list[Score], share: str) -> Hold:
    """Build the hold for a variant in whose replies no answer was found."""
    [(kind, _)] = Counter(score.kind for score in scores).most_common(1)
    if kind == Kind.TOOL_CALL:
        facts = f"{share} are tool calls with no text, so they scored 0."
        cure = Answer("If so, they can be scored with no new calls.", "--score tools")
        return Hold("no-answer", "Did you mean to score tool calls?", facts, [cure], "If not")
    if kind in (Kind.OK, Kind.OFF_SCHEMA) or any(score.length for score in scores):
        pattern, key = table.marking.narrowing(None, table.experiment.variant(name))
        flags = [pattern and f"--extract '{pattern}'", key and f"--json-key {key}"]
        how = " and ".join(filter(None, flags)) or f"--score {table.marking.name}"
        facts = f"The scorer found no answer in {share}, so they all scored 0."
        cure = Answer("If not, read a reply with --details, and correct that flag.")
        return Hold("no-answer", f"Does {how} fit the replies?", facts, [cure], "If it does")
    if kind in (Kind.CUT_OFF, Kind.EMPTY):
        how = "were empty" if kind == Kind.EMPTY else "were cut off before any answer"
        return Hold(
            "empty" if kind == Kind.EMPTY else "cut-off",
            f"Should {name} be allowed longer replies?",
            f"{share} {how}. A model that thinks first needs many tokens.",
            [Answer("If so, run again with a higher --max-tokens.")],
            "If not",
        )
    reason = CAUSES.get(kind, kind.replace("_", " "))
    return Hold(
        "no-answer",
        f"Should {name} score 0 where the server gave no answer?",
        f"{share} have no answer. The commonest reason is: {reason}.",
        [Answer("If not, try another model, or turn off what fails, such as a schema.")],
        "If it should, because the prompt caused that",
    )


def reading_of_replies(claim: Claim) -> Holds:
    """Yield the holds on how replies were read. Right replies that `answer` finds come first."""
    about_form = list(form_of_replies(claim))
    if not claim.by_people and (not about_form or "reading" in claim.rules.accept):
        yield from nothing_scored(claim.table, *claim.names)
    yield from list_meaning(claim)
    yield from about_form


def missed(table: ScoreTable, names: Names, positions: list[int]) -> Marked:
    """Mark the cases where --extract found nothing in a reply that has the right answer."""
    pattern = table.marking.extract
    if not pattern:
        return
    unread = table.replies_where(lambda score: score.problem == "no_answer", names, positions)
    for position, attempt in unread:
        text, answers = readable(attempt.reply), answers_of(attempt.expected)
        has_it = any(mentions(text, one) or mentions(text, bare(one)) for one in answers)
        if last_match(pattern, text) is None and (has_it or not answers):
            yield position, text


SUSPECTS = [
    Suspect(
        "missed",
        missed,
        "Should an answer count if your pattern does not match it?",
        "On {cases} --extract found nothing in a reply that has the answer, as at {case} {quote}.",
        Answer("If it should, widen --extract to fit both prompts."),
        "If not",
    )
]
RULES = [reading_of_replies, unsure_replies]
NAMES = ["reading", "missed", "no-answer"]
