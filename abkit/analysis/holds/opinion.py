"""Does the score measure what you want? Scores that measure nothing, and doubts about a judge."""

from collections import Counter

from abkit.analysis.claim import REGRESSION_GATES, Claim
from abkit.analysis.holds.hold import (
    EVERY_GATE,
    FLOOR,
    Cause,
    FairChance,
    Hold,
    Holds,
    RightScore,
    Sample,
)
from abkit.analysis.holds.reading import form_of_replies, list_meaning, unsure_replies
from abkit.analysis.holds.suspects import replies_where
from abkit.analysis.opinion import Source
from abkit.analysis.signs import judge_is_constant, judge_says
from abkit.analysis.spending import FEW
from abkit.models.reply import Kind
from abkit.scoring.score import Score
from abkit.scoring.table import ScoreTable
from abkit.scoring.thinking import SCORABLE, readable

HAS_TEXT = (*SCORABLE, Kind.REFUSAL_IN_TEXT, Kind.TOOL_CALL, Kind.OFF_SCHEMA)
ENOUGH_VERDICTS = 20  # For a judge that always says the same to be more than chance.
NEARLY_ALL = 0.9


def nothing_scored(table: ScoreTable, *names: str) -> Holds:
    """Scores that are all 0 for want of an answer measure the set-up, not the prompts."""
    for name in names:
        scores = [score for score in table.all(name) if score.value is not None]
        unread = len(scores) - sum(map(has_answer, scores))
        if scores and unread >= len(scores) * (1 - FEW):  # A broken pattern can match a few.
            kind = Counter(score.kind for score in scores).most_common(1)[0][0]
            cause = why_unread(kind, has_text=any(score.length for score in scores))
            yield Hold(cause, EVERY_GATE, name, count=unread, total=len(scores), subjects=[kind])
    values = {score.value for name in table.columns for score in table.all(name)}
    if values - {None} == {0}:
        yield Hold(RightScore.ALL_ZERO, EVERY_GATE, names[-1], sample=a_failure(table, names[-1]))


def a_failure(table: ScoreTable, name: str) -> Sample | None:
    positions = list(range(table.reached(name)))
    for _, attempt in replies_where(lambda s: s.value == 0 and s.length, table, [name], positions):
        return Sample(attempt.case, readable(attempt.reply))
    return None


def has_answer(score: Score) -> bool:
    if score.kind == Kind.SCORED or score.value:
        return True
    if score.kind == Kind.TOOL_CALL and not score.problem and not score.checks:
        return False  # The scorer looked for text.
    return score.kind in HAS_TEXT and score.length > 0 and score.problem != "no_answer"


def why_unread(commonest: Kind, has_text: bool) -> Cause:
    if commonest == Kind.TOOL_CALL:
        return RightScore.ONLY_TOOL_CALLS
    if has_text or commonest in (Kind.OK, Kind.OFF_SCHEMA):
        return RightScore.UNREAD
    causes = {Kind.CUT_OFF: FairChance.ALL_CUT_OFF, Kind.EMPTY: FairChance.ALL_EMPTY}
    return causes.get(commonest, RightScore.ALL_TURNED_AWAY)


def scores_mean_nothing(claim: Claim) -> Holds:
    # Where `answer` finds right replies, the hold on the reading says more.
    is_asked = "reading" not in claim.rules.accept and list(form_of_replies(claim))
    if not claim.by_people and not is_asked:
        yield from nothing_scored(claim.table, *claim.names)


def constant_judge(table: ScoreTable, *names: str) -> Holds:
    """It said the same of every reply."""
    if judge_is_constant(table, *names) and len(judge_says(table, *names)) >= ENOUGH_VERDICTS:
        yield Hold(RightScore.JUDGE_CONSTANT, EVERY_GATE)


def judge_means_nothing(claim: Claim) -> Holds:
    if not claim.by_people:
        yield from constant_judge(claim.table, *claim.names)


def hollow_agreement(claim: Claim) -> Holds:
    """Prompts that say one thing whatever the case agree for no good reason."""
    if not claim.opinion or not claim.opinion.differ:
        return
    moves = claim.opinion.disagreements.moves
    for (old, new), times in moves.most_common(1):
        if old == new and times >= max(10, NEARLY_ALL * moves.total()):
            cause = RightScore.BOTH_CONSTANT if old else FairChance.BOTH_EMPTY
            yield Hold(cause, EVERY_GATE, count=times, total=moves.total(), subjects=[old])


def ratings_disagree(claim: Claim) -> Holds:
    """People's ratings go against the scores: so far, or against a floor on a judge's."""
    opinion, ratings = claim.opinion, claim.table.store.ratings
    if not opinion:
        return
    if opinion.source is Source.PEOPLE:
        has_floor = claim.rules.min_score is not None
        if has_floor and opinion.judge and opinion.difference.verdict == "worse":
            yield Hold(RightScore.JUDGE_OVERRULED, [FLOOR])
    elif opinion.source is not Source.NOBODY and not ratings.are_of_all_cases:
        votes = [ratings.vote(*pair.keys) for pair in opinion.disagreements.differing]
        if sum(filter(None, votes)) < 0:
            yield Hold(RightScore.RATINGS_AGAINST, REGRESSION_GATES, count=opinion.to_rate)


def only_a_judge(claim: Claim) -> Holds:
    """A judge's preference does not ship until a person has rated a sample."""
    opinion = claim.opinion
    if not opinion or not opinion.judge or opinion.source is not Source.JUDGE:
        return
    order_changes = opinion.judge.order_changes or 0
    if order_changes >= NEARLY_ALL:
        yield Hold(RightScore.JUDGE_BY_ORDER, REGRESSION_GATES, figure=order_changes)
    elif claim.passes:
        yield Hold(RightScore.JUDGE_ONLY, count=opinion.to_rate)


FINDERS = [
    hollow_agreement,
    ratings_disagree,
    only_a_judge,
    scores_mean_nothing,
    list_meaning,
    unsure_replies,
    form_of_replies,
    judge_means_nothing,
]
