"""A switch that ships for what it saves. It rests on finding no harm, so a blunt test helps it."""

from abkit.analysis.contest import Contest, Contrast
from abkit.analysis.doubt import Doubt, Doubts, carried, fails, remark
from abkit.analysis.recount import LUCKY, ONE_SIDED, skills_of
from abkit.analysis.scorecard import Scorecard
from abkit.analysis.summary import FIGURES, change
from abkit.base.records import frozen
from abkit.base.stats import TIE, Level, Sums, cases_needed, paired_z
from abkit.base.text import count
from abkit.inputs.variants import Price
from abkit.running.rules import Rules
from abkit.scoring.outcome import Outcome

TIMING = ""  # In place of a variant's name: an export's holds on every saving of time.


@frozen
class Saving:
    """Shares of the baseline's figure, with the paired t interval."""

    relative: float
    low: float
    high: float

    def is_enough(self, rules: Rules) -> bool:
        return self.low > 0 and self.relative >= rules.ship_at / 100 - TIE


def time_to_reply(outcome: Outcome, price: Price) -> float | None:
    """Tries that failed take time too, or a variant that often fails would look fast."""
    return (outcome.latency or 0) + outcome.wasted if outcome.wasted else outcome.latency


def saving_of(contest: Contest, goal: str) -> Saving | None:
    """None unless the figure is known for nearly every pair."""
    moved = change(contest, time_to_reply if goal == "latency" else FIGURES[goal])
    if not moved or not moved.baseline or moved.low is None or moved.high is None:
        return None
    shares = (-value / moved.baseline + 0 for value in (moved.difference, moved.high, moved.low))
    return Saving(*shares) if moved.pairs >= 0.9 * contest.whole.n else None


def is_safe(contrast: Contrast, rules: Rules) -> bool:
    return contrast.verdict != "incomplete" and not fails("unproven", contrast, rules)


def cases_to_prove(contrast: Contrast, level: Level, rules: Rules) -> int | None:
    """If the estimate holds, the cases that show the variant within the margin."""
    margin, effect = rules.margin / 100, min(contrast.difference, 0)
    if not effect + margin > 0.001:
        return None
    critical = level.critical(level.planned or 1)
    needed = cases_needed(effect, contrast.mean_square, critical, 0.8, contrast.graded, margin)
    return max(needed, contrast.pairs + 1)


def timed_apart(card: Scorecard, *names: str) -> int:
    """The pairs whose replies come from different runs, unless they are very few."""
    apart = [a.served_by[2] != b.served_by[2] for a, b in zip(*map(card.all, names), strict=False)]
    return sum(apart) if sum(apart) > LUCKY * len(apart) else 0


def switch_doubts(contest: Contest, saving: Saving | None) -> Doubts:
    card, names, rules = contest.card, contest.names, contest.rules
    if saving is None:
        fix = "give --price MODEL=IN,OUT" if rules.goal == "cost" else "choose another --goal"
        yield Doubt("saving", f"the {rules.goal} of the replies is unknown: {fix}", lasting=False)
    if rules.goal == "latency" and (apart := timed_apart(card, *names)):
        reason = f"{count(apart, 'pair')} were timed in two different runs: run both afresh"
        yield Doubt("saving", reason)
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
    for name in names if rules.goal == "cost" else ():
        sample = range(min(50, contest.worst.n))
        replies = (attempt.reply for n in sample for attempt, _ in card.attempts(name, n))
        if card.spec.variant(name).price and any(r.cached_tokens or r.cost for r in replies):
            what = "the cached tokens or the cost"
            yield remark(f"--price ignores {what} that {name}'s server reports.")
