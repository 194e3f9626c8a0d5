"""Count the valid replies to each of the tester's wordings, and report on them."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from abkit.analysis.difference import Difference, Rate, rate_of
from abkit.analysis.failures import case_input
from abkit.analysis.summary import VariantSummary
from abkit.holds.decision import Decision, Result
from abkit.holds.fair_chance import SUSPECTS
from abkit.holds.guessing import by_chance
from abkit.holds.hold import Claim, doubts_from, recount
from abkit.inputs.cases import Case
from abkit.jsondata import Json
from abkit.models.reply import Kind
from abkit.reports.as_json import (
    as_json,
    difference_json,
    failures_json,
    held_json,
    json_or_null,
    run_json,
)
from abkit.reports.comparison import main_figures, report_blocks
from abkit.reports.document import (
    SHOWN,
    TONES,
    Blocks,
    Examples,
    Lines,
    Table,
    Text,
    confidence,
    estimate_text,
    how_to_finish,
    p_value,
    percent,
    rate_span,
)
from abkit.scoring.find import readable
from abkit.scoring.table import ScoreTable, on_check
from abkit.stats import TIE, chi2_sf, known_mean, mean, normal_sf
from abkit.tester.sweep import Condition, near_miss
from abkit.text import count, fold, listing, one_line

FEW_CASES = 10
ACCURACY = "accuracy"  # The check that a valid reply is also right.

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

FEW_LABELS = 6


@dataclass(frozen=True)
class Spread:
    """How far apart the rates of some rewordings lie, beside what noise alone would give."""

    observed: float
    noise: float
    p: float
    wording_sd: float
    best: str
    worst: str
    cases: int


def wording_spread(rows: Sequence[Sequence[float]], names: Sequence[str]) -> Spread:
    """Test whether wording moves a score.

    Each row is a case and each column a wording. On pass/fail the test is Cochran's Q.
    """
    n, m = len(rows), len(rows[0])
    means = [mean(column) for column in zip(*rows, strict=True)]
    between = n * sum((one - mean(means)) ** 2 for one in means)
    within = sum((score - mean(row)) ** 2 for row in rows for score in row)
    noise = max(0.0, within - between) / (n * (n - 1) * (m - 1))
    return Spread(
        observed=max(means) - min(means),
        noise=expected_range(m) * math.sqrt(noise),
        p=chi2_sf(n * (m - 1) * between / within, m - 1) if within > TIE else 1.0,
        wording_sd=math.sqrt(max(0.0, between / (n * (m - 1)) - noise)),
        best=names[means.index(max(means))],
        worst=names[means.index(min(means))],
        cases=n,
    )


def expected_range(draws: int) -> float:
    """Return the mean of largest minus smallest among standard normal draws."""
    points = (i / 20 for i in range(-200, 201))
    return sum(1 - normal_sf(x) ** draws - normal_sf(-x) ** draws for x in points) / 20


def spread_of(table: ScoreTable, check: str | None) -> Spread | None:
    """Measure the spread of the valid rate or a check, on the units that all wordings answered."""
    names, measure = table.experiment.names, on_check(check)
    rows = []
    for unit in table.units(*names):
        row = []
        for name in names:
            row.append(known_mean(v for n in unit for v in measure(table.columns[name][n])))
        if None not in row:
            rows.append([value or 0.0 for value in row])
    return wording_spread(rows, names) if len(rows) > 1 else None


@dataclass(frozen=True)
class Invalid:
    """One invalid reply, and how often it came."""

    reply: str
    count: int
    case: Case
    near_miss: str | None


@dataclass(frozen=True)
class Wording:
    """The counts of one condition's replies."""

    condition: Condition
    summary: VariantSummary
    correct: int | None
    json_rate: Rate | None
    accuracy: Rate | None
    label_counts: dict[str, int]
    labels: list[str] | None  # Each case's, if there are few.
    commonest_invalid: list[Invalid]
    near_misses: Counter[str]  # Among all the invalid replies.

    @property
    def temperature(self) -> float:
        return self.condition.variant.temperature or 0.0

    @property
    def valid(self) -> int:
        return self.summary.passed or 0

    @property
    def invalid(self) -> int:
        return self.summary.scored - self.valid


