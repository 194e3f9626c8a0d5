"""Lay out the report of a run. Both scripts use this one layout."""

from collections.abc import Iterable, Mapping, Sequence

from abkit.analysis.difference import Difference
from abkit.analysis.failures import (
    WRONG,
    CaseView,
    FailureCount,
    answer_read,
    case_input,
    failed_examples,
)
from abkit.analysis.summary import Confusion, groups_of, label_changes, labels_due
from abkit.holds.decision import Decision, Gate, Result
from abkit.holds.hold import Claim
from abkit.inputs.options import Rules
from abkit.reports.document import (
    SHOWN,
    Appendix,
    Bar,
    Block,
    Blocks,
    Examples,
    Intervals,
    Lines,
    Table,
    Text,
    confidence,
    percent,
    point_span,
    points,
    rate_span,
)
from abkit.reports.verdicts import EXPECTED, headlines, opinion_blocks, told_apart, warnings_of
from abkit.scoring.find import readable
from abkit.scoring.table import ScoreTable, on_check
from abkit.stats import known_mean
from abkit.text import as_text, count, is_blank, listing, one_line

MOST_ROWS = 40
NO_SCORE = {
    "judge_error": "without a usable verdict from the judge",
    "scorer_error": "on which the scorer failed",
    "not_called": "still to come",
}

MOST_LABEL_ROWS = 12
# Each figure's title, its scale and its format.
CHANGE_UNITS = {
    "cost": ("cost of 1,000 calls", 1000, "+.4f"),
    "tokens": ("tokens a call", 1, "+.1f"),
    "latency": ("seconds a call", 1, "+.3f"),
}

MOST_KINDS = 6  # For each variant, in the full report.
MOST_ANSWERS = 40


def report_blocks(
    result: Result, full: bool, headlines: Blocks, body: Iterable[Block], facts: list[str]
) -> Blocks:
    """Lay out the report of either script. The short one leaves out what is zero or unknown."""
    yield from report_opening(result, headlines)
    yield from body
    if full:
        yield from failure_tables(result)
        yield from answers_table(result)
        prompts = [variant.settings for variant in result.variants]
        prompts.sort(key=lambda prompt: prompt.name != result.experiment.baseline)
        yield Appendix(prompts, result.table)
    yield footer(result, full, facts)


def main_figures(result: Result, rates: Table, full: bool) -> Blocks:
    """Show each difference, each variant's own rate, and how many cases moved."""
    yield difference_bars(result)
    if len(result.decisions) > 1:
        fact = f"Intervals and p-values are corrected for {len(result.decisions)} variants."
        yield Text(f"{fact} Beating the baseline does not rank them against each other.", "aside")
    if not result.table.relative:  # There, a variant has no score of its own.
        yield rates if full else rates.without_blanks()
    yield from odd_replies(result)
    lines = [tally(one.claim, full) for one in result.decisions if one.difference.win_share]
    if full:
        yield Lines(lines)
    elif len(result.decisions) <= SHOWN:
        yield Lines(lines + commonest_failures(result))


def comparison_blocks(result: Result, full: bool) -> Blocks:
    if result.is_unchanged:
        yield Text(f"Gate ({result.rules.fail_if}) passed. {warnings_of(result)[0]}", "good")
        return
    facts = [f"scorer {result.table.marking.name}"]
    body = comparison_details(result, full)
    yield from report_blocks(result, full, headlines(result), body, facts)


def comparison_details(result: Result, full: bool) -> Blocks:
    experiment = result.experiment
    yield from main_figures(result, rate_table(result), full)
    if not experiment.date and result.decisions and not result.rules.baseline:
        text = f"The baseline is {experiment.baseline}, which came first; see --baseline."
        yield Text(text, "aside")
    for decision in result.decisions:
        claim = decision.claim
        if decision.difference.dropped:
            continue
        yield from opinion_blocks(claim)
        checks = {name: check.difference() for name, check in claim.checks.items()}
        shown = {name: check for name, check in checks.items() if full or check.verdict == "worse"}
        failures = {name: failing(result.table, claim.names, name) for name in checks}
        yield from parts_table("check", shown, failures)
        groups = groups_of(result.table, decision.variant)
        yield from parts_table(claim.rules.by or "", claim.groups, groups)
        if full:
            yield from change_table(decision)
            yield moved_cases(decision, -1, SHOWN)
            yield moved_cases(decision, +1, SHOWN)
        elif not (claim.opinion and claim.opinion.differ):
            yield moved_cases(decision, -1, most=1)
    yield from own_rates(result, examples=None if full else 2)
    if full:
        yield from label_table(result)


