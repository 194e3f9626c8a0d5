"""Do the replies depend on the case, or would they score as well on any other?"""

from collections.abc import Sequence
from itertools import chain

from abkit.analysis.claim import Claim
from abkit.analysis.holds.hold import EVERY_GATE, FLOOR, Answer, Hold, Holds
from abkit.analysis.leads import sums_of
from abkit.holds.hold import overturned
from abkit.scoring.swap import NotLogged, skills_of
from abkit.scoring.table import ScoreTable, on_check
from abkit.scoring.thinking import readable
from abkit.stats import ONE_SIDED, Sums, mean, paired_z
from abkit.text import one_line

NO_SKILL = 0.02  # None at all, and not just too few cases to show it.


def by_chance(claim: Claim) -> Holds:
    """This one rule finds a constant answer, a rare label given up, and a list of every answer."""
    table = claim.table
    is_asked = claim.says_something and not claim.by_people
    skills = skills_of(table, claim.names, claim.check) if is_asked else None
    if not skills:
        return
    gains = [None if a is None or b is None else b - a for a, b in zip(*skills, strict=True)]
    before, skill, gain = (sums_of(table, leads) for leads in (*skills, gains))
    if not gain.n:
        return
    gates = overturned(claim, sums_of(table, claim.leads[: len(gains)]), gain)
    if skill.mean < NO_SKILL:
        gates += EVERY_GATE if claim.wins else [FLOOR] if claim.floor is not None else []
        if "unproven" in claim.gates and paired_z(before) > ONE_SIDED:
            gates.append("unproven")
    is_doubtful = paired_z(skill) < ONE_SIDED or paired_z(gain) < -1
    if gates or (claim.wins and is_doubtful):
        (baseline, variant), sampled = claim.names, range(len(gains))
        old, new = (mean(table.means(name, on_check(claim.check), sampled)) for name in claim.names)
        attempt = table.reader.attempts(variant, min(sampled, key=lambda n: gains[n] or 0))[0]
        said = f"[{attempt.case.title}] {one_line(readable(attempt.reply), 60)!r}"
        more = f" Those of {baseline} score {old - before.mean:.0%}. For example, it said {said}."
        yield guessing(variant, new - skill.mean, gates, more)


def guessing(name: str, luck: float, gates: Sequence[str], more: str = "") -> Hold:
    return Hold(
        "chance",
        f"Is the prompt {name!r} only guessing?",
        f"If its replies are dealt out to the cases at random, they still score {luck:.0%}.{more}",
        [Answer("If so, add cases that have the rarer answers, or use a stricter --score.")],
        "If not",
        gates,
    )


def guessing_alone(table: ScoreTable, name: str) -> Holds:
    """A prompt that runs alone must not reach its floor by one stock answer."""
    skills = skills_of(table, (name, name))
    skill = sums_of(table, skills[1]) if skills else Sums()
    if skill.n and skill.mean < NO_SKILL:
        yield guessing(name, mean(table.means(name)) - skill.mean, [FLOOR])


def baseline_has_no_skill(claim: Claim) -> Holds:
    """On cases that neither prompt can do, or under a wrong scorer, any two are equal."""
    table, (baseline, variant) = claim.table, claim.names
    if not claim.rules.saves or table.relative or not claim.pairing.whole.n:
        return
    skills = skills_of(table, claim.names)
    skill = sums_of(table, skills[0]) if skills else Sums.of(table.means(baseline))
    if skill.n and paired_z(skill, claim.rules.margin / 100) < ONE_SIDED:
        cure = "If not, check the scorer, or use easier cases."
        if claim.pairing.difference().verdict == "better":
            cure = f"If not, drop --goal, and ship {variant} for its gain."
        yield Hold(
            "baseline",
            "Would a worse prompt score any lower on these cases?",
            f"The baseline, {baseline}, is not shown to do much better than guessing, "
            "so almost anything looks as good.",
            [Answer(cure)],
            "If it would",
        )


def unless_unlogged(holds: Holds) -> Holds:
    """Pass on these holds. If they cannot be worked out, that is itself a hold."""
    try:
        yield from holds
    except NotLogged:
        yield Hold(
            "chance",
            "Could guessing score as well?",
            "To find out, the kit has to run your own scorer again, and a log never runs code.",
            [Answer("Name the scorer again with --score, as you did in the run.")],
            "If you know that it could not",
            EVERY_GATE,
        )


def lack_of_skill(claim: Claim) -> Holds:
    return unless_unlogged(chain(by_chance(claim), baseline_has_no_skill(claim)))


RULES = [lack_of_skill]
NAMES = ["chance", "baseline"]
