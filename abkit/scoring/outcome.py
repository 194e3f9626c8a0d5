"""What a scorer is given, what it says, and what is kept of each call."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from abkit.base.records import compact
from abkit.calls.model import Reply
from abkit.inputs.cases import Case
from abkit.inputs.variants import Variant
from abkit.running.log import RunLog

OTHERS = "*"  # As the name of a check: the value of all that are not named.
SCORABLE = ("ok", "cut_off", "scored")  # The other kinds of reply score 0 whatever their text.
UNRATED = "unrated"  # A problem: the score is missing, and no call can supply it.
Checks = Mapping[str, float | None]


@compact
class Attempt:
    """One reply to be scored."""

    key: str
    reply: Reply
    case: Case
    variant: Variant
    answer: str | None  # The part of the reply that is scored, if it has one.
    expected: Any
    store: RunLog
    rival: "Attempt | None" = None  # The baseline's, where replies are scored in pairs.


@compact
class Mark:
    """What one scorer says of one reply. No score means that the scorer failed."""

    score: float | None
    problem: str | None = None  # Why it scored 0, or has no score.
    error: str | None = None
    checks: Checks | None = None
    label: str | None = None  # Where the answers are a few labels: the one that it gave.
    calls: Sequence["Outcome"] = ()


Part = Callable[[Attempt], Mark]
PASS, FAIL, NO_ANSWER = Mark(1.0), Mark(0.0), Mark(0.0, "no_answer")


@compact
class Outcome:
    """One call and its checks. The reply's text stays in the log."""

    kind: str
    score: float | None  # The primary check.
    problem: str | None
    error: str | None
    checks: Checks | None
    label: str | None
    calls: Sequence["Outcome"]  # Those that the scorer made, each with what it said as its score.
    flipped_by: Sequence[str]  # The other readings of the reply that would reverse its score.
    length: int
    said: int  # The same for replies that say the same, within one process.
    latency: float | None
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    wasted: float | None
    served_by: tuple[str | None, str | None, str | None]  # The model, fingerprint and origin.

    @property
    def status(self) -> str:
        return self.problem or self.kind

    @property
    def missing(self) -> bool:
        return self.score is None and self.problem != UNRATED


@lru_cache(maxsize=4096, typed=True)
def shared(value: Any) -> Any:
    """Equal values as one object, which halves the memory of a long run."""
    return value


def outcome_of(
    reply: Reply,
    mark: Mark,
    kind: str = "",
    length: int = 0,
    flipped_by: tuple[str, ...] = (),
    said: int = 0,
) -> Outcome:
    return Outcome(
        kind or reply.kind,
        shared(mark.score),
        mark.problem,
        mark.error or (reply.error if reply.kind == "error" else None),
        mark.checks,
        mark.label,
        mark.calls,
        shared(flipped_by),
        shared(length),
        shared(said),
        shared(reply.latency),
        shared(reply.input_tokens),
        shared(reply.output_tokens),
        reply.cost,
        reply.wasted,
        shared((reply.model, reply.fingerprint, reply.origin)),
    )
