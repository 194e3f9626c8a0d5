"""Put mixes of the edits to the cases that changed, and work out each edit's effect."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from abkit.blame.edits import Edits, Mix
from abkit.holds.decision import Result
from abkit.inputs.variants import Variant
from abkit.models.reply import NO_REPLY, Kind
from abkit.models.server import Model
from abkit.running.dispatch import Call, Round
from abkit.scoring.scorers import Attempt, Score
from abkit.scoring.table import Scorer, ScoreTable
from abkit.stats import ASSUMED_DISAGREEMENT, TIE, is_known, known_mean, mean, normal_isf, normal_sf
from abkit.text import count, digest

PAIRS = 5  # Of a mix and its mirror, for each case whose score changed.

EFFECTS = {"better": "helps", "worse": "harms"}


def whole_mean(scores: Sequence[Score]) -> float | None:
    """Return the mean score, or None if any score is missing."""
    values = [score.value for score in scores if score.value is not None]
    return mean(values) if values and len(values) == len(scores) else None


class Mixer:
    """Chooses the mixes for each changed case, and reads their scores. Only `round` makes calls."""

    def __init__(self, edits: Edits, scorer: Scorer) -> None:
        self.edits = edits
        self.scorer = scorer
        self.reader = scorer.reader
        self.experiment = scorer.reader.experiment
        self.variants: dict[Mix, Variant] = {}

    def drawn(self, position: int, lead: float | None) -> list[Mix]:
        """Draw one mix of each mirrored pair.

        Old and new are left out, since they chose the case.
        """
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
        """Look up a mix's replies, whose keys are made from the two prompts' own."""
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
        """Return the new prompt's lead on each case.

        `round` works it out, so that no worker scores.
        """
        leads = []
        for position in range(len(self.experiment.cases)):
            both = self.reader.side_by_side(self.experiment.names, position).values()
            old, new = (whole_mean(list(map(self.scorer.score, some))) for some in both)
            leads.append(None if old is None or new is None else new - old)
        return leads

    def wanted(self, position: int) -> Iterator[tuple[int, Attempt]]:
        """Yield each reply that a case calls for, with the number of its repeat."""
        for mix in self.drawn(position, self.leads[position]):
            yield from enumerate(self.attempts(mix, position))
            yield from enumerate(self.attempts(self.edits.mirror(mix), position))

    @property
    def calls_a_case(self) -> int:
        return 2 * len(self.drawn(0, lead=1)) * self.experiment.repeats

    def likely_calls(self) -> int:
        """Estimate the calls still to be made. Where a case has no replies yet, it is a guess."""
        calls = 0.0
        for position in range(len(self.experiment.cases)):
            if self.leads[position] is None and len(self.edits) > 2:
                calls += ASSUMED_DISAGREEMENT * self.calls_a_case
            else:
                calls += sum(one.reply.kind in NO_REPLY for _, one in self.wanted(position))
        return round(calls)

    def round(self, connect: Callable[[Variant], Model]) -> Round:
        """Return the round of calls to mixes, which follows a case's old and new replies."""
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


@dataclass(frozen=True)
class Effect:
    """`p` is corrected for the number of edits."""

    size: float
    p: float
    verdict: str  # harms, helps or unclear
    broke: Sequence[int] = ()  # The positions of the cases that it broke, the clearest first.


@dataclass(frozen=True)
class Outcome:
    """The scores of a mix and of its mirror on one case."""

    mix: Mix
    score: float
    mirrors_score: float


@dataclass(frozen=True)
class Blamed:
    """The effect of each edit, and how many of the calls to mixes failed."""

    edits: Edits
    effects: list[Effect]
    changed: int  # Units whose score the new prompt changed.
    needed: int  # The fewest of those that can blame an edit.
    answered: int  # Calls on mixes,
    failed: int
    not_made: int

    @property
    def is_incomplete(self) -> bool:
        return self.not_made > 0 or self.too_many_failed

    @property
    def too_many_failed(self) -> bool:
        """Say whether so many mixes failed that the others may be out of balance."""
        return self.failed > self.answered / 20

    @property
    def has_harm(self) -> bool:
        return len(self.harmless) < len(self.effects)

    @property
    def harmless(self) -> Mix:
        """Return the edits that are not shown to harm."""
        return frozenset(n for n, effect in enumerate(self.effects) if effect.verdict != "harms")


