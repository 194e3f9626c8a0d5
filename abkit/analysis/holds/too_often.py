"""Have you looked at these cases too often?"""

from abkit.analysis.claim import Claim
from abkit.analysis.holds.hold import Hold, Holds, TooOften


def tuned_here(claim: Claim) -> Holds:
    """A win on the half that it was tuned on waits for the other half."""
    if claim.passes and claim.rules.split == "dev":
        yield Hold(TooOften.DEV)


def too_many_tries(claim: Claim) -> Holds:
    """The p-value already pays for the variants of this run. Each earlier try is one more."""
    rules, level = claim.rules, claim.pairing.level
    earlier = len(claim.table.experiment.past.all_tried)
    waits_for_the_test = rules.split == "dev" and "dev" not in rules.accept
    if not claim.passes or not earlier or waits_for_the_test:
        return
    p = p_of_no_harm(claim) if rules.saves else claim.difference.p
    needed = level.alpha * level.comparisons / (level.comparisons + earlier)
    if p >= needed:
        yield Hold(TooOften.TRIES, count=earlier + 1, figure=p, against=needed)


def p_of_no_harm(claim: Claim) -> float:
    """Against the margin, by how far the interval clears it."""
    ours, level = claim.difference, claim.pairing.level
    reach = ours.estimate - ours.worst_low
    clear = ours.estimate + claim.rules.margin / 100
    return level.p(level.critical(ours.pairs) * clear / reach, ours.pairs)


FINDERS = [tuned_here, too_many_tries]
