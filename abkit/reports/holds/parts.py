"""What the words of every hold are made of."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from abkit.analysis.holds.hold import Cause, Hold
from abkit.analysis.pairing import Difference
from abkit.inputs.experiment import Names
from abkit.reports.document import Answer, Question
from abkit.reports.phrases import rounded
from abkit.scoring.table import ScoreTable
from abkit.text import count, one_line

OUTCOMES = {
    "better": "{} is better",
    "worse": "{} is worse",
    "equivalent": "the two are equivalent",
    "inconclusive": "there is no clear difference",
    "incomplete": "there is no verdict",
}


@dataclass(frozen=True)
class Held:
    """A hold, with what it holds. A prompt that ran alone has both names, and no difference."""

    hold: Hold
    table: ScoreTable
    names: Names
    difference: Difference | None = None

    @property
    def baseline(self) -> str:
        return self.names[0]

    @property
    def variant(self) -> str:
        return self.names[1]

    @property
    def cases(self) -> str:
        """How many the hold is about."""
        return count(self.hold.count, "case")

    @property
    def case(self) -> str:
        """The title of one of them."""
        return f"[{self.hold.sample.case.title}]" if self.hold.sample else ""

    @property
    def text(self) -> str:
        """What shows the cause there."""
        return self.hold.sample.text if self.hold.sample else ""

    @property
    def example(self) -> str:
        return f"{self.case} {one_line(self.text, 60)!r}" if self.text else self.case

    @property
    def without_them(self) -> str:
        """The result on the other cases, as a sentence with a space before it."""
        other = self.hold.otherwise
        if other is None:
            return ""
        if not other.pairs:
            return " No other case is left to compare on."
        rest = count(other.pairs, "unit" if self.table.rules.unit else "case")
        return f" On the other {rest}, {outcome(other)}."

    @property
    def as_scored(self) -> str:
        if self.difference is None or not self.difference.pairs:
            return "the score stands"
        return outcome(self.difference)

    def accepting(self, condition: str) -> Answer:
        """The answer that lets the result stand."""
        joint = ", " if condition.startswith("If") else ": "
        return Answer(f"{condition}{joint}{self.as_scored}.", f"--accept {self.hold.name}")


Wording = Mapping[Cause, Callable[[Held], Question]]


def outcome(one: Difference) -> str:
    """A verdict, with the two scores that give it where there are any."""
    verdict = OUTCOMES[one.verdict].format(one.variant)
    if not 0 <= one.baseline_mean <= 1:
        return verdict
    old, new = rounded(one.baseline_mean, one.variant_mean)
    return f"{verdict} ({one.baseline} {old}, {one.variant} {new})"
