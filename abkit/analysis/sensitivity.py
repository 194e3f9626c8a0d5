"""What the sensitivity tester finds. As JSON, `Sensitivity` is its report."""

import math
from collections import Counter
from collections.abc import Sequence

from abkit.analysis.contest import Contrast, Rate
from abkit.analysis.gates import Gate
from abkit.analysis.scorecard import Measure, Scorecard, known_mean
from abkit.analysis.summary import RunSummary
from abkit.analysis.views import case_input
from abkit.base.distributions import chi2_sf, expected_range
from abkit.base.records import Inline, Private, frozen
from abkit.base.stats import TIE
from abkit.inputs.variants import Variant
from abkit.running.rules import Rules
from abkit.running.store import Store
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
class Spread:
    """Best minus worst wording, beside what noise alone gives."""

    observed: float
    noise: float
    p: float
    wording_sd: float
    best: str
    worst: str
    cases: int


@frozen
class Sensitivity:
    """The comparisons are of the valid rate, each against the first wording."""

    rows: list[Row]
    comparisons: list[Contrast]
    accuracy_comparisons: list[Contrast]
    spread: Spread | None
    accuracy_spread: Spread | None
    rules: Rules
    gates: list[Gate]
    run: Inline[RunSummary]
    incomplete: bool
    labels: list[str]
    labels_given: bool
    best: str | None
    course: Private[dict[str, list[tuple[float, float]]]]


def misses(card: Scorecard, store: Store, variant: Variant) -> Misses:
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


def spread(card: Scorecard, measure: Measure) -> Spread | None:
    """On the units that every wording answered."""
    names = card.spec.names
    means = (
        [known_mean(s for n in unit for s in measure(card.outcomes[name][n])) for name in names]
        for unit in card.units(*names)
    )
    whole = [[mean or 0.0 for mean in row] for row in means if None not in row]
    return wording_spread(whole, names) if len(whole) > 1 else None


def wording_spread(rows: Sequence[Sequence[float]], names: Sequence[str]) -> Spread:
    """Each row is a case and each column a wording. On pass/fail the test is Cochran's Q."""
    n, m = len(rows), len(rows[0])
    means = [sum(column) / n for column in zip(*rows, strict=True)]
    between = n * sum((mean - sum(means) / m) ** 2 for mean in means)
    within = sum((score - sum(row) / m) ** 2 for row in rows for score in row)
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
