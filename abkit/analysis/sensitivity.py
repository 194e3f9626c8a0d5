"""What the sensitivity tester finds. As JSON, `Sensitivity` is its report."""

from collections import Counter
from typing import Any

from abkit.analysis.contest import Contrast, Rate
from abkit.analysis.gates import Gate
from abkit.analysis.scorecard import Scorecard
from abkit.analysis.summary import RunSummary
from abkit.analysis.views import case_input
from abkit.base.records import Inline, Private, frozen
from abkit.inputs.variants import Variant
from abkit.running.log import RunLog
from abkit.running.rules import Rules
from abkit.scoring.labels import near_miss
from abkit.scoring.reading import readable

FEW_CASES = 10


@frozen
class Invalid:
    """One invalid reply, and how often it came."""

    reply: str
    count: int
    example: str
    near_miss: str | None


@frozen
class Misses:
    """The commonest invalid replies, and how many of all the invalid ones are near misses."""

    commonest_invalid: list[Invalid]
    near_misses: dict[str, int]


@frozen
class Row:
    """A wording at a temperature."""

    variant: str
    name: str
    temperature: float
    edit: str | None
    json_key: str | None
    replies: int
    valid: int
    invalid_labels: int
    json_errors: int
    errors: int
    correct: int | None
    valid_rate: Rate
    json_rate: Rate | None
    accuracy: Rate | None
    label_counts: dict[str, int]
    labels: list[str] | None  # Each case's, if there are few.
    misses: Inline[Misses]
    refusals: int
    cut_off: int
    served: int
    tokens: float | None
    cost: float | None
    settings: Variant


@frozen
class Sensitivity:
    """The comparisons are of the valid rate, each against the first wording."""

    rows: list[Row]
    comparisons: list[Contrast]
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


def misses(card: Scorecard, store: RunLog, variant: Variant) -> Misses:
    times, kinds, first = Counter[str](), Counter[str](), dict[str, tuple[str, str | None]]()
    made = zip(card.cases, card.spec.keys[variant.name], card.outcomes[variant.name], strict=False)
    for case, keys, outcomes in made:
        for key in (key for key, o in zip(keys, outcomes, strict=True) if o.score == 0):
            text = readable(reply := store.reply(key))[:200]
            text = text or f"({'empty' if reply.kind == 'ok' else reply.kind})"
            miss = near_miss(reply, variant, card.spec.scoring.labels or [])
            first.setdefault(text, (case_input(case, card.spec.scoring.expected)[:200], miss))
            times[text] += 1
            kinds.update([miss] if miss else [])
    return Misses([Invalid(text, n, *first[text]) for text, n in times.most_common(5)], dict(kinds))
