"""What the sensitivity tester finds. As JSON, `Sensitivity` is its report."""

from collections import Counter
from dataclasses import replace
from typing import Any

from abkit.analysis.doubt import Gate, Ruling, ruling
from abkit.analysis.examples import case_input
from abkit.analysis.pairing import Contrast, Rate, rate
from abkit.analysis.recount import Claim, recount, swap
from abkit.analysis.result import Findings
from abkit.analysis.stopping import Weighing
from abkit.analysis.summary import RunSummary, VariantSummary
from abkit.errors import extra
from abkit.inputs.rules import Rules
from abkit.inputs.variants import Variant
from abkit.jsondata import Inline, Json, Private, Record, picked
from abkit.scoring.labels import near_miss
from abkit.scoring.table import Scorecard, check, primary
from abkit.scoring.thinking import readable
from abkit.text import fold

FEW_CASES = 10


class Invalid(Record):
    """One invalid reply, and how often it came."""

    reply: str
    count: int
    example: str
    near_miss: str | None


class Condition(Record):
    """A wording at a temperature."""

    prompt: str
    variant: Variant
    edit: str | None = None


class Row(Record):
    """A condition's replies, counted."""

    condition: Condition
    summary: VariantSummary
    correct: int | None
    json_rate: Rate | None
    accuracy: Rate | None
    label_counts: dict[str, int]
    labels: list[str] | None  # Each case's, if there are few.
    commonest_invalid: list[Invalid]
    near_misses: dict[str, int]  # Among all the invalid replies.

    @property
    def counts(self) -> dict[str, int]:
        v = self.summary
        invalid, unparsed = v.kinds.get("invalid_label", 0), v.kinds.get("json_error", 0)
        kinds = {"invalid_labels": invalid, "json_errors": unparsed, "errors": v.errors}
        return {"replies": v.scored, "valid": v.passed or 0, **kinds}

    def as_json(self) -> Json:
        v, variant = self.summary, self.condition.variant
        row: Json = {"variant": self.condition.prompt, "name": v.name, "edit": self.condition.edit}
        asked = {"temperature": variant.temperature or 0.0, "json_key": variant.json_key or None}
        own = picked(self, "correct json_rate accuracy label_counts labels")
        own |= picked(self, "commonest_invalid near_misses") | {"valid_rate": v.rate}
        more = picked(v, "refusals cut_off settings") | picked(v.usage, "served tokens cost")
        return row | asked | self.counts | own | more


class Sensitivity(Record):
    """The comparisons are of the valid rate, each against the first wording."""

    rows: list[Row]
    comparisons: list[Ruling]
    accuracy_comparisons: list[Contrast]
    spread: Any  # Of rewordings, if there are any.
    accuracy_spread: Any
    rules: Rules
    gates: list[Gate]
    run: Inline[RunSummary]
    incomplete: bool
    labels: list[str]
    labels_given: bool
    best: str | None
    course: Private[dict[str, list[tuple[float, float]]]]


def sensitivity(
    found: Findings, weighing: Weighing, conditions: list[Condition], labels_given: bool
) -> Sensitivity:
    card, edits = weighing.card, {c.variant.name: c.edit for c in conditions}
    answered = "accuracy" in card.check_names(*card.outcomes)
    rows = [row_for(card, *both, answered) for both in zip(conditions, found.variants, strict=True)]
    on_accuracy = [c.over(check("accuracy")) for c in weighing.contests if answered]
    spread = extra("reword", "--reword").spread_of if any(edits.values()) else None
    rulings = []
    for n, decision in enumerate(found.comparisons):
        # Whether a gain is enough to ship is the harness's question.
        doubts = [h for h in decision.holds if h.lasting or found.rules.fail_if in h.gates]
        if answered and on_accuracy[n].verdict() == "better":
            claim = Claim(on_accuracy[n], wins=True)
            doubts += recount(claim, card.leads(claim.contest.names, check("accuracy")))
            doubts += (replace(doubt, gates=()) for doubt in swap(claim, "accuracy"))
        ruled = ruling(decision.contrast, doubts, found.rules)
        accepted = dict.fromkeys(decision.accepted + ruled.accepted)
        rulings.append(replace(ruled, accepted=list(accepted)))
    warnings = dict.fromkeys([*found.run.warnings, *(note for r in rulings for note in r.notes)])
    return Sensitivity(
        run=replace(found.run, warnings=list(warnings)),
        rows=rows,
        comparisons=rulings,
        accuracy_comparisons=[contest.contrast() for contest in on_accuracy],
        spread=spread and spread(card, None, edits),
        accuracy_spread=spread and spread(card, "accuracy", edits),
        incomplete=found.incomplete or not all(v.scored for v in found.variants),
        labels=card.marking.labels or [],
        labels_given=labels_given,
        **picked(found, "rules gates best course"),
    )


def row_for(card: Scorecard, condition: Condition, summary: VariantSummary, answered: bool) -> Row:
    variant, name, alpha = condition.variant, summary.name, card.rules.alpha
    given = Counter(outcome.label for outcome in card.all(name) if outcome.score)
    firsts = (fold(made[0].label or f"({made[0].status})") for made in card.outcomes[name])
    is_json, labels = variant.json_key or variant.tools, tuple(card.marking.labels or ())
    times, kinds, first = Counter[str](), Counter[str](), dict[str, tuple[str, str | None]]()
    failed = (n for n, made in enumerate(card.outcomes[name]) if 0 in primary(made))
    for a in (a for n in failed for a, outcome in card.attempts(name, n) if outcome.score == 0):
        text = readable(a.reply)[:200] or f"({'empty' if a.reply.kind == 'ok' else a.reply.kind})"
        miss = near_miss(a.reply, variant, labels)
        first.setdefault(text, (case_input(a.case, card.marking.expected)[:200], miss))
        times[text] += 1
        kinds.update([miss] if miss else [])
    return Row(
        condition=condition,
        summary=summary,
        correct=check("accuracy")(list(card.all(name))).count(1) if answered else None,
        json_rate=rate(card.means(name, check("json")), alpha) if is_json else None,
        accuracy=rate(card.means(name, check("accuracy")), alpha) if answered else None,
        label_counts={label: given[label] for label in labels},
        labels=list(firsts) if card.length <= FEW_CASES else None,
        commonest_invalid=[Invalid(text, n, *first[text]) for text, n in times.most_common(5)],
        near_misses=dict(kinds),
    )
