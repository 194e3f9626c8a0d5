"""A way in which something other than a prompt's quality can decide a pair."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from abkit.analysis.holds.hold import Cause
from abkit.inputs.experiment import Names
from abkit.scoring.score import Attempt, Score
from abkit.scoring.table import ScoreTable

Marked = Iterator[tuple[int, str]]  # Positions, each with a sample of why.


@dataclass(frozen=True)
class Suspect:
    """`test` is shown some positions, and gives those that it marks."""

    cause: Cause
    test: Callable[[ScoreTable, Names, list[int]], Marked]
    flatters: bool = False  # It raises the variant's own score, so it can lift it over a floor.
    accident: bool = False  # It can befall either side, as noise does.


def replies_where(
    when: Callable[[Score], object], table: ScoreTable, names: Sequence[str], positions: list[int]
) -> Iterator[tuple[int, Attempt]]:
    """These variants' replies whose score passes a test. Only those are looked up."""
    for position in positions:
        for name in names:
            if any(map(when, table.columns[name][position])):
                made = table.attempts(name, position)
                yield from ((position, attempt) for attempt, score in made if when(score))
