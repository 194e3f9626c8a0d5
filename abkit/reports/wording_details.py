"""What the sensitivity tester's full report has in place of the one screen."""

from collections.abc import Sequence

from abkit.analysis.examples import case_input
from abkit.analysis.pairing import Difference, Rate
from abkit.analysis.sensitivity import FEW_CASES, Row, Sensitivity
from abkit.inputs.variants import Variant
from abkit.reports import frame
from abkit.reports import phrases as say
from abkit.reports.document import Appendix, Blocks, Table, Text
from abkit.reports.failures import failure_tables
from abkit.reports.phrases import SHOWN, percent, rate_span
from abkit.reports.wording import CURES, changes_shown, failing_rows, first_failures
from abkit.text import count, listing, one_line

FEW_LABELS = 6


def wording_in_full(found: Sensitivity) -> Blocks:
    """All that follows the opening."""
    for sentence in changes_shown(found):
        yield Text(f"{sentence}.")
    header = ["", "replies", "valid", "invalid label", "bad JSON", "call errors"]
    yield Table(header, [[row.summary.name, *map(str, counts_of(row))] for row in found.rows])
    yield from label_counts(found)
    yield from first_failures(found.rows)
    edits = [[row.summary.name, row.condition.edit] for row in found.rows if row.condition.edit]
    if edits:
        yield Table(["", "edit"], edits, words=2)
    yield from all_rates(found)
    yield from failure_tables(found.result)
    yield from invalid_replies(found)
    yield from ending(found)


def counts_of(row: Row) -> list[int]:
    one = row.summary
    return [one.scored, row.valid, one.kinds["invalid_label"], one.kinds["json_error"], one.errors]


def label_counts(found: Sensitivity) -> Blocks:
    """A wording can stay valid and yet shift its answers."""
    table = found.result.table
    labels = table.marking.labels or []
    if len(table.cases) <= FEW_CASES:
        for row in found.rows:
            given = ", ".join(one_line(label, 24) for label in row.labels or ())
            yield Text(f"{row.summary.name}: {given} ({row.valid}/{row.summary.scored} valid)")
    elif len(labels) <= FEW_LABELS:
        rows = [[row.summary.name, *map(str, row.label_counts.values())] for row in found.rows]
        yield Table(["label given", *labels], rows)


def all_rates(found: Sensitivity) -> Blocks:
    rows, changes = found.rows, [decision.difference for decision in found.result.decisions]
    yield from rate_blocks(found, "Valid labels", [row.summary.rate for row in rows], changes)
    yield frame.difference_bars(found.result)
    yield from rate_blocks(found, "JSON that parses", [row.json_rate for row in rows], [])
    yield from rate_blocks(found, "Accuracy", [row.accuracy for row in rows], found.accuracy)
    if len(changes) > 1:
        corrected = f"corrected for {len(changes)} of them"
        yield Text(f"Changes are from the first prompt, {corrected}.", "aside")


def rate_blocks(
    found: Sensitivity, title: str, rates: Sequence[Rate | None], changes: list[Difference]
) -> Blocks:
    named = [(row.summary.name, rate) for row, rate in zip(found.rows, rates, strict=True) if rate]
    if not named:
        return
    whole = {one.variant: one for one in changes if one.verdict != "incomplete"}
    header = ["", "rate", f"{say.confidence(found.result.rules.alpha)} Wilson"]
    if whole:
        header += ["change", "paired interval"]
    rows = []
    for name, rate in named:
        cells = [name, percent(rate.mean), rate_span(rate)]
        if one := whole.get(name):
            cells += [say.points(one.estimate), say.point_span(one.low, one.high)]
        rows.append(cells + [""] * (len(header) - len(cells)))
    yield Text(title, "heading")
    yield Table(header, rows)
    yield frame.rate_bars(named)


def invalid_replies(found: Sensitivity) -> Blocks:
    failing, column = failing_rows(found), found.result.table.marking.expected
    for row in failing[:SHOWN]:
        yield Text(f"Invalid replies of {row.summary.name} ({row.invalid:,})", "heading")
        rows = []
        for miss in row.commonest_invalid[:SHOWN]:
            asked = case_input(miss.case, column)
            rows.append([one_line(miss.reply, 70), one_line(asked, 70), str(miss.count)])
        yield Table(["reply", "example input", "times"], rows, words=2)
        near = row.near_misses
        cures = "; ".join(f"{times:,} {CURES[kind]}" for kind, times in near.most_common())
        yield Text(f"Near misses: {cures or 'none'}.")
    if len(failing) > SHOWN:
        more = count(len(failing) - SHOWN, "more wording")
        yield Text(f"Left out: the invalid replies of {more}.", "aside")


def ending(found: Sensitivity) -> Blocks:
    result = found.result
    prompts: dict[str, Variant] = {}
    for row in found.rows:
        prompts.setdefault(row.condition.prompt, row.summary.settings)
    yield Appendix(frame.outlays(result), "valid rate", list(prompts.values()), result.table)
    labels = result.table.marking.labels or []
    about = count(len(labels), "label")
    if not found.labels_given:
        has_tools = result.variants[0].settings.tools
        about += " (the tools on offer)" if has_tools else " (the distinct expected answers)"
    keys = [f"{name} read as JSON at {v.json_key!r}" for name, v in prompts.items() if v.json_key]
    yield frame.footer(result, [f"{about}: {listing(labels, FEW_LABELS)}", *keys[:SHOWN]])
