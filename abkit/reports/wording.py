"""The sensitivity tester's result in words and tables for people."""

from collections import Counter
from collections.abc import Iterator

from abkit.analysis.pairing import Rate
from abkit.analysis.sensitivity import FEW_CASES, Row, Sensitivity
from abkit.analysis.summary import VariantSummary
from abkit.errors import extra
from abkit.reports import phrases as say
from abkit.reports.document import Blocks, Chart, Examples, Table, Text
from abkit.reports.phrases import SHOWN, percent
from abkit.scoring.table import Scorecard
from abkit.text import count, one_line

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


def wording_report(found: Sensitivity, card: Scorecard, full: bool) -> Blocks:
    yield from say.opening(found, headlines(found))
    if (cases := found.run.cases) <= FEW_CASES:
        yield Text(f"With {count(cases, 'case')} this is a hint, not a result.", "warning")
    if full:
        yield from extra("pages.details", "--details").wording_details(found, card)
        return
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
