"""The warnings of a report: what weakens a result, and could not overturn it."""

from collections import Counter
from collections.abc import Iterator

from abkit.analysis.decision import Decision
from abkit.analysis.holds.hold import Doubts
from abkit.analysis.signs import (
    favours_length,
    judge_is_constant,
    judge_says,
    longer_wins,
    models_served,
    stuck_on_one_label,
)
from abkit.analysis.summary import VariantSummary
from abkit.holds.decision import Result
from abkit.holds.fair_chance import cut_requests
from abkit.holds.opinion import ENOUGH_VERDICTS
from abkit.inputs.experiment import Names
from abkit.inputs.related import shared_passages
from abkit.models.reply import Kind
from abkit.scoring.score import UNRATED
from abkit.scoring.table import ScoreTable
from abkit.text import count, listing


def warnings_of(result: Result) -> list[str]:
    """Each comes once."""
    table = result.table
    if result.is_unchanged:
        return [
            f"{' and '.join(result.experiment.names)} make identical requests, so none was sent."
        ]
    warnings = [*result.experiment.warnings, *about_the_calls(table)]
    warnings += about_tries(result)
    for decision in result.decisions:
        warnings += about_a_comparison(decision)
    for name, doubts in result.alone.items():
        warnings += about_holds(table, (name, name), doubts)
    for variant in result.variants:
        warnings += about_a_variant(result, variant)
    warnings += about_labels(result)
    warnings += about_units(table)
    return list(dict.fromkeys(warnings))


def about_the_calls(table: ScoreTable) -> Iterator[str]:
    yield from map(str, table.store.adaptations)
    for served in models_served(table):
        if len(served) > 1:
            seen = ", ".join(f"{name} ({count(n, 'reply')})" for name, n in served.most_common(5))
            fact = f"The server reported more than one model during the run: {seen}."
            yield f"{fact} So the prompt may not be the only difference."
    if table.store.damaged:
        yield f"Skipped {count(table.store.damaged, 'damaged line')} of the log."


def about_tries(result: Result) -> Iterator[str]:
    earlier, variants = len(result.experiment.past.all_tried), len(result.decisions)
    if earlier and variants:
        needed = result.rules.alpha * variants / (variants + earlier)
        fact = f"This is try {earlier + 1} on these cases, counted from runs/ and the logs given"
        yield f"{fact}, so a win needs p < {needed:.2g} to ship."


def about_a_comparison(decision: Decision) -> Iterator[str]:
    claim, doubts = decision.claim, decision.doubts
    table, (baseline, variant) = claim.table, claim.names
    yield from about_holds(table, claim.names, doubts, has_judge=not claim.by_people)
    if not claim.by_people and judge_says(table, *claim.names):
        wins, pairs = longer_wins(table, claim.names)
        if favours_length(wins, pairs):
            fact = f"The longer reply scored higher in {wins} of {pairs} untied pairs"
            yield (
                f"{fact} of {variant} and {baseline}. The judge may be rewarding length; "
                "read a few."
            )


def about_holds(
    table: ScoreTable, names: Names, doubts: Doubts, has_judge: bool = True
) -> Iterator[str]:
    """Those that the user accepted, and one that there are too few verdicts to be sure of."""
    for hold in doubts.accepted:
        yield f"Accepted with --accept {hold.name}: {hold.facts}"
    if has_judge and len(judge_says(table, *names)) < ENOUGH_VERDICTS:
        if judge_is_constant(table, *names):
            yield "The judge said the same of every reply: use another judge."


def about_a_variant(result: Result, variant: VariantSummary) -> Iterator[str]:
    table, name, empty = result.table, variant.name, variant.kinds[Kind.EMPTY]
    answered = variant.scored + variant.kinds[UNRATED]
    replies = f"of {count(answered, 'reply')} of {name}"
    if variant.cut_off > answered / 5:
        fix = " Raise --max-tokens if they need to be longer."
        # More room will not help replies that all set off the wrong way.
        is_astray = any(one.kind.startswith("begins") for one in result.failures[name].counts[:1])
        yield (
            f"{variant.cut_off} {replies} were cut off at the limit on "
            f"tokens.{'' if is_astray else fix}"
        )
    failed = [score for score in table.all(name) if score.value == 0]
    passing = sum(score.is_right_in_another_form for score in failed)
    is_asked = any(hold.name == "reading" for one in result.decisions for hold in one.holds)
    if passing >= max(2, len(failed) / 4) and not is_asked and not variant.settings.json_key:
        some = f"{passing} of {count(len(failed), 'failed reply')} of {name}"
        yield f"{some} would pass with --score answer."
    if empty > answered / 10:
        yield f"{empty} {replies} were empty, and count as wrong. Is the server well?"
    if cut := cut_requests(table, name):
        yield f"The server seems to have cut {name}'s prompt on {count(len(cut), 'case')}."
    if variant.settings.price and any(s.spent.billed is not None for s in table.all(name)):
        yield f"The cost of {name} is what was billed, where that is known, and not --price."


def about_labels(result: Result) -> Iterator[str]:
    if stuck := stuck_on_one_label(result.table, result.variants):
        first, others = stuck[0], listing((one.variant.name for one in stuck[1:]), 6)
        replies = count(first.variant.scored, "reply")
        share = f"{first.times} of {replies}, where {first.due} should have it"
        text = f"{first.variant.name} nearly always gives one label: {first.label!r} in {share}."
        yield f"{text} The same goes for {others}." if others else text


def about_units(table: ScoreTable) -> Iterator[str]:
    rules, cases = table.rules, count(len(table.cases), "case")
    if rules.unit:
        if rules.unit_was_found:
            fact = f"{cases} share {table.experiment.units:,} values of {rules.unit}"
            yield (
                f"{fact}, so each value counts once. To count every case by itself, "
                "add --unit none."
            )
        sizes = set(Counter(case.unit for case in table.cases).values())
        if len(sizes) > 1:
            yield f"The units have from {min(sizes)} to {max(sizes)} cases; each weighs the same."
    elif not rules.singly:
        for name, values in shared_passages(table.experiment).items():
            fact = f"The verdict is about these {values} values of {name} only"
            yield f"{fact}, which the {cases} share."
