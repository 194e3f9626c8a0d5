"""The second step of scoring: compare what was found with one expected answer, by its kind.

Each function gives a score from 0 to 1, or None if the reply has no answer of that kind.
"""

import re
from collections import Counter
from collections.abc import Callable
from enum import Enum
from typing import Any

from abkit.inputs.cells import cell_value
from abkit.jsondata import parse_json, unpacked
from abkit.scoring.dates import date_expected, dates_in
from abkit.scoring.find import final_answer, first_clause, last_json, openings
from abkit.scoring.mentions import labels_given, opening_labels, option_letter
from abkit.scoring.patterns import is_found
from abkit.scoring.quantities import quantity_expected, quantity_given, same_quantity
from abkit.scoring.words import bare, has_every_word, has_word, words_of
from abkit.text import as_text, fold

Comparer = Callable[[str, Any], float | None]
SameLeaf = Callable[[Any, Any], bool]
ANY_JSON = object()  # Stands in for the answer where a case file gives none.
OTHER_OPTIONS = "ABCDEFGH"  # A reply can name an option that is the answer to no case.


class AnswerKind(Enum):
    """What an expected answer is. That decides how `answer` compares a reply with it."""

    JSON = "JSON"
    DATE = "date"
    NUMBER = "number"
    OPTION = "option"
    TEXT = "text"


def kind_of(expected: Any) -> AnswerKind:
    """The kind as which all of the answer can be read. "Apollo 11" and "007" are text."""
    if isinstance(cell_value(expected), dict | list):
        return AnswerKind.JSON
    text = as_text(expected)
    if date_expected(text):
        return AnswerKind.DATE
    if option_letter(final_answer(text).text):
        return AnswerKind.OPTION
    quantity = quantity_expected(text)
    if quantity is None or re.match(r"\s*0\d", text):
        return AnswerKind.TEXT
    if final_answer(text).is_marked:
        return AnswerKind.NUMBER
    words_before = re.findall(r"[^\W\d_]{4,}", quantity.before)
    is_count = re.fullmatch(r"\W*(?:[^\W\dA-Z_]+\W*)?", quantity.after)  # 18, or 18 apples.
    is_plain = quantity.units or (is_count and not has_word(quantity.before))
    return AnswerKind.NUMBER if is_plain and not words_before else AnswerKind.TEXT


def exact(answer: str, expected: Any) -> float:
    """The same text, whatever its letter case. JSON is compared by its value."""
    if fold(answer) == fold(as_text(expected)):
        return 1.0
    wanted = cell_value(expected)
    is_json = isinstance(wanted, dict | list)
    return float(is_json and same_json(unpacked(answer), wanted, same_but_for_case))


def loose(answer: str, expected: Any) -> float:
    """The same but for quotes, sentence marks, emphasis and character width."""
    wanted = as_text(expected)
    if isinstance(cell_value(expected), dict | list) and exact(answer, expected):
        return 1.0
    return float(len(answer) < 2 * len(wanted) + 40 and bare(answer) == bare(wanted))


def mentions(text: str, expected: Any) -> bool:
    """Whether the answer stands anywhere in the text, as whole words, and is not denied."""
    wanted = as_text(expected).strip()
    if exact(text, expected):
        return True
    return has_every_word(text, wanted) and bool(labels_given(text, (wanted,)))


def contains(answer: str, expected: Any) -> float:
    """The answer stands in the reply, and after the mark if the reply marks its answer."""
    is_whole = final_answer(as_text(expected)).is_marked  # The answer has the mark in it.
    return float(mentions(answer if is_whole else final_answer(answer).text, expected))


def number(answer: str, expected: Any) -> float | None:
    """The number that the reply marks, or else its last, has the answer's value."""
    given = quantity_given(final_answer(answer))
    wanted = quantity_expected(as_text(expected))
    if given is None or not given.values:
        return None
    return float(wanted is not None and same_quantity(given, wanted))


def regex(answer: str, expected: Any) -> float:
    """The answer, as a pattern, is found in the reply."""
    return float(is_found(as_text(expected), answer))


def json_value(answer: str, expected: Any) -> float | None:
    """The reply parses, and has the answer's value."""
    try:
        given = parse_json(answer)
    except ValueError:
        return None
    if expected is ANY_JSON or same_json(given, cell_value(expected)):
        return 1.0
    try:  # A cell of a table holds a number or null as text.
        return float(isinstance(expected, str) and same_json(given, parse_json(expected)))
    except ValueError:
        return 0.0


def f1(answer: str, expected: Any) -> float:
    """The overlap of their words."""
    wanted = words_of(as_text(expected))
    return overlap(words_of(answer), wanted) if wanted else exact(answer, expected)


def overlap(given: list[str], wanted: list[str]) -> float:
    """The harmonic mean of precision and recall."""
    shared = Counter(given) & Counter(wanted)
    return 2 * shared.total() / (len(given) + len(wanted))


