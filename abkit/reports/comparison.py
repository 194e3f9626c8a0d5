"""A comparison in words and tables for people."""

from abkit.analysis.examples import Example
from abkit.analysis.result import Decision, Findings, Slice
from abkit.errors import extra
from abkit.reports import phrases as say
from abkit.reports.document import Blocks, Examples, Table, Text, told_apart
from abkit.reports.phrases import SHOWN, percent, point_span, points, rate_span
from abkit.reports.verdicts import headlines
from abkit.scoring.table import Scorecard
from abkit.text import as_text, count, is_blank, listing

MOST_ROWS = 40
KINDS = {
    "empty": "empty",
    "no_answer": "with nothing to extract",
    "several_labels": "naming more than one label",
    "tool_call": "calling a tool",
    "no_call": "with no call",
    "wrong_tool": "with the wrong tool",
    "wrong_arguments": "with wrong arguments",
    "unparsed_arguments": "with arguments that do not parse",
    "off_schema": "that do not fit the schema",
    "invalid_label": "with an invalid label",
    "json_error": "with JSON that does not parse",
    "filtered": "blocked by a content filter",
    "failed_json": "failed in the provider's JSON mode",
    "too_long": "too long for the model's context",
    "judge_error": "without a usable verdict from the judge",
    "scorer_error": "on which the scorer failed",
    "not_called": "not called yet",
}


def comparison_report(found: Findings, card: Scorecard, full: bool) -> Blocks:
    """For one screen it leaves out what is zero, unknown or unchanged, and never a warning."""
    baseline, decisions = card.spec.baseline, found.comparisons
    yield from say.opening(found, headlines(found))
    if not found.run.date and decisions and not found.rules.baseline:
        yield Text(f"The baseline is {baseline}, which came first; see --baseline.", "aside")
    yield say.bars(found)
    if len(decisions) > 1:
        fact = f"Intervals and p-values are corrected for {len(decisions)} variants."
        yield Text(f"{fact} Beating the baseline does not rank them against each other.", "aside")
    if not card.relative:  # There, a variant has no score of its own.
        yield rate_table(found) if full else rate_table(found).without_blanks()
        yield say.rate_bars((v.name, v.rate) for v in found.variants)
    yield from odd_replies(found)
    if full:
        yield from extra("pages.details", "--details").comparison_details(found, card)
        return
    for decision in (d for d in decisions if d.contrast.stopped != "dropped"):
        yield from in_brief(decision, found)
    yield from own_rates(found, 2)
    yield say.closing(found.run)


def rate_table(found: Findings) -> Table:
    graded, rows = any(variant.passed is None for variant in found.variants), []
    titles = ["", "scored", "mean"] if graded else ["", "passed", "rate"]
    titles += [f"{say.confidence(found.rules.alpha)} Wilson", "errors", "refusals", "cut off"]
    for v in found.variants:
        scored = str(v.scored) if graded else f"{v.passed}/{v.scored}"
        faults = map(str, (v.errors, v.refusals, v.cut_off))
        rows.append([v.name, scored, percent(v.rate.mean), rate_span(v.rate), *faults])
    return Table(titles, rows)


def odd_replies(found: Findings) -> Blocks:
    for v in found.variants:
        kinds = [f"{v.kinds[kind]:,} {words}" for kind, words in KINDS.items() if kind in v.kinds]
        if v.unstable:
            some = listing(v.unstable_titles, SHOWN)
            kinds.append(f"{count(len(v.unstable), 'case')} unstable across repeats ({some})")
        if kinds:
            yield Text(f"{v.name}: {'; '.join(kinds)}.")
    if (judge := found.judge) and judge.errors:
        yield Text(f"The judge failed on {judge.errors} of {count(judge.calls, 'call')}.")


def own_rates(found: Findings, examples: int | None) -> Blocks:
    for v in () if found.comparisons else found.variants:
        for title, rates in (("check", v.checks), (found.rules.by or "", v.groups)):
            if rows := [[name, percent(rates[name])] for name in rates]:
                yield Table([title, v.name], rows[:MOST_ROWS], leads_to_cases=True)
        yield example_cases("Some that failed", found.failed_examples[:examples])


def in_brief(decision: Decision, found: Findings) -> Blocks:
    c, changes = decision.contrast, decision.guardrails.items()
    real = ((name, v) for name, v in changes if v and (v.low or 0) * (v.high or 0) > 0)
    moved = [f"{name} {v.relative:+.0%}" for name, v in real if abs(v.relative or 0) >= 0.05]
    if c.win_share:
        yield Text(f"{'; '.join([say.tally(c), *moved])}.")
    yield from decision.opinion.blocks
    checks = [part for part in decision.checks if part.contrast.verdict == "worse"]
    yield from slice_table("check", checks, len(decision.checks))
    yield from slice_table(found.rules.by or "", decision.groups, len(decision.groups))
    if not decision.opinion.differ:
        title = f"Broken by {c.variant} (1 of {len(decision.broken):,})"
        yield example_cases(title, decision.broken_examples[:1])


def slice_table(title: str, parts: list[Slice], among: int) -> Blocks:
    rows = []
    for part in sorted(parts, key=lambda part: part.contrast.verdict != "worse")[:MOST_ROWS]:
        c = part.contrast
        rates = [str(c.pairs), percent(c.baseline_mean), percent(c.variant_mean)]
        rows.append([part.name, c.verdict, *rates, points(c.difference), point_span(c)])
    if rows:
        header = [title, "verdict", "pairs", c.baseline, c.variant, "points", "interval"]
        yield Table(header, rows, words=2, leads_to_cases=True)
    if rows and among > 1:
        some = f" Shown: {len(rows)}, any that are worse first." if among > len(rows) else ""
        yield Text(f"These intervals are widened for {among} comparisons.{some}", "aside")


def example_cases(heading: str, examples: list[Example]) -> Examples:
    items = []
    for case in examples:
        texts = {} if is_blank(case.expected) else {"expected ": as_text(case.expected)}
        shown = told_apart(texts | {name: reply.text for name, reply in case.replies.items()})
        for n, (name, text) in enumerate(shown):
            score = case.replies[name].score if name in case.replies else None
            is_plain = score in (0, 1, None) and text
            shown[n] = name.strip(), text if is_plain else f"({score or 0:.2f}) {text}"
        items.append((f"[{case.title}] {case.input}", shown))
    return Examples(heading, items)
