"""The head of a comparison's report: each verdict in a sentence, and what to do."""

from collections.abc import Iterator
from dataclasses import replace
from typing import cast

from abkit.analysis.doubt import FLOOR
from abkit.analysis.result import Decision, Findings, chosen_among
from abkit.errors import extra
from abkit.inputs.experiment import RELATIVE
from abkit.inputs.rules import Rules
from abkit.reports import phrases as say
from abkit.reports.document import Blocks, Text
from abkit.text import count, listing


def headlines(found: Findings) -> Blocks:
    if not found.comparisons:
        yield alone(found)
    chosen = chosen_among(found.comparisons, found.best)
    decisions = sorted(found.comparisons, key=lambda d: d is not chosen)
    decisions.sort(key=lambda d: d.contrast.variant != found.best)
    if found.best and all(d.contrast.variant != found.best for d in decisions):
        yield Text(f"The baseline, {found.best}, led the race.", "undecided", f"Keep {found.best}.")
    for decision in decisions:
        if decision.contrast.stopped != "dropped" or not found.best:
            block = verdict_text(decision, found)
            # Only one variant is told to ship.
            if decision.ship and found.best not in (None, decision.contrast.variant):
                block = replace(block, advice=f"{found.best} finished ahead of it.")
            elif chosen and decision.ship and chosen is not decision:
                ahead = f"{chosen.contrast.variant} {'saves' if chosen.saving else 'gains'} more"
                block = replace(block, advice=f"It qualifies, but {ahead}.")
            yield block
            if text := " ".join(caveats(decision, found)):
                yield Text(text)
    held = [d for d in decisions if d.holds and d.contrast.stopped == "dropped"]
    if found.best and held:
        names = listing((d.contrast.variant for d in held), 5)
        reason = held[0].holds[0].reason
        yield Text(f"Perhaps dropped unfairly: {names}. For the first, {reason}.", "warning")


def alone(found: Findings) -> Text:
    v, calls = found.variants[0], found.run.calls
    holds = "; ".join(hold.as_json() for hold in found.holds)
    if holds and found.scorer in RELATIVE:
        return Text(f"{v.name} has no score.", "undecided", f"Hold: {found.holds[0].as_json()}.")
    if found.incomplete:
        share = f"{calls.missing:,} of {count(calls.needed, 'score')}"
        text = f"Incomplete: {share} of {v.name} are missing."
        return Text(text, "undecided", say.how_to_finish(found.run))
    interval = f"{say.confidence(found.rules.alpha)} interval {say.rate_span(v.rate)}"
    text = f"{v.name} {'scores' if v.passed is None else 'passes'} {v.rate.mean:.1%} ({interval})."
    step = "To compare, add a second prompt."
    return Text(text, "undecided", f"Hold: {holds}." if holds else step)


def verdict_text(decision: Decision, found: Findings) -> Text:
    c, opinion, rules = decision.contrast, decision.opinion, found.rules
    holds = [hold.as_json() for hold in decision.holds]
    if c.verdict == "incomplete":
        return no_verdict(decision, found)
    if rules.saves:
        return cast(Text, extra("switch", "--goal").switch_text(decision, found))
    keep = refusal(decision, found)
    undecided = f"{keep} for now."
    if is_settled(decision, rules):
        undecided = f"{keep}. That is settled: a gain of {rules.ship_at:g} points is ruled out."
    verb = "scores" if any(v.passed is None for v in found.variants) else "passes"
    rates = opinion.closing or say.plain_rates(c.variant, verb, c.baseline_mean, c.variant_mean)
    claim = say.claim(c.baseline, c.variant, c.verdict, rules.margin)
    text = f"{opinion.opening}{claim}: {say.estimate(c, c.p, rules.alpha)}. {rates}"
    if c.verdict == "better" and not holds and not decision.ship:
        holds = ["it was dropped from the race"]
    if c.verdict == "worse" and holds and not any(hold.lasting for hold in decision.holds):
        return Text(text, "bad", f"{keep}. Also, {'; '.join(h.reason for h in decision.holds)}.")
    block = say.advised(text, keep, c.verdict, holds, undecided)
    advice = block.advice if holds else f"{block.advice} {opinion.next_step}".strip()
    advice = f"{decision.could_save} Else: {advice}" if decision.could_save else advice
    return replace(block, advice=advice)


