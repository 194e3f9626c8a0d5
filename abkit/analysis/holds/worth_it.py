"""Is it worth it? The gain is real, but it is small, or something else pays for it."""

from abkit.analysis.claim import REGRESSION_GATES, Claim
from abkit.analysis.holds.hold import Hold, Holds, Sample, WorthIt, carried
from abkit.analysis.spending import timed_apart
from abkit.inputs.experiment import TIMING
from abkit.inputs.rules import Rules
from abkit.stats import TIE, UNKNOWN, paired_side

GUARDRAILS = {"cost": WorthIt.COST, "tokens": WorthIt.TOKENS, "latency": WorthIt.LATENCY}


def fallen_checks(claim: Claim) -> Holds:
    """A check is shown worse. The worst comes first among the subjects."""
    checks = claim.checks if claim.is_complete else {}
    worse = {name: check.difference() for name, check in checks.items() if check.side() < 0}
    if not worse:
        return
    worst = min(worse, key=lambda name: worse[name].estimate)
    unread = newly_unread(claim)
    is_the_cause = len(unread) > worse[worst].losses / 2  # It fails every check at once.
    yield Hold(
        cause=WorthIt.CHECK,
        gates=REGRESSION_GATES,
        count=len(unread) if is_the_cause else 0,
        sample=sample_at(claim, unread[0]) if is_the_cause else None,
        subjects=[worst, *(name for name in worse if name != worst)],
        figure=worse[worst].variant_mean,
        against=worse[worst].baseline_mean,
    )


def newly_unread(claim: Claim) -> list[int]:
    """The cases on which only the variant's reply could not be read."""
    pairs = zip(*(claim.table.columns[name] for name in claim.names), strict=False)
    unread = []
    for position, (old, new) in enumerate(pairs):
        if "no_answer" in {score.problem for score in new} - {score.problem for score in old}:
            unread.append(position)
    return unread


def sample_at(claim: Claim, position: int) -> Sample:
    attempt = claim.table.reader.attempts(claim.pairing.variant, position)[0]
    return Sample(attempt.case, attempt.reply.text)


def checks_that_may_fall(claim: Claim) -> Holds:
    """A check would be worse if its missing scores went against the variant."""
    unsure = []
    for name, check in claim.checks.items():
        if check.worst.n and check.side() >= 0 and paired_side(check.worst, check.level) < 0:
            unsure.append(name)
    if unsure and claim.is_complete:
        yield Hold(WorthIt.CHECK_MAY_FALL, REGRESSION_GATES, subjects=unsure)


def unsure_saving(claim: Claim) -> Holds:
    """Under --goal, the saving is unknown, or depends on a price that is."""
    rules = claim.rules
    if not rules.saves:
        return
    apart = timed_apart(claim.table, *claim.names) if rules.goal == "latency" else 0
    if apart:
        yield Hold(WorthIt.TIMED_APART, count=apart)
    elif not claim.savings:
        yield Hold(WorthIt.SAVING_UNKNOWN, subjects=[rules.goal])
    elif claim.savings[-1].is_enough(rules) and not claim.savings[0].is_enough(rules):
        least, most = claim.savings[0].relative, claim.savings[-1].relative
        yield Hold(WorthIt.SAVING_UNPRICED, figure=least, against=most)
    if rules.goal == "latency":
        yield from carried(claim.table.experiment.past.holds.get(TIMING, []))


def too_small(rules: Rules, gain: float, least: float) -> Holds:
    """`least` is the gain with every missing score against the variant."""
    enough = rules.ship_at / 100
    if gain < enough - TIE:
        yield Hold(WorthIt.SMALL, figure=gain, against=enough)
    elif least < enough - TIE:
        yield Hold(WorthIt.MAY_BE_SMALL, figure=least, against=enough)


def small_gain(claim: Claim) -> Holds:
    if claim.wins:
        gain = claim.difference.estimate
        yield from too_small(
            claim.rules, gain, gain if claim.by_people else claim.pairing.worst.mean
        )


def guardrails(claim: Claim) -> Holds:
    """A figure rose by more than its limit, or has a limit and is unknown."""
    for name, limit in claim.rules.limits.items():
        if limit is None or not claim.passes:
            continue
        change = claim.changes[name]
        if change is None or change.difference > change.baseline * limit / 100 + TIE:
            rise = change.rise if change else UNKNOWN
            yield Hold(GUARDRAILS[name], figure=rise, against=limit / 100)


def worse_groups(claim: Claim) -> Holds:
    """It is shown worse within some value of --by."""
    worse = [name for name, group in claim.groups.items() if group.verdict == "worse"]
    if worse and claim.passes:
        yield Hold(WorthIt.GROUP, subjects=worse, otherwise=claim.groups[worse[0]])


FINDERS = [fallen_checks, checks_that_may_fall, unsure_saving, small_gain, guardrails, worse_groups]
