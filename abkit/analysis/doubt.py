"""A reason to distrust a result."""

from collections.abc import Sequence

from abkit.analysis.contest import Contrast
from abkit.base.records import frozen
from abkit.running.rules import Rules

FLOOR = "floor"  # The gates of --min-score and --min-valid.
REGRESSION_GATES = ("worse", "unproven")
EVERY_GATE = (*REGRESSION_GATES, FLOOR)


@frozen
class Doubt:
    """One that blocks is a hold, and any other a note. Every hold fails the no-ship gate."""

    reason: str
    gates: Sequence[str] = ()  # The other gates whose outcome it could change.
    lasting: bool = True  # It cannot be worked out again from exported scores.
    blocks: bool = True

    @property
    def in_doubt(self) -> bool:
        """Whether it questions the result itself, and not just whether that is enough."""
        return self.lasting or bool(self.gates)

    def as_json(self) -> str:
        return self.reason


def remark(text: str) -> Doubt:
    return Doubt(text, blocks=False)


def fails(gate: str, contrast: Contrast, rules: Rules) -> bool:
    if gate == "unproven":
        return not contrast.worst_low > -rules.margin / 100
    # A race drops a loser before its loss is proven.
    return contrast.verdict == "worse" or (
        contrast.stopped == "dropped" and contrast.difference < 0
    )
