"""Cases where every variant gives one answer, and the key has another. Either may be wrong."""

from collections import Counter
from dataclasses import dataclass

from abkit.analysis.examples import answer_read
from abkit.inputs.cases import Case
from abkit.inputs.marking import GIVEN, WITH_ANSWERS
from abkit.models.reply import Kind
from abkit.scoring.score import Score
from abkit.scoring.table import ScoreTable
from abkit.scoring.words import bare
from abkit.text import is_blank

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
    found = []
    for position, case in enumerate(table.cases[: table.length]):
        expected, given = case.get(table.marking.expected), agreed_answer(table, position)
        if given and not is_blank(expected):
            found.append(SuspectAnswer(case, expected, given))
    stock = stock_replies(table, found)
    return [one for one in found if bare(one.given) not in stock]


def agreed_answer(table: ScoreTable, position: int) -> str | None:
    names = [name for name in table.columns if position < table.reached(name)]
    scores = [score for name in names for score in table.columns[name][position]]
    if len(scores) < 2 or len(names) < 2 or not all(map(is_plainly_wrong, scores)):
        return None
    said = {score.label for score in scores}
    if None in said:
        said = {
            answer_read(table, *one) for name in names for one in table.attempts(name, position)
        }
    return (
        min(map(str, said))
        if None not in said and len(set(map(bare, map(str, said)))) == 1
        else None
    )


def is_plainly_wrong(score: Score) -> bool:
    is_an_answer = (
        score.kind == Kind.OK and not score.problem and not score.is_right_in_another_form
    )
    return is_an_answer and score.value is not None and score.value < 1


def stock_replies(table: ScoreTable, found: list[SuspectAnswer]) -> set[str]:
    if not found:
        return set()
    times = Counter(bare(one.given) for one in found)
    stock = {text for text, n in times.items() if n >= SEVERAL and text not in table.all_answers}
    labels = Counter(score.label for name in table.columns for score in table.all(name))
    label, n = labels.most_common(1)[0]
    return stock | {bare(label)} if label and n >= NEARLY_ALL * labels.total() else stock
