"""A comparison in words and tables for people."""

from abkit.analysis.decision import Decision
from abkit.analysis.result import Result
from abkit.reports import body, frame
from abkit.reports.details import comparison_details
from abkit.reports.document import Blocks, Lines, Text
from abkit.reports.failures import answers_to_check, commonest_failures
from abkit.reports.notes import warnings_of
from abkit.reports.phrases import tally
from abkit.reports.preference import opinion_blocks
from abkit.reports.verdicts import headlines


def comparison_blocks(result: Result, full: bool) -> Blocks:
    """For one screen it leaves out what is zero, unknown or unchanged, and never a warning."""
    experiment, decisions = result.experiment, result.decisions
    if result.is_unchanged:
        yield Text(warnings_of(result)[0], "good", f"Gate ({result.rules.fail_if}) passed.")
        return
    yield from frame.opening(result, headlines(result))
    if not experiment.date and decisions and not result.rules.baseline:
        text = f"The baseline is {experiment.baseline}, which came first; see --baseline."
        yield Text(text, "aside")
    yield frame.difference_bars(result)
    if len(decisions) > 1:
        fact = f"Intervals and p-values are corrected for {len(decisions)} variants."
        yield Text(f"{fact} Beating the baseline does not rank them against each other.", "aside")
    if not result.table.relative:  # There, a variant has no score of its own.
        yield body.rate_table(result) if full else body.rate_table(result).without_blanks()
        yield frame.rate_bars((variant.name, variant.rate) for variant in result.variants)
    yield from body.odd_replies(result)
    yield from comparison_details(result) if full else rest_of_the_screen(result)


def rest_of_the_screen(result: Result) -> Blocks:
    kept = [decision for decision in result.decisions if not decision.difference.dropped]
    tallies = [tally_line(decision) for decision in kept if decision.difference.win_share]
    yield Lines([*tallies, *commonest_failures(result)])
    for decision in kept:
        yield from in_brief(decision)
    yield from body.own_rates(result, examples=2)
    yield frame.closing(result, answers_to_check(result))


def tally_line(decision: Decision) -> str:
    return "; ".join([tally(decision.difference), *clear_changes(decision)]) + "."


def in_brief(decision: Decision) -> Blocks:
    claim = decision.claim
    yield from opinion_blocks(claim)
    checks = body.checks_of(decision)
    worse = {name: check for name, check in checks.items() if check.verdict == "worse"}
    yield from body.parts_table("check", worse, len(checks))
    yield from body.parts_table(claim.rules.by or "", claim.groups, len(claim.groups))
    if not (claim.opinion and claim.opinion.differ):
        yield body.moved_cases(decision, -1, most=1)


def clear_changes(decision: Decision) -> list[str]:
    """Those in cost, tokens and time that are shown, and are of 5% or more."""
    clear = []
    for name, change in decision.claim.changes.items():
        if change and change.low and change.high and change.relative:
            if change.low * change.high > 0 and abs(change.relative) >= 0.05:
                clear.append(f"{name} {change.relative:+.0%}")
    return clear
