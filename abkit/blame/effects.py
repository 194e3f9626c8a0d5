"""Each edit's effect, from the mixes that have it and their mirrors that do not."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from abkit.blame.edits import Edits, Mix
from abkit.blame.mixes import Mixer, whole_mean
from abkit.holds.decision import Result
from abkit.models.reply import Kind
from abkit.scoring.score import Score
from abkit.scoring.table import ScoreTable
from abkit.stats import TIE, is_known, known_mean, mean, normal_isf, normal_sf

EFFECTS = {"better": "helps", "worse": "harms"}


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
    """All that blame concludes."""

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
        """If the mixes that fail have some edits in common, the others are out of balance."""
        return self.failed > self.answered / 20

    @property
    def has_harm(self) -> bool:
        return len(self.harmless) < len(self.effects)

    @property
    def harmless(self) -> Mix:
        """The edits that are not shown to harm."""
        return frozenset(n for n, effect in enumerate(self.effects) if effect.verdict != "harms")


def blamed(result: Result, edits: Edits) -> Blamed:
    """A failed call drops its pair, so it is never harm."""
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
    """The pairs that are whole. Every score is added to `seen`."""
    outcomes = []
    for mix in mixer.drawn(position, lead):
        both = [mixer.scores(one, position) for one in (mix, mixer.edits.mirror(mix))]
        seen += both[0] + both[1]
        score, mirrors_score = map(whole_mean, both)
        if score is not None and mirrors_score is not None:
            outcomes.append(Outcome(mix, score, mirrors_score))
    return outcomes


def gain_on(number: int, edits: Edits, lead: float | None, outcomes: list[Outcome]) -> float:
    """On one case: the mean score with this edit, less that without it."""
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
    """An edit that does nothing has gains that are symmetric about zero, so this z is valid."""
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
    """With one edit, it is the ordinary comparison."""
    decision = result.decisions[0]
    one, verdict = decision.difference, EFFECTS.get(decision.difference.verdict, "unclear")
    if not is_known(one.p):
        return Effect(0.0, 1.0, "unclear")
    broke = decision.moved(-1) if verdict == "harms" else []
    return Effect(one.estimate, one.p, verdict, broke)
