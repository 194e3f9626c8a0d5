"""The tokens and the cost of a call, however a provider or another tool spells them."""

from dataclasses import dataclass
from typing import Any, cast

from abkit.jsondata import amount, dig

# Where each usage_figure can stand. The first that is there counts.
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


@dataclass(frozen=True)
class Usage:
    """What one call used. `cost` is what was billed."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    cost: float | None = None
    cache_write_tokens: int | None = None


def read_usage(usage: Any) -> Usage:
    """What the total counts and the two parts do not is input if it can be, and else thinking."""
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
    return Usage(sent, received, cached or None, billed(usage), written or None)


def input_apart(sent: int, rest: int, parts: list[int]) -> int:
    """The first of these parts of the input that the count of what was sent leaves out."""
    return next((part for part in parts if rest == part or sent < part <= rest), 0)


def usage_figure(usage: Any, name: str) -> Any:
    """The first that is more than zero, since some servers send every spelling."""
    found = [amount(dig(usage, *place.split("."))) for place in PLACES[name]]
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
