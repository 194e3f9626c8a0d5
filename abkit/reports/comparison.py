"""A comparison in words and tables for people."""

from abkit.analysis.claim import Claim
from abkit.holds.decision import Result
from abkit.reports.body import moved_cases, odd_replies, own_rates, parts_table, rate_table
from abkit.reports.details import change_table, label_table
from abkit.reports.document import Appendix, Blocks, Lines, Table, Text
from abkit.reports.failures import (
    answers_table,
    answers_to_check,
    commonest_failures,
    failure_tables,
)
from abkit.reports.frame import difference_bars, footer, report_opening
from abkit.reports.notes import warnings_of
from abkit.reports.phrases import SHOWN, percent, rate_span
from abkit.reports.preference import opinion_blocks
from abkit.reports.verdicts import headlines
from abkit.text import count


def report_blocks(
    result: Result, full: bool, headlines: Blocks, rates: Table, more: Blocks, facts: list[str]
) -> Blocks:
    """Lay out the report of either script. The short one leaves out what is zero or unknown."""
    yield from report_opening(result, headlines)
    yield difference_bars(result)
    if len(result.decisions) > 1:
        fact = f"Intervals and p-values are corrected for {len(result.decisions)} variants."
        yield Text(f"{fact} Beating the baseline does not rank them against each other.", "aside")
    if not result.table.relative:  # There, a variant has no score of its own.
        yield rates if full else rates.without_blanks()
    yield from odd_replies(result)
    lines = [tally(one.claim, full) for one in result.decisions if one.difference.win_share]
    lines += [] if full else commonest_failures(result)
    yield Lines(lines if full or len(result.decisions) <= SHOWN else [])
    yield from more
    if full:
        yield from failure_tables(result)
        yield from answers_table(result)
        prompts = [variant.settings for variant in result.variants]
        prompts.sort(key=lambda prompt: prompt.name != result.experiment.baseline)
        yield Appendix(prompts, result.table)
    elif result.suspect_answers:
        yield Text(answers_to_check(result))
    yield footer(result, full, facts)


def comparison_blocks(result: Result, full: bool) -> Blocks:
    """Write the harness's report."""
    if result.is_unchanged:
        yield Text(f"Gate ({result.rules.fail_if}) passed. {warnings_of(result)[0]}", "good")
        return
    facts = [f"scorer {result.table.marking.name}"]
    more = comparison_details(result, full)
    yield from report_blocks(result, full, headlines(result), rate_table(result), more, facts)


def comparison_details(result: Result, full: bool) -> Blocks:
    experiment = result.experiment
    if not experiment.date and result.decisions and not result.rules.baseline:
        text = f"The baseline is {experiment.baseline}, which came first; see --baseline."
        yield Text(text, "aside")
    for decision in result.decisions:
        claim = decision.claim
        if decision.difference.dropped:
            continue
        yield from opinion_blocks(claim)
        checks = {name: check.difference() for name, check in claim.checks.items()}
        shown = {name: check for name, check in checks.items() if full or check.verdict == "worse"}
        yield from parts_table("check", shown, len(checks))
        yield from parts_table(claim.rules.by or "", claim.groups, len(claim.groups))
        if full:
            yield from change_table(decision)
            yield moved_cases(decision, -1, SHOWN)
            yield moved_cases(decision, +1, SHOWN)
        elif not (claim.opinion and claim.opinion.differ):
            yield moved_cases(decision, -1, most=1)
    yield from own_rates(result, examples=None if full else 2)
    if full:
        yield from label_table(result)


def tally(claim: Claim, full: bool) -> str:
    """Count the cases that moved, and name each clear change of 5% or more in cost or time."""
    one = claim.difference
    moved = f"fixed {count(one.wins, 'case')}, broke {one.losses:,} and tied {one.ties:,}"
    parts = [f"{one.variant} {moved}"]
    if one.t is not None:
        parts.append(f"paired t = {one.t:.2f}")
    if full and one.win_share:
        share = f"{percent(one.win_share.mean)} of the cases ({rate_span(one.win_share)})"
        parts.append(f"with ties as a half, it wins {share}")
    for name, change in claim.changes.items():
        if change and change.low and change.high and change.relative:
            if change.low * change.high > 0 and abs(change.relative) >= 0.05:
                parts.append(f"{name} {change.relative:+.0%}")
    return "; ".join(parts) + "."
