"""The conditions on which a command exits with 1."""

from collections.abc import Mapping, Sequence

from abkit.analysis.contest import Contrast
from abkit.analysis.doubt import FLOOR, Doubt, fails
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


def fail_if(
    rules: Rules, results: Sequence[tuple[Contrast, Sequence[Doubt]]], any_ships: bool
) -> list[Gate]:
    if (gate := rules.fail_if) is None:
        return []
    if gate == "no-ship":
        failing = [] if any_ships else [c for c, _ in results]
    else:
        held = (c for c, holds in results if any(gate in hold.gates for hold in holds))
        failing = [*(c for c, _ in results if fails(gate, c, rules)), *held]
    return [Gate(gate, list(dict.fromkeys(contrast.variant for contrast in failing)))]


def floor(
    card: Scorecard, holds: Mapping[str, Sequence[Doubt]], percent: float | None, what: str
) -> list[Gate]:
    """Missing scores could be anything: the gate needs the same answer either way."""
    if percent is None:
        return []

    def is_below(name: str, fill: float) -> bool:
        score = known_mean(card.filled(name, unit, fill) for unit in card.units(name))
        return (score or 0) < percent / 100 - TIE

    def is_held(name: str) -> bool:
        return any(FLOOR in hold.gates for hold in holds[name])

    failing = [name for name in holds if is_below(name, 1) or is_held(name)]
    undecided = not failing and any(is_below(name, 0) for name in holds)
    return [Gate(f"{percent:g}% {what}", failing, undecided)]


def is_incomplete(run: RunSummary, contrasts: Sequence[Contrast], gates: Sequence[Gate]) -> bool:
    """A verdict can outlast missing scores, but no gate passes while calls remain unmade."""
    undecided = any(c.verdict == "incomplete" and c.stopped != "dropped" for c in contrasts)
    undecided |= any(gate.undecided for gate in gates) or run.calls.missing == run.calls.needed
    return undecided or bool(run.stopped or (gates and run.calls.not_made))
