"""Turn people's blind ratings of some pairs, and any judge's view, into a difference."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import cycle, islice

from abkit import stats
from abkit.analysis.difference import Difference, Lead, Leads, Pairing, agreed, classify, lead_on
from abkit.analysis.summary import longer_wins
from abkit.inputs.experiment import Names
from abkit.models.reply import NO_REPLY, Kind
from abkit.scoring.find import calls_as_text
from abkit.scoring.scorers import Attempt
from abkit.scoring.table import ScoreTable, Unit
from abkit.stats import (
    Sums,
    boundary,
    known_mean,
    mean,
    normal_isf,
    normal_sf,
    paired_interval,
    wilson,
)
from abkit.text import digest, fold

DAMPING = 4  # Imaginary cases in which judge and rater are unrelated.
RATINGS = 30
Rated = Sequence[tuple[float, float]]  # The judge's value, and the person's.
Votes = dict[int, float | None]  # People's view of each unit, by the position of its first case.


@dataclass(frozen=True)
class Pair:
    """The baseline's and the variant's reply to one case."""

    position: int
    unit: int  # The position of its unit's first case.
    keys: tuple[str, str]


@dataclass(frozen=True)
class Disagreements:
    """The pairs of replies of two variants, and those of them that differ."""

    differing: list[Pair]  # Those that do not tie by themselves, in the order to rate them in.
    pairs: dict[int, int]  # Each unit that has all its replies, and its number of pairs.
    unreplied: int  # Units that lack a reply. An error is never an agreement.
    moves: Counter[tuple[str, str]]  # The start of what each side said, in every pair.


@dataclass(frozen=True)
class Share:
    """The units in which any pair differs, with Wilson's interval."""

    count: int
    share: float
    low: float
    high: float


def gist(attempt: Attempt) -> str:
    """Return the part of a reply that is compared with its rival's, with any tool calls."""
    reply = attempt.reply
    text = fold(attempt.answer) if attempt.answer is not None else f"({reply.kind}) {reply.text}"
    calls = calls_as_text(reply)
    return text if attempt.answer == calls else text + calls


def disagreements_of(table: ScoreTable, names: Names) -> Disagreements:
    """Pair up two variants' replies, in the order in which people are to rate them.

    One pair of every unit comes before a second of any, and the units in a random order.
    """
    differing: list[tuple[int, Pair]] = []
    pairs: dict[int, int] = {}
    moves: Counter[tuple[str, str]] = Counter()
    unreplied = 0
    for unit in table.units(*names):
        replies = replies_in(table, names, unit)
        kinds = {attempt.reply.kind for _, *two in replies for attempt in two}
        if kinds.intersection(NO_REPLY):
            unreplied += 1
        elif replies:
            pairs[unit[0]] = len(replies)
            moves.update((gist(old)[:200], gist(new)[:200]) for _, old, new in replies)
            differing += enumerate(differing_in(replies, unit))
    differing.sort(key=lambda item: (item[0], rating_order(table, item[1].unit)))
    return Disagreements([pair for _, pair in differing], pairs, unreplied, moves)


def replies_in(table: ScoreTable, names: Names, unit: Unit) -> list[tuple[int, Attempt, Attempt]]:
    found = []
    for position in unit:
        old, new = (table.reader.attempts(name, position) for name in names)
        found += [(position, *two) for two in zip(old, new, strict=False)]
    return found


def differing_in(replies: list[tuple[int, Attempt, Attempt]], unit: Unit) -> list[Pair]:
    found = []
    for position, old, new in replies:
        has_no_text = Kind.SCORED in (old.reply.kind, new.reply.kind)
        if has_no_text or gist(old) != gist(new):
            found.append(Pair(position, unit[0], (old.key, new.key)))
    return found


def rating_order(table: ScoreTable, position: int) -> str:
    """Return a case's place in the random order of rating. Logged ratings depend on it."""
    return digest([table.experiment.seed, "rate", table.cases[position].id])


def share_differing(table: ScoreTable, names: Names, found: Disagreements) -> Share | None:
    """Return the share of pairs that differ, or None for results that have no text."""
    has_text = all(score.kind != Kind.SCORED for score in table.all(names[0]))
    if not has_text or not found.pairs:
        return None
    count, units = len({pair.unit for pair in found.differing}), len(found.pairs)
    return Share(count, count / units, *wilson(count, units, table.rules.alpha))


def varies_by_itself(table: ScoreTable, name: str) -> list[bool]:
    """Say, for each case with two repeats or more, whether its replies differ."""
    varied = []
    for position in range(table.length):
        attempts = table.reader.attempts(name, position)
        said = [gist(attempt) for attempt in attempts if attempt.reply.kind not in NO_REPLY]
        if len(said) > 1:
            varied.append(len(set(said)) > 1)
    return varied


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
    """Correct the judge's mean by how far people differ from it on the rated units.

    The judge's other values are `unrated`. All are this `share` of the cases; the rest tie.
    """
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
    """Gather the judge's values and people's ratings, in the order in which they count."""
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
    """Return the plain paired test, in which whatever is not known could go either way."""
    fresh = pairing.emptied()
    for value in [*known, *[0.0] * tally.agreeing]:
        fresh.add(Lead(value, value, baseline=(1 - value) / 2))
    for _ in range(unknown + tally.unreplied):
        fresh.add(Lead(-1, 1, whole=False))
    return fresh


