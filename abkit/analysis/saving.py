"""A switch that ships for what it saves. It rests on finding no harm, so a blunt test helps it."""

from collections.abc import Callable
from dataclasses import replace

from abkit.analysis.doubt import TIMING, Doubt, Doubts, carried, sifted
from abkit.analysis.holds import holds_for
from abkit.analysis.pairing import Contest, Contrast
from abkit.analysis.recount import ONE_SIDED, skills_of, timed_apart
from abkit.analysis.result import Decision, Findings, SecondOpinion
from abkit.analysis.summary import FIGURES, changes_of
from abkit.inputs.rules import Rules
from abkit.jsondata import Record
from abkit.reports import phrases as say
from abkit.reports.document import Text
from abkit.reports.verdicts import refusal
from abkit.stats import TIE, Sums, cases_needed, paired_z
from abkit.text import count

# Tries that failed take time too, or a variant that often fails would look fast.
SAVED = FIGURES | {"latency": lambda o, _: (o.latency or 0) + o.wasted if o.wasted else o.latency}


class Saving(Record):
    """Shares of the baseline's figure, with the paired t interval."""

    relative: float
    low: float
    high: float

    def is_enough(self, rules: Rules) -> bool:
        return self.low > 0 and self.relative >= rules.ship_at / 100 - TIE


def savings_of(contest: Contest, goal: str) -> list[Saving]:
    """At each end of what is unknown of the prices, the least first.

    There is none unless the figure is known for nearly every pair.
    """
    savings = []
    for moved in changes_of(contest, SAVED[goal]):
        if not moved.baseline or moved.low is None or moved.high is None:
            return []
        shares = (
            -value / moved.baseline + 0 for value in (moved.difference, moved.high, moved.low)
        )
        savings += [Saving(*shares)] if moved.pairs >= 0.9 * contest.whole.n else []
    return sorted(savings, key=lambda saving: (saving.is_enough(contest.rules), saving.relative))


def saving_of(contest: Contest, goal: str) -> Saving | None:
    """The saving that can be counted on. Times from two runs give none."""
    if goal == "latency" and timed_apart(contest.card, *contest.names):
        return None
    return next(iter(savings_of(contest, goal)), None)


def switch_doubts(contest: Contest, saving: Saving | None) -> Doubts:
    card, names, rules = contest.card, contest.names, contest.rules
    if rules.goal == "latency" and (apart := timed_apart(card, *names)):
        reason = f"{count(apart, 'pair')} were timed in two different runs: run both afresh"
        yield Doubt("saving", reason)
    elif saving is None:
        fix = "give --price MODEL=IN,OUT" if rules.goal == "cost" else "choose another --goal"
        yield Doubt("saving", f"the {rules.goal} of the replies is unknown: {fix}", lasting=False)
    elif not saving.is_enough(rules) and savings_of(contest, rules.goal)[-1].is_enough(rules):
        reason = "whether it saves depends on what cached tokens cost: give --price IN,OUT,CACHED"
        yield Doubt("saving", reason, lasting=False)
    yield from map(carried, card.spec.holds.get(TIMING, []) if rules.goal == "latency" else ())
    if not card.relative and contest.whole.n:
        # On cases that neither can do, or under a wrong scorer, any two are equal.
        skills = skills_of(card, names[::-1])
        skill = card.sums(skills[1]) if skills else Sums.of(card.means(names[0]))
        if skill.n and paired_z(skill, rules.margin / 100) < ONE_SIDED:
            reason = f"{names[0]} itself is only {skill.mean * 100:.1f} points above chance"
            fix = "check the scorer, and use cases that it can do"
            fix = "to ship for the gain, drop --goal" if contest.verdict() == "better" else fix
            yield Doubt("baseline", f"{reason}, so a loss could not show: {fix}")


def would_qualify(contest: Contest, opinion: SecondOpinion, limits: list[Doubt]) -> str:
    """Names a goal under which this safe variant would ship, where the user has named none."""
    c, is_judged = opinion.contrast, contest.card.relative and not opinion.leads
    for goal in () if is_judged else FIGURES:
        if (saving := saving_of(contest, goal)) and saving.is_enough(contest.rules):
            aimed = replace(contest, rules=replace(contest.rules, goal=goal, pick_best=False))
            doubts = [*holds_for(aimed, c, None, opinion.leads), *switch_doubts(aimed, saving)]
            if not sifted(doubts + limits, aimed.rules)[0]:
                fact = f"{c.variant} {harm(c)}, and {saved(goal, saving)}."
                return f"{fact} If that is the aim, decide with --goal {goal}."
    return ""


def outlook(needed: Callable[..., int], rules: Rules) -> str:
    if not (margin := rules.margin / 100):
        return ""
    often, seldom = (needed(0, mean_square=share, margin=margin) for share in (0.2, 0.05))
    proof = f"to show an equal variant within {rules.margin:g} points takes about"
    return f"{proof} {often:,} if the two disagree on 20%, or {seldom:,} on 5%"


def harm(c: Contrast) -> str:
    loss = -c.worst_low * 100
    return f"is no more than {loss:.1f} points worse" if loss > 0 else "is no worse"


def saved(goal: str, saving: Saving) -> str:
    share = say.rounded(abs(saving.relative))[0]
    words = {"cost": "costs {} {}", "tokens": "uses {} {} tokens", "latency": "takes {} {} time"}
    less = "fewer" if goal == "tokens" else "less"
    return words[goal].format(share, less if saving.relative >= 0 else "more")


def switch_text(decision: Decision, found: Findings) -> Text:
    c, saving, rules = decision.contrast, decision.saving, found.rules
    safe, keep = c.is_safe(rules), refusal(decision, found)
    text = f"{c.variant} {harm(c) if safe else f'could be {-c.worst_low * 100:.1f} points worse'}"
    text += f", and {saved(rules.goal, saving)}." if saving else "."
    if decision.ship:
        return Text(text, "good", "Ship it.")
    if decision.holds:
        return say.advised(text, keep, c.verdict, [h.as_json() for h in decision.holds], "")
    if not saving or saving.relative < rules.ship_at / 100:
        advice = f"{keep}: it takes a saving of {rules.ship_at:g}% (--ship-at)."
    elif safe:
        advice = f"{keep} for now: that saving could be noise. Add cases."
    elif (effect := min(c.difference, 0)) + (margin := rules.margin / 100) > 0.001:
        critical = rules.level(len(found.comparisons), 1).critical(1)
        needed = cases_needed(effect, c.mean_square, critical, 0.8, c.graded, margin)
        more = f"about {max(needed, c.pairs + 1):,} would show it within {rules.margin:g} points"
        advice = f"{keep} for now: the cases are too few; if the estimate holds, {more}."
    else:
        why = f"the loss looks larger than the margin of {rules.margin:g} points"
        return Text(text, "bad", f"{keep}: {why}.")
    return Text(text, "undecided", advice)
