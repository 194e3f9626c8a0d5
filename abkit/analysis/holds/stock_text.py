"""A sentence that is no answer and comes for several cases. An outage can look like that."""

import re
from dataclasses import dataclass

from abkit.analysis.holds.suspects import Marked
from abkit.inputs.experiment import Names
from abkit.models.reply import Kind
from abkit.scoring.score import Attempt, Score
from abkit.scoring.scorers import leaf_names
from abkit.scoring.table import ScoreTable
from abkit.scoring.thinking import readable
from abkit.scoring.vocabulary import OUTAGE_WORDS
from abkit.scoring.words import bare, words_of
from abkit.stats import mean
from abkit.text import SERIAL, as_text

SEVERAL = 3  # Cases that get one sentence, before it counts as stock text.
LONGEST_NOTICE = 400  # Characters. A longer reply has to come word for word.
MOSTLY = 0.8  # A variant with this share of set sentences always answers so.
OFTEN_RIGHT = 0.75  # A sentence that passes this often is an answer.


@dataclass(frozen=True)
class Said:
    """One reply's score, with its case's position."""

    position: int
    score: Score


def stock_text(table: ScoreTable, names: Names, positions: list[int]) -> Marked:
    """A prompt that always answers in a set sentence is guessing, and not down."""
    wanted = set(positions)
    for name in names:
        groups = equal_replies(table, name)
        replies = sum(map(len, groups))
        repeated = repeated_sentences(table, name, groups)
        always = sum(map(len, repeated.values())) >= MOSTLY * replies
        for text, group in repeated.items():
            is_minority = len(group) < replies / 2
            if table.relative:  # With no answers to go by, a label is short or one of a set.
                is_answer = is_minority and (always or is_short(text))
            else:
                is_answer = is_a_guess(group, always)
            if not is_answer:
                yield from ((one.position, text) for one in group if one.position in wanted)


def equal_replies(table: ScoreTable, name: str) -> list[list[Said]]:
    groups: dict[int, list[Said]] = {}
    for position, scores in enumerate(table.columns[name]):
        for score in scores:
            if score.length and score.kind != Kind.TOOL_CALL:
                groups.setdefault(score.said, []).append(Said(position, score))
    return list(groups.values())


def repeated_sentences(
    table: ScoreTable, name: str, groups: list[list[Said]]
) -> dict[str, list[Said]]:
    sentences: dict[str, list[Said]] = {}
    for group in filter(is_worth_a_look, groups):
        first = group[0]
        attempt = next(a for a, s in table.attempts(name, first.position) if s is first.score)
        text = readable(attempt.reply)
        if could_be_a_notice(text) and not is_an_answer(attempt, table):
            sentences.setdefault(wording_of(text, attempt), []).extend(group)
    return {text: group for text, group in sentences.items() if cases_in(group) >= SEVERAL}


def cases_in(group: list[Said]) -> int:
    return len({one.position for one in group})


def is_worth_a_look(group: list[Said]) -> bool:
    """A reply that came only once may still be a notice with an id in it."""
    score = group[0].score
    could_have_an_id = score.length < LONGEST_NOTICE and score.value != 1
    return score.length >= 4 and (len(group) > 1 or could_have_an_id)


def could_be_a_notice(text: str) -> bool:
    """A sentence, or one of the words by which a server says that it is down."""
    words = words_of(text[:99])
    if len(words) == 1:
        return words[0] in OUTAGE_WORDS.split()
    return len(words) > 1 and len(text.encode(errors="replace")) >= 8


def is_an_answer(attempt: Attempt, table: ScoreTable) -> bool:
    """It is some case's answer, or JSON with the answer's own fields."""
    if bare(attempt.answer or readable(attempt.reply)) in table.all_answers:
        return True
    return set() < leaf_names(attempt.answer) <= leaf_names(attempt.expected)


def wording_of(text: str, attempt: Attempt) -> str:
    """A notice without what changes from call to call: an id, a wait, or the quoted input."""
    frame = text = SERIAL.sub("#", text)
    for value in attempt.case.fields.values():
        quoted = SERIAL.sub("#", as_text(value))
        if len(quoted) > 12:
            frame = frame.replace(quoted, "#")
    if not re.search(r"\d", as_text(attempt.expected)):
        frame = re.sub(r"\d[\d.]*\d|\d", "#", frame)
    return frame if len(words_of(frame[:99])) > 3 else text


def is_a_guess(group: list[Said], always: bool) -> bool:
    scores = [one.score for one in group]
    right = mean([score.is_right_in_another_form or (score.value or 0) >= 0.6 for score in scores])
    return right >= OFTEN_RIGHT or (always and right > 0)


def is_short(text: str) -> bool:
    return len(words_of(text)) <= 3 and text[-1].isalnum()
