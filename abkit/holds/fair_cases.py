"""Are the cases a fair test, and have you looked at them too often?"""

import re

from abkit.holds.hold import Answer, Claim, Hold, Holds, Marked, Suspect
from abkit.inputs.experiment import Names, input_columns, originals_of
from abkit.inputs.templates import conversation
from abkit.inputs.variants import Variant, fixed_text, slots_of
from abkit.scoring.table import ScoreTable
from abkit.scoring.words import bare, words_of
from abkit.text import as_text


def copies(table: ScoreTable, names: Names, positions: list[int]) -> Marked:
    """Mark the cases that repeat an earlier one, each with the title of that one."""
    originals = originals_of(table.cases, input_columns(table.experiment))
    for position in positions:
        case, first = table.cases[position], originals[position]
        if first is not case and (case.unit is None or case.unit != first.unit):
            yield position, first.title


def examples(table: ScoreTable, names: Names, positions: list[int]) -> Marked:
    """Mark the cases whose input stands in the fixed text of one prompt only."""
    old, new = (spaced_words(fixed_text(table.experiment.variant(name))) for name in names)
    if names[0] == names[1]:  # A prompt that runs alone has no rival.
        old = ""
    if old == new:
        return
    columns = input_columns(table.experiment)
    for column in columns:
        asked = [last_said(case.get(column)) for case in table.cases]
        # Cases may share a passage, which then says nothing of any one of them.
        is_shared = len(columns) > 1 and len(set(asked)) <= len(asked) / 2
        if not is_shared:
            yield from ((n, asked[n]) for n in positions if is_example(asked[n], old, new, asked))


def spaced_words(text: str) -> str:
    return f" {' '.join(words_of(text))} "


def last_said(value: object) -> str:
    turns = [turn for turn in conversation(value) if turn.get("role") == "user"]
    return as_text(turns[-1].get("content") if turns else value)


def is_example(text: str, old: str, new: str, all_texts: list[str]) -> bool:
    """Say whether a prompt quotes a case. Most of the case will do if no other case has it."""
    if not could_be_in(text, old + new):
        return False
    words = words_of(text)
    most = max(5, len(words) * 3 // 4)
    parts = [f" {' '.join(part)} " for part in (words, words[:most], words[-most:]) if part]
    found = [part for part in parts if (part in old) != (part in new)]
    if not found or found[0] == parts[0]:
        return bool(found)
    return not any(found[0] in spaced_words(other) for other in all_texts[:200] if other != text)


def could_be_in(text: str, prompts: str) -> bool:
    """Rule out quickly the cases that have few of their words in any prompt."""
    if len(text) >= 2 * len(prompts):
        return False
    rough = re.findall(r"[a-z]+|\d+", text.lower())
    return sum(word in prompts for word in rough) >= len(rough) / 2


def leaks(table: ScoreTable, names: Names, positions: list[int]) -> Marked:
    """Mark the cases where a field that one prompt alone is shown equals the answer."""
    old, new = map(table.experiment.variant, names)
    fields = fields_shown(table, new)
    if old is not new:
        fields ^= fields_shown(table, old)
    for name in sorted(fields):
        for position in positions:
            case = table.cases[position]
            value, whole = case.get(name), case.get(table.marking.expected)
            if value is not None and whole is not None:
                answers = [*table.answers(position, new.json_key), as_text(whole)]
                if bare(as_text(value)) in map(bare, answers):
                    yield position, f"{{{name}}}"


def fields_shown(table: ScoreTable, variant: Variant) -> set[str]:
    if variant.code:
        return set(table.cases[0].without(table.marking.answer_columns))
    return set(slots_of(variant))


def picked(table: ScoreTable, names: Names, positions: list[int]) -> Marked:
    """Mark every case, if they were chosen because the baseline failed them."""
    if table.experiment.past.picked:
        yield from ((position, "") for position in positions)


SUSPECTS = [
    Suspect(
        "leak",
        leaks,
        "Will real inputs have the answer in them too?",
        "On {cases}, such as {case}, one prompt is given the right answer, in its field {text}.",
        Answer("If not, take that field out of the prompt."),
        "If they will",
        flatters=True,
    ),
    Suspect(
        "picked",
        picked,
        "Were these cases chosen because the first prompt failed them?",
        "Most of them are failures of {baseline} in an earlier run. "
        "Any rewording wins some of those back by luck.",
        Answer("If so, compare the prompts on all the cases."),
        "If not",
    ),
    Suspect(
        "copy",
        copies,
        "Should the same case count more than once?",
        "The result leans on {cases} that repeat another: {case} is the same as [{text}].",
        Answer("If not, remove the copies from the case file."),
        "If it should",
        flatters=True,
    ),
    Suspect(
        "example",
        examples,
        "Is it fair to test a prompt on its own examples?",
        "One prompt has {cases} written into it, such as {case} {quote}.",
        Answer("If not, take those cases out of the case file."),
        "If it is",
        flatters=True,
    ),
]


def tuned_here(claim: Claim) -> Holds:
    """Hold a win on the half of the cases that the prompt was tuned on."""
    if claim.passes and claim.rules.split == "dev":
        yield Hold(
            "dev",
            "Does it also win on cases that it was not tuned on?",
            "These cases are the half for tuning, where a prompt can look better than it is.",
            [Answer("To find out, run the other half in place of this one.", "--split test")],
            "If you skip that test",
        )


def too_many_tries(claim: Claim) -> Holds:
    """Hold a win that is too weak for the number of earlier tries on these cases."""
    rules, level = claim.rules, claim.pairing.level
    earlier = len(claim.table.experiment.past.all_tried)
    waits_for_the_test = rules.split == "dev" and "dev" not in rules.accept
    if not claim.passes or not earlier or waits_for_the_test:
        return
    p = p_of_no_harm(claim) if rules.saves else claim.difference.p
    needed = level.alpha * level.comparisons / (level.comparisons + earlier)
    if p >= needed:
        halves = " Next time, tune with --split dev and confirm with --split test."
        yield Hold(
            "tries",
            "Could this win be luck?",
            f"This is try {earlier + 1} against {claim.names[0]} on these cases, and each try is "
            f"another chance of a lucky win. So a win now needs p below {needed:.2g}, "
            f"and this one has p = {p:.3g}.",
            [Answer(f"To find out, run it on fresh cases.{'' if rules.split else halves}")],
            "If you ignore the other tries",
        )


def p_of_no_harm(claim: Claim) -> float:
    """Return the p-value against a loss of the margin, from how far the interval clears it."""
    ours, level = claim.difference, claim.pairing.level
    reach = ours.estimate - ours.worst_low
    clear = ours.estimate + claim.rules.margin / 100
    return level.p(level.critical(ours.pairs) * clear / reach, ours.pairs)


RULES = [tuned_here, too_many_tries]
NAMES = ["dev", "tries", *(suspect.name for suspect in SUSPECTS)]
