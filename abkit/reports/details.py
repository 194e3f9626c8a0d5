"""What a full report adds to the one screen, for --details and for the other formats."""

from collections.abc import Sequence

from abkit.analysis.pairing import Contrast, Rate
from abkit.analysis.result import Decision, Findings
from abkit.analysis.sensitivity import FEW_CASES, Sensitivity
from abkit.analysis.summary import RunSummary
from abkit.inputs.variants import Variant
from abkit.reports import phrases as say
from abkit.reports.comparison import example_cases, own_rates, slice_table
from abkit.reports.document import Appendix, Blocks, Table, Text
from abkit.reports.phrases import SHOWN, calls_made, figure, percent, rate_span
from abkit.reports.verdicts import label_changes
from abkit.reports.wording import CURES, changes_shown, failing_rows, first_failures, invalid
from abkit.scoring.table import Scorecard
from abkit.text import count, listing, one_line

MOST_LABELS = 12
GUARDRAIL_UNITS = {
    "cost": ("cost of 1,000 calls", 1000, "+.4f"),
    "tokens": ("tokens a call", 1, "+.1f"),
    "latency": ("seconds a call", 1, "+.3f"),
}
FEW_LABELS = 6

Rates = Sequence[Rate | None]  # One for each row.


def comparison_details(found: Findings, card: Scorecard) -> Blocks:
    baseline = card.spec.baseline
    yield from usage_table(found)
    yield from label_tables(found, baseline)
    for decision in (d for d in found.comparisons if d.contrast.stopped != "dropped"):
        yield from in_full(decision, found)
    yield from own_rates(found, None)
    prompts = sorted((v.settings for v in found.variants), key=lambda v: v.name != baseline)
    spent = [(v.name, v.rate.mean, v.usage) for v in found.variants]
    yield Appendix(spent, "mean score", prompts, card)
    yield footer(found.run, f"scorer {found.scorer}")


def usage_table(found: Findings) -> Blocks:
    used = [(v.name, v.usage) for v in found.variants]
    used += [("(judge)", found.judge.usage)] if found.judge else []
    if any({u.latency_median, u.tokens, u.cost} != {None} for _, u in used):
        rows = [
            [name, figure(u.latency_median, ".2f"), figure(u.latency_p95, ".2f")]
            + [figure(u.input_tokens), figure(u.output_tokens), say.money(u.cost)]
            for name, u in used
        ]
        yield Table(["", "median s", "p95 s", "tokens in", "tokens out", "cost"], rows)
    if judge := found.judge:
        yield Text(f"The judge was {judge.model}, in {count(judge.calls, 'call')}.")


def label_tables(found: Findings, baseline: str) -> Blocks:
    tables = {v.name: v.confusion for v in found.variants if v.confusion}
    if not (labels := label_changes(found, baseline, *(tables.keys() - {baseline}))):
        return
    part = f" ({MOST_LABELS} of {len(labels)})" if len(labels) > MOST_LABELS else ""
    yield Text(f"Right answers for each label, the worst first{part}", "heading")
    rows = []
    for label, replies, *_ in labels[:MOST_LABELS]:
        counts = (table.get(label, {}) for table in tables.values())
        shares = (row.get(label, 0) / sum(row.values()) if row else None for row in counts)
        rows.append([label, f"{replies:,}", *map(percent, shares)])
    yield Table(["expected", "replies", *tables], rows, leads_to_cases=True)
    for name, table in tables.items():
        mistakes = [(n, a, b) for a, row in table.items() for b, n in row.items() if a != b]
        commonest = sorted(mistakes, key=lambda mistake: -mistake[0])[:SHOWN]
        if said := "; ".join(f"{wanted} as {given} ({n:,})" for n, wanted, given in commonest):
            yield Text(f"Commonest confusions of {name}: {said}.")


def in_full(decision: Decision, found: Findings) -> Blocks:
    c, rows = decision.contrast, []
    if c.win_share:
        t_test = "" if c.t_p is None else f" (t-test {say.p_value(c.t_p)}, which decides nothing)"
        share = f"win share {percent(c.win_share.mean)} (Wilson {rate_span(c.win_share)})"
        yield Text(f"{say.tally(c)}{t_test}; {share}.")
    yield from decision.opinion.blocks
    for name, (title, scale, form) in GUARDRAIL_UNITS.items():
        if change := decision.guardrails[name]:
            ends = [format(e * scale, form) for e in (change.low, change.high) if e is not None]
            relative = "-" if change.relative is None else f"{change.relative:+.0%}"
            difference = format(change.difference * scale, form)
            rows.append([title, difference, " to ".join(ends) or "-", relative])
    if rows:
        interval = f"{say.confidence(found.rules.alpha)} t interval"
        yield Table(["", "change", interval, "relative"], rows)
    yield from slice_table("check", decision.checks, len(decision.checks))
    yield from slice_table(found.rules.by or "", decision.groups, len(decision.groups))
    for kind, ids, some in (
        ("Broken", decision.broken, decision.broken_examples[:SHOWN]),
        ("Fixed", decision.fixed, decision.fixed_examples[:SHOWN]),
    ):
        yield example_cases(f"{kind} by {c.variant} ({len(some)} of {len(ids):,})", some)


