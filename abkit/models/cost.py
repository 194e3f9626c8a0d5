"""What a call took, and what it cost: the provider's bill, or its tokens at the user's price."""

from dataclasses import dataclass

from abkit.inputs.variants import Price
from abkit.models.reply import Reply

WRITE_SURCHARGE = 0.25  # Some providers charge so much more for a token that they cache.


@dataclass(frozen=True, slots=True)
class Spent:
    """None is unknown, and never zero."""

    latency: float | None = None
    wasted: float | None = None  # Seconds in tries that failed, and in the waits after them.
    input_tokens: int | None = None  # With the cached ones.
    output_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    billed: float | None = None
    input_characters: int | None = None

    @classmethod
    def on(cls, reply: Reply) -> "Spent":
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


def price_ends(price: Price) -> list[Price]:
    """Return the price with the cache at its dearest, and at its cheapest."""
    if price is None:
        return [None, None]
    return [price, [*price[:2], price[2] if len(price) > 2 else 0.0, 0.0]]
