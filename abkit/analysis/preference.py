"""People's blind ratings of a sample of pairs, with any judge's view, to a difference over all."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice

from abkit import stats
from abkit.analysis.difference import Difference, Pairing, agreed, classify
from abkit.analysis.disagreements import Disagreements
from abkit.analysis.leads import Lead, lead_on
from abkit.scoring.table import Unit
from abkit.stats import Sums, boundary, known_mean, mean, normal_isf, normal_sf, paired_interval

DAMPING = 4  # Imaginary cases in which judge and rater are unrelated.
RATINGS = 30
Rated = Sequence[tuple[float, float]]  # The judge's value, and the person's.
Votes = dict[int, float | None]  # People's view of each unit, by the position of its first case.


@dataclass(frozen=True)
class Corrected:
    """Prediction-powered inference, damped for few ratings. The manual has the method."""

    estimate: float
    low: float
    high: float
    p: float
    weight: float
    worth: float  # The ratings that would be as good, without a judge.


def corrected(
    rated: Rated, unrated: Sequence[float], alpha: float, first_look: int | None, share: float = 1.0
) -> Corrected:
    """The judge's other values are `unrated`. All are this `share` of the cases; the rest tie."""
    n = len(rated)
    judge, people = zip(*rated, strict=True)
    judge_mean, people_mean = mean(judge), mean(people)
    together = max(0.0, sum((j - judge_mean) * (y - people_mean) for j, y in rated))
    weight = together / (sum((j - judge_mean) ** 2 for j in judge) + DAMPING)
    estimate = max(-1.0, min(1.0, people_mean + weight * (mean([*judge, *unrated]) - judge_mean)))
    explained = weight * together / (sum((y - people_mean) ** 2 for y in people) + DAMPING)
    worth = n / (1 - explained * (1 - n / (n + len(unrated))))
    decided = share * max(mean([abs(y) for y in people]), abs(estimate))
    estimate *= share
    wins, losses = (decided + estimate) / 2, (decided - estimate) / 2

    def z(truth: float) -> float:
        return abs(stats.tango_z(wins, losses, truth, worth / share))

    critical, p = normal_isf(alpha / 2), 2 * normal_sf(z(0))
    if first_look and n > first_look:
        critical, p = stats.anytime(z(0), n, first_look, alpha)
    low, high = (boundary(lambda truth: z(truth) <= critical, estimate, end) for end in (-1, 1))
    return Corrected(estimate, low, high, p, weight, worth)


@dataclass(frozen=True)
class Tally:
    """Each unit that could be rated has the judge's value, which is 0 without a judge."""

    rated: Rated
    unrated: list[float]
    agreeing: int  # Units that tie without a rating.
    unreplied: int
    ratings: int
    first_look: int
    to_rate: int  # Before the ratings are used: looking sooner would spoil their interval.
    census: bool = False  # Every difference has been rated.


def tally_of(pairing: Pairing, found: Disagreements, has_judge: bool) -> Tally:
    """`in_order` has the ratings in the order in which they count."""
    ratings, plan = pairing.table.store.ratings, pairing.table.experiment.plan
    units = {unit[0]: unit for unit in pairing.table.units(*pairing.names)}
    size = next((sample.size for sample in ratings.samples if sample.plan == plan), 0)
    if ratings.are_of_all_cases:
        votes = votes_on_all(pairing, units, found)
        in_order = sorted(votes.values(), key=lambda vote: vote is None) or [None]
        if not ratings.samples:
            size = len(in_order) - in_order.count(None)
    else:
        in_order = [ratings.vote(*pair.keys) for pair in found.differing]
        votes = votes_on_differences(in_order, units, found)
    rated, unrated = beside_the_judge(votes, pairing, units, has_judge)
    first_look = in_order[: size or RATINGS]
    return Tally(
        rated=rated,
        unrated=unrated,
        agreeing=0 if ratings.are_of_all_cases else len(found.pairs) - len(votes),
        unreplied=found.unreplied,
        ratings=len(in_order) - in_order.count(None),
        first_look=len(first_look),
        to_rate=first_look.count(None),
        census=not ratings.are_of_all_cases and None not in in_order,
    )


def votes_on_all(pairing: Pairing, units: dict[int, Unit], found: Disagreements) -> Votes:
    table = pairing.table
    old, new = (table.experiment.keys[name] for name in pairing.names)
    votes = {}
    for first, unit in units.items():
        pairs = [pair for n in unit for pair in zip(old[n], new[n], strict=False)]
        vote = known_mean(table.store.ratings.vote(*pair) for pair in pairs)
        if vote is not None or first in found.pairs:
            votes[first] = vote
    return votes


