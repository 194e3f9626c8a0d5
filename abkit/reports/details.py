"""What a full comparison adds to the one screen, for --details and for the other formats."""

from abkit.analysis.decision import Decision
from abkit.analysis.result import Result
from abkit.analysis.signs import label_changes
from abkit.analysis.spending import Usage
from abkit.analysis.summary import Confusion, judge_use
from abkit.reports import body, frame
from abkit.reports import phrases as say
from abkit.reports.document import Appendix, Blocks, Table, Text
from abkit.reports.failures import answers_table, failure_tables
from abkit.reports.phrases import SHOWN, figure, percent, rate_span
from abkit.reports.preference import opinion_blocks
from abkit.text import count

MOST_LABELS = 12
# Each figure's title, its scale and its format.
CHANGE_UNITS = {
    "cost": ("cost of 1,000 calls", 1000, "+.4f"),
    "tokens": ("tokens a call", 1, "+.1f"),
    "latency": ("seconds a call", 1, "+.3f"),
}


def comparison_details(result: Result) -> Blocks:
    """All that follows the table of rates."""
    baseline = result.experiment.baseline
    yield from failure_tables(result)
    yield from answers_table(result)
    yield from usage_table(result)
    yield from label_table(result)
    for decision in result.decisions:
        if not decision.difference.dropped:
            yield from in_full(decision)
    yield from body.own_rates(result, examples=None)
    prompts = sorted((one.settings for one in result.variants), key=lambda v: v.name != baseline)
    yield Appendix(frame.outlays(result), "mean score", prompts, result.table)
    yield frame.footer(result, [f"scorer {result.table.marking.name}"])


def usage_table(result: Result) -> Blocks:
    used = [(variant.name, variant.usage) for variant in result.variants]
    judge = judge_use(result.table)
    if judge:
        used.append(("(judge)", judge.usage))
    if any({usage.latency_median, usage.tokens, usage.cost} != {None} for _, usage in used):
        rows = [[name, *usage_cells(usage)] for name, usage in used]
        yield Table(["", "median s", "p95 s", "tokens in", "tokens out", "cost"], rows)
    if judge:
        yield Text(f"The judge was {judge.model}, in {count(judge.calls, 'call')}.")


def usage_cells(usage: Usage) -> list[str]:
    times = [figure(usage.latency_median, ".2f"), figure(usage.latency_p95, ".2f")]
    return [*times, figure(usage.input_tokens), figure(usage.output_tokens), say.money(usage.cost)]


def label_table(result: Result) -> Blocks:
    baseline = result.summary(result.experiment.baseline)
    # One that a race dropped has seen too few of each label to stand beside the others.
    whole = [
        one for one in result.variants if result.table.reached(one.name) == result.table.length
    ]
    labels = label_changes(baseline, [one for one in whole if one is not baseline])
    if not labels:
        return
    confusions = {one.name: one.confusion for one in whole if one.confusion}
    part = f" ({MOST_LABELS} of {len(labels)})" if len(labels) > MOST_LABELS else ""
    yield Text(f"Right answers for each label, the worst first{part}", "heading")
    rows = []
    for change in labels[:MOST_LABELS]:
        shares = [share_right(confusion, change.label) for confusion in confusions.values()]
        rows.append([change.label, f"{change.replies:,}", *shares])
    yield Table(["expected", "replies", *confusions], rows, leads_to_cases=True)


def share_right(confusion: Confusion, label: str) -> str:
    given = confusion.get(label)
    return percent(given.get(label, 0) / sum(given.values()) if given else None)


def in_full(decision: Decision) -> Blocks:
    one, claim = decision.difference, decision.claim
    if one.win_share:
        share = (
            f"{percent(one.win_share.mean)} of the cases (Wilson interval "
            f"{rate_span(one.win_share)})"
        )
        yield Text(f"{say.tally(one)}. With ties as a half, it wins {share}. {about_t(one.t_p)}")
    yield from opinion_blocks(claim)
    yield from change_table(decision)
    yield from body.parts_table("check", body.checks_of(decision), len(claim.checks))
    yield from body.parts_table(claim.rules.by or "", claim.groups, len(claim.groups))
    yield body.moved_cases(decision, -1, SHOWN)
    yield body.moved_cases(decision, +1, SHOWN)


def about_t(p: float | None) -> str:
    if p is None:
        return "There is no t-test, since the difference is the same on every case."
    return f"A t-test gives {say.p_value(p)}; the verdict uses a test that is safer on few cases."


def change_table(decision: Decision) -> Blocks:
    rows = []
    for name, (title, scale, form) in CHANGE_UNITS.items():
        if change := decision.claim.changes[name]:
            ends = [format(e * scale, form) for e in (change.low, change.high) if e is not None]
            relative = "-" if change.relative is None else f"{change.relative:+.0%}"
            difference = format(change.difference * scale, form)
            rows.append([title, difference, " to ".join(ends) or "-", relative])
    if rows:
        interval = f"{say.confidence(decision.claim.rules.alpha)} t interval"
        yield Table(["", "change", interval, "relative"], rows)
