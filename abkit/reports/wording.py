"""The sensitivity tester's result in words and tables for people."""

from collections.abc import Iterator

from abkit.analysis.contest import Contrast, Rate
from abkit.analysis.scorecard import Scorecard
from abkit.analysis.sensitivity import FEW_CASES, Row, Sensitivity
from abkit.base.text import count, listing, one_line
from abkit.reports import phrases as say
from abkit.reports.document import Block, Cases, Chart, Costs, Intervals, PromptTexts, Table, Text
from abkit.reports.phrases import SHOWN, percent

FEW_LABELS = 6
CURES = {
    "punctuation": "with a full stop or other marks (strip them in the parser)",
    "code_fence": "in a code fence (unwrap it, or send a schema)",
    "inside_text": "with a label inside other text (show the exact form of the reply)",
    "cut_off": "cut off (raise --max-tokens, or ask for less)",
}


def wording_report(found: Sensitivity, card: Scorecard) -> Iterator[Block]:
    rows, run = found.rows, found.run
    yield from say.recording_notice(run)
    yield from headlines(found)
    yield from say.gate_texts(found.gates, found.incomplete, found.comparisons)
    yield from say.run_notes(run)
    yield from collapses(rows)
    yield from say.race(found.best, found.course, found.comparisons, found.rules)
    yield from say.savings(run, found.rules)
    yield Table(
        ["", "replies", "valid", "invalid label", "bad JSON", "call errors"],
        [
            [r.name, *map(str, (r.replies, r.valid, r.invalid_labels, r.json_errors, r.errors))]
            for r in rows
        ],
    )
    if run.cases <= FEW_CASES:
        yield Text(f"With {count(run.cases, 'case')} this is a hint, not a result.", "warning")
        for row in rows:
            labels = ", ".join(one_line(label, 24) for label in row.labels or ())
            yield Text(f"{row.name}: {labels} ({row.valid}/{row.replies} valid)")
    elif len(found.labels) <= FEW_LABELS:  # A wording can stay valid and yet shift its answers.
        given = [[row.name, *map(str, row.label_counts.values())] for row in rows]
        yield Table(["label given", *found.labels], given)
    yield from first_failures(rows)
    if edits := [[row.name, row.edit] for row in rows if row.edit]:
        yield Table(["", "edit"], edits, words=2)
    yield from rate_blocks(found, "Valid labels", [r.valid_rate for r in rows], found.comparisons)
    yield Intervals(say.bars(found.comparisons), found.rules.margin / 100)
    yield from rate_blocks(found, "JSON that parses", [r.json_rate for r in rows], [])
    yield from rate_blocks(
        found, "Accuracy", [r.accuracy for r in rows], found.accuracy_comparisons
    )
    if (changes := len(found.comparisons)) > 1:
        yield Text(f"Changes are from the first prompt, corrected for {changes} of them.", "aside")
    failing = [row for row in rows if row.valid < row.replies]
    for row in sorted(failing, key=lambda row: row.valid_rate.mean)[:SHOWN]:
        yield from invalid_blocks(row)
    yield Costs(
        [(r.name, r.valid_rate.mean, r.served, r.cost, r.tokens) for r in rows], "valid rate"
    )
    prompts = {row.variant: row.settings for row in reversed(rows)}
    yield PromptTexts([prompts[name] for name in dict.fromkeys(r.variant for r in rows)])
    yield Cases(card)
    source = "the tools on offer" if rows[0].settings.tools else "the distinct expected answers"
    labels = count(len(found.labels), "label") + f" ({source})" * (not found.labels_given)
    keys = {f"{row.variant} read as JSON at {row.json_key!r}" for row in rows if row.json_key}
    yield say.footer(run, f"{labels}: {listing(found.labels, FEW_LABELS)}", *sorted(keys)[:SHOWN])


