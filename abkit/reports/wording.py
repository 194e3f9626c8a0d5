"""The sensitivity tester's result in words and tables for people."""

from collections import Counter
from collections.abc import Iterator, Sequence

from abkit.analysis.contest import Contrast, Rate
from abkit.analysis.scorecard import Scorecard
from abkit.analysis.sensitivity import FEW_CASES, Row, Sensitivity
from abkit.analysis.summary import VariantSummary
from abkit.base.text import count, listing, one_line
from abkit.inputs.variants import Variant
from abkit.reports import phrases as say
from abkit.reports.document import Appendix, Blocks, Chart, Examples, Table, Text
from abkit.reports.phrases import SHOWN, percent

FEW_LABELS = 6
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
    "cut_off": "cut off (raise --max-tokens, or ask for less)",
}
Rates = Sequence[Rate | None]  # One for each row.


def wording_report(found: Sensitivity, card: Scorecard, full: bool) -> Blocks:
    yield from say.opening(found, headlines(found))
    if (cases := found.run.cases) <= FEW_CASES:
        yield Text(f"With {count(cases, 'case')} this is a hint, not a result.", "warning")
    yield from all_counts(found, card) if full else one_screen(found)


def one_screen(found: Sensitivity) -> Blocks:
    if (len(found.comparisons) == 1 or found.best) and (changes := list(changes_shown(found))):
        yield Text(". ".join(changes) + ".")
    yield say.bars(found)
    wilson, rows = f"{say.confidence(found.rules.alpha)} Wilson", []
    for row in found.rows:
        v, others = row.summary, (row.json_rate or Rate(), row.accuracy or Rate())
        valid = [f"{v.passed}/{v.scored}", percent(v.rate.mean), say.rate_span(v.rate)]
        rows.append([v.name, *valid, *(percent(rate.mean) for rate in others), str(v.errors)])
    header = ["", "valid", "rate", wilson, "JSON parses", "right", "call errors"]
    yield Table(header, rows).without_blanks()
    yield from first_failures(found.rows)
    tallies = [say.tally(r.contrast) for r in found.comparisons[:SHOWN] if r.contrast.t is not None]
    if tallies and not found.spread:
        yield Text(". ".join(tallies) + ".")
    worst = min(found.rows, key=lambda row: row.summary.rate.mean)
    for miss in worst.commonest_invalid[:1]:
        title = f"The commonest invalid reply ({count(miss.count, 'time')})"
        yield Examples(title, [(one_line(miss.example, 75), [(worst.summary.name, miss.reply)])])
    yield say.closing(found.run)


def all_counts(found: Sensitivity, card: Scorecard) -> Blocks:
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
    yield say.footer(run, f"{labels}: {listing(found.labels, FEW_LABELS)}", *keys[:SHOWN])


def invalid(variant: VariantSummary) -> int:
    return variant.scored - (variant.passed or 0)


def failing_rows(found: Sensitivity) -> list[Row]:
    return sorted((r for r in found.rows if invalid(r.summary)), key=lambda r: r.summary.rate.mean)


def headlines(found: Sensitivity) -> Blocks:
    if found.incomplete:
        missing = count(found.run.calls.missing, "reply")
        text = f"Incomplete: {missing} missing, which could change the result."
        yield Text(text, "undecided", say.how_to_finish(found.run))
        return
    held = {h.name: (c.contrast.variant, h) for c in found.comparisons[::-1] for h in c.holds}
    for name, hold in held.values():
        yield Text(f"Hold: for {name}, {hold.as_json()}.", "undecided")
    if failing := failing_rows(found):
        v, steps = failing[0].summary, []
        for row in failing[:2]:
            near = (f"{n:,} came {CURES[k]}" for k, n in Counter(row.near_misses).most_common(1))
            steps.append(f"Mend {row.summary.name}: {next(near, 'name the labels in it')}.")
        steps += [f"{len(failing) - 2} more fail too."] if failing[2:] else []
        text = f"{v.name} breaks the parser on {invalid(v):,} of {count(v.scored, 'reply')}."
        yield Text(text, "bad", " ".join(steps))
    else:
        floor = percent(min(row.summary.rate.low for row in found.rows))
        text = f"Every reply was valid. The true rate could be as low as {floor}."
        yield Text(text, "undecided" if held else "good")
    yield from (Text(spread.sentence) for spread in (found.spread, found.accuracy_spread) if spread)


def changes_shown(found: Sensitivity) -> Iterator[str]:
    valid = [ruling.contrast for ruling in found.comparisons]
    for measure, changes in (("valid rate", valid), ("accuracy", found.accuracy_comparisons)):
        for c in (c for c in changes if not found.spread or c.variant == found.best):
            if c.verdict in say.TONES and not found.incomplete:
                side = "above" if c.verdict == "better" else "below"
                figures = say.estimate(c, c.p, found.rules.alpha)
                yield f"In {measure}, {c.variant} is {side} {c.baseline}: {figures}"


def first_failures(rows: list[Row]) -> Blocks:
    """For each prompt of a sweep, the temperature at which each kind of failure starts."""
    sweeps: dict[str, list[tuple[float, VariantSummary]]] = {}
    for row in rows:
        heat = row.condition.variant.temperature or 0.0
        sweeps.setdefault(row.condition.prompt, []).append((heat, row.summary))
    if len(sweeps) == len(rows):
        return
    table, series = [], []
    for prompt, sweep in sweeps.items():
        heat, first = next((step for step in sweep if invalid(step[1])), sweep[0])
        kinds = [f"{text} ({first.kinds[k]})" for k, text in FAILURES.items() if k in first.kinds]
        table.append([prompt, " and ".join(kinds) or "none", f"{heat:g}" if kinds else "-"])
        series.append((prompt, [(heat, v.rate.mean) for heat, v in sweep if v.scored]))
    yield Table(["", "first failure", "at temperature"], table, words=2)
    yield Chart("Valid replies as the temperature rises", "temperature", "valid rate", series)


def rate_blocks(found: Sensitivity, title: str, rates: Rates, changes: list[Contrast]) -> Blocks:
    named = [(row.summary.name, rate) for row, rate in zip(found.rows, rates, strict=True) if rate]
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
    yield say.rate_bars(named)
