"""What a call cost: the provider's bill, or else its tokens at the user's price."""

from collections.abc import Sequence
from typing import Protocol

from abkit.inputs.variants import Price


class Used(Protocol):
    """A reply, or what is kept of one."""

    @property
    def input_tokens(self) -> int | None: ...
    @property
    def output_tokens(self) -> int | None: ...
    @property
    def cached_tokens(self) -> int | None: ...
    @property
    def cost(self) -> float | None: ...


def tokens_in(used: Used) -> int | None:
    """All the input. More cached tokens than input means that the server counted them apart."""
    sent, cached = used.input_tokens, used.cached_tokens or 0
    return sent + cached if sent is not None and cached > sent else sent


def cost_of(used: Used, price: Price) -> float | None:
    """Cached tokens that have no price of their own are taken at the full one."""
    sent, received = tokens_in(used), used.output_tokens
    if used.cost is not None or price is None or sent is None or received is None:
        return used.cost
    cached = used.cached_tokens or 0
    cached_price = price[2] if len(price) > 2 else price[0]
    return ((sent - cached) * price[0] + cached * cached_price + received * price[1]) / 1e6


def price_ends(price: Price) -> list[Sequence[float] | None]:
    """The price with cached tokens at their dearest and at their cheapest."""
    if price is None or len(price) > 2:
        return [price, price]
    return [[*price, price[0]], [*price, 0.0]]
