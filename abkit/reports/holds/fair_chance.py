"""Did both prompts get a fair chance to answer?"""

from abkit.analysis.holds.hold import FairChance
from abkit.reports.document import Answer, Question
from abkit.reports.holds.parts import Held, Wording

AFRESH = "run again with a new log"


def cut_reply(held: Held) -> Question:
    return Question(
        "Should a reply that was cut off count as wrong?",
        f"On {held.cases} a reply ran out of tokens and failed, "
        f"as at {held.example}.{held.without_them}",
        [Answer("If not, run again with a higher --max-tokens."), held.accepting("If it should")],
    )


def cut_prompt(held: Held) -> Question:
    assert held.hold.sample
    position = held.table.cases.index(held.hold.sample.case)
    read = held.table.columns[held.text][position][0].spent.input_tokens
    fact = f"On {held.cases} the server seems to have dropped a part of {held.text}'s prompt"
    return Question(
        "Did the model see the whole prompt?",
        f"{fact}: at {held.case} it read only {read:,} tokens.{held.without_them}",
        [
            Answer(f"If not, raise the server's context size, and {AFRESH}."),
            held.accepting("If it did"),
        ],
    )


def empty(held: Held) -> Question:
    what = "the provider refused both prompts" if held.text else "a reply was empty"
    return Question(
        "Was the server working?",
        f"On {held.cases} {what}, as at {held.case}.{held.without_them}",
        [Answer(f"If not, get it working, and {AFRESH}."), held.accepting("If it was")],
    )


def no_text(held: Held) -> Question:
    hold = held.hold
    how = "were cut off before any answer" if hold.cause is FairChance.ALL_CUT_OFF else "were empty"
    return Question(
        f"Should {hold.variant} be allowed longer replies?",
        f"{hold.count:,} of its {hold.total:,} replies {how}. "
        "A model that thinks first needs many tokens.",
        [Answer("If so, run again with a higher --max-tokens."), held.accepting("If not")],
    )


def both_empty(held: Held) -> Question:
    return Question(
        "Was the server working?",
        f"Both prompts got an empty reply in {held.hold.count:,} of {held.hold.total:,} pairs, "
        "so they only seem to agree.",
        [
            Answer(f"If not, get it working, and {AFRESH}."),
            held.accepting("If that is the right reply"),
        ],
    )


def stock_text(held: Held) -> Question:
    return Question(
        "Was there an outage?",
        f"On {held.cases} the reply was a repeated text that is no answer, "
        f"as at {held.example}.{held.without_them}",
        [Answer(f"If so, {AFRESH}."), held.accepting("If not, and the model itself says that")],
    )


def served(held: Held) -> Question:
    fact = f"On {held.cases} the server says that different models or builds answered the two"
    return Question(
        "Did the same model answer both prompts?",
        f"{fact} (at {held.case}, {held.text}).{held.without_them}",
        [Answer("If not, run both afresh on one model."), held.accepting("If they are the same")],
    )


WORDS: Wording = {
    FairChance.CUT_REPLY: cut_reply,
    FairChance.CUT_PROMPT: cut_prompt,
    FairChance.ALL_CUT_OFF: no_text,
    FairChance.EMPTY: empty,
    FairChance.ALL_EMPTY: no_text,
    FairChance.BOTH_EMPTY: both_empty,
    FairChance.STOCK_TEXT: stock_text,
    FairChance.SERVED: served,
}
