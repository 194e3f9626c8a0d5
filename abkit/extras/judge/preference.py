"""People's blind ratings of a sample of pairs, with any judge's view, to a contrast over all."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice, takewhile

from abkit.analysis.contest import Contest, Contrast, agreed, classify
from abkit.analysis.scorecard import Lead, Names, Scorecard, Unit, known_mean, mean
from abkit.base.records import Private, frozen
from abkit.base.stats import (
    Sums,
    anytime,
    boundary,
    normal_isf,
    normal_sf,
    paired_interval,
    tango_z,
)
from abkit.extras.judge.differences import Changes, vote_on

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
    to_settle: Private[int | None] = None  # Further ratings, or 0 if all of them would not do.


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
    share: float = 1.0,
) -> Corrected:
    """`rated` holds the judge's value and the person's; `unrated` the judge's other values.

    Together they are this `share` of all the cases, and the others tie.
    """
    n, (judge, people) = len(rated), zip(*rated, strict=True)
    judge_mean, people_mean = mean(judge), mean(people)
    together = max(0.0, sum((j - judge_mean) * (y - people_mean) for j, y in rated))
    weight = together / (sum((j - judge_mean) ** 2 for j in judge) + DAMPING)
    estimate = max(-1.0, min(1.0, people_mean + weight * (mean([*judge, *unrated]) - judge_mean)))
    explained = weight * together / (sum((y - people_mean) ** 2 for y in people) + DAMPING)
    worth = n / (1 - explained * (1 - n / (n + len(unrated))))
    decided = share * max(mean([abs(y) for y in people]), abs(estimate))
    estimate *= share

    def z(truth: float) -> float:
        return abs(
            tango_z((decided + estimate) / 2, (decided - estimate) / 2, truth, worth / share)
        )

    critical, p = normal_isf(alpha / 2), 2 * normal_sf(z(0))
    if first_look and n > first_look:
        critical, p = anytime(z(0), n, first_look, alpha)
    low, high = (boundary(lambda truth: z(truth) <= critical, estimate, end) for end in (-1, 1))
    return Corrected(estimate, low, high, p, weight, worth)


@frozen
class Tally:
    """Each unit that could be rated has the judge's value, which is 0 without a judge."""

    rated: list[tuple[float, float]]  # And people's.
    unrated: list[float]
    agreeing: int  # Units that tie without a rating.
    unreplied: int
    ratings: int
    first_look: int
    to_rate: int
    census: bool = False  # Every difference has been rated.


def judged_value(card: Scorecard, names: Names, unit: Unit, has_judge: bool) -> float:
    lead = card.lead(names, unit) if has_judge else None
    return (lead.worst + lead.best) / 2 if lead else 0.0


def first_look_of(card: Scorecard, most: int, otherwise: int = RATINGS) -> int:
    sizes = (sample.size for sample in card.store.samples if sample.plan == card.spec.plan)
    return min(most, next(sizes, otherwise))


def tally_of_all(card: Scorecard, names: Names, changes: Changes, has_judge: bool) -> Tally:
    rated, unrated, keys = [], [], [card.spec.keys[name] for name in names]
    for unit in card.units(*names):
        pairs = (pair for n in unit for pair in zip(keys[0][n], keys[1][n], strict=False))
        vote = known_mean(vote_on(card.store, *pair) for pair in pairs)
        if vote is not None:
            rated.append((judged_value(card, names, unit, has_judge), vote))
        elif unit[0] in changes.pairs:
            unrated.append(judged_value(card, names, unit, has_judge))
    size = RATINGS if card.store.samples else len(rated) or RATINGS
    first = max(1, first_look_of(card, len(rated) + len(unrated), size))
    return Tally(
        rated, unrated, 0, changes.unreplied, len(rated), first, max(0, first - len(rated))
    )