def by_kind(answer: str, expected: Any) -> float | None:
    """The scorer `answer`: the reply's final answer, compared as the expected one's kind asks."""
    match kind_of(expected):
        case AnswerKind.JSON:
            return final_json(answer, cell_value(expected))
        case AnswerKind.DATE:
            return final_date(answer, as_text(expected))
        case AnswerKind.NUMBER:
            return final_number(answer, as_text(expected))
        case AnswerKind.OPTION:
            return final_option(answer, final_answer(as_text(expected)).text)
        case AnswerKind.TEXT:
            return final_text(answer, as_text(expected))


def final_json(answer: str, wanted: Any) -> float | None:
    opening = "{" if isinstance(wanted, dict) else "["
    given = last_json(final_answer(answer).text, opening)
    if given is None or isinstance(unpacked(answer), type(wanted)):
        given = last_json(answer, opening)  # What looked like a mark was text inside the JSON.
    return None if given is None else float(same_json(given, wanted, same_by_kind))


def final_date(answer: str, expected: str) -> float | None:
    final = final_answer(answer)
    # "3. April" and "Apr. 3" have stops in them, so a date ends with its line.
    dates = dates_in(final.text.partition("\n")[0] if final.is_marked else final.text)
    if not dates:
        return None
    given = set(dates) if final.is_marked else {dates[-1]}
    return float(given == {date_expected(expected)})


def final_number(answer: str, expected: str) -> float | None:
    given, wanted = quantity_given(final_answer(answer)), quantity_expected(expected)
    if given is None or not given.values:
        return None
    return float(
        wanted is not None and same_quantity(given, wanted) and not given.is_one_of_several
    )


def final_option(answer: str, expected: str) -> float | None:
    given = final_labels(answer, (expected,))
    return float(given == {expected}) if given else None


def final_labels(answer: str, labels: tuple[str, ...]) -> set[str]:
    """The labels that a reply gives as its answer. Among options, any other letter is a rival."""
    letters = "".join(option_letter(label) or "" for label in labels)
    if set(letters) & set(OTHER_OPTIONS):
        labels += tuple(letter for letter in OTHER_OPTIONS if letter not in letters)
    final = final_answer(answer)
    clause = first_clause(final.text) if final.is_marked else final.text
    if len(clause) < 200:  # A label by itself counts in any letter case.
        whole = {label for label in labels if bare(label) == bare(clause)}
        if len(whole) == 1:
            return whole
    if not final.is_marked:
        return labels_given(clause, labels)
    given = opening_labels(clause, labels) or labels_given(clause, labels)
    return given or labels_given(final.text, labels)


def final_text(answer: str, expected: str) -> float:
    final, wanted = final_answer(answer), final_answer(expected).text
    candidates = openings(final.text) if final.is_marked else [final.text]
    return max(loose(candidate, wanted) for candidate in [answer, *candidates])


def same_leaf(given: Any, wanted: Any) -> bool:
    # In Python True == 1; in JSON it is not.
    return bool(given == wanted) and isinstance(given, bool) == isinstance(wanted, bool)


def same_but_for_case(given: Any, wanted: Any) -> bool:
    """Two leaves of JSON, of which text may differ in letter case."""
    if isinstance(given, str) and isinstance(wanted, str):
        return fold(given) == fold(wanted)
    return same_leaf(given, wanted)


def same_by_kind(given: Any, wanted: Any) -> bool:
    """A field holds an answer and nothing else, so both sides are read whole."""
    if same_but_for_case(given, wanted):
        return True
    if given is None or wanted is None or isinstance(given, dict | list):
        return False
    ours, theirs = as_text(given), as_text(wanted)
    match kind_of(wanted):
        case AnswerKind.DATE:
            return date_expected(ours) == date_expected(theirs)
        case AnswerKind.NUMBER:
            quantity, target = quantity_expected(ours), quantity_expected(theirs)
            return quantity is not None and target is not None and same_quantity(quantity, target)
        case _:
            return bool(loose(ours, theirs))


def same_json(given: Any, wanted: Any, same: SameLeaf = same_leaf) -> bool:
    """Whether two values have one shape and the same leaves. The order of keys is no matter."""
    if isinstance(given, dict) and isinstance(wanted, dict):
        if given.keys() != wanted.keys():
            return False
        return all(same_json(given[key], wanted[key], same) for key in wanted)
    if isinstance(given, list) and isinstance(wanted, list):
        if len(given) != len(wanted):
            return False
        return all(same_json(*pair, same) for pair in zip(given, wanted, strict=True))
    return same(given, wanted)


COMPARERS: dict[str, Comparer] = {
    "exact": exact,
    "answer": by_kind,
    "loose": loose,
    "contains": contains,
    "number": number,
    "regex": regex,
    "json": json_value,
    "f1": f1,
}
