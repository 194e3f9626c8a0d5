"""Any hold as a question: what happened, and what follows from each answer."""

from abkit.analysis.claim import Claim
from abkit.analysis.holds.hold import Hold
from abkit.reports.document import Question
from abkit.reports.holds import fair_cases, fair_chance, right_score, too_often, worth_it
from abkit.reports.holds.parts import Held
from abkit.scoring.table import ScoreTable

WORDS = {
    **fair_chance.WORDS,
    **fair_cases.WORDS,
    **right_score.WORDS,
    **too_often.WORDS,
    **worth_it.WORDS,
}


def question_on(hold: Hold, claim: Claim) -> Question:
    """Of a comparison."""
    return WORDS[hold.cause](Held(hold, claim.table, claim.names, claim.difference))


def question_alone(hold: Hold, table: ScoreTable, name: str) -> Question:
    """Of one variant's own score."""
    return WORDS[hold.cause](Held(hold, table, (name, name)))
