"""Cases where every variant gives one answer, and the key has another. Either may be wrong."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from abkit.analysis.examples import answer_read
from abkit.inputs.cases import Case
from abkit.inputs.marking import GIVEN, WITH_ANSWERS
from abkit.models.reply import Kind
from abkit.scoring.score import Score
from abkit.scoring.table import ScoreTable
from abkit.scoring.words import bare
from abkit.text import fold, is_blank

LONGEST = 2000  # Characters. Anything longer is an essay, and no answer to compare with a key.
SEVERAL = 3  # Cases that get one reply which is nobody's answer. It is then a stock reply.
NEARLY_ALL = 0.9  # So is a label that comes for this share of the cases.


@dataclass(frozen=True)
class SuspectAnswer:
    """One answer that a person should check."""

    case: Case
    expected: object
    given: str


def suspect_answers(table: ScoreTable) -> list[SuspectAnswer]:
    """One variant alone would only list its own mistakes."""
    if len(table.columns) < 2 or not table.marking.uses(*WITH_ANSWERS, GIVEN):
        return []
    found = list(disputed(table))
    stock = stock_replies(table, found)
    return [one for one in found if trimmed(one.given) not in stock]


def disputed(table: ScoreTable) -> Iterator[SuspectAnswer]:
    agreed: dict[tuple[int, ...], str | None] = {}  # The same replies are looked up once.
    for position, case in enumerate(table.cases[: table.length]):
        names = [name for name in table.columns if position < table.reached(name)]
        scores = [score for name in names for score in table.columns[name][position]]
        expected = case.get(table.marking.expected)
        if is_blank(expected) or not all_are_wrong(names, scores):
            continue
        said = tuple(score.said for score in scores)
        if said not in agreed:
            agreed[said] = agreed_answer(table, names, position)
        if given := agreed[said]:
            yield SuspectAnswer(case, expected, given)


def all_are_wrong(names: list[str], scores: list[Score]) -> bool:
    """It takes two variants, and two replies."""
    return len(names) > 1 and len(scores) > 1 and all(map(is_plainly_wrong, scores))


def agreed_answer(table: ScoreTable, names: list[str], position: int) -> str | None:
    said = [answer_read(table, *one) for name in names for one in table.attempts(name, position)]
    answers = [text for text in said if text and len(text) <= LONGEST]
    are_alike = len(answers) == len(said) and len(set(map(trimmed, answers))) == 1
    return min(answers) if are_alike else None


def trimmed(answer: str) -> str:
    return fold(answer).strip(".!*'\" ")


def is_plainly_wrong(score: Score) -> bool:
    is_an_answer = (
        score.kind == Kind.OK and not score.problem and not score.is_right_in_another_form
    )
    return is_an_answer and score.value is not None and score.value < 1


def stock_replies(table: ScoreTable, found: list[SuspectAnswer]) -> set[str]:
    if not found:
        return set()
    times = Counter(trimmed(one.given) for one in found)
    stock = {
        text
        for text, n in times.items()
        if n >= SEVERAL and bare(text) not in table.scorer.key.bare_answers
    }
    labels = Counter(score.label for name in table.columns for score in table.all(name))
    label, n = labels.most_common(1)[0]
    return stock | {trimmed(label)} if label and n >= NEARLY_ALL * labels.total() else stock
