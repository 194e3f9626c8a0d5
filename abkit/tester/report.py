"""The sensitivity tester's result on one screen."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from abkit.analysis.difference import Rate
from abkit.analysis.examples import case_input
from abkit.analysis.sensitivity import FEW_CASES, Sensitivity, Wording
from abkit.analysis.spread import Spread
from abkit.models.reply import Kind
from abkit.reports.comparison import report_blocks
from abkit.reports.document import Blocks, Examples, Lines, Table, Text
from abkit.reports.phrases import (
    SHOWN,
    TONES,
    confidence,
    estimate_text,
    how_to_finish,
    p_value,
    percent,
    rate_span,
)
from abkit.text import count, listing, one_line

FAILURES = {"json_error": "JSON that does not parse", "invalid_label": "invalid labels"}
CURES = {
    "punctuation": "with a full stop or other marks (strip them in the parser)",
    "code_fence": "in a code fence (unwrap it, or send a schema)",
    "inside_text": "with a label inside other text (show the exact form of the reply)",
    "single_quotes": "with single quotes, which JSON lacks (show double ones in the example)",
    "broken_json": "with JSON that is malformed (send a schema)",
    "other_key": "with valid JSON that lacks the key (name it in the prompt, or give --json-key)",
    "off_schema": "with JSON that does not fit the schema (make the schema strict)",
    "unasked_json": "in JSON, where a bare label is read (give --json-key)",
    "bare_label": "as a bare label, where JSON is read (show the JSON in the prompt)",
    "other_label": "with a label that is not allowed (name the allowed ones, or allow it)",
    "cut_off": "cut off (raise --max-tokens, or ask for less)",
}


def valid_table(found: Sensitivity) -> Table:
    wilson, rows = f"{confidence(found.result.rules.alpha)} Wilson", []
    for row in found.rows:
        one, others = row.summary, (row.json_rate or Rate(), row.accuracy or Rate())
        valid = [f"{one.passed}/{one.scored}", percent(one.rate.mean), rate_span(one.rate)]
        rows.append([one.name, *valid, *(percent(rate.mean) for rate in others), str(one.errors)])
    return Table(["", "valid", "rate", wilson, "JSON parses", "right", "call errors"], rows)


def failing_rows(found: Sensitivity) -> list[Wording]:
    """Those with any invalid reply, the worst first."""
    return sorted((row for row in found.rows if row.invalid), key=lambda row: row.summary.rate.mean)


def wording_headlines(found: Sensitivity) -> Blocks:
    result = found.result
    if result.incomplete:
        missing = count(result.run.calls.missing, "reply")
        text = f"Incomplete: {missing} missing, which could change the result."
        yield Text(text, "undecided", how_to_finish(result.table.store.path))
        return
    held = {}
    for decision in reversed(result.decisions):  # The first with a hold speaks for the others.
        for hold in decision.holds:
            held[hold.name] = replace(hold, facts=f"For {decision.variant}: {hold.facts}")
    yield from held.values()
    if failing := failing_rows(found):
        yield what_breaks(failing)
    else:
        floor = percent(min(row.summary.rate.low for row in found.rows))
        text = f"Every reply was valid. The true rate could be as low as {floor}."
        yield Text(text, "undecided" if held else "good")
    if found.spread:
        yield spread_text(found, found.spread, "valid rate")
    if found.accuracy_spread:
        yield spread_text(found, found.accuracy_spread, "accuracy")
    yield Lines([f"{sentence}." for sentence in changes_shown(found)])
    if len(result.table.cases) <= FEW_CASES:
        cases = count(len(result.table.cases), "case")
        yield Text(f"With {cases} this is a hint, not a result.", "warning")


def commonest_cause(row: Wording) -> str:
    """Name the commonest cause of a row's invalid replies, with its cure if it has one."""
    causes = Counter({CURES[kind]: times for kind, times in row.near_misses.items()})
    causes["back empty"] = row.summary.kinds[Kind.EMPTY]
    causes["as a refusal"] = row.summary.refusals
    causes["with no label in it (name the labels in the prompt)"] = row.invalid - causes.total()
    [(cause, times)] = causes.most_common(1)
    return f"{count(times, 'reply')} of {row.summary.name} came {cause}."