def tally(claim: Claim, full: bool) -> str:
    """Count the cases that moved, and name each clear change of 5% or more in cost or time."""
    one = claim.difference
    text = (
        f"{one.variant} fixed {count(one.wins, 'case')}, broke {one.losses:,} and tied {one.ties:,}"
    )
    for name, change in claim.changes.items():
        if change and change.low and change.high and change.relative:
            if change.low * change.high > 0 and abs(change.relative) >= 0.05:
                text += f"; {name} {change.relative:+.0%}"
    text += "."
    if full and one.win_share:
        share = f"{percent(one.win_share.mean)} of the cases ({rate_span(one.win_share)})"
        text += f" With ties as a half, it wins {share}."
    if one.t is not None:
        text += f" The difference is {one.t:.2f} times its standard error (the paired t)."
    return text


def report_opening(result: Result, headlines: Iterable[Block]) -> Blocks:
    """Give the gates and the verdicts, what weakens the run, and what a stop saved."""
    run = result.run
    if recorded := result.experiment.past.recorded:
        model = ", ".join(models_of(result)) or "a real model"
        yield Text(f"Replaying a recording of {model}, made on {recorded[:10]}.", "aside")
    yield from gate_texts(result, result.incomplete)
    yield from headlines
    if run.stopped:
        yield Text(f"The run stopped: {run.stopped}.", "warning")
    for error in run.errors[:SHOWN]:
        where = f"first at {error.case.title}, {error.variant}"
        yield Text(f"{count(error.count, 'error')} ({where}): {error.message}", "warning")
    for warning in warnings_of(result):
        yield Text(warning, "warning")
    if result.best:
        yield from race(result, result.best)
    if result.rules.adaptive:
        how = "The race" if result.rules.pick_best else "Stopping early"
        saved = "would have saved" if run.calls.saved_in_replay else "saved"
        yield Text(f"{how} {saved} {run.calls.saved:,} of {count(run.calls.planned, 'call')}.")


def models_of(result: Result) -> list[str]:
    return sorted({variant.model for variant in result.experiment.variants if variant.model})


def gate_name(gate: Gate, rules: Rules) -> str:
    """Return the gate, or the floor and what it is on."""
    if gate.floor is None:
        return gate.name
    return f"{gate.floor:g}% {'valid' if rules.min_score is None else 'score'}"


def gate_texts(result: Result, incomplete: bool) -> Blocks:
    """Write a line for each gate, with the loss that the cases could not rule out."""
    rules = result.rules
    loss = -100 * min((one.difference.worst_low for one in result.decisions), default=0)
    for gate in result.gates:
        name = f"Gate ({gate_name(gate, rules)})"
        if incomplete:
            yield Text(f"{name} not passed: the run is incomplete.", "undecided")
        elif gate.failing:
            text = f"{name} failed for {', '.join(gate.failing)}."
            if gate.name == "unproven" and loss >= rules.margin:
                text += f" These cases rule out only a loss of over {loss:.1f} points,"
                text += f" and --margin is {rules.margin:g}."
            yield Text(text, "bad")
        elif gate.name == "worse" and loss > 0:
            missed = f"A drop of up to {loss:.1f} points could have been missed."
            yield Text(f"{name} passed. {missed}", "good")
        else:
            yield Text(f"{name} passed.", "good")


def race(result: Result, best: str) -> Blocks:
    """Rank the variants of a race, by how far each came and by its score."""
    measure = on_check(result.rules.race_on)
    scores = {name: result.table.means(name, measure) for name in result.table.columns}
    endings = {decision.variant: decision.difference.stopped for decision in result.decisions}
    fates = {"dropped": "dropped", "futility": "gave up", "verdict": "decided", None: "finished"}
    rows = []
    for name in sorted(scores, key=lambda n: (n != best, -len(scores[n]), -sum(scores[n]))):
        score = percent(known_mean(scores[name]))
        rows.append([name, fates[endings.get(name)], f"{len(scores[name]):,}", score])
    yield Text("The race", "heading")
    header = ["", "ended", f"{result.rules.unit_noun}s", result.rules.race_on or "score"]
    yield Table(header, rows, words=2)
    lead = f"{best} led at the end. That does not show that it beats the runner-up"
    yield Text(f"{lead}, and a winner's own score runs a little high.", "aside")