def footer(run: RunSummary, *facts: str) -> Text:
    size = count(run.cases, "case") + (f" in {run.units:,} units" if run.units < run.cases else "")
    parts = [f"{size} from {run.source}" if run.source else size, *facts]
    parts += [count(run.repeats, "repeat")] if run.repeats > 1 else []
    if run.date:  # Another tool's results have no calls to speak of.
        parts += [*run.models, run.date[:10], f"seed {run.seed}", calls_made(run)]
    return Text("; ".join(parts) + (f". Log: {run.log}" if run.log else "."), "aside")


def wording_details(found: Sensitivity, card: Scorecard) -> Blocks:
    rows, run, variants = found.rows, found.run, [row.summary for row in found.rows]
    contrasts = [ruling.contrast for ruling in found.comparisons]
    yield from (Text(f"{sentence}.") for sentence in changes_shown(found))
    header = ["", "replies", "valid", "invalid label", "bad JSON", "call errors"]
    yield Table(header, [[row.summary.name, *map(str, row.counts.values())] for row in rows])
    if run.cases <= FEW_CASES:
        for row, v in zip(rows, variants, strict=True):
            labels = ", ".join(one_line(label, 24) for label in row.labels or ())
            yield Text(f"{v.name}: {labels} ({v.passed}/{v.scored} valid)")
    elif len(found.labels) <= FEW_LABELS:  # A wording can stay valid and yet shift its answers.
        given = [[row.summary.name, *map(str, row.label_counts.values())] for row in rows]
        yield Table(["label given", *found.labels], given)
    yield from first_failures(rows)
    if edits := [[row.summary.name, row.condition.edit] for row in rows if row.condition.edit]:
        yield Table(["", "edit"], edits, words=2)
    yield from rate_blocks(found, "Valid labels", [v.rate for v in variants], contrasts)
    yield say.bars(found)
    yield from rate_blocks(found, "JSON that parses", [row.json_rate for row in rows], [])
    accuracy = [row.accuracy for row in rows]
    yield from rate_blocks(found, "Accuracy", accuracy, found.accuracy_comparisons)
    if (changes := len(contrasts)) > 1:
        yield Text(f"Changes are from the first prompt, corrected for {changes} of them.", "aside")
    for row in (failing := failing_rows(found))[:SHOWN]:
        commonest, near = row.commonest_invalid[:SHOWN], row.near_misses
        yield Text(f"Invalid replies of {row.summary.name} ({invalid(row.summary):,})", "heading")
        table = [[one_line(m.reply, 70), one_line(m.example, 70), str(m.count)] for m in commonest]
        yield Table(["reply", "example input", "times"], table, words=2)
        cures = "; ".join(f"{near[kind]:,} {cure}" for kind, cure in CURES.items() if kind in near)
        yield Text(f"Near misses: {cures or 'none'}.")
    if (more := len(failing) - SHOWN) > 0:
        yield Text(f"Left out: the invalid replies of {count(more, 'more wording')}.", "aside")
    prompts: dict[str, Variant] = {}
    for row in rows:
        prompts.setdefault(row.condition.prompt, row.summary.settings)
    spent = [(v.name, v.rate.mean, v.usage) for v in variants]
    yield Appendix(spent, "valid rate", list(prompts.values()), card)
    source = "the tools on offer" if variants[0].settings.tools else "the distinct expected answers"
    labels = count(len(found.labels), "label") + ("" if found.labels_given else f" ({source})")
    keys = [f"{name} read as JSON at {v.json_key!r}" for name, v in prompts.items() if v.json_key]
    yield footer(run, f"{labels}: {listing(found.labels, FEW_LABELS)}", *keys[:SHOWN])


def rate_blocks(found: Sensitivity, title: str, rates: Rates, changes: list[Contrast]) -> Blocks:
    named = [(row.summary.name, rate) for row, rate in zip(found.rows, rates, strict=True) if rate]
    if not named:
        return
    whole = (c for c in changes if c.verdict != "incomplete")
    change = {c.variant: [say.points(c.difference), say.point_span(c)] for c in whole}
    header = ["", "rate", f"{say.confidence(found.rules.alpha)} Wilson"]
    header += ["change", "paired interval"] if change else []
    blank = ["", ""] if change else []
    table = [[name, percent(r.mean), rate_span(r), *change.get(name, blank)] for name, r in named]
    yield Text(title, "heading")
    yield Table(header, table)
    yield say.rate_bars(named)
