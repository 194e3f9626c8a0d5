"""A comparison in words and tables for people."""

from collections.abc import Iterator

from abkit.analysis.findings import Decision, Findings, Slice
from abkit.analysis.scorecard import Scorecard
from abkit.analysis.views import Example
from abkit.base.text import as_text, count, listing, one_line
from abkit.reports import phrases as say
from abkit.reports.document import Block, Cases, Examples, Intervals, PromptTexts, Table, Text
from abkit.reports.phrases import SHOWN, figure, percent, point_span, points, rate_span
from abkit.reports.verdicts import headlines

MOST_ROWS = 40
MOST_LABELS = 12
GUARDRAIL_UNITS = {
    "cost": ("cost of 1,000 calls", 1000, "+.4f"),
    "tokens": ("tokens a call", 1, "+.1f"),
    "latency": ("seconds a call", 1, "+.3f"),
}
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


def comparison_report(found: Findings, card: Scorecard) -> Iterator[Block]:
    contrasts, rules = [decision.contrast for decision in found.comparisons], found.rules
    baseline = contrasts[0].baseline if contrasts else found.variants[0].name
    yield from say.recording_notice(found.run)
    yield from headlines(found)
    yield from say.gate_texts(found.gates, found.incomplete, contrasts)
    if not found.run.date and contrasts and not rules.baseline:
        yield Text(
            f"The baseline is {baseline}, which came first; --baseline takes another.", "aside"
        )
    yield from say.run_notes(found.run)
    yield from say.race(found.best, found.course, contrasts, rules)
    yield Intervals(say.bars(c for c in contrasts if c.stopped != "dropped"), rules.margin / 100)
    if len(contrasts) > 1:
        yield Text(
            f"Intervals and p-values are corrected for {len(contrasts)} variants. Beating the "
            "baseline does not rank them against each other.",
            "aside",
        )
    yield from say.savings(found.run, rules)
    yield from variant_tables(found, card.relative)
    yield from label_tables(found)
    for decision in found.comparisons:
        yield from decision.opinion.blocks if decision.contrast.stopped != "dropped" else ()
        if decision.contrast.pairs and decision.contrast.stopped != "dropped":
            yield from paired_lines(decision, found)
            for kind, ids, examples in (
                ("Broken", decision.broken, decision.broken_examples),
                ("Fixed", decision.fixed, decision.fixed_examples),
            ):
                title = (
                    f"{kind} by {decision.contrast.variant} ({len(examples[:SHOWN])} of "
                    f"{len(ids):,})"
                )
                yield example_cases(title, examples[:SHOWN])
    if not contrasts:
        yield from own_rates(found)
    yield say.costs(found.variants, "mean score")
    yield PromptTexts(
        sorted((v.settings for v in found.variants), key=lambda v: v.name != baseline)
    )
    yield Cases(card)
    yield say.footer(found.run, f"scorer {found.scorer}")


def variant_tables(found: Findings, relative: bool) -> Iterator[Block]:
    variants, graded = found.variants, any(variant.passed is None for variant in found.variants)
    if not relative:  # There, a variant has no score of its own.
        titles = ["scored", "mean"] if graded else ["passed", "rate"]
        yield Table(
            [
                "",
                *titles,
                f"{say.confidence(found.rules.alpha)} Wilson",
                "errors",
                "refusals",
                "cut off",
            ],
            [
                [v.name, f"{v.passed}/" * (not graded) + str(v.scored), percent(v.rate.mean)]
                + [rate_span(v.rate), str(v.errors), str(v.refusals), str(v.cut_off)]
                for v in variants
            ],
        )
        yield Intervals(say.rate_bars((v.name, v.rate) for v in variants))
    used = [(v.name, v.usage) for v in variants] + (
        [("(judge)", found.judge.usage)] if found.judge else []
    )
    if any({u.latency_median, u.tokens, u.cost} != {None} for _, u in used):
        yield Table(
            ["", "median s", "p95 s", "tokens in", "tokens out", "cost"],
            [
                [name, figure(u.latency_median, ".2f"), figure(u.latency_p95, ".2f")]
                + [figure(u.input_tokens), figure(u.output_tokens), say.money(u.cost)]
                for name, u in used
            ],
        )
    for v in variants:
        kinds = [f"{v.kinds[kind]:,} {words}" for kind, words in KINDS.items() if kind in v.kinds]
        if v.unstable:
            some = listing(v.unstable_titles, SHOWN)
            kinds.append(f"{count(len(v.unstable), 'case')} unstable across repeats ({some})")
        if kinds:
            yield Text(f"{v.name}: {'; '.join(kinds)}.")
    if judge := found.judge:
        yield Text(
            f"The judge ({judge.model}) failed on {judge.errors} of {count(judge.calls, 'call')}."
        )