def tally_of_differences(card: Scorecard, names: Names, changes: Changes, has_judge: bool) -> Tally:
    """Ratings count up to the first gap in the random order, so nobody can choose the sample."""
    votes = [vote_on(card.store, *d.keys) for d in changes.differences]
    counted: dict[int, list[float]] = {}
    for d, vote in zip(
        changes.differences, takewhile(lambda v: v is not None, votes), strict=False
    ):
        counted.setdefault(d.unit, []).append(vote or 0)
    rated, unrated, sizes = [], [], Counter(d.unit for d in changes.differences)
    for unit in (unit for unit in card.units(*names) if unit[0] in sizes):
        value = judged_value(card, names, unit, has_judge)
        share = sizes[unit[0]] / changes.pairs[unit[0]]
        if unit[0] in counted:
            rated.append((value, share * mean(counted[unit[0]])))
        else:
            unrated.append(value)
    first = first_look_of(card, len(votes))
    return Tally(
        rated=rated,
        unrated=unrated,
        agreeing=len(changes.pairs) - len(sizes),
        unreplied=changes.unreplied,
        ratings=len(votes) - votes.count(None),
        first_look=first,
        to_rate=votes[:first].count(None),
        census=None not in votes,
    )


def filled_in(tally: Tally, contest: Contest, known: list[float], unknown: int) -> Contest:
    """The plain paired test, in which whatever is not known could go either way."""
    fresh = replace(contest, whole=Sums(), worst=Sums(), best=Sums(), baseline_total=0.0)
    for value in [*known, *[0.0] * tally.agreeing]:
        fresh.add(Lead(value, value, baseline=(1 - value) / 2))
    for _ in range(unknown + tally.unreplied):
        fresh.add(Lead(-1, 1, whole=False))
    return fresh


def unrated_contrast(tally: Tally, contest: Contest) -> Contrast:
    """Before the ratings: if so few differ that none could matter, that is a verdict."""
    differing = len(tally.rated) + len(tally.unrated)
    bounds = filled_in(tally, contest, [], differing)
    low = paired_interval(bounds.worst, bounds.level)[0]
    high = paired_interval(bounds.best, bounds.level)[1]
    waiting = Contrast(*contest.names, "incomplete", left_out=tally.unreplied)
    if not tally.agreeing or classify(low, high, contest.rules.margin / 100) != "equivalent":
        return waiting
    counted = replace(waiting, verdict="equivalent", pairs=tally.agreeing + differing)
    return replace(
        counted, ties=tally.agreeing, difference=0, p=1, low=low, high=high, worst_low=low
    )


def rated_contrast(tally: Tally, contest: Contest) -> tuple[Contrast, float]:
    """And the number of ratings that would be as good, without a judge."""
    people, level = [y for _, y in tally.rated], contest.level
    if tally.census:
        return filled_in(tally, contest, people, 0).contrast(), len(people)
    pairs = len(people) + len(tally.unrated) + tally.agreeing
    share, alpha = 1 - tally.agreeing / pairs, level.alpha / level.comparisons
    result = corrected(tally.rated, tally.unrated, alpha, tally.first_look, share)
    # A pair that lacks a reply cannot be rated, and might have gone either way.
    gap = tally.unreplied / (tally.unreplied + pairs)
    ends = [(result.low * (1 - gap) + fill, result.high * (1 - gap) + fill) for fill in (-gap, gap)]
    contrast = Contrast(
        contest.baseline,
        contest.variant,
        agreed([(result.low, result.high), *ends], contest.rules.margin / 100),
        pairs=pairs,
        left_out=tally.unreplied,
        wins=sum(y > 0 for y in people),
        losses=sum(y < 0 for y in people),
        ties=people.count(0),
        stopped=contest.stopped,
        difference=result.estimate,
        low=result.low,
        high=result.high,
        p=min(1.0, result.p * level.comparisons),
        worst_low=min(result.low, ends[0][0]),
        mean_square=share * mean([y * y for y in people]),
    )
    return contrast, result.worth


def ratings_to_settle(tally: Tally, contest: Contest) -> int:
    """If further ratings go as these did, about how many give a verdict. 0 if all would not."""
    done, more = len(tally.rated), 0
    while more < len(tally.unrated):
        more = min(len(tally.unrated), max(10, math.ceil(more * 0.15) * 10))
        rated = list(islice(cycle(tally.rated), done + more))
        later = replace(tally, rated=rated, unrated=tally.unrated[more:])
        later = replace(later, census=bool(tally.agreeing) and not later.unrated)
        if rated_contrast(later, contest)[0].verdict != "inconclusive":
            return more
    return 0
