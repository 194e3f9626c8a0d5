"""What a reader of a verdict should know next."""

from collections.abc import Iterator

from abkit.analysis.decision import Decision
from abkit.analysis.holds.hold import FLOOR
from abkit.analysis.signs import label_changes
from abkit.holds.decision import Result
from abkit.reports.phrases import estimate_text
from abkit.text import count


def caveats(decision: Decision, result: Result) -> Iterator[str]:
    """Sentences for one paragraph."""
    one, rules = decision.difference, result.rules
    if one.verdict == "incomplete" or decision.doubts.fail(FLOOR):
        return  # There are no figures, or they mean nothing.
    if saving := decision.saving:
        saves = f"saves {saving.low:.1%} to {saving.high:.1%}"
        yield f"Against {one.baseline} it scores {estimate_text(one, rules.alpha)}, and {saves}."
    elif one.verdict == "inconclusive" and max(-one.low, one.high) < 0.9995:
        yield from what_is_ruled_out(decision)
    yield from on_its_size(decision)
    yield from on_its_cases(decision)
    yield from where_it_fell(decision, result)


def is_settled(decision: Decision) -> bool:
    """No more cases could show a gain worth shipping, and no gate waits for them."""
    one, rules = decision.difference, decision.claim.rules
    is_open = decision.doubts.in_doubt or one.left_out or rules.prove
    return one.high < rules.ship_at / 100 and not is_open


def unit_noun(decision: Decision) -> str:
    return "unit" if decision.claim.rules.unit else "case"


def what_is_ruled_out(decision: Decision) -> Iterator[str]:
    one, unit = decision.difference, unit_noun(decision)
    loss = f"a loss of more than {-one.low * 100:.1f} points"
    yield f"The data rule out {loss} and a gain of more than {one.high * 100:.1f} points."
    if one.graded and one.wins >= 0.8 * one.pairs:
        gains = f"{one.wins:,} of {count(one.pairs, unit)} gain"
        yield f"{gains}, but by so little that a rare total failure could undo it."
    if one.cases_to_settle and not is_settled(decision) and not decision.doubts.in_doubt:
        yield (
            "If the estimate holds, "
            f"about {one.cases_to_settle:,} new {unit}s would give a verdict."
        )


def on_its_size(decision: Decision) -> Iterator[str]:
    rules = decision.claim.rules
    if decision.difference.small:
        yield f"The difference is real and small: it lies within {rules.margin:g} points."
    if decision.ship and not decision.ship_proven:
        what, measure = ("saving", "%") if rules.saves else ("gain", " points")
        yield f"The {what} may be less than {rules.ship_at:g}{measure}."


def on_its_cases(decision: Decision) -> Iterator[str]:
    one = decision.difference
    if one.left_out:
        yield f"Left out for a missing score: {count(one.left_out, 'pair')}; the verdict stands."
    if one.stopped in ("verdict", "futility"):
        why = "the verdict was clear" if one.stopped == "verdict" else "a verdict was unlikely"
        units = count(decision.claim.table.experiment.units, unit_noun(decision))
        yield f"Stopped after {one.pairs + one.left_out:,} of {units}: {why}."


def where_it_fell(decision: Decision, result: Result) -> Iterator[str]:
    one, rules = decision.difference, result.rules
    for change in label_changes(result.summary(one.baseline), [result.summary(one.variant)])[:1]:
        fall = change.before - change.after
        if fall >= 0.2 and fall * change.replies >= 3.99:
            now, then = (round(rate * change.replies) for rate in (change.after, change.before))
            found = f"{one.variant} gets {now} of {change.replies} right, {one.baseline} {then}"
            yield f"One label got worse: on {change.label!r}, {found}."
    for name, group in decision.claim.groups.items():
        if group.verdict == "worse" and one.verdict not in ("worse", "better"):
            yield (
                f"But it is worse where {rules.by} is {name!r}: {estimate_text(group, rules.alpha)}."
            )
