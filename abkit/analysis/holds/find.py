"""Run every rule on a comparison, or on a prompt that ran alone."""

from collections.abc import Callable
from functools import partial

from abkit.analysis.claim import Claim
from abkit.analysis.holds import guessing, too_often
from abkit.analysis.holds.hold import Doubts, Holds, carried, doubts_from
from abkit.holds import fair_cases, fair_chance, opinion, reading, worth_it
from abkit.holds import guessing as fooled
from abkit.holds.hold import lifted_alone, recount
from abkit.scoring.table import ScoreTable

# Of two that carry as much, the first is named. Stock text says least, so it comes late.
SUSPECTS = [*fair_cases.SUSPECTS, *reading.SUSPECTS, *fooled.SUSPECTS, *fair_chance.SUSPECTS]
RULES: list[Callable[[Claim], Holds]] = [
    *opinion.RULES,
    *reading.RULES,
    partial(recount, suspects=SUSPECTS),
    *guessing.RULES,
    *fair_chance.RULES,
    *too_often.RULES,
    *worth_it.RULES,
]
FILES = [fair_cases, fair_chance, fooled, guessing, opinion, reading, too_often, worth_it]
HOLD_NAMES = sorted({"exported", *(name for file in FILES for name in file.NAMES)})


def find_holds(claim: Claim) -> Doubts:
    """Find every doubt that could overturn this claim."""
    holds = [hold for rule in RULES for hold in rule(claim)]
    for name in claim.names:
        holds += carried(claim.table.experiment.past.holds.get(name, []))
    return doubts_from(holds, claim.rules, claim.difference)


def holds_alone(table: ScoreTable, name: str, floor: float | None) -> Doubts:
    """Find the doubts about one variant's own score."""
    holds = [*reading.nothing_scored(table, name), *opinion.constant_judge(table, name)]
    if table.relative:
        holds.append(opinion.NO_RIVAL)
    if floor is not None:
        holds += [
            *lifted_alone(table, name, floor, SUSPECTS),
            *guessing.unless_unlogged(guessing.guessing_alone(table, name)),
        ]
    return doubts_from(holds, table.rules, None)