def label_tables(found: Findings) -> Iterator[Block]:
    tables = {v.name: v.confusion for v in found.variants if v.confusion}
    if not tables:
        return

    def shares(label: str) -> list[float | None]:
        rows = (table.get(label, {}) for table in tables.values())
        return [row.get(label, 0) / sum(row.values()) if row else None for row in rows]

    def change(label: str) -> float:
        rates = [share or 0 for share in shares(label)]
        return max(rates) - min(rates) if len(rates) > 1 else -rates[0]

    labels = sorted({label for table in tables.values() for label in table})
    shown = sorted(sorted(labels, key=change, reverse=True)[:MOST_LABELS])
    which = "differ most" if len(tables) > 1 else "are missed most"
    part = f" (the {len(shown)} of {len(labels)} that {which})" * (len(shown) < len(labels))
    yield Text(f"Right answers for each label{part}", "heading")
    replies = {
        label: max(sum(t.get(label, {}).values()) for t in tables.values()) for label in shown
    }
    yield Table(
        ["expected", "replies", *tables],
        [[n, f"{replies[n]:,}", *map(percent, shares(n))] for n in shown],
    )
    for name, table in tables.items():
        mistakes = [(n, a, b) for a, row in table.items() for b, n in row.items() if a != b]
        commonest = sorted(mistakes, key=lambda mistake: -mistake[0])[:SHOWN]
        if said := "; ".join(f"{wanted} as {given} ({n:,})" for n, wanted, given in commonest):
            yield Text(f"Commonest confusions of {name}: {said}.")


def own_rates(found: Findings) -> Iterator[Block]:
    v = found.variants[0]
    for title, rates in (("check", v.checks), (found.rules.by or "", v.groups)):
        if rates:
            yield Table(
                [title, v.name], [[name, percent(rates[name])] for name in rates][:MOST_ROWS]
            )
    yield example_cases("Some that failed", found.failed_examples)


def paired_lines(decision: Decision, found: Findings) -> Iterator[Block]:
    c, alpha = decision.contrast, found.rules.alpha
    if c.win_share:
        t = "undefined (no spread)"
        if c.t is not None and c.t_p is not None:
            t = f"= {c.t:.2f} (t-test {say.p_value(c.t_p)}, which decides nothing)"
        yield Text(
            f"{c.variant} fixed {c.wins:,}, broke {c.losses:,}, tied {c.ties:,}; paired t {t}; "
            f"win share {percent(c.win_share.mean)} (Wilson {rate_span(c.win_share)})."
        )
    rows = []
    for name, (title, scale, form) in GUARDRAIL_UNITS.items():
        if change := decision.guardrails[name]:
            ends = [
                format(end * scale, form) for end in (change.low, change.high) if end is not None
            ]
            relative = "-" if change.relative is None else f"{change.relative:+.0%}"
            rows.append(
                [title, format(change.difference * scale, form), " to ".join(ends) or "-", relative]
            )
    if rows:
        yield Table(["", "change", f"{say.confidence(alpha)} t interval", "relative"], rows)
    yield from slice_table("check", decision.checks, found)
    yield from slice_table(found.rules.by or "", decision.groups, found)


def slice_table(title: str, parts: list[Slice], found: Findings) -> Iterator[Block]:
    shown = sorted(parts, key=lambda part: part.contrast.verdict != "worse")[:MOST_ROWS]
    if not shown:
        return
    first = shown[0].contrast
    yield Table(
        [
            title,
            "verdict",
            "pairs",
            one_line(first.baseline, 40),
            one_line(first.variant, 40),
            "points",
            "interval",
        ],
        [
            [part.name, c.verdict, str(c.pairs), percent(c.baseline_mean), percent(c.variant_mean)]
            + [points(c.difference), point_span(c)]
            for part in shown
            for c in [part.contrast]
        ],
        words=2,
    )
    if len(parts) > 1:
        some = f" {MOST_ROWS} are shown, any that are worse first." * (len(parts) > MOST_ROWS)
        yield Text(f"These intervals are widened for {len(parts)} comparisons.{some}", "aside")


def example_cases(heading: str, examples: list[Example]) -> Examples:
    items = []
    for case in examples:
        texts = [("expected", as_text(case.expected))] * (case.expected is not None)
        for name, reply in case.replies.items():
            plain = reply.score in (0, 1, None) and reply.text
            texts.append((name, reply.text if plain else f"({reply.score or 0:.2f}) {reply.text}"))
        items.append((f"[{case.title}] {case.input}", texts))
    return Examples(heading, items)
