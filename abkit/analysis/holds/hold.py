"""A hold is a doubt that could overturn a result. It is put to the user as a question."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from abkit.analysis.claim import REGRESSION_GATES
from abkit.analysis.difference import Difference
from abkit.inputs.experiment import CarriedHold
from abkit.inputs.rules import Rules
from abkit.text import rounded

FLOOR = "floor"  # The gates of --min-score and --min-valid.
EVERY_GATE = (*REGRESSION_GATES, FLOOR)
OUTCOMES = {
    "better": "{} is better",
    "worse": "{} is worse",
    "equivalent": "the two are equivalent",
    "inconclusive": "there is no clear difference",
    "incomplete": "there is no verdict",
}


@dataclass(frozen=True)
class Answer:
    """What follows from one answer to a hold's question, and the flag or command that gives it."""

    text: str
    flag: str = ""

    @property
    def lead_in(self) -> str:
        if not self.flag:
            return self.text
        return f"{self.text} {'Add' if self.flag.startswith('--') else 'Run'}"


@dataclass(frozen=True)
class Hold:
    """One doubt, in the words that the report shows."""

    name: str  # What --accept takes.
    question: str
    facts: str
    answers: Sequence[Answer]
    accept_if: str = ""  # When to let the result stand. That becomes the last answer.
    gates: Sequence[str] = ()  # Every hold fails no-ship. These are the other gates that it fails.
    doubts_scores: bool = True  # Else the scores are sound, and it asks whether they are enough.
    better_figures: Difference | None = None  # To open the report with, if the scores say nothing.

    def __str__(self) -> str:
        answers = [f"{one.lead_in} {one.flag}." if one.flag else one.text for one in self.answers]
        return " ".join([self.question, self.facts, *answers])

    def with_command(self, command: str) -> "Hold":
        """Put a command before each flag that scores the replies again, to be pasted whole."""
        answers = []
        for answer in self.answers:
            is_for_report = command and answer.flag.startswith(("--score", "--lists"))
            answers.append(
                Answer(answer.text, f"{command} {answer.flag}") if is_for_report else answer
            )
        return replace(self, answers=answers)


Holds = Iterator[Hold]


@dataclass(frozen=True)
class Doubts:
    """The holds that stand, and those that the user has accepted. Each name comes once."""

    holds: list[Hold]
    accepted: list[Hold]

    @property
    def in_doubt(self) -> bool:
        """Whether a hold questions the result itself, and not just whether that is enough."""
        return any(hold.doubts_scores or hold.gates for hold in self.holds)

    def fail(self, gate: str) -> bool:
        return any(gate in hold.gates for hold in self.holds)


def doubts_from(found: Iterable[Hold], rules: Rules, difference: Difference | None) -> Doubts:
    """Keep the first hold of each name, with the gates of the others, and offer --accept."""
    by_name: dict[str, Hold] = {}
    for hold in found:
        if hold.accept_if:
            as_scored = (
                outcome(difference) if difference and difference.pairs else "the score stands"
            )
            accept = Answer(f"{hold.accept_if}, {as_scored}.", f"--accept {hold.name}")
            hold = replace(hold, answers=[*hold.answers, accept], accept_if="")
        first = by_name.setdefault(hold.name, hold)
        by_name[hold.name] = replace(first, gates=tuple({*first.gates, *hold.gates}))
    return Doubts(
        holds=[hold for name, hold in by_name.items() if name not in rules.accept],
        accepted=[hold for name, hold in by_name.items() if name in rules.accept],
    )


def outcome(difference: Difference) -> str:
    """Put a verdict in words, with the two scores that give it where there are any."""
    verdict = OUTCOMES[difference.verdict].format(difference.variant)
    if not 0 <= difference.baseline_mean <= 1:
        return verdict
    old, new = rounded(difference.baseline_mean, difference.variant_mean)
    return f"{verdict} ({difference.baseline} {old}, {difference.variant} {new})"


def carried(holds: Iterable[CarriedHold]) -> Holds:
    """Raise again the holds that came with an export, or with another tool's results."""
    for hold in holds:
        yield Hold(
            hold.name,
            "Do these scores tell the whole story?",
            f"They were copied from other results, with this warning: {hold.reason.rstrip('.')}.",
            [Answer("If not, run report on the original log by itself, or do as it says.")],
            "If they do",
            EVERY_GATE,
        )
