"""Have you looked at these cases too often?"""

from abkit.analysis.holds.hold import TooOften
from abkit.reports.document import Answer, Question
from abkit.reports.holds.parts import Held, Wording


def tries(held: Held) -> Question:
    hold = held.hold
    fact = (
        f"This is try {hold.count} against {held.baseline} on these cases, "
        "and each try is another chance of a lucky win."
    )
    fresh = "To find out, run it on fresh cases."
    if not held.table.rules.split:
        fresh += " Next time, tune with --split dev and confirm with --split test."
    return Question(
        "Could this win be luck?",
        f"{fact} So it takes stronger evidence than this run has (p < {hold.against:.2g}).",
        [Answer(fresh), held.accepting("To ignore the other tries instead")],
    )


def dev(held: Held) -> Question:
    return Question(
        "Does it also win on cases that it was not tuned on?",
        "These cases are the half for tuning, where a prompt can look better than it is.",
        [
            Answer("To find out, run the other half in place of this one.", "--split test"),
            held.accepting("To skip that test instead"),
        ],
    )


WORDS: Wording = {TooOften.TRIES: tries, TooOften.DEV: dev}
