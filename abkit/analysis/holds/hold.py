"""Every cause of a hold, under its question, and the record of one. reports/holds/ words them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum

from abkit.analysis.claim import REGRESSION_GATES
from abkit.analysis.pairing import Difference
from abkit.inputs.cases import Case
from abkit.inputs.experiment import CarriedHold
from abkit.inputs.rules import Rules
from abkit.stats import UNKNOWN

FLOOR = "floor"  # The gates of --min-score and --min-valid.
EVERY_GATE = (*REGRESSION_GATES, FLOOR)


class Cause(Enum):
    """Each is the name that --accept takes, and a word that tells it from others of that name."""

    def __init__(self, hold_name: str, detail: str = "") -> None:
        self.hold_name = hold_name


class FairChance(Cause):
    """Did both prompts get a fair chance to answer?"""

    CUT_REPLY = "cut-off", "reply"
    CUT_PROMPT = "cut-off", "prompt"
    ALL_CUT_OFF = "cut-off", "all"
    EMPTY = "empty", "some"
    ALL_EMPTY = "empty", "all"
    BOTH_EMPTY = "empty", "both"
    STOCK_TEXT = "stock-text"
    SERVED = "served"


class FairCases(Cause):
    """Are the cases a fair test?"""

    COPY = "copy"
    EXAMPLE = "example"
    LEAK = "leak"
    PICKED = "picked"


class RightScore(Cause):
    """Does the score measure what you want?"""

    FORM = "reading", "fair"
    UNSURE = "reading", "unsure"
    LIST = "reading", "list"
    MISSED = "missed"
    UNREAD = "no-answer", "unread"
    ONLY_TOOL_CALLS = "no-answer", "tools"
    ALL_TURNED_AWAY = "no-answer", "turned away"
    ALL_ZERO = "no-answer", "zero"
    NO_RIVAL = "no-answer", "alone"
    CHANCE = "chance", "compared"
    GUESSING = "chance", "alone"
    BOTH_CONSTANT = "chance", "both"
    ECHO = "echo"
    HEDGE = "hedge"
    PADDING = "padding"
    NO_SKILL = "baseline"
    JUDGE_ONLY = "opinion", "unchecked"
    JUDGE_CONSTANT = "opinion", "constant"
    JUDGE_BY_ORDER = "opinion", "order"
    JUDGE_OVERRULED = "opinion", "overruled"
    RATINGS_AGAINST = "ratings"
    CARRIED = "exported"


class TooOften(Cause):
    """Have you looked at these cases too often?"""

    TRIES = "tries"
    DEV = "dev"


class WorthIt(Cause):
    """Is it worth it?"""

    SMALL = "small"
    MAY_BE_SMALL = "missing", "gain"
    CHECK = "check"
    CHECK_MAY_FALL = "missing", "check"
    GROUP = "group"
    COST = "cost"
    TOKENS = "tokens"
    LATENCY = "latency"
    SAVING_UNKNOWN = "saving", "unknown"
    SAVING_UNPRICED = "saving", "cached"
    TIMED_APART = "saving", "two runs"


QUESTIONS: list[type[Cause]] = [FairChance, FairCases, RightScore, TooOften, WorthIt]
MISSING = "missing"  # Only more calls can settle these, so they cannot be accepted.
HOLD_NAMES = sorted({cause.hold_name for question in QUESTIONS for cause in question} - {MISSING})


@dataclass(frozen=True)
class Sample:
    """One case that shows a hold's cause, with the reply or the field that does."""

    case: Case
    text: str = ""


@dataclass(frozen=True)
class Hold:
    """A doubt that could overturn a result. Each cause fills the fields that it has facts for."""

    cause: Cause
    gates: Sequence[str] = ()  # Every hold fails no-ship. These are the others that it could.
    variant: str = ""  # Whose replies it is about, if not both.
    count: int = 0  # Of the pairs or the replies that it is about,
    total: int = 0  # and of how many.
    sample: Sample | None = None
    subjects: Sequence[str] = ()  # The checks, the groups or the kind of reply.
    figure: float = UNKNOWN  # What was found,
    against: float = UNKNOWN  # and the limit or the baseline's figure that it is set against.
    otherwise: Difference | None = None  # The result if the doubt is right.
    samples: Sequence[Sample] = ()
    readings: Mapping[str, Difference] = field(default_factory=dict)  # The result, by flag.
    carried: CarriedHold | None = None

    @property
    def name(self) -> str:
        return self.carried.name if self.carried else self.cause.hold_name

    @property
    def lasting(self) -> bool:
        """Whether it doubts the scores themselves, so that an export of them has to carry it."""
        if isinstance(self.cause, WorthIt):
            return self.cause is WorthIt.TIMED_APART
        return self.cause is not RightScore.JUDGE_ONLY


Holds = Iterator[Hold]


def carried(holds: Iterable[CarriedHold]) -> Holds:
    """Those that came with the results."""
    return (Hold(RightScore.CARRIED, EVERY_GATE, carried=hold) for hold in holds)


@dataclass(frozen=True)
class Sifted:
    """The holds that stand, and those that the user has accepted. Each name comes once."""

    holds: list[Hold]
    accepted: list[Hold]

    @property
    def in_doubt(self) -> bool:
        """Whether a hold questions the result itself, and not just whether that is enough."""
        return any(hold.lasting or hold.gates for hold in self.holds)

    def fail(self, gate: str) -> bool:
        return any(gate in hold.gates for hold in self.holds)


def sift(found: Iterable[Hold], rules: Rules) -> Sifted:
    """The first of a name speaks for the others, and fails their gates too."""
    by_name: dict[str, Hold] = {}
    for hold in found:
        first = by_name.setdefault(hold.name, hold)
        by_name[hold.name] = replace(first, gates=tuple({*first.gates, *hold.gates}))
    return Sifted(
        holds=[hold for name, hold in by_name.items() if name not in rules.accept],
        accepted=[hold for name, hold in by_name.items() if name in rules.accept],
    )
