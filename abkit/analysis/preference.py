"""People's blind ratings of a sample of pairs, with any judge's view, to a contrast over all."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice

from abkit import stats
from abkit.analysis.disagreements import Changes, draws_from_all, vote_on
from abkit.analysis.pairing import Contest, Contrast, agreed, classify
from abkit.jsondata import Json, Record, picked
from abkit.scoring.table import Lead, Scorecard, known_mean, mean
from abkit.stats import Sums, anytime, boundary, normal_isf, normal_sf, paired_interval

DAMPING = 4  # Imaginary cases in which judge and rater are unrelated.
RATINGS = 30
Rated = Sequence[tuple[float, float]]  # The judge's value, and the person's.


class Preference(Record):
    """`agreement` and `order_changes` are shares of the rated and of the judged pairs."""

    judge: Contrast | None  # The judge's own result.
    rated: int
    to_rate: int  # Before the ratings are used: looking sooner would spoil their interval.
    agreement: float | None
    order_changes: float | None
    longer_won: float | None
    worth: float | None = None  # The ratings that would be as good, without a judge.
    to_settle: int | None = None  # Further ratings, or 0 if all of them would not do.

    def as_json(self) -> Json:
        judge = self.judge and picked(self.judge, "difference low high verdict")
        figures = "rated to_rate agreement order_changes longer_won worth"
        return {"judge": judge} | picked(self, figures)


class Corrected(Record):
    """Prediction-powered inference, damped for few ratings. docs/statistics.md has the method."""

    estimate: float
    low: float
    high: float
    p: float
    weight: float
    worth: float


def corrected(
    rated: Rated, unrated: Sequence[float], alpha: float, first_look: int | None, share: float = 1.0
) -> Corrected:
    """The judge's other values are `unrated`. All are this `share` of the cases; the rest tie."""
    n, (judge, people) = len(rated), zip(*rated, strict=True)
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
        critical, p = anytime(z(0), n, first_look, alpha)
    low, high = (boundary(lambda truth: z(truth) <= critical, estimate, end) for end in (-1, 1))
    return Corrected(estimate, low, high, p, weight, worth)


class Tally(Record):
    """Each unit that could be rated has the judge's value, which is 0 without a judge."""

    rated: Rated
    unrated: list[float]
    agreeing: int  # Units that tie without a rating.
    unreplied: int
    ratings: int
    first_look: int
    to_rate: int
    census: bool = False  # Every difference has been rated.


def tally_of(contest: Contest, changes: Changes, has_judge: bool) -> Tally:
    """`people` has their view of each unit, and `votes` their ratings in the order that counts."""
    card, store, names = contest.card, contest.card.store, contest.names
    units, votes = {unit[0]: unit for unit in card.units(*names)}, list[float | None]()
    size = next((sample.size for sample in store.samples if sample.plan == card.spec.plan), 0)
    if of_all := draws_from_all(store):
        old, new = (card.spec.keys[name] for name in names)
        pairs = {u: [p for n in units[u] for p in zip(old[n], new[n], strict=False)] for u in units}
        means = {u: known_mean(vote_on(store, *pair) for pair in pairs[u]) for u in units}
        people = {u: vote for u, vote in means.items() if vote is not None or u in changes.pairs}
        votes += sorted(people.values(), key=lambda vote: vote is None) or [None]
        size = size if store.samples else len(votes) - votes.count(None)
    else:
        # Ratings count up to the first gap in the random order, so nobody can choose the sample.
        votes += (vote_on(store, *d.keys) for d in changes.differences)
        counted, sizes = dict[int, list[float]](), Counter(d.unit for d in changes.differences)
        for d, vote in zip(changes.differences, votes, strict=True):
            if vote is None:
                break
            counted.setdefault(d.unit, []).append(vote)
        means = {u: sizes[u] / changes.pairs[u] * mean(counted[u]) for u in counted}
        people = {u: means.get(u) for u in units if u in sizes}
    leads = {u: card.lead(names, units[u]) if has_judge else None for u in people}
    judge = {u: (lead.worst + lead.best) / 2 if lead else 0.0 for u, lead in leads.items()}
    return Tally(
        rated=[(judge[u], vote) for u, vote in people.items() if vote is not None],
        unrated=[judge[u] for u, vote in people.items() if vote is None],
        agreeing=0 if of_all else len(changes.pairs) - len(people),
        unreplied=changes.unreplied,
        ratings=len(votes) - votes.count(None),
        first_look=len(votes[: size or RATINGS]),
        to_rate=votes[: size or RATINGS].count(None),
        census=not of_all and None not in votes,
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
    counted = replace(waiting, pairs=tally.agreeing + differing, ties=tally.agreeing, difference=0)
    return replace(counted, verdict="equivalent", p=1, low=low, high=high, worst_low=low)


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
    verdict = agreed([(result.low, result.high), *ends], contest.rules.margin / 100)
    votes = Sums.of(people)
    counts = (pairs, tally.unreplied, votes.wins, votes.losses, people.count(0))
    contrast = replace(
        Contrast(*contest.names, verdict, *counts, contest.stopped),
        difference=result.estimate,
        low=result.low,
        high=result.high,
        p=min(1.0, result.p * level.comparisons),
        worst_low=min(result.low, ends[0][0]),
        mean_square=share * votes.squares / votes.n,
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


def longer_wins(card: Scorecard, *names: str) -> tuple[int, int]:
    """Judges are known to favour long replies: how often the longer won, of how many pairs."""
    won = []
    for n, lead in enumerate(card.leads((names[0], names[1]))):
        a, b = (sum(outcome.length for outcome in card.outcomes[name][n]) for name in names)
        if a != b and lead:
            won.append((lead > 0) == (b > a))
    return sum(won), len(won)


def decided(contest: Contest, judged: Contrast, found: Changes) -> tuple[Contrast, Preference]:
    """The contrast that decides: people's, once there are enough ratings."""
    card = contest.card
    has_judge = card.relative and card.marking.name != "people" and judged.pairs > 0
    tally, made = tally_of(contest, found, has_judge), card.all(contest.variant)
    orders = [o.calls for o in made if has_judge and len(o.calls) == 2 and o.score is not None]
    wins, untied = longer_wins(card, *contest.names) if has_judge else (0, 0)
    alike = [float((j > 0) - (j < 0) == (y > 0) - (y < 0)) for j, y in tally.rated]
    liking = Preference(
        judge=judged if has_judge else None,
        rated=tally.ratings,
        to_rate=tally.to_rate,
        agreement=known_mean(alike) if has_judge and not tally.to_rate else None,
        order_changes=known_mean(float(a.score != b.score) for a, b in orders),
        longer_won=wins / untied if untied else None,
    )
    if tally.to_rate:
        waiting = card.relative and not has_judge
        return unrated_contrast(tally, contest) if waiting else judged, liking
    contrast, worth = rated_contrast(tally, contest)
    is_open = contrast.verdict == "inconclusive" and tally.unrated
    to_settle = ratings_to_settle(tally, contest) if is_open else None
    return contrast, replace(liking, worth=worth, to_settle=to_settle)
