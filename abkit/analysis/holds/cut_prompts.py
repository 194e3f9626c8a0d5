"""Requests of which a server dropped a part in silence, as Ollama does when its context is full."""

from dataclasses import dataclass

from abkit.analysis.holds.suspects import Marked
from abkit.inputs.conversations import text_length
from abkit.inputs.experiment import Names
from abkit.inputs.variants import messages_for
from abkit.scoring.table import ScoreTable

SMALLEST_CONTEXT = 256  # Tokens.
MOST_CHARACTERS = 10  # For one token. Ordinary text has about four.
FEWEST_ALIKE = 5  # Requests with the very same count.
WIDEST_CHANCE = 200  # Characters by which requests of equal count can differ by chance.


@dataclass(frozen=True, slots=True)
class Request:
    """The characters that were sent for one case, and the tokens that the server read."""

    position: int
    characters: int
    tokens: int


def cut_requests(requests: list[Request]) -> set[int]:
    by_count: dict[int, list[Request]] = {}
    for request in requests:
        if request.tokens >= SMALLEST_CONTEXT:
            by_count.setdefault(request.tokens, []).append(request)
    cut = set()
    for tokens, alike in by_count.items():
        lengths = [request.characters for request in alike]
        is_common = len(alike) >= max(FEWEST_ALIKE, len(requests) / 10)
        is_the_limit = is_common and max(lengths) - min(lengths) > WIDEST_CHANCE
        for request in alike:
            if is_the_limit or request.characters > MOST_CHARACTERS * tokens:
                cut.add(request.position)
    return cut


def cut_for(table: ScoreTable, name: str) -> set[int]:
    """The positions of the cases on which this variant's prompt was cut."""
    variant, requests = table.experiment.variant(name), []
    for position, scores in enumerate(table.columns[name]):
        for score in scores[:1]:
            tokens, characters = score.spent.input_tokens or 0, score.spent.input_characters or 0
            if tokens >= SMALLEST_CONTEXT and variant.template:
                characters = text_length(messages_for(variant, table.cases[position]))
            requests.append(Request(position, characters, tokens))
    return cut_requests(requests)


def cut_prompts(table: ScoreTable, names: Names, positions: list[int]) -> Marked:
    """The sample is the variant's name. A prompt that was cut and still passed has lost nothing."""
    for name in dict.fromkeys(names):
        for position in sorted(cut_for(table, name).intersection(positions)):
            if any(score.value != 1 for score in table.columns[name][position]):
                yield position, name