def footer(result: Result, full: bool, facts: Sequence[str] = ()) -> Text:
    """Write the last line, which says what was run and where its log is."""
    experiment, run, path = result.experiment, result.run, result.table.store.path
    parts = [count(len(experiment.cases), "case")]
    if full:
        parts = [f"{parts[0]} from {experiment.source}" if experiment.source else parts[0], *facts]
        parts.append(count(experiment.repeats, "repeat"))
    if full and experiment.date:  # Another tool's results have no calls to speak of.
        parts += [*models_of(result), experiment.date[:10], f"seed {experiment.seed}"]
    if run.reused_dates and not experiment.past.recorded:
        dates = " to ".join(dict.fromkeys([run.reused_dates[0], run.reused_dates[-1]]))
        parts.append(
            f"{count(run.calls.made, 'call')} made, {run.calls.reused:,} reused from {dates}"
        )
    text = "; ".join(parts) + "."
    if not full:
        text += f" {answers_to_check(result)}".rstrip() + " Add --details for the full report."
    return Text(f"{text} Log: {path}" if path else text, "aside")


def difference_bars(result: Result) -> Intervals:
    """Draw the interval of each comparison that has a verdict."""
    bars = []
    for decision in result.decisions:
        one = decision.difference
        if one.verdict != "incomplete" and not one.dropped:
            tone = "held" if decision.holds else one.verdict
            bars.append(Bar(one.variant, one.estimate, one.low, one.high, tone))
    return Intervals(bars, result.rules.margin / 100)


def rate_table(result: Result) -> Table:
    is_graded = any(variant.passed is None for variant in result.variants)
    header = ["", "scored", "mean"] if is_graded else ["", "passed", "rate"]
    header += [f"{confidence(result.rules.alpha)} interval", "errors", "refusals", "cut off"]
    rows = []
    for one in result.variants:
        scored = str(one.scored) if is_graded else f"{one.passed}/{one.scored}"
        faults = map(str, (one.errors, one.refusals, one.cut_off))
        rows.append([one.name, scored, percent(one.rate.mean), rate_span(one.rate), *faults])
    return Table(header, rows)


def odd_replies(result: Result) -> Blocks:
    """Count the replies that have no score, or a score that varies."""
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


def own_rates(result: Result, examples: int | None) -> Blocks:
    """Show the checks, groups and failures of a prompt that ran alone."""
    if result.decisions:
        return
    variant = result.variants[0]
    checks = {name: failing(result.table, [variant.name], name) for name in variant.checks}
    groups = groups_of(result.table, variant.name)
    for title, rates, cases in (
        ("check", variant.checks, checks),
        (result.rules.by or "", variant.groups, groups),
    ):
        if names := list(rates)[:MOST_ROWS]:
            rows = [[name, percent(rates[name])] for name in names]
            yield Table([title, variant.name], rows, cases=[cases[name] for name in names])
    yield example_cases("Some that failed", failed_examples(result.table)[:examples])


def failing(table: ScoreTable, names: Sequence[str], check: str) -> list[int]:
    """List the cases on which any of these variants fails a check."""
    found = []
    for position in range(table.reached(*names)):
        scores = [score for name in names for score in table.columns[name][position]]
        if set(on_check(check)(scores)) - {None, 1}:
            found.append(position)
    return found


def parts_table(
    title: str, parts: Mapping[str, Difference], cases: Mapping[str, list[int]]
) -> Blocks:
    """Yield the comparison on some checks or groups, among all those in `cases`."""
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
    yield Table(header, rows, words=2, cases=[cases[name] for name in names])
    if (among := len(cases)) > 1:
        widened = f"These intervals are widened for {among} comparisons in all."
        yield Text(f"{widened} Any that are worse come first.", "aside")


def moved_cases(decision: Decision, sign: int, most: int) -> Examples:
    """Show some cases that the variant fixed (+1) or broke (-1)."""
    positions = decision.moved(sign)
    some = decision.examples(positions[:most], sign)
    verb = "Fixed" if sign > 0 else "Broken"
    return example_cases(f"{verb} by {decision.variant} ({len(some)} of {len(positions):,})", some)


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
    yield Text(
        f"Right answers for each label, the worst first (of {len(labels)} labels)", "heading"
    )
    rows = []
    for change in labels[:MOST_LABEL_ROWS]:
        shares = [share_right(confusion, change.label) for confusion in confusions.values()]
        rows.append([change.label, f"{change.replies:,}", *shares])
    due = list(labels_due(result.table, baseline.settings))
    cases = [[position for position, label, _ in due if label == row[0]] for row in rows]
    yield Table(["expected", "replies", *confusions], rows, cases=cases)


