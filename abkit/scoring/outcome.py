"""What a scorer is given, what it says, and what is kept of each call."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from abkit.base.records import Record, compact
from abkit.calls.model import Reply
from abkit.inputs.cases import Case
from abkit.inputs.variants import Variant
from abkit.running.log import RunLog

OTHERS = "*"  # As the name of a check: the value of all that are not named.
UNRATED = "unrated"  # A problem: the score is missing, and no call can supply it.
Checks = Mapping[str, float | None]
Reading = tuple[str, Sequence[str], int, int]  # An outcome's kind, flipped_by, length and said.


class Attempt(Record):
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
    calls: Sequence["Outcome"] = ()  # Those that the scorer made, with what each said as its score.


Part = Callable[[Attempt], Mark]
PASS, FAIL, NO_ANSWER = Mark(1.0), Mark(0.0), Mark(0.0, "no_answer")


@compact
class Outcome(Mark):
    """One call and its checks. The reply's text stays in the log."""

    kind: str = "ok"
    flipped_by: Sequence[str] = ()  # The other readings of the reply that would reverse its score.
    length: int = 0
    said: int = 0  # The same for replies that say the same, within one process.
    latency: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    wasted: float | None = None
    served_by: Sequence[str | None] = ()  # The model, fingerprint and origin.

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


def outcome_of(reply: Reply, mark: Mark, reading: Reading | None = None) -> Outcome:
    error = mark.error or (reply.error if reply.kind == "error" else None)
    marked = (shared(mark.score), mark.problem, error, mark.checks, mark.label, mark.calls)
    read = reading or (reply.kind, (), 0, 0)
    used = (reply.latency, reply.input_tokens, reply.output_tokens, reply.cost, reply.wasted)
    served_by = (reply.model, reply.fingerprint, reply.origin)
    return Outcome(*marked, *map(shared, (*read, *used, served_by)))
