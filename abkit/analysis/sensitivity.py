"""What the sensitivity tester finds: each condition's replies, counted, and what holds a change."""

from collections import Counter
from dataclasses import dataclass, replace

from abkit.analysis.claim import Claim
from abkit.analysis.decision import Decision
from abkit.analysis.difference import Difference, Rate, rate_of
from abkit.analysis.holds.find import SUSPECTS
from abkit.analysis.holds.guessing import by_chance
from abkit.analysis.holds.hold import doubts_from
from abkit.analysis.spread import Spread, spread_of
from abkit.analysis.summary import VariantSummary
from abkit.holds.decision import Result
from abkit.holds.hold import recount
from abkit.inputs.cases import Case
from abkit.inputs.sweep import Condition
from abkit.models.reply import Kind
from abkit.scoring.table import ScoreTable, on_check
from abkit.scoring.thinking import readable
from abkit.tester.sweep import near_miss
from abkit.text import fold

FEW_CASES = 10
ACCURACY = "accuracy"  # The check that a valid reply is also right.


@dataclass(frozen=True)
class Invalid:
    """One invalid reply, and how often it came."""

    reply: str
    count: int
    case: Case
    near_miss: str | None


@dataclass(frozen=True)
class Wording:
    """A condition's replies, counted."""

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
    """Where the cases have answers, each wording is compared on accuracy too."""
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
    """Whether a gain is enough to ship is the harness's question. A gain in accuracy is doubted."""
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
    """Each different one, the commonest first, and how many just missed in each way."""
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
