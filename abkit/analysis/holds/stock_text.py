"""A reply that is no answer, and comes word for word for several cases, as an outage does."""

import re

from abkit.analysis.holds.suspects import Marked, replies_where
from abkit.inputs.experiment import Names
from abkit.models.reply import Kind
from abkit.scoring.answer import AnswerKey, read_reply
from abkit.scoring.compare import AnswerKind, kind_of
from abkit.scoring.expected import answers_of
from abkit.scoring.find import find_answers
from abkit.scoring.mentions import labels_given
from abkit.scoring.score import Attempt, Score
from abkit.scoring.scorers import leaf_names
from abkit.scoring.table import ScoreTable
from abkit.scoring.thinking import readable
from abkit.scoring.vocabulary import OUTAGE_WORDS
from abkit.scoring.words import bare, words_of
from abkit.stats import mean
from abkit.text import as_text

SEVERAL = 3  # Cases that get one text, before it counts as stock text.
LONGEST_NOTICE = 400  # Characters.
REQUEST_ID = re.compile(
    r"(?=[\w-]*\d)(?=[\w-]*[a-z])[\w-]{5,}(?<!\d(?:st|nd|rd|th))|\d\d:\d\d:\d\d"
)


def stock_text(table: ScoreTable, names: Names, positions: list[int]) -> Marked:
    """Mark the cases on which either prompt got such a reply. The sample is that very reply."""
    failing = {score.said for name in names for score in table.all(name) if score.value != 1}

    def could_be_one(score: Score) -> bool:
        is_text = 3 < score.length < LONGEST_NOTICE and score.kind != Kind.TOOL_CALL
        return is_text and (table.relative or score.said in failing)

    wanted = set(positions)
    for name in names:
        groups: dict[str, dict[int, Attempt]] = {}
        reached = list(range(table.reached(name)))
        for position, attempt in replies_where(could_be_one, table, [name], reached):
            groups.setdefault(wording_of(attempt), {})[position] = attempt
        for group in groups.values():
            if len(group) >= SEVERAL and is_a_notice(table, name, group):
                yield from ((n, readable(one.reply)) for n, one in group.items() if n in wanted)


def wording_of(attempt: Attempt) -> str:
    """Return a reply without what a notice changes from call to call: the input, an id, a wait."""
    text = readable(attempt.reply)
    for value in map(as_text, attempt.case.fields.values()):
        if len(value) > 12:
            text = text.replace(value, "#")
    if speaks_of_an_outage(text):
        return re.sub(r"\w*\d[\w.:-]*", "#", text)
    # Where the answers have digits in them, what looks like an id may be a wrong answer.
    return text if re.search(r"\d", as_text(attempt.expected)) else REQUEST_ID.sub("#", text)


def speaks_of_an_outage(text: str) -> bool:
    return not set(re.findall(r"\w+", text.lower())).isdisjoint(OUTAGE_WORDS.split())


def is_a_notice(table: ScoreTable, name: str, group: dict[int, Attempt]) -> bool:
    """Say whether a text that came for all these cases answers none of them."""
    first = next(iter(group.values()))
    text, key = readable(first.reply), table.scorer.key
    words = words_of(text)
    if bare(first.answer or text) in key.bare_answers:
        return False
    if table.relative:  # With no answers to go by, a few words with no stop are a label.
        is_label = len(words) <= 3 and text[-1].isalnum() and len(group) < table.reached(name) / 2
        return speaks_of_an_outage(text) or (len(words) > 1 and not is_label)
    scores = [score for position in group for score in table.columns[name][position]]
    if (
        mean([score.is_right_in_another_form or (score.value or 0) > 0.5 for score in scores])
        > 0.75
    ):
        return False
    if speaks_of_an_outage(text):
        return True
    is_a_sentence = len(words) > 1 and len(text.encode(errors="replace")) >= 8
    return is_a_sentence and not gives_an_answer(first, key)


def gives_an_answer(attempt: Attempt, key: AnswerKey) -> bool:
    """Say whether `answer` reads something of the expected kind in a reply, right or wrong."""
    text, fields = attempt.answer or "", leaf_names(attempt.answer)
    if fields and fields <= leaf_names(attempt.expected):
        return True
    accepted = answers_of(attempt.expected)
    if not accepted:
        return False
    if key.labels or kind_of(accepted[0]) not in (AnswerKind.TEXT, AnswerKind.FORMULA):
        return read_reply(text, accepted, key).read is not None
    is_marked = find_answers(text, lambda _: False)[-1].is_marked
    return is_marked or bool(labels_given(text, tuple(key.answers)))