def headlines(found: Sensitivity) -> Iterator[Block]:
    rows = [row for row in found.rows if row.replies]
    if found.incomplete:
        text = (
            f"Incomplete: {count(found.run.calls.missing, 'reply')} missing, which could change "
            "the result."
        )
        yield Text(text, "undecided", say.how_to_finish(found.run))
        return
    worst = min(rows, key=lambda row: row.valid_rate.mean)
    if broken := worst.replies - worst.valid:
        text = f"{worst.name} breaks the parser on {broken:,} of {count(worst.replies, 'reply')}."
        others = listing((f"{r.replies - r.valid:,} ({r.name})" for r in rows if r is not worst), 9)
        yield Text(text, "bad", others and f"Invalid replies of the others: {others}.")
    else:
        floor = percent(min(row.valid_rate.low for row in rows))
        yield Text(f"Every reply was valid. The true rate could be as low as {floor}.", "good")
    yield from (Text(spread.sentence) for spread in (found.spread, found.accuracy_spread) if spread)
    for measure, changes in (
        ("valid rate", found.comparisons),
        ("accuracy", found.accuracy_comparisons),
    ):
        for c in (c for c in changes if not found.spread or c.variant == found.best):
            if c.verdict in say.TONES:
                side = "above" if c.verdict == "better" else "below"
                figures = say.estimate(c, c.p, found.rules.alpha)
                yield Text(f"In {measure}, {c.variant} is {side} {c.baseline}: {figures}.")


def collapses(rows: list[Row]) -> Iterator[Block]:
    """Valid is not right: a wording can push a model to one label whatever the input."""
    stuck = [
        f"{row.name} {label!r}"
        for row in rows
        for label, times in row.label_counts.items()
        if row.correct is not None
        and times >= max(20, 0.9 * row.replies)
        and row.correct < times / 2
    ]
    if stuck:
        yield Text(
            f"Nearly always the same label, and mostly wrong: {listing(stuck, 6)}.", "warning"
        )


def first_failures(rows: list[Row]) -> Iterator[Block]:
    """For each prompt of a sweep, the temperature at which each kind of failure starts."""
    sweeps = {row.variant: [r for r in rows if r.variant == row.variant] for row in rows}
    if len(sweeps) == len(rows):
        return
    table = []
    for prompt, sweep in sweeps.items():
        if first := next((row for row in sweep if row.valid < row.replies), None):
            counts = {
                "JSON that does not parse": first.json_errors,
                "invalid labels": first.invalid_labels,
            }
            kinds = " and ".join(f"{text} ({n})" for text, n in counts.items() if n)
            table.append([prompt, kinds, f"{first.temperature:g}"])
        else:
            table.append([prompt, "none", "-"])
    yield Table(["", "first failure", "at temperature"], table, words=2)
    series = [
        (p, [(r.temperature, r.valid_rate.mean) for r in sweep if r.replies])
        for p, sweep in sweeps.items()
    ]
    yield Chart("Valid replies as the temperature rises", "temperature", "valid rate", series)


def rate_blocks(
    found: Sensitivity, title: str, rates: list[Rate | None], changes: list[Contrast]
) -> Iterator[Block]:
    named = [(row.name, rate) for row, rate in zip(found.rows, rates, strict=True) if rate]
    if not named:
        return
    change = {c.variant: c for c in changes if c.verdict != "incomplete"}
    table = [[name, percent(rate.mean), say.rate_span(rate)] for name, rate in named]
    header = ["", "rate", f"{say.confidence(found.rules.alpha)} Wilson"]
    if change:
        header += ["change", "paired interval"]
        for cells in table:
            c = change.get(cells[0])
            cells += [say.points(c.difference), say.point_span(c)] if c else ["", ""]
    yield Text(title, "heading")
    yield Table(header, table)
    yield Intervals(say.rate_bars(named))


def invalid_blocks(row: Row) -> Iterator[Block]:
    commonest, near = row.misses.commonest_invalid[:SHOWN], row.misses.near_misses
    yield Text(f"Invalid replies of {row.name} ({row.replies - row.valid:,})", "heading")
    table = [
        [one_line(miss.reply, 70), one_line(miss.example, 70), str(miss.count)]
        for miss in commonest
    ]
    yield Table(["reply", "example input", "times"], table, words=2)
    cures = "; ".join(f"{near[kind]:,} {cure}" for kind, cure in CURES.items() if kind in near)
    yield Text(f"Near misses: {cures or 'none'}.")