def no_verdict(decision: Decision, found: Findings) -> Text:
    c, opinion = decision.contrast, decision.opinion
    steps = [f"Hold: {hold.as_json()}." for hold in decision.holds]
    if opinion.next_step and not c.pairs:  # It waits for ratings.
        text = f"No verdict on {c.variant} against {c.baseline} yet. {opinion.closing}"
        text += f" Another {count(c.left_out, 'pair')} lack a reply." if c.left_out else ""
        return Text(text, "undecided", " ".join([*steps, opinion.next_step]))
    text = f"Incomplete: no verdict on {c.variant} against {c.baseline}. {c.left_out:,} of "
    text += f"{count(c.pairs + c.left_out, 'pair')} lack a score, and could change it."
    return Text(text, "undecided", " ".join([*steps, say.how_to_finish(found.run)]))


def refusal(decision: Decision, found: Findings) -> str:
    """If another variant is to ship, keeping the baseline would be a second, contrary order."""
    c, another_ships = decision.contrast, any(d.ship for d in found.comparisons)
    return f"Pass over {c.variant}" if another_ships else f"Keep {c.baseline}"


def is_settled(decision: Decision, rules: Rules) -> bool:
    """No more cases could show a gain worth shipping, and no gate waits for them."""
    c = decision.contrast
    return c.high < rules.ship_at / 100 and not (decision.in_doubt or c.left_out or rules.prove)


def label_changes(found: Findings, *names: str) -> list[tuple[str, int, float, float]]:
    """Each label's replies, and its rate under the first variant and the worst of the others.

    The label that lost most comes first.
    """
    tables = {v.name: v.confusion or {} for v in found.variants}
    changes = []
    for label, row in tables[names[0]].items():
        rows = [tables[name][label] for name in names if label in tables[name]]
        before, *after = (counts.get(label, 0) / sum(counts.values()) for counts in rows)
        changes.append((label, sum(row.values()), before, min(after, default=before)))
    return sorted(changes, key=lambda c: (round((c[3] - c[2]) * c[1] ** 0.5, 9), c[3]))


def caveats(decision: Decision, found: Findings) -> Iterator[str]:
    c, rules, unit = decision.contrast, found.rules, "unit" if found.rules.unit else "case"
    if c.verdict == "incomplete" or any(FLOOR in hold.gates for hold in decision.holds):
        return  # There are no figures, or they mean nothing.
    if saving := decision.saving:
        saves = f"saves {saving.low:.1%} to {saving.high:.1%}"
        yield f"Against {c.baseline} it scores {say.estimate(c, c.p, rules.alpha)}, and {saves}."
    elif c.verdict == "inconclusive" and max(-c.low, c.high) < 0.9995:
        loss = f"a loss of more than {-c.low * 100:.1f} points"
        yield f"The data rule out {loss} and a gain of more than {c.high * 100:.1f}."
        if c.graded and c.wins >= 0.8 * c.pairs:
            gains = f"{c.wins:,} of {count(c.pairs, unit)} gain"
            yield f"{gains}, but by so little that a rare total failure could undo it."
        is_open = not is_settled(decision, rules) and not decision.in_doubt
        if c.cases_to_settle and is_open:
            yield f"If the estimate holds, about {c.cases_to_settle:,} new {unit}s would settle it."
    if decision.tries > 1:
        yield f"This is try {decision.tries} on these cases, counted from runs/ and the logs given."
    if c.small:
        yield f"The difference is real and small: it lies within {rules.margin:g} points."
    if decision.ship and not decision.ship_proven:
        what, measure = ("saving", "%") if rules.saves else ("gain", " points")
        yield f"The {what} may be less than the {rules.ship_at:g}{measure} asked for."
    if c.left_out:
        yield f"Left out for a missing score: {count(c.left_out, 'pair')}; the verdict stands."
    if c.stopped in ("verdict", "futility"):
        why = "the verdict was clear" if c.stopped == "verdict" else "a verdict was unlikely"
        yield f"Stopped after {c.pairs + c.left_out:,} of {count(found.run.units, unit)}: {why}."
    for label, replies, before, after in label_changes(found, c.baseline, c.variant)[:1]:
        if before - after >= 0.2 and (before - after) * replies >= 3.99:
            fall = f"from {before:.0%} to {after:.0%} of {count(replies, 'reply')}"
            yield f"It fell most on {label}: {fall}."
    for group in decision.groups:
        if group.contrast.verdict == "worse" != c.verdict:
            figures = say.estimate(group.contrast, group.contrast.p, rules.alpha)
            yield f"But it is worse where {rules.by} is {group.name}: {figures}."