def what_breaks(failing: list[Wording]) -> Text:
    steps = [commonest_cause(row) for row in failing[:2]]
    if len(failing) > 2:
        steps.append(f"There are invalid replies from {count(len(failing) - 2, 'more wording')}.")
    worst = failing[0]
    share = f"{worst.invalid:,} of {count(worst.summary.scored, 'reply')}"
    return Text(f"{worst.summary.name} breaks the parser on {share}.", "bad", " ".join(steps))


def spread_text(found: Sensitivity, spread: Spread, measure: str) -> Text:
    rules = found.result.rules
    is_real = spread.p < rules.alpha
    text = f"Wording {'moves' if is_real else 'is not shown to move'} the {measure}: "
    text += f"the spread is {spread.observed * 100:.1f} points, where noise alone gives "
    text += f"{spread.noise * 100:.1f} ({p_value(spread.p)})."
    if spread.observed and not rules.pick_best:  # A race names its own leader.
        edits = {row.summary.name: row.condition.edit or "the original" for row in found.rows}
        text += f" Best: {spread.best} ({edits[spread.best]})."
        text += f" Worst: {spread.worst} ({edits[spread.worst]})."
    return Text(f"{text} Confirm the best on fresh cases." if is_real else text)


def changes_shown(found: Sensitivity) -> Iterator[str]:
    """Each difference that the data show. Among rewordings, only a race's leader's."""
    result = found.result
    if result.incomplete:
        return
    valid = [decision.difference for decision in result.decisions]
    for measure, differences in (("valid rate", valid), ("accuracy", found.accuracy)):
        for one in differences:
            if one.verdict in TONES and (not found.spread or one.variant == result.best):
                side = "above" if one.verdict == "better" else "below"
                figures = estimate_text(one, result.rules.alpha)
                yield f"In {measure}, {one.variant} is {side} {one.baseline}: {figures}"


def first_failures(rows: list[Wording]) -> Blocks:
    """For each prompt of a sweep, give the temperature at which its replies start to fail."""
    first = {row.condition.prompt: ["none", "-"] for row in rows}
    for row in reversed(rows):
        kinds = row.summary.kinds
        if found := [f"{text} ({kinds[kind]})" for kind, text in FAILURES.items() if kinds[kind]]:
            first[row.condition.prompt] = [" and ".join(found), f"{row.temperature:g}"]
    if len(first) < len(rows):
        cells = [[prompt, *failure] for prompt, failure in first.items()]
        yield Table(["", "first failure", "at temperature"], cells, words=2)


def wording_blocks(found: Sensitivity, full: bool) -> Blocks:
    """Write the tester's report."""
    result = found.result
    labels = result.table.marking.labels or []
    facts = [f"{count(len(labels), 'label')}: {listing(labels, FEW_LABELS)}"]
    opening, more = wording_headlines(found), wording_details(found, full)
    return report_blocks(result, full, opening, valid_table(found), more, facts)


def wording_details(found: Sensitivity, full: bool) -> Blocks:
    yield from first_failures(found.rows)
    if full:
        header = ["", "replies", "valid", "invalid label", "bad JSON", "call errors"]
        yield Table(header, [[row.summary.name, *map(str, counts_of(row))] for row in found.rows])
        yield from label_counts(found)
        edits = [[row.summary.name, row.condition.edit] for row in found.rows if row.condition.edit]
        if edits:
            yield Table(["", "edit"], edits, words=2)
    for row in failing_rows(found)[: SHOWN if full else 1]:
        items = []
        for miss in row.commonest_invalid[: SHOWN if full else 1]:
            asked = one_line(case_input(miss.case, found.result.table.marking.expected), 75)
            items.append((asked, [(count(miss.count, "time"), miss.reply)]))
        yield Examples(f"The commonest invalid replies of {row.summary.name}", items)


FEW_LABELS = 6


def counts_of(row: Wording) -> list[int]:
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
