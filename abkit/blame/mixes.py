"""Which mixes each case is put to, and the calls and the scores of those."""

import random
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial

from abkit.blame.edits import Edits, Mix
from abkit.inputs.variants import Variant
from abkit.models.model import Model
from abkit.models.reply import NO_REPLY
from abkit.plan import ASSUMED_DISAGREEMENT
from abkit.running.calls import Call, Round
from abkit.scoring.pipeline import Scorer
from abkit.scoring.score import Attempt, Score
from abkit.stats import TIE, mean
from abkit.text import count, digest

PAIRS = 5  # Of a mix and its mirror, for each case whose score changed.


def whole_mean(scores: Sequence[Score]) -> float | None:
    """None if any is missing."""
    values = [score.value for score in scores if score.value is not None]
    return mean(values) if values and len(values) == len(scores) else None


class Mixer:
    """It reads from the scorer's store. Only its `round` makes calls."""

    def __init__(self, edits: Edits, scorer: Scorer) -> None:
        self.edits = edits
        self.scorer = scorer
        self.reader = scorer.reader
        self.experiment = scorer.reader.experiment
        self.variants: dict[Mix, Variant] = {}

    def drawn(self, position: int, lead: float | None) -> list[Mix]:
        """One of each pair. Old and new are no such pair, since they chose the case."""
        edits = len(self.edits)
        if edits == 2:
            return [frozenset([0])]
        if edits < 2 or lead is None or abs(lead) < TIE:
            return []
        rng = random.Random(
            digest([self.experiment.seed, "mix", self.experiment.cases[position].id])
        )
        pairs = 2 ** (edits - 1) - 1  # Each is known by the one that lacks the last edit.
        numbers: list[int] = []
        while len(numbers) < min(PAIRS, pairs):  # Only random() is the same in every Python.
            number = 1 + int(rng.random() * pairs)
            if number not in numbers:
                numbers.append(number)
        return [frozenset(n for n in range(edits) if number >> n & 1) for number in numbers]

    def attempts(self, mix: Mix, position: int) -> list[Attempt]:
        """A mix's calls are known by the two prompts' own, and by what it takes from each."""
        if mix not in self.variants:
            self.variants[mix] = self.edits.variant(mix)
        variant, case = self.variants[mix], self.experiment.cases[position]
        settings = sorted(name for number in mix for name in self.edits.all[number].settings)
        old, new = (column[position] for column in self.experiment.keys.values())
        keys = [
            digest([*two, variant.system, variant.template, settings])
            for two in zip(old, new, strict=True)
        ]
        return [self.reader.attempt(key, case, variant) for key in keys]

    def scores(self, mix: Mix, position: int) -> list[Score]:
        return [self.scorer.score(attempt) for attempt in self.attempts(mix, position)]

    @cached_property
    def leads(self) -> list[float | None]:
        """The new prompt's lead on each case. `round` works it out, so that no worker scores."""
        leads = []
        for position in range(len(self.experiment.cases)):
            both = self.reader.side_by_side(self.experiment.names, position).values()
            old, new = (whole_mean(list(map(self.scorer.score, some))) for some in both)
            leads.append(None if old is None or new is None else new - old)
        return leads

    def wanted(self, position: int) -> Iterator[tuple[int, Attempt]]:
        """Each reply that a case calls for, after its repeat."""
        for mix in self.drawn(position, self.leads[position]):
            yield from enumerate(self.attempts(mix, position))
            yield from enumerate(self.attempts(self.edits.mirror(mix), position))

    @property
    def calls_a_case(self) -> int:
        return 2 * len(self.drawn(0, lead=1)) * self.experiment.repeats

    def likely_calls(self) -> int:
        """Those still to be made. Where a case has no replies yet, that is a guess."""
        calls = 0.0
        for position in range(len(self.experiment.cases)):
            if self.leads[position] is None and len(self.edits) > 2:
                calls += ASSUMED_DISAGREEMENT * self.calls_a_case
            else:
                calls += sum(one.reply.kind in NO_REPLY for _, one in self.wanted(position))
        return round(calls)

    def round(self, connect: Callable[[Variant], Model]) -> Round:
        """It follows a case's old and new replies, and their scores."""
        likely = self.likely_calls()
        about = f"about {count(likely, 'call')} on mixes of {count(len(self.edits), 'edit')}"
        return Round([], partial(self.calls, connect), self.most, about, likely)

    def most(self, position: int, names: Sequence[str]) -> int:
        return self.calls_a_case

    def calls(
        self, connect: Callable[[Variant], Model], position: int, names: Sequence[str]
    ) -> Iterator[Call]:
        for repeat, attempt in self.wanted(position):
            yield Call(
                attempt.key,
                connect(attempt.variant),
                attempt.case,
                self.edits.new.name,
                repeat,
                "mix",
            )
