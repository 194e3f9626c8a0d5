"""Write the head of a comparison's report: each verdict, what to do next, and any warning."""

import os
from collections.abc import Iterator
from dataclasses import replace

from abkit.analysis.difference import Difference
from abkit.analysis.failures import case_input
from abkit.analysis.preference import Disagreements, JudgeView, Opinion, Source, varies_by_itself
from abkit.analysis.summary import (
    Saving,
    VariantSummary,
    favours_length,
    judge_is_constant,
    judge_says,
    label_changes,
    longer_wins,
    models_served,
    stuck_label,
)
from abkit.holds.decision import Decision, Result, chosen_among
from abkit.holds.fair_chance import cut_requests
from abkit.holds.hold import FLOOR, Claim, Doubts
from abkit.holds.opinion import ENOUGH_VERDICTS, rating_command
from abkit.inputs.experiment import Names, shared_passages
from abkit.inputs.options import Rules
from abkit.models.reply import Kind
from abkit.reports.document import (
    Blocks,
    Examples,
    Table,
    Text,
    advised,
    confidence,
    estimate_text,
    held_text,
    how_to_finish,
    plain_rates,
    point_span,
    points,
    rate_span,
    verdict_sentence,
)
from abkit.scoring.find import readable
from abkit.scoring.scorers import UNRATED
from abkit.scoring.table import ScoreTable
from abkit.stats import cases_needed, mean
from abkit.text import count, listing, rounded

FEW_REPLIES = 12  # So few different replies are labels.
MOST_MOVES = 5
Texts = dict[str, str]  # Each by its label.
EXPECTED = "expected "  # With the space, no variant has this name.
FITS = 54  # Characters that can be shown whole.


def headlines(result: Result) -> Blocks:
    """Give each variant's verdict, starting with the one that is to ship."""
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
    """Say what to do with a variant that does not ship. Only one prompt can be kept."""
    if any(other.ship for other in result.decisions):
        return f"Pass over {decision.variant}"
    return f"Keep {decision.difference.baseline}"


def caveats(decision: Decision, result: Result) -> Iterator[str]:
    """Yield the sentences that qualify a verdict."""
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
    """Say whether no more cases could show a gain worth shipping, and no gate waits."""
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
            figures = estimate_text(group, rules.alpha)
            yield f"But it is worse where {rules.by} is {name!r}: {figures}."


def switch_text(decision: Decision, keep: str) -> Text:
    """Give the verdict under --goal. `keep` says what to do if the variant does not ship."""
    one, saving, rules = decision.difference, decision.saving, decision.claim.rules
    text = f"{one.variant} could be {-one.worst_low * 100:.1f} points worse"
    if one.is_safe(rules):
        text = f"{one.variant} {harm(one)}"
    text += f", and {saved(rules.goal, saving)}." if saving else "."
    if decision.ship:
        return Text(text, "good", "Ship it.")
    if decision.holds:
        return held_text(text, keep)
    if not saving or saving.relative < rules.ship_at / 100:
        return Text(
            text, "undecided", f"{keep}: it takes a saving of {rules.ship_at:g}% (--ship-at)."
        )
    if one.is_safe(rules):
        return Text(text, "undecided", f"{keep} for now: that saving could be noise. Add cases.")
    return not_shown_safe(decision.claim, text, keep)


def not_shown_safe(claim: Claim, text: str, keep: str) -> Text:
    one, rules = claim.difference, claim.rules
    effect, margin = min(one.estimate, 0), rules.margin / 100
    if effect + margin <= 0.001:
        why = f"the loss looks larger than the margin of {rules.margin:g} points"
        return Text(text, "bad", f"{keep}: {why}.")
    critical = rules.level(claim.pairing.level.comparisons, 1).critical(1)
    needed = cases_needed(effect, one.mean_square, critical, graded=one.graded, margin=margin)
    cases = count(max(needed, one.pairs + 1), "unit" if rules.unit else "case")
    more = f"about {cases} would show it within {rules.margin:g} points"
    advice = f"{keep} for now: the cases are too few; if the estimate holds, {more}."
    return Text(text, "undecided", advice)


def harm(one: Difference) -> str:
    loss = -one.worst_low * 100
    return f"is no more than {loss:.1f} points worse" if loss > 0 else "is no worse"


def saved(goal: str, saving: Saving) -> str:
    share = rounded(abs(saving.relative))[0]
    words = {"cost": "costs {} {}", "tokens": "uses {} {} tokens", "latency": "takes {} {} time"}
    less = "fewer" if goal == "tokens" else "less"
    return words[goal].format(share, less if saving.relative >= 0 else "more")


