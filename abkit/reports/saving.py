"""The verdict on a switch that is to ship for what it saves."""

from abkit.analysis.claim import Claim
from abkit.analysis.decision import Decision
from abkit.analysis.difference import Difference
from abkit.analysis.spending import Saving
from abkit.reports.document import Text
from abkit.reports.phrases import held_text
from abkit.stats import cases_needed
from abkit.text import count, rounded


def switch_text(decision: Decision, keep: str) -> Text:
    """`keep` is what to do if it does not ship."""
    one, saving, rules = decision.difference, decision.saving, decision.claim.rules
    text = f"{one.variant} could be {-one.worst_low * 100:.1f} points worse"
    if one.is_safe(rules):
        text = f"{one.variant} {harm(one)}"
    text += f", and {saved(rules.goal, saving)}." if saving else "."
    if decision.ship:
        return Text(text, "good", "Ship it.")
    if decision.holds:
        return held_text(text, keep)
    if not saving or saving.relative < rules.ship_at / 100:
        return Text(
            text, "undecided", f"{keep}: it takes a saving of {rules.ship_at:g}% (--ship-at)."
        )
    if one.is_safe(rules):
        return Text(text, "undecided", f"{keep} for now: that saving could be noise. Add cases.")
    return not_shown_safe(decision.claim, text, keep)


def not_shown_safe(claim: Claim, text: str, keep: str) -> Text:
    one, rules = claim.difference, claim.rules
    effect, margin = min(one.estimate, 0), rules.margin / 100
    if effect + margin <= 0.001:
        why = f"the loss looks larger than the margin of {rules.margin:g} points"
        return Text(text, "bad", f"{keep}: {why}.")
    critical = rules.level(claim.pairing.level.comparisons, 1).critical(1)
    needed = cases_needed(effect, one.mean_square, critical, graded=one.graded, margin=margin)
    cases = count(max(needed, one.pairs + 1), "unit" if rules.unit else "case")
    more = f"about {cases} would show it within {rules.margin:g} points"
    advice = f"{keep} for now: the cases are too few; if the estimate holds, {more}."
    return Text(text, "undecided", advice)


def harm(one: Difference) -> str:
    loss = -one.worst_low * 100
    return f"is no more than {loss:.1f} points worse" if loss > 0 else "is no worse"


def saved(goal: str, saving: Saving) -> str:
    share = rounded(abs(saving.relative))[0]
    words = {"cost": "costs {} {}", "tokens": "uses {} {} tokens", "latency": "takes {} {} time"}
    less = "fewer" if goal == "tokens" else "less"
    return words[goal].format(share, less if saving.relative >= 0 else "more")
