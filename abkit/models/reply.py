"""What a call ends in: a reply, or an error."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from abkit.jsondata import dig
from abkit.text import as_text

MAX_REPLY_BYTES = 8 * 2**20
TOO_LARGE = "the reply is over the limit of 8 MB"


class Kind(StrEnum):
    """How a call ended."""

    OK = "ok"
    CUT_OFF = "cut_off"
    REFUSAL = "refusal"
    FILTERED = "filtered"
    FAILED_JSON = "failed_json"
    TOO_LONG = "too_long"
    ERROR = "error"
    NOT_CALLED = "not_called"
    SCORED = "scored"  # Another tool's score, with no text.
    # Scoring tells these apart among the replies that are OK. A log has none of them.
    EMPTY = "empty"
    TOOL_CALL = "tool_call"
    REFUSAL_IN_TEXT = "refusal_in_text"
    OFF_SCHEMA = "off_schema"


NO_REPLY = (Kind.ERROR, Kind.NOT_CALLED)
# Errors that the prompt caused. They count against it: leaving them out would flatter it.
PROMPT_FAULTS = (Kind.FILTERED, Kind.FAILED_JSON, Kind.TOO_LONG)


@dataclass(frozen=True)
class Response:
    """A whole HTTP response, whatever its status."""

    status: int
    headers: dict[str, str]  # Names in lower case.
    body: str
    latency: float | None = None


@dataclass(frozen=True)
class ToolCall:
    """A tool that the model asked for."""

    name: str
    arguments: str  # As the model wrote them, since they may not parse.


@dataclass(frozen=True)
class Reply:
    """The end of one call, as a log keeps it."""

    text: str = ""
    kind: Kind = Kind.OK
    error: str | None = None
    latency: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None  # The provider's own figure.
    model: str | None = None
    fingerprint: str | None = None
    tool_calls: Sequence[ToolCall] | None = None
    score: float | None = None  # From another tool, or from the user's own scorer.
    checks: Mapping[str, float | None] | None = None
    origin: str | None = None  # The run that made it: its date, and an id of its own.
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    wasted: float | None = None  # Seconds in tries that failed, and in the waits after them.
    input_characters: int | None = None  # Of another tool's request, which is not at hand.


NOT_CALLED = Reply(kind=Kind.NOT_CALLED)


class CallError(Exception):
    """A call that gave no reply. Its `kind` says what can be done about that.

    transient, adapted: try again. failed: the user's own code did.
    rejected: this request will never work. settings: none will. quota: none will today.
    """

    def __init__(
        self,
        kind: str,
        cause: str,
        fix: str = "",
        wait: float | None = None,
        status: int = 0,
        parameter: str = "",
    ) -> None:
        super().__init__(kind, fix)  # Not the cause: until it is redacted it may echo a key.
        self.kind = kind
        self.cause = cause
        self.fix = fix
        self.wait = wait
        self.status = status
        self.parameter = parameter  # The field of the request that the server blames.

    def __str__(self) -> str:
        return f"{self.cause}; {self.fix}" if self.fix else self.cause


def tool_calls(calls: Iterable[object]) -> list[ToolCall] | None:
    """Calls as a server or a log gives them, each with its name and arguments."""
    made = []
    for call in calls:
        name, arguments = dig(call, "name") or "", dig(call, "arguments") or {}
        made.append(ToolCall(as_text(name), as_text(arguments)))
    return made or None
