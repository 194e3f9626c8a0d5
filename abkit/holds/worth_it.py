"""Is it worth it? The gain is real, but it is small, or something else pays for it."""

import math
from collections.abc import Iterable
from functools import partial

from abkit.analysis.summary import timed_apart
from abkit.holds.hold import REGRESSION_GATES, Answer, Claim, Hold, Holds, carried, outcome
from abkit.inputs.experiment import ANY_VARIANTS_TIME
from abkit.inputs.options import Rules
from abkit.stats import TIE, paired_side
from abkit.text import count, listing

FINISH = Answer(
    "To find out, run the same command again with the same --log, which retries what failed."
)
NOUNS = {"cost": "cost", "tokens": "number of tokens", "latency": "response time"}
TO_KNOW = {
    "cost": Answer(
        "To find out, give each model's price for a million tokens in and out, "
        "as in --price small=0.15,0.60."
    ),
    "tokens": Answer("To find out, use a server that reports its tokens."),
    "latency": Answer("To find out, run both prompts together, with a new log."),
}
# These holds take the scores as sound. One named "missing" needs calls, and cannot be accepted.
trade_off = partial(Hold, doubts_scores=False)


def fallen_checks(claim: Claim) -> Holds:
    """Hold a change if a check is shown worse, or would be if its missing scores were."""
    if not claim.is_complete or (claim.difference.verdict == "worse" and not claim.gates):
        return
    worse = {name: check.difference() for name, check in claim.checks.items() if check.side() < 0}
    if worse:
        name = min(worse, key=lambda name: worse[name].estimate)
        worst, variant = worse.pop(name), claim.pairing.variant
        facts = (
            f"The check {name!r} fell from {worst.baseline_mean:.0%} to {worst.variant_mean:.0%}."
        )
        if worse:
            facts += f" So did {count(len(worse), 'other check')}: {quoted(worse)}."
        unread = newly_unread(claim)
        if len(unread) > worst.losses / 2:  # A reply that is not read fails every check at once.
            text = claim.table.reader.attempts(variant, unread[0])[0].reply.text
            cause = "came in a code fence" if "```" in text else "could not be read"
            facts += f" That is mostly because {count(len(unread), 'reply')} {cause}."
        cure = Answer(f"If not, correct the prompt {variant!r} first.")
        yield trade_off(
            "check", "May a check get worse?", facts, [cure], "If it may", REGRESSION_GATES
        )
    unsure = []
    for name, check in claim.checks.items():
        if check.worst.n and check.side() >= 0 and paired_side(check.worst, check.level) < 0:
            unsure.append(name)
    if unsure:
        facts = f"Some scores are missing for the check {quoted(unsure)}, so it could be worse."
        yield trade_off(
            "missing", "Did a check get worse?", facts, [FINISH], gates=REGRESSION_GATES
        )


def quoted(names: Iterable[str]) -> str:
    return listing(map(repr, names), 5)


def newly_unread(claim: Claim) -> list[int]:
    """List the cases on which only the variant's reply could not be read."""
    pairs = zip(*(claim.table.columns[name] for name in claim.names), strict=False)
    unread = []
    for position, (old, new) in enumerate(pairs):
        if "no_answer" in {score.problem for score in new} - {score.problem for score in old}:
            unread.append(position)
    return unread


def unsure_saving(claim: Claim) -> Holds:
    """Under --goal, hold a saving that is unknown, or that depends on a price which is."""
    rules, savings = claim.rules, claim.savings
    if not rules.saves:
        return
    if rules.goal == "latency" and (apart := timed_apart(claim.table, *claim.names)):
        question = f"Is {claim.pairing.variant} faster, or was the server?"
        facts = f"In {count(apart, 'pair')} the two replies were timed in two different runs."
        yield Hold("saving", question, facts, [TO_KNOW["latency"]])
    elif not savings:
        facts = f"The {NOUNS[rules.goal]} is unknown."
        yield trade_off("saving", "Does the switch save anything?", facts, [TO_KNOW[rules.goal]])
    elif savings[-1].is_enough(rules) and not savings[0].is_enough(rules):
        yield trade_off(
            "saving",
            "What do cached tokens cost?",
            "The provider served some input from its cache, at a price that the kit does not know. "
            f"Depending on that, the switch saves {savings[-1].relative:.0%} or next to nothing.",
            [
                Answer(
                    "Give each model's three prices, for a million tokens.",
                    "--price MODEL=IN,OUT,CACHED",
                )
            ],
        )
    if rules.goal == "latency":
        yield from carried(claim.table.experiment.past.holds.get(ANY_VARIANTS_TIME, []))


def too_small(rules: Rules, baseline: str, gain: float, least: float) -> Holds:
    """Hold a gain under --ship-at. `least` is the gain if every missing score is against it."""
    bar = f"the {rules.ship_at:g} points that it takes to ship (--ship-at)"
    if gain < rules.ship_at / 100 - TIE:
        decimals = 1 if round(gain * 100, 1) < rules.ship_at else 3
        facts = f"The gain is real, but at {gain * 100:.{decimals}f} points it is below {bar}."
        keep = Answer(f"If not, keep {baseline}.")
        yield trade_off("small", "Is so small a gain worth a change?", facts, [keep], "If it is")
    elif least < rules.ship_at / 100 - TIE:
        facts = f"Failed calls could put the gain below {bar}."
        yield trade_off("missing", "Is the gain large enough?", facts, [FINISH])


def small_gain(claim: Claim) -> Holds:
    if claim.wins:
        gain = claim.difference.estimate
        least = gain if claim.by_people else claim.pairing.worst.mean
        yield from too_small(claim.rules, claim.pairing.baseline, gain, least)


def guardrails(claim: Claim) -> Holds:
    """Hold a win if a figure rose by more than its limit, or has a limit and is unknown."""
    for name, limit in claim.rules.limits.items():
        if limit is None or not claim.passes:
            continue
        change, noun, bar = claim.changes[name], NOUNS[name], f"your limit of {limit:+g}%"
        if change is None:
            question, facts = (
                f"Is the {noun} within {bar}?",
                f"The {noun} is unknown.",
            )
            yield trade_off(name, question, facts, [TO_KNOW[name]], "If you know that it is")
        elif change.difference > change.baseline * limit / 100 + TIE:
            rise = "from zero" if change.rise == math.inf else f"by {change.rise:+.0%}"
            facts = f"The {noun} for each call changed {rise}, which is over {bar}."
            keep = Answer(f"If not, keep {claim.pairing.baseline}.")
            yield trade_off(name, f"Is it worth the extra {name}?", facts, [keep], "If it is")


def worse_groups(claim: Claim) -> Holds:
    """Hold a win that is shown worse within some value of --by."""
    worse = [name for name, group in claim.groups.items() if group.verdict == "worse"]
    if worse and claim.passes:
        facts = f"Where {claim.rules.by} is {worse[0]!r}, {outcome(claim.groups[worse[0]])}."
        if worse[1:]:
            facts += f" It is also worse for {quoted(worse[1:])}."
        cure = Answer(
            f"If not, correct the prompt {claim.pairing.variant!r} for those cases first."
        )
        yield trade_off("group", "May one kind of case get worse?", facts, [cure], "If it may")


RULES = [fallen_checks, unsure_saving, small_gain, guardrails, worse_groups]
NAMES = ["check", "saving", "small", "cost", "tokens", "latency", "group"]
