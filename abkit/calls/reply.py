"""What a call ends in: a reply, or an error that says what can be done about it."""

from collections.abc import Mapping, Sequence

from abkit.base.records import compact

NO_REPLY = ("error", "not_called")
MAX_REPLY_BYTES = 8 * 2**20
# Errors that the prompt caused. They count against it: leaving them out would flatter it.
PROMPT_FAULTS = ("filtered", "failed_json", "too_long")


@compact
class Response:
    """A whole HTTP response, whatever its status."""

    status: int
    headers: dict[str, str]  # Names in lower case.
    body: str


@compact
class ToolCall:
    """A tool that the model asked for."""

    name: str
    arguments: str  # As the model wrote them, since they may not parse.


@compact
class Reply:
    """The end of one call, as a log keeps it."""

    text: str = ""
    kind: str = "ok"  # ok, cut_off, refusal, one of PROMPT_FAULTS or one of NO_REPLY.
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
    origin: str | None = None  # The run that made it: its date, and a mark of its own.
    cached_tokens: int | None = None
    wasted: float | None = None  # Seconds in tries that failed, and in the waits after them.


class CallError(Exception):
    """A call that gave no reply. Its `kind` says what can be done about that.

    transient, adapted: try again. failed: the user's own code did.
    rejected: this request will never work. settings: none will. quota: none will today.
    """

    def __init__(
        self, kind: str, cause: str, fix: str = "", wait: float | None = None, status: int = 0
    ) -> None:
        super().__init__(kind, fix)  # Not the cause: until it is redacted it may echo a key.
        self.kind, self.cause, self.fix, self.wait, self.status = kind, cause, fix, wait, status

    def __str__(self) -> str:
        return f"{self.cause}; {self.fix}" if self.fix else self.cause


def cost_of(
    sent: int | None, received: int | None, billed: float | None, price: Sequence[float] | None
) -> float | None:
    if price is None or sent is None or received is None:
        return billed
    return (sent * price[0] + received * price[1]) / 1e6


NOT_CALLED = Reply(kind="not_called")