@dataclass(frozen=True)
class Sensitivity:
    """The result's decisions are on the valid rate, each against the first wording."""

    result: Result
    rows: list[Wording]
    accuracy: list[Difference]
    spread: Spread | None  # Of rewordings, if there are any.
    accuracy_spread: Spread | None
    labels_given: bool


def sensitivity_of(result: Result, conditions: list[Condition], labels_given: bool) -> Sensitivity:
    """Count the tester's results. Where the cases have answers, compare accuracy too."""
    table = result.table
    has_answers = ACCURACY in table.check_names(*table.columns)
    decisions, accuracy = [], []
    for decision in result.decisions:
        pairing = decision.claim.pairing.over(on_check(ACCURACY))
        claim = Claim(pairing, pairing.difference(), check=ACCURACY)
        decisions.append(with_testers_holds(decision, claim))
        if has_answers:
            accuracy.append(claim.difference)
    incomplete = result.incomplete or not all(variant.scored for variant in result.variants)
    both = zip(conditions, result.variants, strict=True)
    is_reworded = any(condition.edit for condition in conditions)
    return Sensitivity(
        result=replace(result, decisions=decisions, incomplete=incomplete),
        rows=[row_for(table, condition, summary, has_answers) for condition, summary in both],
        accuracy=accuracy,
        spread=spread_of(table, None) if is_reworded else None,
        accuracy_spread=spread_of(table, ACCURACY) if is_reworded else None,
        labels_given=labels_given,
    )


def with_testers_holds(decision: Decision, on_accuracy: Claim) -> Decision:
    """Keep only the holds that matter to the tester, and add those on a gain in accuracy."""
    rules = decision.claim.rules
    holds = [hold for hold in decision.holds if hold.doubts_scores or rules.fail_if in hold.gates]
    holds += decision.doubts.accepted
    holds += recount(on_accuracy, SUSPECTS)
    holds += [replace(hold, gates=()) for hold in by_chance(on_accuracy)]
    return replace(decision, doubts=doubts_from(holds, rules, decision.difference))


def row_for(
    table: ScoreTable, condition: Condition, summary: VariantSummary, has_answers: bool
) -> Wording:
    name, alpha = summary.name, table.rules.alpha
    given = Counter(score.label for score in table.all(name) if score.value)
    is_json = condition.variant.json_key or condition.variant.tools
    invalid, near_misses = invalid_replies(table, name)
    return Wording(
        condition=condition,
        summary=summary,
        correct=on_check(ACCURACY)(list(table.all(name))).count(1) if has_answers else None,
        json_rate=rate_of(table.means(name, on_check("json")), alpha) if is_json else None,
        accuracy=rate_of(table.means(name, on_check(ACCURACY)), alpha) if has_answers else None,
        label_counts={label: given[label] for label in table.marking.labels or ()},
        labels=first_labels(table, name) if table.length <= FEW_CASES else None,
        commonest_invalid=invalid[:5],
        near_misses=near_misses,
    )


def first_labels(table: ScoreTable, name: str) -> list[str]:
    firsts = [scores[0] for scores in table.columns[name]]
    return [fold(score.label or f"({score.status})") for score in firsts]


def invalid_replies(table: ScoreTable, name: str) -> tuple[list[Invalid], Counter[str]]:
    """Count each different invalid reply, and how many just missed in each way."""
    labels = tuple(table.marking.labels or ())
    found: dict[str, Invalid] = {}
    near_misses: Counter[str] = Counter()
    for _, attempt in table.replies_where(lambda score: score.value == 0, [name]):
        kind = Kind.EMPTY if attempt.reply.kind == Kind.OK else attempt.reply.kind
        text = readable(attempt.reply)[:200] or f"({kind})"
        miss = near_miss(attempt.reply, attempt.variant, labels)
        before = found.get(text, Invalid(text, 0, attempt.case, miss))
        found[text] = replace(before, count=before.count + 1)
        if miss:
            near_misses[miss] += 1
    return sorted(found.values(), key=lambda one: -one.count), near_misses


