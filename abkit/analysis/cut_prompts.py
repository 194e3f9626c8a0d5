"""Requests of which a server dropped a part in silence, as Ollama does when its context is full."""

from collections.abc import Iterator

from abkit.inputs.conversations import text_length
from abkit.inputs.variants import messages_for
from abkit.models.cost import tokens_in
from abkit.scoring.table import Names, Scorecard

SMALLEST_CONTEXT = 256  # Tokens.
MOST_CHARACTERS = 10  # For one token. Ordinary text has about four.
FEWEST_ALIKE = 5  # Requests with the very same count.
WIDEST_CHANCE = 200  # Characters by which requests of equal count can differ by chance.


def cut_requests(sizes: dict[int, tuple[int, int]]) -> set[int]:
    """`sizes` has the characters that were sent and the tokens that were read, for each request."""
    by_count: dict[int, list[int]] = {}
    for position, (_, tokens) in sizes.items():
        if tokens >= SMALLEST_CONTEXT:
            by_count.setdefault(tokens, []).append(position)
    cut = set()
    for tokens, positions in by_count.items():
        lengths = [sizes[position][0] for position in positions]
        is_common = len(positions) >= max(FEWEST_ALIKE, len(sizes) / 10)
        if is_common and max(lengths) - min(lengths) > WIDEST_CHANCE:
            cut.update(positions)
        cut.update(n for n in positions if sizes[n][0] > MOST_CHARACTERS * tokens)
    return cut


def cut_for(card: Scorecard, name: str) -> set[int]:
    """The positions of the cases on which this variant's prompt was cut."""
    variant, sizes = card.spec.variant(name), {}
    for position, outcomes in enumerate(card.outcomes[name]):
        for outcome in outcomes[:1]:
            tokens, characters = tokens_in(outcome) or 0, outcome.input_characters or 0
            if tokens >= SMALLEST_CONTEXT and variant.template:
                characters = text_length(messages_for(variant, card.cases[position]))
            sizes[position] = characters, tokens
    return cut_requests(sizes)


def cut_prompts(card: Scorecard, names: Names, positions: list[int]) -> Iterator[tuple[int, str]]:
    """A prompt that was cut and passed all the same has lost nothing by it."""
    for name in dict.fromkeys(names):
        for position in cut_for(card, name).intersection(positions):
            outcomes = card.outcomes[name][position]
            if any(outcome.score != 1 for outcome in outcomes):
                yield position, f"{name}, at {tokens_in(outcomes[0]):,} tokens"
