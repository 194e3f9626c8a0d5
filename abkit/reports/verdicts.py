"""The head of a comparison's report: each verdict in a sentence, and what to do."""

from dataclasses import replace

from abkit.analysis.decision import Decision, chosen_among, under_another_goal
from abkit.analysis.opinion import Source
from abkit.analysis.result import Result
from abkit.reports import phrases as say
from abkit.reports.caveats import caveats, is_settled
from abkit.reports.document import Blocks, Text
from abkit.reports.holds import reason, sentence
from abkit.reports.preference import next_step, what_it_rests_on
from abkit.reports.saving import switch_text, would_qualify
from abkit.text import count, listing


def headlines(result: Result) -> Blocks:
    """The variant that is to ship comes first."""
    if not result.decisions:
        yield alone(result)
    best, chosen = result.best, chosen_among(result.decisions, result.best)
    decisions = sorted(result.decisions, key=lambda d: (d.variant != best, d is not chosen))
    if best == result.experiment.baseline:
        yield Text(f"The baseline, {best}, led the race.", "undecided", f"Keep {best}.")
    for decision in decisions:
        if not (best and decision.difference.dropped):
            yield with_one_winner(verdict_text(decision, result), decision, chosen, best)
            if text := " ".join(caveats(decision, result)):
                yield Text(text)
    if best:
        yield from dropped_unfairly(decisions)


def with_one_winner(
    block: Text, decision: Decision, chosen: Decision | None, best: str | None
) -> Text:
    """Only one variant is told to ship."""
    if decision.ship and best not in (None, decision.variant):
        return replace(block, advice=f"{best} finished ahead of it.")
    if decision.ship and chosen and chosen is not decision:
        ahead = f"{chosen.variant} {'saves' if chosen.saving else 'gains'} more"
        return replace(block, advice=f"It qualifies, but {ahead}.")
    return block


def dropped_unfairly(decisions: list[Decision]) -> Blocks:
    held = [decision for decision in decisions if decision.holds and decision.difference.dropped]
    if held:
        names, claim = listing((decision.variant for decision in held), 5), held[0].claim
        why = reason(held[0].holds[0], claim.table, claim.names)
        yield Text(f"Perhaps dropped unfairly: {names}. For the first, {why}.", "warning")


def alone(result: Result) -> Text:
    variant, calls = result.variants[0], result.run.calls
    name = variant.name
    holds = [sentence(hold, result.table, (name, name)) for hold in result.alone[name].holds]
    if holds and result.table.relative:
        return Text(f"{name} has no score.", "undecided", f"Hold: {holds[0]}.")
    if result.incomplete:
        share = f"{calls.missing:,} of {count(calls.needed, 'score')}"
        step = say.how_to_finish(result.table.store.path)
        return Text(f"Incomplete: {share} of {name} are missing.", "undecided", step)
    interval = f"{say.confidence(result.rules.alpha)} interval {say.rate_span(variant.rate)}"
    verb = "scores" if variant.passed is None else "passes"
    step = f"Hold: {'; '.join(holds)}." if holds else "To compare, add a second prompt."
    return Text(f"{name} {verb} {variant.rate.mean:.1%} ({interval}).", "undecided", step)


def verdict_text(decision: Decision, result: Result) -> Text:
    claim, verdict = decision.claim, decision.difference.verdict
    holds = [sentence(hold, claim.table, claim.names) for hold in decision.holds]
    keep = refusal(decision, result)
    if verdict == "incomplete":
        return no_verdict(decision, holds)
    if claim.rules.saves:
        return switch_text(decision, keep, holds)
    text = figures(decision, result)
    if verdict == "better" and not holds and not decision.ship:
        holds = ["it was dropped from the race"]
    if verdict == "worse" and holds and not any(hold.lasting for hold in decision.holds):
        reasons = "; ".join(reason(hold, claim.table, claim.names) for hold in decision.holds)
        return Text(text, "bad", f"{keep}. Also, {reasons}.")
    block = say.advised(text, keep, verdict, holds, if_undecided(decision, keep))
    advice = block.advice if holds else f"{block.advice} {next_step(claim)}".strip()
    if other := under_another_goal(decision):
        advice = f"{would_qualify(other)} Else: {advice}"
    return replace(block, advice=advice)


def figures(decision: Decision, result: Result) -> str:
    one, opinion, rules = decision.difference, decision.claim.opinion, result.rules
    verb = "scores" if any(variant.passed is None for variant in result.variants) else "passes"
    rates = what_it_rests_on(decision.claim)
    rates = rates or say.plain_rates(one.variant, verb, one.baseline_mean, one.variant_mean)
    claim = say.claim(one.baseline, one.variant, one.verdict, rules.margin)
    if opinion and opinion.source is Source.JUDGE:
        claim = f"In the judge's opinion only: {claim}"
    return f"{claim}: {say.estimate(one, rules.alpha)}. {rates}"


def if_undecided(decision: Decision, keep: str) -> str:
    if is_settled(decision):
        gain = f"a gain of {decision.claim.rules.ship_at:g} points"
        return f"{keep}. That is settled: {gain} is ruled out."
    return f"{keep} for now."


def no_verdict(decision: Decision, holds: list[str]) -> Text:
    one, claim = decision.difference, decision.claim
    steps = [f"Hold: {hold}." for hold in holds]
    if next_step(claim) and not one.pairs:  # It waits for ratings.
        text = f"No verdict on {one.variant} against {one.baseline} yet. {what_it_rests_on(claim)}"
        if one.left_out:
            text += f" Another {count(one.left_out, 'pair')} lack a reply."
        return Text(text, "undecided", " ".join([*steps, next_step(claim)]))
    text = f"Incomplete: no verdict on {one.variant} against {one.baseline}. {one.left_out:,} of "
    text += f"{count(one.pairs + one.left_out, 'pair')} lack a score, and could change it."
    return Text(text, "undecided", " ".join([*steps, say.how_to_finish(claim.table.store.path)]))


def refusal(decision: Decision, result: Result) -> str:
    """If another variant is to ship, keeping the baseline would be a second, contrary order."""
    if any(other.ship for other in result.decisions):
        return f"Pass over {decision.variant}"
    return f"Keep {decision.difference.baseline}"