def unrated_difference(tally: Tally, pairing: Pairing) -> Difference:
    """Compare before any rating.

    If so few pairs differ that none could matter, that is a verdict.
    """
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
    """Return people's verdict, and how many ratings it would take without a judge."""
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
    """Estimate how many ratings would give a verdict, or return 0 if all of them would not."""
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


class Source(Enum):
    """Where an opinion's difference comes from."""

    PEOPLE = auto()
    NOBODY = auto()  # There is no score but people's, and they have not spoken.
    JUDGE = auto()
    SCORES = auto()  # People have begun to rate a run that has scores of its own.


@dataclass(frozen=True)
class JudgeView:
    """A judge's own result. The shares are of the rated, the judged and the untied pairs."""

    difference: Difference
    agreement: float | None
    order_changes: float | None
    longer_won: float | None


@dataclass(frozen=True)
class Opinion:
    """A difference that stands in for the scores', and what it rests on."""

    source: Source
    difference: Difference
    disagreements: Disagreements
    differ: Share | None
    judge: JudgeView | None
    rated: int
    to_rate: int
    leads: Leads | None = None  # People's, if the scores decide nothing.
    worth: float | None = None  # The ratings that would be as good, without a judge.
    to_settle: int | None = None  # Further ratings, or 0 if all of them would not do.


def opinion_on(pairing: Pairing, scored: Difference) -> Opinion:
    """Gather what a judge and people think of two variants.

    `scored` is the difference that the scores give, which may be a judge's.
    """
    table = pairing.table
    found = disagreements_of(table, pairing.names)
    has_judge = table.relative and table.marking.name != "people" and scored.pairs > 0
    tally = tally_of(pairing, found, has_judge)
    opinion = Opinion(
        source=Source.JUDGE if has_judge else Source.SCORES,
        difference=scored,
        disagreements=found,
        differ=share_differing(table, pairing.names, found),
        judge=judge_view(pairing, scored, tally) if has_judge else None,
        rated=tally.ratings,
        to_rate=tally.to_rate,
    )
    if not tally.to_rate:
        return once_rated(opinion, pairing, tally)
    if table.relative and not has_judge:
        return before_ratings(opinion, table, unrated_difference(tally, pairing))
    return opinion


def once_rated(opinion: Opinion, pairing: Pairing, tally: Tally) -> Opinion:
    difference, worth = rated_difference(tally, pairing)
    opinion = replace(opinion, worth=worth)
    if not tally.ratings:  # No pair differs, so there was nothing to rate.
        return before_ratings(opinion, pairing.table, difference)
    if difference.verdict == "inconclusive" and tally.unrated:
        opinion = replace(opinion, to_settle=ratings_to_settle(tally, pairing))
    leads = peoples_leads(pairing.table, opinion.disagreements, unrated=None)
    return replace(opinion, source=Source.PEOPLE, difference=difference, leads=leads)


def before_ratings(opinion: Opinion, table: ScoreTable, difference: Difference) -> Opinion:
    opinion = replace(opinion, source=Source.NOBODY, difference=difference)
    if difference.verdict == "incomplete":
        return opinion
    return replace(opinion, leads=peoples_leads(table, opinion.disagreements, unrated=-1))


def judge_view(pairing: Pairing, difference: Difference, tally: Tally) -> JudgeView:
    scores = pairing.table.all(pairing.variant)
    both_orders = [s.calls for s in scores if len(s.calls) == 2 and s.value is not None]
    alike = [float(sign(judge) == sign(person)) for judge, person in tally.rated]
    wins, untied = longer_wins(pairing.table, pairing.names)
    return JudgeView(
        difference=difference,
        agreement=None if tally.to_rate else known_mean(alike),
        order_changes=known_mean(float(a.value != b.value) for a, b in both_orders),
        longer_won=wins / untied if untied else None,
    )


def sign(value: float) -> int:
    return (value > 0) - (value < 0)


def peoples_leads(table: ScoreTable, found: Disagreements, unrated: float | None) -> Leads:
    """Return people's preference on each case.

    If only some differences count, so does that share of the ties, or they would be too many.
    """
    votes: dict[int, list[float | None]] = {}
    for pair in found.differing:
        vote = table.store.ratings.vote(*pair.keys)
        votes.setdefault(pair.position, []).append(unrated if vote is None else vote)
    leads = {position: known_mean(some) for position, some in votes.items()}
    counted = mean([lead is not None for lead in leads.values()] or [1])
    whole = whole_positions(table, found)
    ties = [position for position in whole if position not in leads]
    leads |= dict.fromkeys(ties[: round(counted * len(ties))], 0)  # They are in random order.
    return [leads.get(position) for position in range(max(whole, default=0) + 1)]


def whole_positions(table: ScoreTable, found: Disagreements) -> list[int]:
    units = table.units(table.experiment.baseline)
    return [position for unit in units if unit[0] in found.pairs for position in unit]
