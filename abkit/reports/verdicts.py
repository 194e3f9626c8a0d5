"""The head of a comparison's report: each verdict in a sentence, and what to do."""

from dataclasses import replace

from abkit.analysis.decision import Decision, chosen_among
from abkit.analysis.difference import Difference
from abkit.analysis.opinion import Source
from abkit.holds.decision import Result
from abkit.inputs.rules import Rules
from abkit.reports.caveats import caveats, is_settled
from abkit.reports.document import Blocks, Text
from abkit.reports.phrases import (
    advised,
    confidence,
    estimate_text,
    held_text,
    how_to_finish,
    plain_rates,
    rate_span,
    verdict_sentence,
)
from abkit.reports.preference import next_step, what_it_rests_on
from abkit.reports.saving import switch_text
from abkit.text import count, listing


def headlines(result: Result) -> Blocks:
    """The variant that is to ship comes first."""
    if not result.decisions:
        yield alone(result)
        for doubts in result.alone.values():
            yield from doubts.holds
    best, chosen = result.best, chosen_among(result.decisions, result.best)
    decisions = sorted(result.decisions, key=lambda d: (d.variant != best, d is not chosen))
    if best == result.experiment.baseline:
        yield Text(f"The baseline, {best}, led the race.", "undecided", f"Keep {best}.")
    for decision in decisions:
        if not (best and decision.difference.dropped):
            yield with_one_winner(verdict_text(decision, result), decision, chosen, best)
            yield from decision.holds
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
        names = listing((decision.variant for decision in held), 5)
        why = held[0].holds[0].facts
        yield Text(f"Perhaps dropped unfairly: {names}. For the first: {why}", "warning")


def alone(result: Result) -> Text:
    variant, calls = result.variants[0], result.run.calls
    name = variant.name
    holds = result.alone[name].holds
    if holds and result.table.relative:
        return Text(f"{name} has no score.", "undecided")
    if result.incomplete:
        share = f"{calls.missing:,} of {count(calls.needed, 'score')}"
        step = how_to_finish(result.table.store.path)
        return Text(f"Incomplete: {share} of {name} are missing.", "undecided", step)
    interval = f"{confidence(result.rules.alpha)} interval {rate_span(variant.rate)}"
    verb = "scores" if variant.passed is None else "passes"
    step = "That score is in doubt." if holds else "To compare, add a second prompt."
    return Text(f"{name} {verb} {variant.rate.mean:.1%} ({interval}).", "undecided", step)


def verdict_text(decision: Decision, result: Result) -> Text:
    claim, verdict = decision.claim, decision.difference.verdict
    keep = refusal(decision, result)
    if verdict == "incomplete":
        return no_verdict(decision)
    if claim.rules.saves:
        return switch_text(decision, keep)
    for hold in decision.holds:
        if hold.better_figures:
            return as_answer_reads(hold.better_figures, result.rules, keep)
    block = with_advice(figures(decision, result), decision, keep)
    if claim.rules.fail_if in claim.gates and not (decision.holds or decision.ship):
        return replace(block, advice="")  # The gate has passed, and that is the answer.
    return block


def as_answer_reads(one: Difference, rules: Rules, keep: str) -> Text:
    """Open with what `answer` gives, where the figures of `exact` say nothing."""
    claim = verdict_sentence(one.baseline, one.variant, one.verdict, rules.margin)
    rates = plain_rates(one.variant, "passes", one.baseline_mean, one.variant_mean)
    text = f"With --score answer: {claim}: {estimate_text(one, rules.alpha)}. {rates}"
    return Text(f"No decision yet. {keep} for now.", "undecided", text)


def with_advice(text: str, decision: Decision, keep: str) -> Text:
    verdict = decision.difference.verdict
    if verdict == "worse" and not any(hold.doubts_scores for hold in decision.holds):
        return Text(text, "bad", f"{keep}. {next_step(decision.claim)}".strip())
    if decision.holds:
        return held_text(text, keep)
    if verdict == "better" and not decision.ship:
        why = ": it was dropped from the race" if decision.difference.dropped else ""
        return Text(text, "undecided", f"{keep}{why}.")
    block = advised(text, keep, verdict, if_undecided(decision, keep))
    return replace(block, advice=f"{block.advice} {next_step(decision.claim)}".strip())


def figures(decision: Decision, result: Result) -> str:
    one, opinion, rules = decision.difference, decision.claim.opinion, result.rules
    verb = "scores" if any(variant.passed is None for variant in result.variants) else "passes"
    rates = what_it_rests_on(decision.claim)
    rates = rates or plain_rates(one.variant, verb, one.baseline_mean, one.variant_mean)
    claim = verdict_sentence(one.baseline, one.variant, one.verdict, rules.margin)
    if opinion and opinion.source is Source.JUDGE:
        claim = f"In the judge's opinion only: {claim}"
    return f"{claim}: {estimate_text(one, rules.alpha)}. {rates}"


def if_undecided(decision: Decision, keep: str) -> str:
    if is_settled(decision):
        gain = f"{decision.claim.rules.ship_at:g} points better"
        return f"{keep}: {decision.variant} is not {gain}, and may be worse."
    return f"{keep} for now."


def no_verdict(decision: Decision) -> Text:
    one, claim = decision.difference, decision.claim
    if next_step(claim) and not one.pairs:  # It waits for ratings.
        text = f"No verdict on {one.variant} against {one.baseline} yet. {what_it_rests_on(claim)}"
        if one.left_out:
            text += f" Another {count(one.left_out, 'pair')} lack a reply."
        return Text(text, "undecided", next_step(claim))
    text = f"Incomplete: no verdict on {one.variant} against {one.baseline}. {one.left_out:,} of "
    text += f"{count(one.pairs + one.left_out, 'pair')} lack a score, and could decide it."
    return Text(text, "undecided", how_to_finish(claim.table.store.path))


def refusal(decision: Decision, result: Result) -> str:
    """If another variant is to ship, keeping the baseline would be a second, contrary order."""
    if any(other.ship for other in result.decisions):
        return f"Pass over {decision.variant}"
    return f"Keep {decision.difference.baseline}"
