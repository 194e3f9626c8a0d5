"""Is it worth it?"""

import math

from abkit.analysis.holds.hold import Hold, WorthIt
from abkit.reports.document import Answer, Question
from abkit.reports.holds.parts import Held, Wording, outcome
from abkit.stats import is_known
from abkit.text import count, listing

FINISH = Answer("To find out, run the same command again, with --log and this log.")
NOUNS = {"cost": "cost", "tokens": "number of tokens", "latency": "time"}
TO_KNOW = {
    "cost": "To find out, give --price MODEL=IN,OUT.",
    "tokens": "To find out, use a server that reports its tokens.",
    "latency": "To find out, run both prompts afresh, in one run.",
}


def too_small(hold: Hold) -> str:
    """Also for live traffic."""
    bar = f"the {hold.against * 100:g} points that it takes to ship (--ship-at)"
    if hold.cause is WorthIt.MAY_BE_SMALL:
        return f"Failed calls could put the gain below {bar}."
    decimals = 1 if round(hold.figure * 100, 1) < round(hold.against * 100, 9) else 3
    return f"The gain is real, but at {hold.figure * 100:.{decimals}f} points it is below {bar}."


def keeping(held: Held) -> Answer:
    return Answer(f"If not, keep {held.baseline}.")


def quoted(names: list[str]) -> str:
    return listing(map(repr, names), 5)


def small(held: Held) -> Question:
    answers = [keeping(held), held.accepting("If it is")]
    return Question("Is so small a gain worth a change?", too_small(held.hold), answers)


def may_be_small(held: Held) -> Question:
    return Question("Is the gain large enough?", too_small(held.hold), [FINISH])


def check(held: Held) -> Question:
    hold = held.hold
    worst, *others = hold.subjects
    fact = f"The check {worst!r} fell from {hold.against:.0%} to {hold.figure:.0%}."
    if others:
        fact += f" So did {count(len(others), 'other check')}: {quoted(others)}."
    if hold.sample:
        cause = "came in a code fence" if "```" in held.text else "could not be read"
        fact += f" That is mostly because {count(hold.count, 'reply')} {cause}."
    mend = Answer(f"If not, correct the prompt {held.variant} first.")
    return Question("May a check get worse?", fact, [mend, held.accepting("If it may")])


def check_may_fall(held: Held) -> Question:
    fact = (
        f"Some scores are missing for the check {quoted(list(held.hold.subjects))}, "
        "so it could be worse."
    )
    return Question("Did a check get worse?", fact, [FINISH])


def group(held: Held) -> Question:
    assert held.hold.otherwise
    worst, *others = held.hold.subjects
    fact = f"Where {held.table.rules.by} is {worst!r}, {outcome(held.hold.otherwise)}."
    if others:
        fact += f" It is also worse for {quoted(others)}."
    mend = Answer(f"If not, correct the prompt {held.variant} for those cases first.")
    return Question("May one kind of case get worse?", fact, [mend, held.accepting("If it may")])


def guardrail(held: Held) -> Question:
    hold = held.hold
    noun, limit = NOUNS[hold.name], f"your limit of {hold.against * 100:+g}%"
    if not is_known(hold.figure):
        return Question(
            f"Is the {noun} within {limit}?",
            f"The {noun} of the replies is unknown.",
            [Answer(TO_KNOW[hold.name]), held.accepting("If you know that it is")],
        )
    rise = "from zero" if hold.figure == math.inf else f"by {hold.figure:+.0%}"
    fact = f"The {noun} for each call changed {rise}, which is over {limit}."
    return Question(
        f"Is it worth the extra {hold.name}?", fact, [keeping(held), held.accepting("If it is")]
    )


def saving_unknown(held: Held) -> Question:
    goal = held.hold.subjects[0]
    fact = f"The {NOUNS[goal]} of the replies is unknown."
    return Question("Does the switch save anything?", fact, [Answer(TO_KNOW[goal])])


def saving_unpriced(held: Held) -> Question:
    fact = (
        f"At one price for them the switch saves {held.hold.against:.0%}, "
        "and at another too little or nothing."
    )
    answer = Answer("Give their price for a million tokens.", "--price IN,OUT,CACHED")
    return Question("What do cached tokens cost?", fact, [answer])


def timed_apart(held: Held) -> Question:
    return Question(
        f"Is {held.variant} faster, or was the server?",
        f"In {count(held.hold.count, 'pair')} the two replies were timed in two different runs.",
        [Answer(TO_KNOW["latency"])],
    )


WORDS: Wording = {
    WorthIt.SMALL: small,
    WorthIt.MAY_BE_SMALL: may_be_small,
    WorthIt.CHECK: check,
    WorthIt.CHECK_MAY_FALL: check_may_fall,
    WorthIt.GROUP: group,
    WorthIt.COST: guardrail,
    WorthIt.TOKENS: guardrail,
    WorthIt.LATENCY: guardrail,
    WorthIt.SAVING_UNKNOWN: saving_unknown,
    WorthIt.SAVING_UNPRICED: saving_unpriced,
    WorthIt.TIMED_APART: timed_apart,
}
