"""What a scorer is given, what it says, and what is kept of each call."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from abkit.inputs.cases import Case
from abkit.inputs.variants import Variant
from abkit.models.cost import Spent
from abkit.models.reply import Kind, Reply

OTHERS = "*"  # As the name of a check: the value of all that are not named.
UNRATED = "unrated"  # A problem: the score is missing, and no call can supply it.
BY_ANSWER, ALL_ITEMS, ANY_ITEM = "--score answer", "--lists all", "--lists any"
LONGEST_READ = 200  # Characters that are kept of what was read.

Checks = Mapping[str, float | None]


@dataclass(frozen=True)
class Attempt:
    """One reply to be scored."""

    key: str
    reply: Reply
    case: Case
    variant: Variant
    answer: str | None  # The part of the reply that is scored, if it has one.
    expected: object
    rival: "Attempt | None" = None  # The baseline's, where replies are scored in pairs.
    is_json_number: bool = False  # The answer is a field that holds a number.


@dataclass(frozen=True)
class Mark:
    """What one scorer says of one reply. No value means that the scorer failed."""

    value: float | None
    problem: str | None = None  # Why it scored 0, or has no value.
    error: str | None = None
    checks: Checks | None = None
    label: str | None = None  # Where the answers are a few labels: the one that it gave.
    read: str | None = None  # What it took for the answer, if that is not the whole reply.
    swing: float = 0.0  # If it is unsure: how the value would change, read the other way.
    calls: Sequence["Score"] = ()  # Those that the scorer made, with what each said as its value.


Marker = Callable[[Attempt], Mark]
PASS, FAIL, NO_ANSWER = Mark(1.0), Mark(0.0), Mark(0.0, "no_answer")


@dataclass(frozen=True, slots=True)
class Score:
    """One call and its marks. The reply's text stays in the log."""

    value: float | None
    kind: Kind = Kind.OK
    problem: str | None = None
    error: str | None = None
    checks: Checks | None = None
    label: str | None = None
    read: str | None = None
    swing: float = 0.0
    calls: Sequence["Score"] = ()
    other_marks: Mapping[str, Mark] | None = None  # Under other flags, where those matter.
    length: int = 0
    start: str = ""  # Its first few words.
    said: int = 0  # The same for replies that say the same, within one process.
    spent: Spent = Spent()
    model: str | None = None  # As the server named it.
    fingerprint: str | None = None
    origin: str | None = None

    @property
    def status(self) -> str:
        return self.problem or self.kind.value

    @property
    def missing(self) -> bool:
        return self.value is None and self.problem != UNRATED

    @property
    def is_right_in_another_form(self) -> bool:
        return self.value == 0 and self.under(BY_ANSWER).value == 1

    def under(self, flag: str) -> "Score | Mark":
        """Return what the reply would get with this flag."""
        return (self.other_marks or {}).get(flag, self)


def score_of(reply: Reply, mark: Mark) -> Score:
    """A mark with the facts of its call."""
    return Score(
        value=mark.value,
        kind=reply.kind,
        problem=mark.problem,
        error=mark.error or (reply.error if reply.kind == Kind.ERROR else None),
        checks=mark.checks,
        label=mark.label,
        read=mark.read and mark.read[:LONGEST_READ],
        swing=mark.swing,
        calls=mark.calls,
        spent=Spent.on(reply),
        # Nearly every reply of a run has the same three, so they are kept once.
        model=reply.model and sys.intern(reply.model),
        fingerprint=reply.fingerprint and sys.intern(reply.fingerprint),
        origin=reply.origin and sys.intern(reply.origin),
    )
