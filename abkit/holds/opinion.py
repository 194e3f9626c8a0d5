"""Can a judge's or people's opinion of the replies be trusted?"""

from collections.abc import Sequence

from abkit.analysis.preference import Source
from abkit.analysis.summary import judge_is_constant, judge_says
from abkit.console import kit_command
from abkit.holds.hold import EVERY_GATE, FLOOR, REGRESSION_GATES, Answer, Claim, Hold, Holds
from abkit.scoring.table import ScoreTable
from abkit.text import count, one_line

ENOUGH_VERDICTS = 20  # For a judge that always says the same to be more than chance.
NEARLY_ALL = 0.9
NO_RIVAL = Hold(
    "no-answer",
    "Which prompt should it be compared with?",
    "A preference takes two prompts, and this run has one.",
    [Answer("Add a second prompt.")],
    gates=EVERY_GATE,
)


def rating_command(table: ScoreTable) -> str:
    """Return the command by which a person rates these pairs."""
    rules = table.rules
    words = ["rate", str(table.store.path or "FILE")]
    if rules.baseline:
        words += ["--baseline", rules.baseline]
    if rules.singly or (rules.unit and not rules.unit_was_found):
        words += ["--unit", rules.unit or "none"]
    is_unlogged = table.experiment.past.recorded and not table.store.path
    return kit_command(*words) + (" (run with --log FILE first)" if is_unlogged else "")


def poor_judge(facts: str, gates: Sequence[str]) -> Hold:
    cure = Answer("If not, use another --judge-model, or rate the replies yourself.")
    question = "Can this judge tell the replies apart?"
    return Hold("opinion", question, facts, [cure], "If it can", gates)


def constant_judge(table: ScoreTable, *names: str) -> Holds:
    if judge_is_constant(table, *names) and len(judge_says(table, *names)) >= ENOUGH_VERDICTS:
        yield poor_judge("It said the same of every reply.", EVERY_GATE)


def same_for_every_case(claim: Claim) -> Holds:
    """Hold an agreement between prompts that each say one thing whatever the case."""
    if not claim.opinion or not claim.opinion.differ:
        return
    moves = claim.opinion.disagreements.moves
    for (old, new), times in moves.most_common(1):
        if old != new or times < max(10, NEARLY_ALL * moves.total()):
            return
        said = f"say {one_line(old, 40)!r}" if old else "got an empty reply"
        yield Hold(
            "chance" if old else "empty",
            "Do the prompts say the same whatever they are asked?",
            f"Both {said} in {times:,} of {count(moves.total(), 'pair')}, "
            "so their agreement shows little.",
            [Answer("If so, check the server and the prompts, or add other kinds of case.")],
            "If that is the right reply",
            EVERY_GATE,
        )


def ratings_disagree(claim: Claim) -> Holds:
    """Hold a result if people's ratings go against the scores, or against a floor on a judge's."""
    opinion, ratings, (baseline, variant) = claim.opinion, claim.table.store.ratings, claim.names
    if not opinion or opinion.source is Source.NOBODY:
        return
    if opinion.source is Source.PEOPLE:
        has_floor = claim.rules.min_score is not None
        if has_floor and opinion.judge and opinion.difference.verdict == "worse":
            yield Hold(
                "opinion",
                "Should the judge's score still pass --min-score?",
                f"People's ratings show {variant} to be worse, but --min-score goes by the judge.",
                [Answer("If not, drop --min-score.")],
                "If it should",
                [FLOOR],
            )
        return
    votes = [ratings.vote(*pair.keys) for pair in opinion.disagreements.differing]
    if sum(filter(None, votes)) < 0 and not ratings.are_of_all_cases:
        more = count(opinion.to_rate, "more pair")
        yield Hold(
            "ratings",
            f"Do people prefer {baseline}?",
            f"The ratings so far are against {variant}, but they are too few to decide.",
            [Answer(f"To find out, rate {more}.", rating_command(claim.table))],
            "If you ignore the ratings",
            REGRESSION_GATES,
        )


def only_a_judge(claim: Claim) -> Holds:
    """A judge's preference does not ship until a person has rated a sample."""
    opinion = claim.opinion
    if opinion and opinion.judge and opinion.source is Source.JUDGE:
        share = opinion.judge.order_changes or 0
        if share >= NEARLY_ALL:
            facts = (
                f"In {share:.0%} of the pairs it changed its mind when the replies changed places."
            )
            yield poor_judge(facts, REGRESSION_GATES)
        elif claim.passes:
            pairs = count(opinion.to_rate, "pair")
            yield Hold(
                "opinion",
                "Would people agree with the judge?",
                "Only a model has compared the replies, and people often disagree with one.",
                [Answer(f"To find out, rate {pairs} yourself.", rating_command(claim.table))],
                "If you go by the judge",
                doubts_scores=False,
            )
    if not claim.by_people:
        yield from constant_judge(claim.table, *claim.names)


RULES = [same_for_every_case, ratings_disagree, only_a_judge]
NAMES = ["opinion", "ratings"]