def valid_table(found: Sensitivity) -> Table:
    interval, rows = f"{confidence(found.result.rules.alpha)} interval", []
    for row in found.rows:
        one, others = row.summary, (row.json_rate or Rate(), row.accuracy or Rate())
        valid = [f"{one.passed}/{one.scored}", percent(one.rate.mean), rate_span(one.rate)]
        rows.append([one.name, *valid, *(percent(rate.mean) for rate in others), str(one.errors)])
    return Table(["", "valid", "rate", interval, "JSON parses", "right", "call errors"], rows)


def failing_rows(found: Sensitivity) -> list[Wording]:
    """List the wordings that have any invalid reply, the worst first."""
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
    changes = [f"{sentence}." for sentence in changes_shown(found)]
    more = f"There are {count(len(changes) - SHOWN, 'more difference')}; --format json has all."
    yield Lines([*changes[:SHOWN], more] if len(changes) > SHOWN + 1 else changes)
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
    """Yield each difference that the data show. Among rewordings, only a race's leader's."""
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
    result = found.result
    labels = result.table.marking.labels or []
    facts = [f"{count(len(labels), 'label')}: {listing(labels, FEW_LABELS)}"]
    return report_blocks(
        result, full, wording_headlines(found), wording_details(found, full), facts
    )


def wording_details(found: Sensitivity, full: bool) -> Blocks:
    if full:
        yield from main_figures(found.result, valid_table(found), full)
    else:  # Its headlines have given the differences.
        yield valid_table(found).without_blanks()
    yield from first_failures(found.rows)
    if full:
        header = ["", "replies", "valid", "invalid label", "bad JSON", "call errors"]
        rows = []
        for one in (row.summary for row in found.rows):
            invalid = [one.kinds["invalid_label"], one.kinds["json_error"]]
            rows.append([one.name, *map(str, [one.scored, one.passed, *invalid, one.errors])])
        yield Table(header, rows)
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


def label_counts(found: Sensitivity) -> Blocks:
    """Show the labels given, since a wording can stay valid and yet shift its answers."""
    table = found.result.table
    labels = table.marking.labels or []
    if len(table.cases) <= FEW_CASES:
        for row in found.rows:
            given = ", ".join(one_line(label, 24) for label in row.labels or ())
            yield Text(f"{row.summary.name}: {given} ({row.valid}/{row.summary.scored} valid)")
    elif len(labels) <= FEW_LABELS:
        rows = [[row.summary.name, *map(str, row.label_counts.values())] for row in found.rows]
        yield Table(["label given", *labels], rows)


def sensitivity_json(found: Sensitivity) -> Json:
    result, marking = found.result, found.result.table.marking
    return {
        "rows": [row_json(row, result) for row in found.rows],
        "comparisons": [held_json(decision) for decision in result.decisions],
        "accuracy_comparisons": [difference_json(one) for one in found.accuracy],
        "spread": json_or_null(found.spread),
        "accuracy_spread": json_or_null(found.accuracy_spread),
        **run_json(result),
        "labels": marking.labels or [],
        "labels_given": found.labels_given,
    }


def row_json(row: Wording, result: Result) -> Json:
    one, column = row.summary, result.table.marking.expected
    invalid = []
    for miss in row.commonest_invalid:
        asked = case_input(miss.case, column)[:200]
        invalid.append(
            {
                "reply": miss.reply,
                "count": miss.count,
                "example": asked,
                "near_miss": miss.near_miss,
            }
        )
    return {
        "variant": row.condition.prompt,
        "name": one.name,
        "edit": row.condition.edit,
        "temperature": row.temperature,
        "json_key": row.condition.variant.json_key or None,
        "replies": one.scored,
        "valid": row.valid,
        "invalid_labels": one.kinds["invalid_label"],
        "json_errors": one.kinds["json_error"],
        "errors": one.errors,
        "correct": row.correct,
        "json_rate": json_or_null(row.json_rate),
        "accuracy": json_or_null(row.accuracy),
        "label_counts": row.label_counts,
        "labels": row.labels,
        "commonest_invalid": invalid,
        "failures": failures_json(result.failures[one.name]),
        "near_misses": dict(row.near_misses),
        "valid_rate": as_json(one.rate),
        "refusals": one.refusals,
        "cut_off": one.cut_off,
        "settings": one.settings.as_json(),
        "served": one.usage.served,
        "tokens": one.usage.tokens,
        "cost": one.usage.cost,
    }