def what_it_rests_on(claim: Claim) -> str:
    """Say whose preference a verdict rests on, or nothing where the scores decide."""
    opinion, one = claim.opinion, claim.difference
    if not opinion:
        return ""
    if opinion.source is Source.PEOPLE:
        return f"That is people's preference, from {count(opinion.rated, 'rating')}."
    if opinion.source is Source.JUDGE:
        tally = f"{one.variant} in {one.wins:,} and {one.baseline} in {one.losses:,}"
        return f"It prefers {tally} of {count(one.pairs, 'pair')}."
    if opinion.source is Source.NOBODY and (differ := opinion.differ):
        some = f"{differ.count:,} of {count(len(opinion.disagreements.pairs), 'pair')}"
        span = f"{differ.low * 100:.1f} to {differ.high * 100:.1f}"
        share = f"{differ.share:.1%}; {confidence(claim.rules.alpha)} interval {span}"
        most = f"the change is at most {differ.high * 100:.1f} points"
        return f"The replies differ in {some} ({share}), so {most}."
    return ""


def next_step(claim: Claim) -> str:
    """Say what a person could do to settle a preference."""
    opinion = claim.opinion
    if not opinion or opinion.source is Source.SCORES:
        return ""
    command = rating_command(claim.table)
    if opinion.source is Source.JUDGE:
        return "" if claim.passes else f"To check the judge: {command}"
    if opinion.source is Source.PEOPLE:
        return more_ratings(opinion, command)
    if claim.difference.verdict == "equivalent":
        return "Or change: that is safe, whatever a rating would say."
    is_waiting = opinion.to_rate and not claim.is_complete
    return f"Rate {count(opinion.to_rate, 'pair')} with {command}" if is_waiting else ""


def more_ratings(opinion: Opinion, command: str) -> str:
    more = opinion.to_settle
    if more is None:
        return ""
    if more == 0:
        return "Rating the other pairs would probably not settle it: add cases."
    return f"About {more} more ratings would settle it: {command} --limit {opinion.rated + more}"


def opinion_blocks(claim: Claim) -> Blocks:
    """Show what the judge and people said, and how the replies differ."""
    opinion, one = claim.opinion, claim.difference
    if not opinion:
        return
    if opinion.judge and opinion.source is Source.PEOPLE:
        rows = [row_of("people", one), row_of("the judge alone", opinion.judge.difference)]
        header = [f"preference for {one.variant}", "verdict", "points", "interval"]
        yield Table(header, rows, words=2)
    facts = [ratings_so_far(opinion, one), *(judges_habits(opinion.judge) if opinion.judge else [])]
    if any(facts):
        yield Text(" ".join(filter(None, facts)))
    if opinion.differ:
        yield from label_moves(claim, opinion.disagreements)
        yield from own_noise(claim)
        yield differing_examples(claim, opinion.disagreements)


def row_of(who: str, one: Difference) -> list[str]:
    return [who, one.verdict, points(one.estimate), point_span(one.low, one.high)]


def ratings_so_far(opinion: Opinion, one: Difference) -> str:
    if not opinion.rated:
        return ""
    if opinion.to_rate:
        return f"People have rated {opinion.rated:,}, which count after {opinion.to_rate:,} more."
    return f"People chose {one.variant} in {one.wins:,} and {one.baseline} in {one.losses:,}."


def judges_habits(judge: JudgeView) -> list[str]:
    shares = {
        "The judge agreed with them in {:.0%} of those.": judge.agreement,
        (
            "The order of the replies changed the judge's verdict in {:.0%} of pairs."
        ): judge.order_changes,
        "It preferred the longer reply in {:.0%} of the pairs that it decided.": judge.longer_won,
    }
    return [words.format(share) for words, share in shares.items() if share is not None]


def label_moves(claim: Claim, found: Disagreements) -> Blocks:
    """Tabulate from which label to which the replies moved, if they are labels."""
    moved = [(old, new, times) for (old, new), times in found.moves.most_common() if old != new]
    labels = {text for move in found.moves for text in move}
    units = len(found.pairs)
    are_few = len(labels) <= max(min(FEW_REPLIES, units / 2), units / 3)
    rows = [[old, new, f"{times:,}"] for old, new, times in moved[:MOST_MOVES]]
    if not rows or not are_few or any(len(cell) > 60 for row in rows for cell in row):
        return
    if others := sum(times for _, _, times in moved[MOST_MOVES:]):
        rows.append(["(others)", "", f"{others:,}"])
    yield Table([f"from {claim.names[0]}", f"to {claim.names[1]}", "replies"], rows, words=2)


