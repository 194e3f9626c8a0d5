"""The scores of a run, by variant and case. The analysis is a function of this table."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby

from abkit.inputs.experiment import Names
from abkit.scoring.expected import answers_of, expected_in
from abkit.scoring.pipeline import Scorer
from abkit.scoring.score import OTHERS, Attempt, Score
from abkit.stats import known_mean

Values = list[float | None]
# A value for each of a case's repeats, or None if it is missing. Empty if the case has no part.
Measure = Callable[[Sequence[Score]], Values]
Unit = Sequence[int]  # The positions of related cases.
Among = Iterable[int] | None  # Some positions, or all.


def primary(scores: Sequence[Score]) -> Values:
    """The measure that decides."""
    return [score.value for score in scores]


def on_check(name: str | None) -> Measure:
    """The measure of one check, or with no name the primary one."""
    if name is None:
        return primary

    def values(scores: Sequence[Score]) -> Values:
        found = []
        for checks in (score.checks or {} for score in scores):
            if name in checks or OTHERS in checks:
                found.append(checks[name if name in checks else OTHERS])
        return found

    return values


def filled_mean(values: Values, fill: float) -> float:
    """The mean, with `fill` for each value that is missing."""
    return sum(fill if value is None else value for value in values) / len(values)


class ScoreTable:
    """A column of scores for each variant, beside the cases. A stopped variant's column is short.

    The replies themselves stay in their store, and `attempts` looks one up.
    """

    def __init__(self, scorer: Scorer) -> None:
        self.scorer = scorer
        self.reader = scorer.reader
        self.store = self.reader.store
        self.experiment = self.reader.experiment
        self.cases = self.experiment.cases
        self.rules = self.experiment.rules
        self.marking = self.experiment.marking
        self.columns: dict[str, list[tuple[Score, ...]]] = {n: [] for n in self.experiment.names}
        self.skills: dict[tuple[Names, str | None], list[Values] | None] = {}  # See swap.py.

    def add(self, unit: Unit, names: Sequence[str]) -> None:
        """Score these variants' replies to the next unit's cases."""
        for position in unit:
            for name, attempts in self.reader.side_by_side(names, position).items():
                self.columns[name].append(tuple(map(self.scorer.score, attempts)))

    @property
    def length(self) -> int:
        """The cases so far."""
        return len(self.columns[self.experiment.baseline])

    @property
    def relative(self) -> bool:
        """Whether a score is the share of its pair that a reply won."""
        return self.reader.relative

    @property
    def has_preferences(self) -> bool:
        """Whether a judge's or people's view of pairs bears on the verdict."""
        is_rated = bool(self.store.ratings.better or self.store.ratings.samples)
        return self.relative or (is_rated and not self.experiment.ignores_ratings)

    def all(self, *names: str) -> Iterator[Score]:
        for name in names:
            for scores in self.columns[name]:
                yield from scores

    def attempts(self, name: str, position: int) -> list[tuple[Attempt, Score]]:
        """A variant's replies to one case, each with its score."""
        attempts = self.reader.attempts(name, position)
        return list(zip(attempts, self.columns[name][position], strict=True))

    def replies_where(
        self, when: Callable[[Score], object], names: Sequence[str], among: Among = None
    ) -> Iterator[tuple[int, Attempt]]:
        """Look up these variants' replies whose score passes a test, each with its position."""
        for position in range(self.reached(*names)) if among is None else among:
            for name in names:
                if any(map(when, self.columns[name][position])):
                    made = self.attempts(name, position)
                    yield from ((position, attempt) for attempt, score in made if when(score))

    def answers(self, position: int, json_key: str | None) -> list[str]:
        """One case's accepted answers, for a variant with this key."""
        return answers_of(expected_in(self.cases[position], self.marking.expected, json_key))

    def check_names(self, *names: str) -> list[str]:
        """The checks that these variants' scores have."""
        found = (key for name in names for score in self.all(name) for key in score.checks or ())
        return [key for key in dict.fromkeys(found) if key != OTHERS]

    def reached(self, *names: str) -> int:
        """The cases that all these variants ran."""
        return min(len(self.columns[name]) for name in names)

    def units(self, *names: str, among: Among = None) -> list[Unit]:
        """The units that all these variants ran."""
        reached = self.reached(*names)
        positions = range(reached) if among is None else [n for n in among if n < reached]
        if not self.rules.unit:
            return [(position,) for position in positions]
        return [list(unit) for _, unit in groupby(positions, lambda n: self.cases[n].unit)]

    def means(self, name: str, measure: Measure = primary, among: Among = None) -> list[float]:
        """A variant's mean on each unit, of the values that it has."""
        means = []
        for unit in self.units(name, among=among):
            mean = known_mean(known_mean(measure(self.columns[name][n])) for n in unit)
            if mean is not None:
                means.append(mean)
        return means

    def filled(self, name: str, unit: Unit, fill: int, measure: Measure = primary) -> float | None:
        """A variant's mean on one unit, with `fill` for what is missing."""
        cases = [measure(self.columns[name][position]) for position in unit]
        return known_mean(filled_mean(values, fill) for values in cases if values)
