"""Score replies against the answers of other cases.

What a reply gets there is its chance, and its own score less that is its skill.
"""

import random
from collections import Counter
from dataclasses import replace

from abkit.inputs.experiment import Names
from abkit.inputs.marking import GIVEN, OPINIONS
from abkit.scoring.expected import expected_in
from abkit.scoring.own_scorer import NOT_LOGGED
from abkit.scoring.score import Attempt, Marker
from abkit.scoring.scorers import AnswerScorer
from abkit.scoring.table import ScoreTable, on_check
from abkit.stats import known_mean, mean
from abkit.text import as_text

Skills = list[float | None]  # One variant's, on each case.


class NotLogged(Exception):
    """The user's own scorer is not at hand, and the log lacks a score that it would give."""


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
        if mark.error and mark.error.startswith(NOT_LOGGED):
            raise NotLogged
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

    def skills(self, name: str) -> Skills:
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


def skills_of(table: ScoreTable, names: Names, check: str | None = None) -> list[Skills] | None:
    """Return each variant's skill on the score or a check, or None if that has no meaning."""
    if (names, check) not in table.skills:
        table.skills[names, check] = swapped(table, names, check)
    return table.skills[names, check]


def swapped(table: ScoreTable, names: Names, check: str | None) -> list[Skills] | None:
    marker = marker_for(table, names)
    if marker is None:
        return None
    swapper = Swapper(table, marker, check, table.reached(*names))
    if len(swapper.shares) < 2:
        return None
    skills = [swapper.skills(name) for name in names]
    return skills if any(map(swapper.reads_the_case, names)) else None


def swap_for_own_scorer(table: ScoreTable) -> None:
    """Run the user's own scorer on the swaps now, so that the log has them for any later gate."""
    if table.scorer.functions:
        alone = [(table.experiment.baseline, table.experiment.baseline)]
        for names in table.experiment.pairs or alone:
            skills_of(table, names)
