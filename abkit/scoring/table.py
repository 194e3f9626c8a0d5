"""The outcomes of a run so far, and a variant's lead on each unit of it."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from functools import cache, cached_property, lru_cache
from itertools import chain, groupby

from abkit.inputs.experiment import Trial
from abkit.jsondata import compact
from abkit.running.run import Run
from abkit.scoring.expected import answers_of, expected_in
from abkit.scoring.pipeline import Scorer
from abkit.scoring.score import OTHERS, Attempt, Outcome
from abkit.scoring.words import bare
from abkit.stats import Sums

Scores = list[float | None]
# A score for each of a case's repeats; None if it is missing. No scores if the case has no part.
Measure = Callable[[Sequence[Outcome]], Scores]
Names = tuple[str, str]  # The baseline's and the variant's.
Unit = Sequence[int]  # The positions of related cases.
Among = Iterable[int] | None  # Some positions, or all.
Leads = Sequence[float | None]  # A variant's lead on each case; None unless the pair is whole.


def primary(outcomes: Sequence[Outcome]) -> Scores:
    return [outcome.score for outcome in outcomes]


@cache
def check(name: str | None) -> Measure:
    def scores(outcomes: Sequence[Outcome]) -> Scores:
        checks = (outcome.checks for outcome in outcomes if outcome.checks)
        return [c[key] for c in checks if (key := name if name and name in c else OTHERS) in c]

    return scores if name else primary


def filled_mean(scores: Scores, fill: float) -> float:
    return (sum(filter(None, scores)) + fill * scores.count(None)) / len(scores)


def mean(values: Sequence[float]) -> float:
    return sum(values) / len(values) if len(values) != 1 else values[0]


def known_mean(scores: Iterable[float | None]) -> float | None:
    return mean(values) if (values := [score for score in scores if score is not None]) else None


@compact
class Lead:
    """The least and the most that a variant's lead on a unit can be, whatever is missing."""

    worst: float
    best: float
    whole: bool = True
    baseline: float = 0.0  # The baseline's own score.


class Scorecard:
    """A list of outcomes for each variant, beside the cases. A stopped variant's list is short."""

    def __init__(self, run: Run) -> None:
        self.run, self.spec, self.store, self.cases = run, run.spec, run.store, run.spec.cases
        self.rules, self.marking = run.spec.rules, run.spec.scoring
        self.scorer = Scorer(run.spec)
        self.relative = self.scorer.relative
        self.outcomes: dict[str, list[tuple[Outcome, ...]]] = {name: [] for name in run.spec.names}
        self.listed: dict[str | None, list[Sequence[str]]] = {}
        self.known_leads: dict[object, Leads] = {}

    def add(self, unit: Iterable[Trial]) -> Unit:
        start = self.length
        for trial in unit:
            for name, attempts in self.scorer.attempts(self.store, trial).items():
                self.outcomes[name].append(tuple(map(self.scorer.outcome, attempts)))
        return range(start, self.length)

    @property
    def length(self) -> int:
        return len(self.outcomes[self.spec.baseline])

    def answers_by_case(self, key: str | None) -> list[Sequence[str]]:
        """Each case's accepted answers, for a variant with this JSON key."""
        if key not in self.listed:
            cells = (expected_in(case, self.marking.expected, key) for case in self.cases)
            of_text = lru_cache(1000)(answers_of)
            self.listed[key] = [(of_text if isinstance(c, str) else answers_of)(c) for c in cells]
        return self.listed[key]

    @cached_property
    def answers(self) -> set[str]:
        """The answers of all the cases, as `loose` reads them."""
        columns = (self.answers_by_case(variant.json_key) for variant in self.spec.variants)
        return set(map(bare, {answer for case in chain(*columns) for answer in case}))

    def all(self, name: str) -> Iterator[Outcome]:
        return chain.from_iterable(self.outcomes[name])

    def check_names(self, *names: str) -> list[str]:
        found = (key for name in names for o in self.all(name) for key in o.checks or ())
        return [key for key in dict.fromkeys(found) if key != OTHERS]

    def reached(self, *names: str) -> int:
        return min(len(self.outcomes[name]) for name in names)

    def units(self, *names: str, among: Among = None) -> Iterator[Unit]:
        """The units that all these variants reached."""
        reached = self.reached(*names)
        positions = range(reached) if among is None else (n for n in among if n < reached)
        if not self.rules.unit:
            return ((n,) for n in positions)
        return (list(unit) for _, unit in groupby(positions, lambda n: self.cases[n].unit))

    def means(self, name: str, measure: Measure = primary, among: Among = None) -> list[float]:
        """A variant's mean on each unit, of the scores that it has."""
        column, units = self.outcomes[name], self.units(name, among=among)
        means = (known_mean(known_mean(measure(column[n])) for n in unit) for unit in units)
        if not self.rules.unit:  # The usual, made quick.
            means = (known_mean(measure(column[n])) for (n,) in units)
        return [value for value in means if value is not None]

    def filled(self, name: str, unit: Unit, fill: int, measure: Measure = primary) -> float | None:
        cases = (measure(self.outcomes[name][n]) for n in unit)
        return known_mean(filled_mean(scores, fill) for scores in cases if scores)

    def lead(self, names: Names, unit: Unit, measure: Measure = primary) -> Lead | None:
        """Repeats are averaged within a case, and cases within a unit."""
        worst = best = base = 0.0
        cases, whole = 0, True
        for n in unit:
            a, b = measure(self.outcomes[names[0]][n]), measure(self.outcomes[names[1]][n])
            is_single = len(unit) == len(a) == len(b) == 1 and not self.relative
            if is_single and a[0] is not None and b[0] is not None:  # The usual, made quick.
                return Lead(b[0] - a[0], b[0] - a[0], True, a[0])
            if a and b:
                gaps, low, lower = None in a or None in b, filled_mean(a, 0), filled_mean(b, 0)
                high, higher = (filled_mean(a, 1), filled_mean(b, 1)) if gaps else (low, lower)
                if self.relative and measure is primary:  # What the variant won, the baseline lost.
                    low, high, gaps = 1 - higher, 1 - lower, None in b
                worst, best, base = worst + lower - high, best + higher - low, base + low
                cases, whole = cases + 1, whole and not gaps
        return Lead(worst / cases, best / cases, whole, base / cases) if cases else None

    def leads(self, names: Names, measure: Measure = primary) -> Leads:
        """For a run that has ended."""
        if (key := (names, measure)) not in self.known_leads:
            leads = (self.lead(names, (n,), measure) for n in range(self.reached(*names)))
            whole = [round(lead.worst, 11) or 0 if lead and lead.whole else None for lead in leads]
            self.known_leads[key] = whole
        return self.known_leads[key]

    def sums(self, leads: Leads, without: Container[int] = ()) -> Sums:
        """The paired test's sums, with related cases averaged."""
        kept = (n for n, lead in enumerate(leads) if lead is not None and n not in without)
        if not self.rules.unit:
            return Sums.of(leads[n] or 0 for n in kept)
        units = self.units(self.spec.baseline, among=kept)
        return Sums.of(mean([leads[n] or 0 for n in unit]) for unit in units)

    def attempts(self, name: str, n: int) -> Iterator[tuple[Attempt, Outcome]]:
        """A variant's replies to one case, read back from the log."""
        for key, outcome in zip(self.spec.keys[name][n], self.outcomes[name][n], strict=True):
            yield self.scorer.attempt(self.store, self.cases[n], name, key), outcome
