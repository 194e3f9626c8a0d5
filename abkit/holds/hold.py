"""Would a result stand without the pairs that the set-up, and not the prompt, may have decided?"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from abkit.analysis.claim import Claim
from abkit.analysis.holds.hold import FLOOR, Answer, Hold, Holds, outcome
from abkit.analysis.leads import sums_of
from abkit.analysis.spending import FEW
from abkit.inputs.experiment import Names
from abkit.scoring.table import ScoreTable, on_check
from abkit.stats import ONE_SIDED, Sums, known_mean, paired_side, paired_z
from abkit.text import count, one_line

LARGEST_SHARE = 1 / 4  # Of a lead, that marked pairs may carry.

Marked = Iterator[tuple[int, str]]  # The positions of some cases, each with a text that shows why.


@dataclass(frozen=True)
class Suspect:
    """A way in which something other than a prompt's quality can decide a pair."""

    name: str
    test: Callable[[ScoreTable, Names, list[int]], Marked]  # It marks some of these positions.
    question: str
    facts: str  # With any of {cases}, {case}, {text}, {quote}, {baseline} and {variant}.
    cure: Answer
    accept_if: str
    flatters: bool = False  # It raises the variant's own score, so it can lift it over a floor.
    accident: bool = False  # It can befall either side, as noise does.

    def hold(self, table: ScoreTable, names: Names, found: dict[int, str], example: int) -> Hold:
        facts = self.facts.format(
            cases=count(len(found), "case"),
            case=f"[{table.cases[example].title}]",
            text=found[example],
            quote=repr(one_line(found[example], 60)),
            baseline=names[0],
            variant=names[1],
        )
        return Hold(self.name, self.question, facts, [self.cure], self.accept_if)


Marks = dict[Suspect, dict[int, str]]


def recount(claim: Claim, suspects: Sequence[Suspect]) -> Holds:
    """Name the suspect that carries most, then any that would hold it if that one were accepted."""
    if not claim.says_something:
        return
    # A tie adds nothing to a win, but it does help to pass a gate.
    positions = [n for n, lead in enumerate(claim.leads) if lead or (claim.is_gated and lead == 0)]
    marks: Marks = {}
    for suspect in suspects:
        found = dict(suspect.test(claim.table, claim.names, positions))
        if found and not (suspect.accident and is_noise(claim, found)):
            marks[suspect] = found
    whole = sums_of(claim.table, claim.leads)
    while marks:
        marked = {position for found in marks.values() for position in found}
        rest = sums_of(claim.table, claim.leads, without=marked)
        gates = overturned(claim, whole, rest)
        flattered = {n for suspect, found in marks.items() if suspect.flatters for n in found}
        fair = [position for position in positions if position not in flattered]
        if flattered and is_below(claim.table, claim.pairing.variant, fair, claim.floor or 0):
            gates.append(FLOOR)
        if not gates and not (claim.wins and leans_on(whole, rest, 0)):
            return
        suspect = max(marks, key=lambda suspect: lead_carried_by(claim, marks[suspect]))
        yield replace(hold_with_recount(claim, suspect, marks.pop(suspect)), gates=gates)


def hold_with_recount(claim: Claim, suspect: Suspect, found: dict[int, str]) -> Hold:
    """Build the suspect's hold, with the result on the cases that it did not mark."""
    clearest = max(found, key=lambda position: claim.leads[position] or 0)
    hold = suspect.hold(claim.table, claim.names, found, clearest)
    if claim.by_people:
        return hold
    others = [position for position in range(len(claim.leads)) if position not in found]
    rest = claim.pairing.over(on_check(claim.check), among=others).difference()
    if not rest.pairs:
        return replace(hold, facts=f"{hold.facts} No other case is left to compare on.")
    cases = count(rest.pairs, claim.rules.unit_noun)
    return replace(hold, facts=f"{hold.facts} On the other {cases}, {outcome(rest)}.")


def lifted_alone(table: ScoreTable, name: str, floor: float, suspects: Sequence[Suspect]) -> Holds:
    """A prompt that runs alone must not reach its floor by the set-up."""
    positions = list(range(table.reached(name)))
    if is_below(table, name, positions, floor):
        return
    for suspect in suspects:
        found = dict(suspect.test(table, (name, name), positions)) if suspect.flatters else {}
        if found and is_below(table, name, [n for n in positions if n not in found], floor):
            yield replace(suspect.hold(table, (name, name), found, min(found)), gates=[FLOOR])


def leans_on(whole: Sums, rest: Sums, bar: float) -> bool:
    """Say whether a lead over the bar owes much to what was taken out, and is lost without it.

    Both are needed: a lead that has only just been shown would fall to any recount.
    """
    room, left = (sums.gained - sums.lost - bar * sums.n for sums in (whole, rest))
    return room - left > LARGEST_SHARE * room and (not rest.n or paired_z(rest, bar) < ONE_SIDED)


def hides_a_loss(claim: Claim, whole: Sums, rest: Sums) -> bool:
    if rest.n <= FEW * whole.n:
        return True
    loss = rest.lost - rest.gained
    is_hidden = whole.gained - whole.lost + loss > LARGEST_SHARE * loss
    return is_hidden and paired_side(rest, replace(claim.pairing.level, planned=None)) < 0


def overturned(claim: Claim, whole: Sums, rest: Sums) -> list[str]:
    """Return the gates that would fail on the rest, if what was taken out is not to be trusted."""
    fails = {
        "unproven": leans_on(whole, rest, -claim.rules.margin / 100),
        "worse": hides_a_loss(claim, whole, rest),
    }
    return [gate for gate in claim.gates if fails[gate]]


def is_noise(claim: Claim, found: dict[int, str]) -> bool:
    """Accidents that fall on both sides about evenly are noise, which the test allows for."""
    hit = Sums.of(claim.leads[position] or 0 for position in found)
    return not claim.is_gated and hit.losses > 0 and paired_z(hit) < ONE_SIDED


def is_below(table: ScoreTable, name: str, among: list[int], floor: float) -> bool:
    return (known_mean(table.means(name, among=among)) or 0) < floor / 100


def lead_carried_by(claim: Claim, found: dict[int, str]) -> float:
    credit = claim.rules.margin / 100 if "unproven" in claim.gates else 0
    return sum((claim.leads[position] or 0) + credit for position in found)