def blamed(result: Result, edits: Edits) -> Blamed:
    """Work out each edit's effect. A failed call drops its pair, so it never counts as harm."""
    table, mixer = result.table, Mixer(edits, result.table.scorer)
    leads = [lead_at(table, position) for position in range(table.reached(*table.columns))]
    scores: list[Score] = []
    outcomes = [outcomes_on(mixer, position, lead, scores) for position, lead in enumerate(leads)]
    effects = [effect_of(number, edits, leads, outcomes, result) for number in range(len(edits))]
    missing = [score for score in scores if score.value is None]
    not_made = sum(map(is_unmade, missing))
    found = Blamed(
        edits=edits,
        effects=[only_effect(result)] if len(edits) == 1 else effects,
        changed=changed_units(table, leads),
        needed=math.floor(normal_isf(result.rules.alpha / len(edits) / 2) ** 2) + 1,
        answered=len(scores) - len(missing),
        failed=len(missing) - not_made,
        not_made=not_made,
    )
    if found.too_many_failed:
        return replace(found, effects=[Effect(one.size, 1.0, "unclear") for one in found.effects])
    return found


def lead_at(table: ScoreTable, position: int) -> float | None:
    old, new = (whole_mean(column[position]) for column in table.columns.values())
    return None if old is None or new is None else new - old


def changed_units(table: ScoreTable, leads: list[float | None]) -> int:
    return sum(any(abs(leads[n] or 0) >= TIE for n in unit) for unit in table.units(*table.columns))


def is_unmade(score: Score) -> bool:
    return any(call.kind == Kind.NOT_CALLED for call in (score, *score.calls))


def outcomes_on(
    mixer: Mixer, position: int, lead: float | None, seen: list[Score]
) -> list[Outcome]:
    """Return a case's pairs of mixes that have both scores, and add every score to `seen`."""
    outcomes = []
    for mix in mixer.drawn(position, lead):
        both = [mixer.scores(one, position) for one in (mix, mixer.edits.mirror(mix))]
        seen += both[0] + both[1]
        score, mirrors_score = map(whole_mean, both)
        if score is not None and mirrors_score is not None:
            outcomes.append(Outcome(mix, score, mirrors_score))
    return outcomes


def gain_on(number: int, edits: Edits, lead: float | None, outcomes: list[Outcome]) -> float:
    """Return the mean score on one case with this edit, less the mean without it."""
    gains = {}
    for one in outcomes:
        gain = one.score - one.mirrors_score
        gains[one.mix if number in one.mix else edits.mirror(one.mix)] = (
            gain if number in one.mix else -gain
        )
    if len(edits) == 2:  # Every case has all four prompts, so none was chosen.
        return mean([lead, *gains.values()]) if gains and lead is not None else 0.0
    # Old and new are left out as biased. Leaving out this pair too keeps the others balanced.
    gains.pop(frozenset([number]), None)
    return known_mean(gains.values()) or 0.0


def effect_of(
    number: int,
    edits: Edits,
    leads: list[float | None],
    outcomes: list[list[Outcome]],
    result: Result,
) -> Effect:
    """Estimate and test the effect of one edit.

    An edit that does nothing has gains that are symmetric about zero, so this z is valid.
    """
    table = result.table
    gains = [gain_on(number, edits, *case) for case in zip(leads, outcomes, strict=True)]
    by_unit = [mean([gains[position] for position in unit]) for unit in table.units(*table.columns)]
    squares = sum(gain * gain for gain in by_unit)
    if squares < TIE:
        return Effect(0.0, 1.0, "unclear")
    p = min(1.0, 2 * len(edits) * normal_sf(abs(sum(by_unit)) / math.sqrt(squares)))
    size = mean(by_unit)
    if p >= result.rules.alpha:
        return Effect(size, p, "unclear")
    if size > 0:
        return Effect(size, p, "helps")
    broken = []
    for position in sorted(range(len(gains)), key=lambda n: gains[n]):
        if gains[position] < 0 and (leads[position] or 0) < 0:
            rivals = (other for other in range(len(edits)) if other != number)
            case = leads[position], outcomes[position]
            if all(gains[position] < gain_on(other, edits, *case) - TIE for other in rivals):
                broken.append(position)  # No other edit explains it as well.
    return Effect(size, p, "harms", broken)


def only_effect(result: Result) -> Effect:
    """Return the effect of a lone edit, which is the ordinary comparison."""
    decision = result.decisions[0]
    one, verdict = decision.difference, EFFECTS.get(decision.difference.verdict, "unclear")
    if not is_known(one.p):
        return Effect(0.0, 1.0, "unclear")
    broke = decision.moved(-1) if verdict == "harms" else []
    return Effect(one.estimate, one.p, verdict, broke)