def votes_on_differences(
    in_order: Sequence[float | None], units: dict[int, Unit], found: Disagreements
) -> Votes:
    """Ratings count up to the first gap in the random order, so nobody can choose the sample."""
    counted: dict[int, list[float]] = {}
    for pair, vote in zip(found.differing, in_order, strict=True):
        if vote is None:
            break
        counted.setdefault(pair.unit, []).append(vote)
    sizes = Counter(pair.unit for pair in found.differing)
    votes: Votes = {first: None for first in units if first in sizes}
    for first, some in counted.items():
        votes[first] = sizes[first] / found.pairs[first] * mean(some)
    return votes


def beside_the_judge(
    votes: Votes, pairing: Pairing, units: dict[int, Unit], has_judge: bool
) -> tuple[Rated, list[float]]:
    rated, unrated = [], []
    for first, vote in votes.items():
        lead = lead_on(pairing.table, pairing.names, units[first]) if has_judge else None
        judge = (lead.worst + lead.best) / 2 if lead else 0.0
        if vote is None:
            unrated.append(judge)
        else:
            rated.append((judge, vote))
    return rated, unrated


def filled_in(tally: Tally, pairing: Pairing, known: list[float], unknown: int) -> Pairing:
    """The plain paired test, in which whatever is not known could go either way."""
    fresh = pairing.emptied()
    for value in [*known, *[0.0] * tally.agreeing]:
        fresh.add(Lead(value, value, baseline=(1 - value) / 2))
    for _ in range(unknown + tally.unreplied):
        fresh.add(Lead(-1, 1, whole=False))
    return fresh


def unrated_difference(tally: Tally, pairing: Pairing) -> Difference:
    """Before the ratings: if so few differ that none could matter, that is a verdict."""
    differing = len(tally.rated) + len(tally.unrated)
    bounds = filled_in(tally, pairing, [], differing)
    low, _ = paired_interval(bounds.worst, bounds.level)
    _, high = paired_interval(bounds.best, bounds.level)
    waiting = Difference(*pairing.names, "incomplete", left_out=tally.unreplied)
    if not tally.agreeing or classify(low, high, pairing.rules.margin / 100) != "equivalent":
        return waiting
    counted = replace(waiting, pairs=tally.agreeing + differing, ties=tally.agreeing)
    return replace(
        counted, verdict="equivalent", estimate=0, p=1, low=low, high=high, worst_low=low
    )


def rated_difference(tally: Tally, pairing: Pairing) -> tuple[Difference, float]:
    """And the number of ratings that would be as good, without a judge."""
    people, level = [vote for _, vote in tally.rated], pairing.level
    if tally.census:
        return filled_in(tally, pairing, people, 0).difference(), len(people)
    pairs = len(people) + len(tally.unrated) + tally.agreeing
    share, alpha = 1 - tally.agreeing / pairs, level.alpha / level.comparisons
    result = corrected(tally.rated, tally.unrated, alpha, tally.first_look, share)
    # A pair that lacks a reply cannot be rated, and might have gone either way.
    gap = tally.unreplied / (tally.unreplied + pairs)
    low, high = result.low * (1 - gap), result.high * (1 - gap)
    intervals = [(result.low, result.high), (low - gap, high - gap), (low + gap, high + gap)]
    votes = Sums.of(people)
    difference = Difference(
        baseline=pairing.baseline,
        variant=pairing.variant,
        verdict=agreed(intervals, pairing.rules.margin / 100),
        pairs=pairs,
        left_out=tally.unreplied,
        wins=votes.wins,
        losses=votes.losses,
        ties=people.count(0),
        stopped=pairing.stopped,
        estimate=result.estimate,
        low=result.low,
        high=result.high,
        p=min(1.0, result.p * level.comparisons),
        worst_low=min(result.low, low - gap),
        mean_square=share * votes.squares / votes.n,
    )
    return difference, result.worth


def ratings_to_settle(tally: Tally, pairing: Pairing) -> int:
    """If further ratings go as these did, about how many give a verdict. 0 if all would not."""
    more = 0
    while more < len(tally.unrated):
        more = min(len(tally.unrated), max(10, math.ceil(more * 0.15) * 10))
        rated = list(islice(cycle(tally.rated), len(tally.rated) + more))
        left = tally.unrated[more:]
        later = replace(tally, rated=rated, unrated=left, census=tally.agreeing > 0 and not left)
        difference, _ = rated_difference(later, pairing)
        if difference.verdict != "inconclusive":
            return more
    return 0
