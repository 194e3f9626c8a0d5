"""Whether a variant ships, and whether a gate passes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from abkit.analysis.claim import Claim
from abkit.analysis.difference import Difference
from abkit.analysis.holds.hold import FLOOR, Doubts, Hold
from abkit.analysis.spending import Saving
from abkit.scoring.table import ScoreTable
from abkit.stats import TIE, known_mean


@dataclass(frozen=True)
class Decision:
    """One variant against its baseline, what holds that result, and whether to ship it."""

    claim: Claim
    doubts: Doubts
    ship: bool

    @property
    def difference(self) -> Difference:
        return self.claim.difference

    @property
    def variant(self) -> str:
        return self.difference.variant

    @property
    def holds(self) -> list[Hold]:
        return self.doubts.holds

    @property
    def saving(self) -> Saving | None:
        return self.claim.savings[0] if self.claim.savings else None

    @property
    def ship_proven(self) -> bool:
        """Whether the whole interval, and not just the estimate, reaches --ship-at."""
        low = self.saving.low if self.saving else self.difference.worst_low
        return self.ship and low > self.claim.rules.ship_at / 100

    def moved(self, sign: int) -> list[int]:
        """The positions of the cases that it fixed (+1) or broke (-1), the most first."""
        leads = {n: lead for n, lead in enumerate(self.claim.scored_leads) if lead}
        return sorted((n for n in leads if leads[n] * sign > 0), key=lambda n: -abs(leads[n]))


def decide(claim: Claim, doubts: Doubts) -> Decision:
    """A variant ships if its scores are good enough, and no doubt holds it."""
    ship = claim.passes and not doubts.holds and not claim.difference.dropped
    if claim.rules.saves:
        ship = ship and saves_enough(claim)
    return Decision(claim, doubts, ship)


def saves_enough(claim: Claim) -> bool:
    return bool(claim.savings) and claim.savings[0].is_enough(claim.rules)


def chosen_among(decisions: Sequence[Decision], best: str | None) -> Decision | None:
    """Of those that may ship: the race's leader, else the one that saves most, or gains most."""

    def merit(decision: Decision) -> tuple[bool, float]:
        size = decision.saving.relative if decision.saving else decision.difference.estimate
        return decision.variant == best, size

    return max((decision for decision in decisions if decision.ship), key=merit, default=None)


@dataclass(frozen=True)
class Gate:
    """It is passed if no variant is failing, and the run is complete."""

    name: str  # worse, unproven, no-ship or FLOOR
    failing: list[str]
    floor: float | None = None  # In percent.
    undecided: bool = False  # Missing scores could change it.


def fail_if(gate: str, decisions: Sequence[Decision]) -> Gate:
    """A hold fails each gate whose outcome it could change."""
    if gate == "no-ship":
        failing = [] if any(decision.ship for decision in decisions) else list(decisions)
    else:
        failing = [d for d in decisions if d.difference.fails(gate, d.claim.rules)]
        failing += [decision for decision in decisions if decision.doubts.fail(gate)]
    return Gate(gate, list(dict.fromkeys(decision.variant for decision in failing)))


def floor_gate(table: ScoreTable, doubts: Mapping[str, Doubts], percent: float) -> Gate:
    """Missing scores could be anything: the gate needs the same answer either way."""

    def is_below(name: str, fill: int) -> bool:
        score = known_mean(table.filled(name, unit, fill) for unit in table.units(name))
        return (score or 0) < percent / 100 - TIE

    failing = [name for name in doubts if is_below(name, 1) or doubts[name].fail(FLOOR)]
    undecided = not failing and any(is_below(name, 0) for name in doubts)
    return Gate(FLOOR, failing, percent, undecided)
