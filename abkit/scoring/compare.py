"""The second step of scoring: compare what was found with one expected answer, by its kind.

Each function gives a score from 0 to 1, or None if the reply has no answer of that kind.
"""

import re
from collections import Counter
from collections.abc import Callable
from enum import Enum
from functools import lru_cache
from typing import Any

from abkit.inputs.cells import cell_value
from abkit.jsondata import parse_json, unpacked
from abkit.scoring.dates import date_expected
from abkit.scoring.find import Final, final_answer, first_clause, without_latex
from abkit.scoring.mentions import labels_given, opening_labels, option_letter
from abkit.scoring.numbers import quantity_expected, quantity_given, same_quantity
from abkit.scoring.patterns import is_found
from abkit.scoring.words import bare, has_every_word, has_word, words_of
from abkit.text import as_text, fold

Comparer = Callable[[str, Any], float | None]
SameLeaf = Callable[[Any, Any], bool]
ANY_JSON = object()  # Stands in for the answer where a case file gives none.
OTHER_OPTIONS = "ABCDEFGH"  # A reply can name an option that is the answer to no case.
YES_OR_NO = ("yes", "no")
FORMULA = re.compile(r"[\\^=\u221a\u03c0]|^\$.*\$$|^[(\[].*\d.*,.*[)\]]$|\b\w\b ?\+ ?\w")


class AnswerKind(Enum):
    """What an expected answer is. That decides how `answer` compares a reply with it."""

    JSON = "JSON"
    DATE = "date"
    NUMBER = "number"
    LABEL = "label"  # An option letter, yes or no, or one of a few labels.
    FORMULA = "formula"
    TEXT = "text"


@lru_cache(maxsize=1024)
def kind_of(answer: str) -> AnswerKind:
    """Return the kind as which all of an answer can be read. "Apollo 11" and "007" are text."""
    if isinstance(cell_value(answer), dict | list):
        return AnswerKind.JSON
    text = without_latex(answer).strip()
    if date_expected(text):
        return AnswerKind.DATE
    if option_letter(final_answer(text).text) or fold(text).rstrip(".") in YES_OR_NO:
        return AnswerKind.LABEL
    quantity = quantity_expected(text)
    is_a_point = re.match(r"\(-?\d+,(?!\d{3})", text)  # (3,4) is not 3.4, but (1,250) is 1250.
    if quantity is None or is_a_point or re.match(r"0\d", text):
        return AnswerKind.FORMULA if FORMULA.search(answer.strip()) else AnswerKind.TEXT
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


def final_labels(final: Final, labels: tuple[str, ...]) -> set[str]:
    """Return the labels that an answer gives. Among options, any other letter is a rival."""
    letters = "".join(option_letter(label) or "" for label in labels)
    if set(letters) & set(OTHER_OPTIONS):
        labels += tuple(letter for letter in OTHER_OPTIONS if letter not in letters)
    clause = first_clause(final.text) if final.is_marked else final.text
    if len(clause) < 200 and (whole := by_bare_form(labels).get(bare(clause))):
        return {whole}  # A label by itself counts in any letter case.
    if not final.is_marked:
        return labels_given(clause, labels)
    given = opening_labels(clause, labels) or labels_given(clause, labels)
    return given or labels_given(final.text, labels)


@lru_cache(maxsize=256)
def by_bare_form(labels: tuple[str, ...]) -> dict[str, str]:
    """Index the labels by their bare form, but for any two that share one."""
    times = Counter(map(bare, labels))
    return {bare(label): label for label in labels if times[bare(label)] == 1}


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
    match kind_of(theirs):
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
    "loose": loose,
    "contains": contains,
    "number": number,
    "regex": regex,
    "json": json_value,
    "f1": f1,
}
