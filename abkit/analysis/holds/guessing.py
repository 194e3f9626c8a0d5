"""Do the replies depend on the case? To find out, they are scored against other cases' answers.

What a reply gets there is its chance, and its own score less that is its skill.
"""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from abkit.analysis.claim import Claim
from abkit.analysis.holds.hold import EVERY_GATE, FLOOR, Answer, Hold, Holds
from abkit.analysis.holds.recount import overturned
from abkit.analysis.leads import Leads, sums_of
from abkit.inputs.experiment import Names
from abkit.inputs.marking import GIVEN, OPINIONS
from abkit.scoring.expected import expected_in
from abkit.scoring.score import Attempt, Marker
from abkit.scoring.scorers import AnswerScorer
from abkit.scoring.table import ScoreTable, on_check
from abkit.scoring.thinking import readable
from abkit.stats import ONE_SIDED, Sums, known_mean, mean, paired_z
from abkit.text import as_text, one_line

NO_SKILL = 0.02  # None at all, and not just too few cases to show it.
MOST_CASES = 2000  # The first so many in the shuffled order are a sample.
TRIES = 4  # Other answers for each reply, where there are too many to try them all.


class Swapper:
    """Scores replies against the answers of the first so many cases."""

    def __init__(self, table: ScoreTable, marker: Marker, check: str | None, reached: int) -> None:
        self.table = table
        self.marker = marker
        self.check = check
        cases = table.cases[: min(reached, MOST_CASES)]
        # Where there is no column of answers, the user's scorer may read any part of a case.
        self.answers = [as_text(case.get(table.marking.expected) or case.id) for case in cases]
        self.cases = dict(zip(self.answers, cases, strict=True))
        self.shares = Counter(self.answers)
        self.varies = False  # Some reply has scored differently against two answers.

    def value_against(self, attempt: Attempt, answer: str) -> float | None:
        case = self.cases[answer]
        expected = expected_in(case, self.table.marking.expected, attempt.variant.json_key)
        mark = self.marker(replace(attempt, case=case, expected=expected))
        return (mark.checks or {}).get(self.check) if self.check else mark.value

    def chance(self, attempt: Attempt, times: int, rng: random.Random) -> float | None:
        """What a reply, which came so many times, scores on any case's answer."""
        shares = self.shares
        if len(shares) > TRIES * (times + 1):
            shares = Counter(rng.choices(self.answers, k=TRIES * times))
        tried = {answer: self.value_against(attempt, answer) for answer in shares}
        values = {answer: value for answer, value in tried.items() if value is not None}
        self.varies |= len(set(values.values())) > 1
        weight = sum(shares[answer] for answer in values)
        return sum(shares[a] * value for a, value in values.items()) / weight if weight else None

    def skills(self, name: str) -> Leads:
        """Each case's score, less what its reply gets by chance."""
        column = self.table.columns[name][: len(self.answers)]
        chances = self.chances(name)
        skills = []
        for scores in column:
            own = known_mean(on_check(self.check)(scores))
            luck = known_mean(chances.get(score.said) for score in scores)
            skills.append(None if own is None or luck is None else own - luck)
        return skills

    def chances(self, name: str) -> dict[int, float | None]:
        """Each different reply is scored once."""
        column = self.table.columns[name][: len(self.answers)]
        rng = random.Random(self.table.experiment.seed)
        times = Counter(score.said for scores in column for score in scores)
        chances: dict[int, float | None] = {}
        for position, scores in enumerate(column):
            if any(score.said not in chances for score in scores):
                for attempt, score in self.table.attempts(name, position):
                    if score.value is not None:
                        chances[score.said] = self.chance(attempt, times[score.said], rng)
        return chances

    def reads_the_case(self, name: str) -> bool:
        """A reply that lists every answer passes everywhere, as any does if only form is scored."""
        for attempt in self.table.reader.attempts(name, 0):
            for value in attempt.case.fields.values():
                if not self.varies:
                    self.chance(replace(attempt, answer=as_text(value)), 4, random.Random(0))
        return self.varies or self.table.marking.name == "regex"


def marker_for(table: ScoreTable, names: Names) -> Marker | None:
    """None where to score a reply again would cost a call."""
    if table.relative or set(table.marking.scorers) & set(OPINIONS):
        return None
    return stand_in(table, names) if table.marking.name == GIVEN else table.scorer.blended


def stand_in(table: ScoreTable, names: Names) -> Marker | None:
    """Another tool's scorer is not at hand. One of ours will do if it gives the same scores."""
    sample = []
    for name in names:
        for position in range(min(100, table.reached(*names))):
            sample += table.attempts(name, position)
    usable = [(a, s) for a, s in sample if a.answer and None not in (s.value, a.expected)]
    for name in ("exact", "loose", "contains", "number"):
        marker = AnswerScorer(name)
        if usable and mean([marker(a).value == score.value for a, score in usable]) >= 0.9:
            return marker
    return None


def skills_of(table: ScoreTable, names: Names, check: str | None = None) -> list[Leads] | None:
    """Each of the two variants', on the score or a check. None if the question has no meaning."""
    marker = marker_for(table, names)
    if marker is None:
        return None
    swapper = Swapper(table, marker, check, table.reached(*names))
    if len(swapper.shares) < 2:
        return None
    skills = [swapper.skills(name) for name in names]
    return skills if swapper.reads_the_case(names[1]) else None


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
    skills = skills_of(table, (variant, baseline))
    skill = sums_of(table, skills[1]) if skills else Sums.of(table.means(baseline))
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


RULES = [by_chance, baseline_has_no_skill]
NAMES = ["chance", "baseline"]