def own_noise(claim: Claim) -> Blocks:
    baseline = claim.pairing.baseline
    if claim.table.experiment.repeats > 1 and (varied := varies_by_itself(claim.table, baseline)):
        share = f"{sum(varied):,} of {count(len(varied), 'case')} ({mean(varied):.1%})"
        fact = f"{baseline} differs from itself across repeats in {share}"
        yield Text(f"{fact}, so that much is noise.")


def differing_examples(claim: Claim, found: Disagreements) -> Examples:
    table, items = claim.table, []
    for pair in found.differing[:2]:
        case = table.cases[pair.position]
        texts = [readable(table.store.reply(key)) for key in pair.keys]
        title = f"[{case.title}] {case_input(case, table.marking.expected)}"
        items.append((title, list(told_apart(dict(zip(claim.names, texts, strict=True))).items())))
    return Examples(f"Replies that differ ({len(items)} of {len(found.differing):,})", items)


def warnings_of(result: Result) -> list[str]:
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
    warnings += about_checks(result)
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
    yield from about_holds(table, claim.names, doubts)
    if not claim.by_people and judge_says(table, *claim.names):
        wins, pairs = longer_wins(table, claim.names)
        if favours_length(wins, pairs):
            fact = f"The longer reply scored higher in {wins} of {pairs} untied pairs"
            yield (
                f"{fact} of {variant} and {baseline}. The judge may be rewarding length; "
                "read a few."
            )


def about_holds(table: ScoreTable, names: Names, doubts: Doubts) -> Iterator[str]:
    """Name the holds that the user accepted, and a judge that may be constant."""
    for hold in doubts.accepted:
        yield f"Accepted with --accept {hold.name}: {hold.facts}"
    if len(judge_says(table, *names)) < ENOUGH_VERDICTS and judge_is_constant(table, *names):
        yield "The judge said the same of every reply: use another judge."


def about_a_variant(result: Result, variant: VariantSummary) -> Iterator[str]:
    table, name, empty = result.table, variant.name, variant.kinds[Kind.EMPTY]
    answered = variant.scored + variant.kinds[UNRATED]
    replies = f"of {count(answered, 'reply')} of {name}"
    if variant.cut_off > answered / 5:
        # More room will not help replies that all set off the wrong way.
        is_astray = any(one.kind.startswith("begins") for one in result.failures[name].counts[:1])
        fix = "" if is_astray else " Raise --max-tokens if they need to be longer."
        yield f"{variant.cut_off} {replies} were cut off at the limit on tokens.{fix}"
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
    stuck = [(v, found) for v in result.variants if (found := stuck_label(result.table, v))]
    for first, (label, times, due) in stuck[:1]:
        text = f"{first.name} says {label!r} in {times} of {count(first.scored, 'reply')}, "
        text += f"but that is right for only {due}."
        others = listing((variant.name for variant, _ in stuck[1:]), 6)
        yield f"{text} The same goes for {others}." if others else text


def about_checks(result: Result) -> Iterator[str]:
    """Warn of a check that no reply passes. It cannot get worse, so a typo in it guards nothing."""
    for name in result.table.marking.checks:
        if all(variant.checks.get(name) == 0 for variant in result.variants):
            yield f"No reply passed the check {name!r}, so it guards nothing. Is it a typo?"


def about_units(table: ScoreTable) -> Iterator[str]:
    rules, cases = table.rules, count(len(table.cases), "case")
    if rules.unit:
        if rules.unit_was_found:
            fact = f"{cases} share {table.experiment.units:,} values of {rules.unit}"
            yield (
                f"{fact}, so each value counts once. To count every case by itself, "
                "add --unit none."
            )
    elif not rules.singly:
        for name, values in shared_passages(table.experiment).items():
            fact = f"The verdict is about these {values} values of {name} only"
            yield f"{fact}, which the {cases} share."


def told_apart(texts: Texts) -> Texts:
    """Start texts that are too long to show whole just before the place where they differ."""
    if len(texts) < 2 or max(map(len, texts.values())) <= FITS:
        return texts
    *_, old, new = texts.values()
    pairs = [(old, new), *((texts[EXPECTED], reply) for reply in (old, new) if EXPECTED in texts)]
    starts = [os.path.commonprefix(pair) for pair in pairs if pair[0] != pair[1]]
    start = max(starts, key=len, default="")[:-15]
    if len(start) <= 3:
        return texts
    return {
        name: "..." + t[len(start) :] if t.startswith(start) else t for name, t in texts.items()
    }
