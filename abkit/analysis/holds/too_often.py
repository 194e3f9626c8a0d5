"""Have you looked at these cases too often?"""

from abkit.analysis.claim import Claim
from abkit.analysis.holds.hold import Answer, Hold, Holds


def tuned_here(claim: Claim) -> Holds:
    """A win on the half that it was tuned on waits for the other half."""
    if claim.passes and claim.rules.split == "dev":
        yield Hold(
            "dev",
            "Does it also win on cases that it was not tuned on?",
            "These cases are the half for tuning, where a prompt can look better than it is.",
            [Answer("To find out, run the other half in place of this one.", "--split test")],
            "If you skip that test",
        )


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
        halves = " Next time, tune with --split dev and confirm with --split test."
        yield Hold(
            "tries",
            "Could this win be luck?",
            f"This is try {earlier + 1} against {claim.names[0]} on these cases, and each try is "
            "another chance of a lucky win. So it takes stronger evidence than this run has "
            f"(p < {needed:.2g}).",
            [Answer(f"To find out, run it on fresh cases.{'' if rules.split else halves}")],
            "If you ignore the other tries",
        )


def p_of_no_harm(claim: Claim) -> float:
    """Return the p-value against a loss of the margin, from how far the interval clears it."""
    ours, level = claim.difference, claim.pairing.level
    reach = ours.estimate - ours.worst_low
    clear = ours.estimate + claim.rules.margin / 100
    return level.p(level.critical(ours.pairs) * clear / reach, ours.pairs)


RULES = [tuned_here, too_many_tries]
NAMES = ["dev", "tries"]
