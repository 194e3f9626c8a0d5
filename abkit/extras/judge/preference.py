"""A judge's preference between free-text replies, corrected by people's blind ratings."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from abkit.analysis.contest import Contest, Contrast, classify
from abkit.analysis.doubts import longer_wins
from abkit.analysis.holds import REGRESSION_GATES, Hold
from abkit.analysis.scorecard import Scorecard, known_mean, mean
from abkit.base.distributions import boundary, normal_isf, normal_sf
from abkit.base.records import frozen
from abkit.base.stats import anytime, tango_z
from abkit.calls.reply import NO_REPLY
from abkit.running.log import RunLog

DAMPING = 4  # Imaginary cases in which judge and rater are unrelated.
RATINGS = 30


@frozen
class Opinion:
    """The judge's own result."""

    difference: float
    low: float
    high: float
    verdict: str


@frozen
class Preference:
    """`agreement` and `order_changes` are shares of the rated and of the judged pairs."""

    judge: Opinion | None
    rated: int
    to_rate: int  # Before the ratings are used: looking sooner would spoil their interval.
    agreement: float | None
    order_changes: float | None
    longer_won: float | None
    worth: float | None = None  # The ratings that would be as good, without a judge.


@frozen
class Corrected:
    """Prediction-powered inference, damped for few ratings. docs/statistics.md has the method."""

    estimate: float
    low: float
    high: float
    p: float
    weight: float
    worth: float


def corrected(
    rated: Sequence[tuple[float, float]],
    unrated: Sequence[float],
    alpha: float,
    first_look: int | None,
) -> Corrected:
    """`rated` holds the judge's value and the person's; `unrated` the judge's other values."""
    n, (judge, people) = len(rated), zip(*rated, strict=True)
    judge_mean, people_mean = mean(judge), mean(people)
    together = max(0.0, sum((j - judge_mean) * (y - people_mean) for j, y in rated))
    weight = together / (sum((j - judge_mean) ** 2 for j in judge) + DAMPING)
    estimate = max(-1.0, min(1.0, people_mean + weight * (mean([*judge, *unrated]) - judge_mean)))
    explained = weight * together / (sum((y - people_mean) ** 2 for y in people) + DAMPING)
    worth = n / (1 - explained * (1 - n / (n + len(unrated))))
    decided = max(mean([abs(y) for y in people]), abs(estimate))

    def z(truth: float) -> float:
        return abs(tango_z((decided + estimate) / 2, (decided - estimate) / 2, truth, worth))

    critical, p = normal_isf(alpha / 2), 2 * normal_sf(z(0))
    if first_look and n > first_look:
        critical, p = anytime(z(0), n, first_look, alpha)
    low, high = (boundary(lambda truth: z(truth) <= critical, estimate, end) for end in (-1, 1))
    return Corrected(estimate, low, high, p, weight, worth)


def with_preference(
    card: Scorecard, store: RunLog, contest: Contest, judged: Contrast
) -> tuple[Contrast, Preference]:
    """The contrast that decides: the corrected one, once there are enough ratings."""
    spec, names = card.spec, (contest.baseline, contest.variant)
    has_judge = card.relative and spec.scoring.name != "people" and judged.pairs > 0
    rated, unrated, unreplied = [], [], 0
    for unit in card.units(*names):
        lead = card.lead(*names, unit)
        value = (lead.worst + lead.best) / 2 if lead and has_judge else 0.0
        pairs = [
            p for n in unit for p in zip(*(spec.keys[name][n] for name in names), strict=False)
        ]
        choices = [
            store.ratings[key] for pair in pairs if (key := frozenset(pair)) in store.ratings
        ]
        votes = [0 if c is None else 1 if any(c == b for _, b in pairs) else -1 for c in choices]
        if votes:
            rated.append((value, mean(votes)))
        elif any(
            o.kind in NO_REPLY for n in unit for name in names for o in card.outcomes[name][n]
        ):
            unreplied += 1
        elif pairs:
            unrated.append(value)
    sizes = [sample.size for sample in store.samples if sample.plan == spec.plan]
    first_look = sizes[0] if sizes else len(rated) if rated and not store.samples else RATINGS
    first_look = max(1, min(first_look, len(rated) + len(unrated)))
    orders = [
        o.judged for o in card.all(contest.variant) if len(o.judged) == 2 and o.score is not None
    ]
    wins, untied = longer_wins(card, contest) if has_judge else (0, 0)
    agreed = [float((j > 0) - (j < 0) == (y > 0) - (y < 0)) for j, y in rated]
    enough = len(rated) >= first_look
    preference = Preference(
        Opinion(judged.difference, judged.low, judged.high, judged.verdict) if has_judge else None,
        len(rated),
        max(0, first_look - len(rated)),
        known_mean(agreed) if has_judge and enough else None,
        known_mean(float(a.score != b.score) for a, b in orders) if has_judge else None,
        wins / untied if untied else None,
    )
    if not enough:
        waiting = card.relative and not has_judge
        return Contrast(
            *names, "incomplete", left_out=judged.left_out
        ) if waiting else judged, preference

    level, margin = contest.level, contest.rules.margin / 100
    result = corrected(rated, unrated, level.alpha / level.comparisons, first_look)
    # A pair that lacks a reply cannot be rated, and might have gone either way.
    gap = unreplied / (unreplied + len(rated) + len(unrated))
    ends = [(result.low * (1 - gap) + fill, result.high * (1 - gap) + fill) for fill in (-gap, gap)]
    verdicts = {classify(low, high, margin) for low, high in [(result.low, result.high), *ends]}
    tally = [sum(math.copysign(1, y) == side for _, y in rated if y) for side in (1, -1)]
    contrast = Contrast(
        *names,
        verdicts.pop() if len(verdicts) == 1 else "incomplete",
        pairs=len(rated) + len(unrated),
        left_out=unreplied,
        wins=tally[0],
        losses=tally[1],
        ties=len(rated) - sum(tally),
        stopped=judged.stopped,
        difference=result.estimate,
        low=result.low,
        high=result.high,
        p=min(1.0, result.p * level.comparisons),
        worst_low=min(result.low, ends[0][0]),
        mean_square=mean([y * y for _, y in rated]),
    )
    return contrast, replace(preference, worth=result.worth)


def opinion_holds(contrast: Contrast, preference: Preference, rate_command: str) -> Iterator[Hold]:
    if not preference.to_rate or not preference.judge:
        return
    if (preference.order_changes or 0) >= 0.9:
        yield Hold(
            "the order of the replies changed the judge's verdict in "
            f"{preference.order_changes:.0%} "
            "of pairs, so it goes by position: use another judge, or rate them yourself",
            REGRESSION_GATES,
        )
    elif contrast.verdict == "better":
        yield Hold(
            f"people often disagree with a judge: rate {preference.to_rate} pairs with "
            f"{rate_command}",
            (),
            False,
        )
