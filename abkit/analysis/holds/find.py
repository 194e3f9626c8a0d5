"""All the holds on a comparison, or on a prompt that ran alone."""

from collections.abc import Callable

from abkit.analysis.claim import Claim
from abkit.analysis.holds import fair_chance, opinion, too_often, worth_it
from abkit.analysis.holds.guessing import baseline_has_no_skill, by_chance, guessing_alone
from abkit.analysis.holds.hold import EVERY_GATE, Hold, Holds, RightScore, Sifted, carried, sift
from abkit.analysis.holds.recount import lifted_alone, recount
from abkit.scoring.table import ScoreTable


def brought_along(claim: Claim) -> Holds:
    for name in claim.names:
        yield from carried(claim.table.experiment.past.holds.get(name, []))


FINDERS: list[Callable[[Claim], Holds]] = [
    *opinion.FINDERS,
    recount,
    by_chance,
    *fair_chance.FINDERS,
    *too_often.FINDERS,
    brought_along,
    baseline_has_no_skill,
    *worth_it.FINDERS,
]


def find_holds(claim: Claim) -> Sifted:
    """Every doubt that could overturn this claim."""
    return sift((hold for finder in FINDERS for hold in finder(claim)), claim.rules)


def holds_alone(table: ScoreTable, name: str, floor: float | None) -> Sifted:
    """Those on one variant's own score."""
    holds = [*opinion.nothing_scored(table, name), *opinion.constant_judge(table, name)]
    if table.relative:
        holds.append(Hold(RightScore.NO_RIVAL, EVERY_GATE))
    if floor is not None:
        holds += [*lifted_alone(table, name, floor), *guessing_alone(table, name)]
    return sift(holds, table.rules)
