"""Would it still win without the pairs that the set-up may have decided?"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from abkit.analysis.contest import Contest, Contrast
from abkit.analysis.doubt import FLOOR, REGRESSION_GATES, Doubt, fails
from abkit.analysis.scorecard import Leads, Scorecard, known_mean
from abkit.analysis.suspects import SUSPECTS
from abkit.base.records import frozen
from abkit.base.stats import Sums, paired_side, paired_z
from abkit.base.text import count, one_line

ONE_SIDED = 1.645  # The z of a one-sided 5% test.
LUCKY = 0.05  # So few of the replies or pairs say nothing: a broken pattern can match as many.


@frozen
class Claim:
    """What is about to be said for a variant. Only that needs a second look."""

    contest: Contest
    wins: bool
    gates: Sequence[str] = ()  # The regression gates that it passes.
    floor: float | None = None  # In percent.

    @property
    def gated(self) -> bool:
        return bool(self.gates) or self.floor is not None

    def overturned(self, whole: Sums, rest: Sums) -> list[str]:
        """The gates that would fail on the rest, if what was taken out is not to be trusted."""
        level, loss = replace(self.contest.level, planned=None), rest.lost - rest.gained
        hidden = whole.gained - whole.lost + loss > loss / 4
        falls = {
            "unproven": leans_on(whole, rest, -self.contest.rules.margin / 100),
            "worse": rest.n <= LUCKY * whole.n or (hidden and paired_side(rest, level) < 0),
        }
        return [gate for gate in self.gates if falls[gate]]


def claim_of(contest: Contest, contrast: Contrast, floor: float | None, safe: bool) -> Claim:
    """A report that would call a change `safe` says what the unproven gate says."""
    asked = {contest.rules.fail_if, "unproven" if safe else None}
    gates = [g for g in REGRESSION_GATES if g in asked and not fails(g, contrast, contest.rules)]
    return Claim(contest, contrast.verdict == "better" and not contest.rules.saves, gates, floor)


def leans_on(whole: Sums, rest: Sums, bar: float) -> bool:
    """Whether a lead over the bar owes much to what was taken out, and is lost without it.

    Both are needed: a lead that has only just been shown would fall to any recount.
    """
    room, left = (sums.gained - sums.lost - bar * sums.n for sums in (whole, rest))
    return room - left > room / 4 and (not rest.n or paired_z(rest, bar) < ONE_SIDED)


def recount(card: Scorecard, claim: Claim, leads: Leads) -> Iterator[Doubt]:
    if not claim.wins and not claim.gated:
        return
    names, rules = (claim.contest.baseline, claim.contest.variant), card.spec.rules
    # A tie adds nothing to a win, but it does help to pass a gate.
    positions = [n for n, lead in enumerate(leads) if lead or (claim.gated and lead == 0)]
    marked = {s: found for s in SUSPECTS if (found := dict(s.test(card, names, positions)))}
    for suspect in [suspect for suspect in marked if suspect.accident and not claim.gated]:
        # Accidents that fall on both sides about evenly are noise, which the test allows for.
        hit = Sums.of(leads[n] or 0 for n in marked[suspect])
        if hit.losses and paired_z(hit) < ONE_SIDED:
            del marked[suspect]
    whole, credit = card.sums(leads), rules.margin / 100 if "unproven" in claim.gates else 0
    while marked:
        rest = card.sums(leads, without=set().union(*marked.values()))
        gates = claim.overturned(whole, rest)
        flattered = set().union(*(found for s, found in marked.items() if s.flatters))
        if flattered and claim.floor is not None:
            fair = card.means(names[1], among=(n for n in positions if n not in flattered))
            gates += [FLOOR] if (known_mean(fair) or 0) < claim.floor / 100 else []
        if not gates and not (claim.wins and leans_on(whole, rest, 0)):
            return
        suspect = max(marked, key=lambda s: sum((leads[n] or 0) + credit for n in marked[s]))
        found = marked.pop(suspect)
        n = max(found, key=lambda n: leads[n] or 0)
        shown = f"[{card.cases[n].title}] {one_line(found[n], 40)}".strip()
        reason = f"it rests on {count(len(found), 'pair')} {suspect.says}, such as {shown}"
        yield Doubt(suspect.name, f"{reason}: {suspect.fix}", gates)
        # Once it is accepted its pairs count, and the others are asked about.
        if suspect.name not in rules.accept:
            return
