"""Whose view of a comparison decides: people's once they have rated enough, else the scores'."""

from dataclasses import dataclass, replace
from enum import Enum, auto

from abkit.analysis.difference import Difference, Pairing
from abkit.analysis.disagreements import Disagreements, Share, disagreements_of, share_differing
from abkit.analysis.leads import Leads
from abkit.analysis.preference import (
    Tally,
    rated_difference,
    ratings_to_settle,
    tally_of,
    unrated_difference,
)
from abkit.analysis.signs import longer_wins
from abkit.scoring.table import ScoreTable
from abkit.stats import known_mean, mean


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
    """`scored` is the difference that the scores give, which may be a judge's."""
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
    """If only some differences count, so does that share of the ties, or they would be too many."""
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
