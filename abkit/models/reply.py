"""What a call ends in, which is a reply or an error, and what it used and cost."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, cast

from abkit.inputs.variants import Price
from abkit.jsondata import amount, as_object, dig
from abkit.text import as_text

MAX_REPLY_BYTES = 8 * 2**20
TOO_LARGE = "the reply is over the limit of 8 MB"

# Where each figure can stand in a server's account of usage. The first that is there counts.
PLACES = {
    "input": ["prompt_tokens", "input_tokens", "prompt"],
    "output": ["completion_tokens", "output_tokens", "completion"],
    "total": ["total_tokens", "total"],
    "cached": [
        "prompt_tokens_details.cached_tokens",
        "input_tokens_details.cached_tokens",
        "prompt_token_details.cached_tokens",
        "cached_tokens",
        "num_cached_tokens",
        "prompt_cache_hit_tokens",
        "cache_read_input_tokens",
        "input_tokens_cache_read",
        "completionDetails.cacheReadInputTokens",
        "cached",
    ],
    "written to the cache": [
        "prompt_tokens_details.cache_write_tokens",
        "input_tokens_details.cache_write_tokens",
        "cache_creation_input_tokens",
        "input_tokens_cache_write",
        "completionDetails.cacheCreationInputTokens",
    ],
    "audio": ["prompt_tokens_details.audio_tokens"],
    "cost": ["cost", "cost.total_cost", "total_cost", "estimated_cost"],
}
# Beside these, `input_tokens` leaves out the cache, unless a total shows otherwise.
CACHE_APART = [
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
    "input_tokens_cache_read",
    "input_tokens_cache_write",
]
TICKS_IN_A_DOLLAR = 10**10

WRITE_SURCHARGE = 0.25  # Some providers charge so much more for a token that they cache.


class Kind(StrEnum):
    """The ways in which a call can end."""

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
    """Read tool calls as a server or a log gives them."""
    made = []
    for call in calls:
        name, arguments = dig(call, "name") or "", dig(call, "arguments") or {}
        made.append(ToolCall(as_text(name), as_text(arguments)))
    return made or None


@dataclass(frozen=True, slots=True)
class Usage:
    """What one call used and cost. A figure that is unknown is None, and never zero."""

    latency: float | None = None
    wasted: float | None = None  # Seconds in tries that failed, and in the waits after them.
    input_tokens: int | None = None  # With the cached ones.
    output_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    billed: float | None = None
    input_characters: int | None = None

    @classmethod
    def on(cls, reply: Reply) -> "Usage":
        sent, cached = reply.input_tokens, reply.cached_tokens or 0
        if sent is not None and cached > sent:  # The server counted them apart.
            sent += cached
        return cls(
            latency=reply.latency,
            wasted=reply.wasted,
            input_tokens=sent,
            output_tokens=reply.output_tokens,
            cached_tokens=reply.cached_tokens,
            cache_write_tokens=reply.cache_write_tokens,
            billed=reply.cost,
            input_characters=reply.input_characters,
        )

    @property
    def tokens(self) -> int | None:
        if self.input_tokens is None or self.output_tokens is None:
            return None
        return self.input_tokens + self.output_tokens

    def cost(self, price: Price) -> float | None:
        """Return the bill, or else the cost at this price, with the cache at its dearest."""
        sent, received, cached = self.input_tokens, self.output_tokens, self.cached_tokens or 0
        if self.billed is not None or price is None or sent is None or received is None:
            return self.billed
        cached_price = price[2] if len(price) > 2 else price[0]
        surcharge = price[3] if len(price) > 3 else price[0] * WRITE_SURCHARGE
        plain = (sent - cached) * price[0] + cached * cached_price + received * price[1]
        return (plain + (self.cache_write_tokens or 0) * surcharge) / 1e6


def read_usage(usage: Any) -> Usage:
    """Read a server's account of the tokens and the cost of a call.

    What the total counts and the two parts do not is input if it can be, and else thinking.
    """
    sent, received = usage_figure(usage, "input"), usage_figure(usage, "output")
    cached = usage_figure(usage, "cached") or 0
    written = usage_figure(usage, "written to the cache") or 0
    in_cache = cached + written
    total = usage_figure(usage, "total")
    if sent is not None and total is not None:
        sent += input_apart(
            sent, total - sent - (received or 0), [in_cache, usage_figure(usage, "audio") or 0]
        )
        received = max(received or 0, total - sent)
    elif sent is not None and "input_tokens" in usage and any(key in usage for key in CACHE_APART):
        sent += in_cache
    return Usage(
        input_tokens=sent,
        output_tokens=received,
        cached_tokens=cached or None,
        cache_write_tokens=written or None,
        billed=billed(usage),
    )


def input_apart(sent: int, rest: int, parts: list[int]) -> int:
    """Return the first of these parts of the input that the count of what was sent leaves out."""
    return next((part for part in parts if rest == part or sent < part <= rest), 0)


def usage_figure(usage: Any, name: str) -> Any:
    """Return a figure's first spelling that is above zero, since some servers send all."""
    present = [place for place in PLACES[name] if place.partition(".")[0] in as_object(usage)]
    found = [amount(dig(usage, *place.split("."))) for place in present]
    known = [value for value in found if value is not None]
    return next(filter(None, known), known[0] if known else None)


def billed(usage: Any) -> float | None:
    cost = cast(float | None, usage_figure(usage, "cost"))
    ticks = dig(usage, "cost_in_usd_ticks")
    if cost is None and type(ticks) is int:
        return cast(float | None, amount(min(ticks, 10**30) / TICKS_IN_A_DOLLAR))
    if dig(usage, "is_byok") is True:  # A gateway bills its fee, and the user's own key the rest.
        upstream = amount(dig(usage, "cost_details", "upstream_inference_cost"))
        return None if upstream is None else (cost or 0) + upstream
    return cost


def price_ends(price: Price) -> list[Price]:
    """Return the price with the cache at its dearest, and at its cheapest."""
    if price is None:
        return [None, None]
    return [price, [*price[:2], price[2] if len(price) > 2 else 0.0, 0.0]]
