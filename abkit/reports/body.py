"""The tables and the counts that both the short and the full comparison have."""

from collections.abc import Mapping

from abkit.analysis.decision import Decision
from abkit.analysis.difference import Difference
from abkit.analysis.examples import example, failed_examples
from abkit.analysis.summary import judge_use
from abkit.holds.decision import Result
from abkit.reports.document import Blocks, Examples, Table, Text
from abkit.reports.examples import example_cases
from abkit.reports.phrases import SHOWN, confidence, percent, point_span, points, rate_span
from abkit.text import count, listing

MOST_ROWS = 40
NO_SCORE = {
    "judge_error": "without a usable verdict from the judge",
    "scorer_error": "on which the scorer failed",
    "not_called": "still to come",
}


def rate_table(result: Result) -> Table:
    """Each variant by itself."""
    is_graded = any(variant.passed is None for variant in result.variants)
    header = ["", "scored", "mean"] if is_graded else ["", "passed", "rate"]
    header += [f"{confidence(result.rules.alpha)} Wilson", "errors", "refusals", "cut off"]
    rows = []
    for one in result.variants:
        scored = str(one.scored) if is_graded else f"{one.passed}/{one.scored}"
        faults = map(str, (one.errors, one.refusals, one.cut_off))
        rows.append([one.name, scored, percent(one.rate.mean), rate_span(one.rate), *faults])
    return Table(header, rows)


def odd_replies(result: Result) -> Blocks:
    """Those that have no score, or a score that varies."""
    for one in result.variants:
        kinds = [
            f"{count(one.kinds[kind], 'reply')} {words}"
            for kind, words in NO_SCORE.items()
            if one.kinds[kind]
        ]
        if one.unstable:
            some = listing((case.title for case in one.unstable), SHOWN)
            kinds.append(f"{count(len(one.unstable), 'case')} unstable across repeats ({some})")
        if kinds:
            yield Text(f"{one.name}: {'; '.join(kinds)}.")
    judge = judge_use(result.table)
    if judge and judge.errors:
        yield Text(f"The judge failed on {judge.errors} of {count(judge.calls, 'call')}.")


def own_rates(result: Result, examples: int | None) -> Blocks:
    """Of a prompt that ran alone."""
    if result.decisions:
        return
    variant = result.variants[0]
    for title, rates in (("check", variant.checks), (result.rules.by or "", variant.groups)):
        rows = [[name, percent(rate)] for name, rate in rates.items()]
        if rows:
            yield Table([title, variant.name], rows[:MOST_ROWS], leads_to_cases=True)
    yield example_cases("Some that failed", failed_examples(result.table)[:examples])


def parts_table(title: str, parts: Mapping[str, Difference], among: int) -> Blocks:
    """The comparison on some checks or groups, of `among` in all."""
    names = sorted(parts, key=lambda name: parts[name].verdict != "worse")[:MOST_ROWS]
    if not names:
        return
    rows = []
    for name in names:
        one = parts[name]
        rates = [str(one.pairs), percent(one.baseline_mean), percent(one.variant_mean)]
        rows.append(
            [name, one.verdict, *rates, points(one.estimate), point_span(one.low, one.high)]
        )
    header = [title, "verdict", "pairs", one.baseline, one.variant, "points", "interval"]
    yield Table(header, rows, words=2, leads_to_cases=True)
    if among > 1:
        some = f" Shown: {len(rows)}, any that are worse first." if among > len(rows) else ""
        yield Text(f"These intervals are widened for {among} comparisons.{some}", "aside")


def moved_cases(decision: Decision, sign: int, most: int) -> Examples:
    """Some that the variant fixed (+1) or broke (-1)."""
    positions, table = decision.moved(sign), decision.claim.table
    loser, winner = decision.claim.names[::sign]
    some = [example(table, position, loser, winner) for position in positions[:most]]
    verb = "Fixed" if sign > 0 else "Broken"
    return example_cases(f"{verb} by {decision.variant} ({len(some)} of {len(positions):,})", some)
