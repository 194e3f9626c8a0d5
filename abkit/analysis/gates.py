"""The conditions on which a command exits with 1."""

from collections.abc import Mapping, Sequence

from abkit.analysis.contest import Contrast
from abkit.analysis.doubt import FLOOR, Doubt, Ruling, fails
from abkit.analysis.scorecard import Scorecard, known_mean
from abkit.analysis.summary import RunSummary
from abkit.base.records import Private, frozen
from abkit.base.stats import TIE
from abkit.running.rules import Rules


@frozen
class Gate:
    """It is passed if no variant is failing, and the run is complete."""

    condition: str
    failing: list[str]
    undecided: Private[bool] = False  # Missing scores could change it.


def fail_if(gate: str, rules: Rules, rulings: Sequence[Ruling], any_ships: bool) -> Gate:
    failing = [] if any_ships else list(rulings)
    if gate != "no-ship":
        held = (r for r in rulings if any(gate in hold.gates for hold in r.holds))
        failing = [*(r for r in rulings if fails(gate, r.contrast, rules)), *held]
    return Gate(gate, list(dict.fromkeys(r.contrast.variant for r in failing)))


def floor(card: Scorecard, holds: Mapping[str, list[Doubt]], percent: float, what: str) -> Gate:
    """Missing scores could be anything: the gate needs the same answer either way."""

    def is_below(name: str, fill: int) -> bool:
        score = known_mean(card.filled(name, unit, fill) for unit in card.units(name))
        return (score or 0) < percent / 100 - TIE

    failing = [n for n in holds if is_below(n, 1) or any(FLOOR in h.gates for h in holds[n])]
    undecided = not failing and any(is_below(name, 0) for name in holds)
    return Gate(f"{percent:g}% {what}", failing, undecided)


def is_incomplete(run: RunSummary, contrasts: Sequence[Contrast], gates: Sequence[Gate]) -> bool:
    """A verdict can outlast missing scores, but no gate passes while calls remain unmade."""
    undecided = any(c.verdict == "incomplete" and c.stopped != "dropped" for c in contrasts)
    undecided |= any(gate.undecided for gate in gates) or run.calls.missing == run.calls.needed
    return undecided or bool(run.stopped or (gates and run.calls.not_made))
