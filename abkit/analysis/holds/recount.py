"""Would a claim stand without the pairs that the set-up may have decided?"""

from dataclasses import replace

from abkit.analysis.claim import Claim
from abkit.analysis.holds import fair_cases, fair_chance, fooled
from abkit.analysis.holds.hold import FLOOR, Hold, Holds, Sample
from abkit.analysis.holds.suspects import Suspect
from abkit.analysis.leads import sums_of
from abkit.analysis.spending import FEW
from abkit.scoring.table import ScoreTable, on_check
from abkit.stats import ONE_SIDED, Sums, known_mean, paired_side, paired_z

MUCH = 1 / 4  # The share of a lead that marked pairs may carry.
# Of two that carry as much, the first is named. Stock text says least, so it comes late.
SUSPECTS = [*fair_cases.SUSPECTS, *fooled.SUSPECTS, *fair_chance.SUSPECTS]
Marks = dict[Suspect, dict[int, str]]  # The positions that each marks, with their samples.


def leans_on(whole: Sums, rest: Sums, bar: float) -> bool:
    """Whether a lead over the bar owes much to what was taken out, and is lost without it.

    Both are needed: a lead that has only just been shown would fall to any recount.
    """
    room, left = (sums.gained - sums.lost - bar * sums.n for sums in (whole, rest))
    return room - left > MUCH * room and (not rest.n or paired_z(rest, bar) < ONE_SIDED)


def hides_a_loss(claim: Claim, whole: Sums, rest: Sums) -> bool:
    if rest.n <= FEW * whole.n:
        return True
    loss = rest.lost - rest.gained
    is_hidden = whole.gained - whole.lost + loss > MUCH * loss
    return is_hidden and paired_side(rest, replace(claim.pairing.level, planned=None)) < 0


def overturned(claim: Claim, whole: Sums, rest: Sums) -> list[str]:
    """The gates that would fail on the rest, if what was taken out is not to be trusted."""
    fails = {
        "unproven": leans_on(whole, rest, -claim.rules.margin / 100),
        "worse": hides_a_loss(claim, whole, rest),
    }
    return [gate for gate in claim.gates if fails[gate]]


def recount(claim: Claim) -> Holds:
    """Names the cause that carries most, then any that would hold it if that one were accepted."""
    if not claim.says_something:
        return
    marks = marks_on(claim)
    whole = sums_of(claim.table, claim.leads)
    while marks:
        marked = {position for found in marks.values() for position in found}
        rest = sums_of(claim.table, claim.leads, without=marked)
        gates = overturned(claim, whole, rest) + floor_if_lifted(claim, marks)
        if not gates and not (claim.wins and leans_on(whole, rest, 0)):
            return
        suspect = max(marks, key=lambda one: carried_by(claim, marks[one]))
        yield hold_on(claim, suspect, marks.pop(suspect), gates)


def positions_in(claim: Claim) -> list[int]:
    """A tie adds nothing to a win, but it does help to pass a gate."""
    return [n for n, lead in enumerate(claim.leads) if lead or (claim.is_gated and lead == 0)]


def marks_on(claim: Claim) -> Marks:
    marks, positions = {}, positions_in(claim)
    for suspect in SUSPECTS:
        found = dict(suspect.test(claim.table, claim.names, positions))
        if found and not (suspect.accident and is_noise(claim, found)):
            marks[suspect] = found
    return marks


def is_noise(claim: Claim, found: dict[int, str]) -> bool:
    """Accidents that fall on both sides about evenly are noise, which the test allows for."""
    hit = Sums.of(claim.leads[position] or 0 for position in found)
    return not claim.is_gated and hit.losses > 0 and paired_z(hit) < ONE_SIDED


def floor_if_lifted(claim: Claim, marks: Marks) -> list[str]:
    flattered = {n for suspect, found in marks.items() if suspect.flatters for n in found}
    if claim.floor is None or not flattered:
        return []
    fair = [position for position in positions_in(claim) if position not in flattered]
    return [FLOOR] if is_below(claim.table, claim.pairing.variant, fair, claim.floor) else []


def is_below(table: ScoreTable, name: str, among: list[int], floor: float) -> bool:
    return (known_mean(table.means(name, among=among)) or 0) < floor / 100


def carried_by(claim: Claim, found: dict[int, str]) -> float:
    credit = claim.rules.margin / 100 if "unproven" in claim.gates else 0
    return sum((claim.leads[position] or 0) + credit for position in found)


def hold_on(claim: Claim, suspect: Suspect, found: dict[int, str], gates: list[str]) -> Hold:
    clearest = max(found, key=lambda position: claim.leads[position] or 0)
    others = [position for position in range(len(claim.leads)) if position not in found]
    rest = claim.pairing.over(on_check(claim.check), among=others)
    return Hold(
        cause=suspect.cause,
        gates=gates,
        count=len(found),
        sample=Sample(claim.table.cases[clearest], found[clearest]),
        otherwise=None if claim.by_people else rest.difference(),
    )


def lifted_alone(table: ScoreTable, name: str, floor: float) -> Holds:
    """A prompt that runs alone must not reach its floor by the set-up."""
    positions = list(range(table.reached(name)))
    if is_below(table, name, positions, floor):
        return
    for suspect in SUSPECTS:
        found = dict(suspect.test(table, (name, name), positions)) if suspect.flatters else {}
        if found and is_below(table, name, [n for n in positions if n not in found], floor):
            sample = Sample(table.cases[min(found)], found[min(found)])
            yield Hold(suspect.cause, [FLOOR], variant=name, count=len(found), sample=sample)