def share_right(confusion: Confusion, label: str) -> str:
    given = confusion.get(label)
    return percent(given.get(label, 0) / sum(given.values()) if given else None)


def change_table(decision: Decision) -> Blocks:
    rows = []
    for name, (title, scale, form) in CHANGE_UNITS.items():
        if change := decision.claim.changes[name]:
            ends = [format(e * scale, form) for e in (change.low, change.high) if e is not None]
            relative = "-" if change.relative is None else f"{change.relative:+.0%}"
            difference = format(change.difference * scale, form)
            rows.append([title, difference, " to ".join(ends) or "-", relative])
    if rows:
        interval = f"{confidence(decision.claim.rules.alpha)} t interval"
        yield Table(["", "change", interval, "relative"], rows)


def commonest_failures(result: Result) -> list[str]:
    """Write a line for each variant that has a kind of failure worth naming."""
    lines = []
    dropped = [decision.variant for decision in result.decisions if decision.difference.dropped]
    for name, failures in result.failures.items():
        for first in failures.counts[:1]:
            if first.kind != WRONG and name not in dropped and not result.table.relative:
                share = f"{first.count:,} of {count(len(failures.failed), 'failure')}"
                lines.append(f"Why {name} fails most ({share}): {first.kind}.")
    return lines


def failure_tables(result: Result) -> Blocks:
    """Tabulate the ways in which each variant fails. The rarer ones share the last row."""
    if result.table.relative:
        return
    for name, failures in result.failures.items():
        kinds, rarer = failures.counts[:MOST_KINDS], failures.counts[MOST_KINDS:]
        if rarer:
            replies = [reply for kind in rarer for reply in kind.replies]
            kinds.append(FailureCount(count(len(rarer), "other kind"), replies))
        if kinds:
            rows = [failure_row(result, name, kind) for kind in kinds]
            cases = [kind.positions for kind in kinds]
            yield Text(f"Why {name} fails", "heading")
            yield Table(["failure", "example", "replies"], rows, words=2, cases=cases)


def failure_row(result: Result, name: str, kind: FailureCount) -> list[str]:
    position, repeat = kind.replies[0]
    attempt, score = result.table.attempts(name, position)[repeat]
    said = readable(attempt.reply)
    if read := answer_read(attempt, score):
        said = read_and_expected(read, attempt.expected)
    return [kind.kind, f"[{attempt.case.title}] {one_line(said, 60)}", f"{kind.count:,}"]


def answers_to_check(result: Result) -> str:
    """Say in a sentence how many expected answers may be wrong, if any."""
    if not result.suspect_answers:
        return ""
    cases = count(len(result.suspect_answers), "case")
    fact = f"All the prompts give the same wrong answer on {cases}"
    return f"{fact}: your answer key may be wrong there, or the model."


def answers_table(result: Result) -> Blocks:
    """List the cases where all the prompts give the same wrong answer."""
    if not result.suspect_answers:
        return
    rows = []
    for one in result.suspect_answers[:MOST_ANSWERS]:
        texts = [
            case_input(one.case, result.table.marking.expected),
            as_text(one.expected),
            one.given,
        ]
        rows.append([one.case.title, *(one_line(text, 80) for text in texts)])
    cases = [[one.position] for one in result.suspect_answers]
    yield Text("Answers to check", "heading")
    yield Text(f"{answers_to_check(result)} This lists {len(rows)} of them.")
    yield Table(["case", "input", "expected", "all gave"], rows, words=4, cases=cases)


def example_cases(heading: str, examples: Iterable[CaseView]) -> Examples:
    """Show cases, each with its answer and one reply of each variant."""
    items = []
    for view in examples:
        texts = {} if is_blank(view.expected) else {EXPECTED: as_text(view.expected)}
        texts |= {name: replies[0].text for name, replies in view.replies.items()}
        shown = []
        for name, text in told_apart(texts).items():
            score = view.replies[name][0].score if name in view.replies else None
            is_plain = score in (0, 1, None) and text
            shown.append((name.strip(), text if is_plain else f"({score or 0:.2f}) {text}"))
            if score == 0 and (read := view.replies[name][0].read):
                shown.append(("", read_and_expected(read, view.expected)))
        items.append((f"[{view.case.title}] {view.input}", shown))
    return Examples(heading, items)


def read_and_expected(read: str, expected: object) -> str:
    found = f"read {one_line(read, 24)}"
    return found if is_blank(expected) else f"{found}, expected {one_line(as_text(expected), 24)}"
