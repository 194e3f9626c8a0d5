"""What a scorer is given, what it says, and what is kept of each call."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache
from typing import Any

from abkit.inputs.cases import Case
from abkit.inputs.variants import Variant
from abkit.jsondata import Record, compact
from abkit.models.model import Reply
from abkit.running.log import RunLog

OTHERS = "*"  # As the name of a check: the value of all that are not named.
UNRATED = "unrated"  # A problem: the score is missing, and no call can supply it.
Checks = Mapping[str, float | None]


class Way(Enum):
    """A way to read a reply, other than the one that was scored."""

    EXTRACT = "--extract"
    JSON_KEY = "--json-key"
    SCORER = "--score"
    WHOLE_REPLY = "the whole reply"
    ALL_ITEMS = "--lists all"
    NEAR_MISS = "near miss"  # It is too generous to be shown as a result.


@dataclass(frozen=True)
class Reading:
    """`choice` is the pattern, the key or the scorer."""

    way: Way
    choice: str = ""


@dataclass(frozen=True)
class Description:
    """What is kept of a reply besides its marks."""

    kind: str
    other_scores: Mapping[Reading, float] | None = None
    length: int = 0
    said: int = 0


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
    is_json_number: bool = False  # The answer is a field that holds a number.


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
    other_scores: Mapping[Reading, float] | None = None
    length: int = 0
    said: int = 0  # The same for replies that say the same, within one process.
    latency: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    input_characters: int | None = None
    cost: float | None = None
    wasted: float | None = None
    served_by: Sequence[str | None] = ()  # The model, fingerprint and origin.

    @property
    def status(self) -> str:
        return self.problem or self.kind

    @property
    def is_right_in_another_form(self) -> bool:
        return any(r.way not in (Way.NEAR_MISS, Way.ALL_ITEMS) for r in self.other_scores or ())

    @property
    def missing(self) -> bool:
        return self.score is None and self.problem != UNRATED


@lru_cache(maxsize=4096, typed=True)
def shared(value: Any) -> Any:
    """Equal values as one object, which halves the memory of a long run."""
    return value


def outcome_of(reply: Reply, mark: Mark, description: Description | None = None) -> Outcome:
    description = description or Description(reply.kind)
    return Outcome(
        score=shared(mark.score),
        problem=mark.problem,
        error=mark.error or (reply.error if reply.kind == "error" else None),
        checks=mark.checks,
        label=mark.label,
        calls=mark.calls,
        kind=description.kind,
        other_scores=description.other_scores or None,
        length=shared(description.length),
        said=shared(description.said),
        latency=shared(reply.latency),
        input_tokens=shared(reply.input_tokens),
        output_tokens=shared(reply.output_tokens),
        cached_tokens=shared(reply.cached_tokens),
        input_characters=reply.input_characters,
        cost=shared(reply.cost),
        wasted=reply.wasted,
        served_by=shared((reply.model, reply.fingerprint, reply.origin)),
    )
