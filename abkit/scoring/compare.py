"""The second step of scoring: compare what was found with the expected answer.

The simple scorers give a score from 0 to 1, or None if the reply has no answer of their kind.
The scorer `answer` goes by the kind of the expected answer, and also says when it is unsure.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property, lru_cache, partial
from typing import Any

from abkit.inputs.tables import cell_value
from abkit.jsondata import parse_json, unpacked
from abkit.scoring.find import (
    Final,
    answer_field,
    breaks_off,
    final_answer,
    find_answers,
    first_clause,
    is_found,
    last_json,
    openings,
    without_latex,
)
from abkit.scoring.numbers import (
    NUMERAL,
    date_expected,
    dates_in,
    has_quantity,
    quantity_expected,
    quantity_given,
    same_quantity,
)
from abkit.scoring.vocabulary import NUMBER_WORDS
from abkit.scoring.words import (
    bare,
    has_every_word,
    has_word,
    labels_given,
    opening_labels,
    option_letter,
    without_accents,
    words_of,
)
from abkit.text import as_text, fold

Comparer = Callable[[str, Any], float | None]
SameLeaf = Callable[[Any, Any], bool]
ANY_JSON = object()  # Stands in for the answer where a case file gives none.
OTHER_OPTIONS = "ABCDEFGH"  # A reply can name an option that is the answer to no case.
YES_OR_NO = ("yes", "no")
FORMULA = re.compile(r"[\\^=\u221a\u03c0]|^\$.*\$$|^[(\[].*\d.*,.*[)\]]$|\b\w\b ?\+ ?\w")

MANY_KEYS = 3  # A word that this many different answers have says nothing about one of them.
SHORT = 200  # Characters. A longer text is never just one label, number or date.

ARGUMENT = r"\{((?:[^{}]|\{[^{}]*\})*)\}"
# Each of LaTeX's spellings and its plain form, in order.
LATEX = [
    (r"\\(?:left|right|displaystyle|[,;! ()\[\]])|[$\s]|[.,]\W*$(?<![)\]}])", ""),
    (rf"\\[dt]?frac{ARGUMENT}{ARGUMENT}", r"{\1}/{\2}"),
    (r"(?<!\d)(?:\\cdot|\\times|[*\u00b7\u00d7])|(?:\\cdot|\\times|[*\u00b7\u00d7])(?!\d)", ""),
    (r"\\", ""),
    (r"[{(](\d+|[a-z]+)[})]", r"\1"),
    (r"[{(](\d+|[a-z]+\d*)[})]", r"\1"),  # Again, for a root inside a fraction.
]
PLAIN_SIGNS = str.maketrans(
    {"\u03c0": "pi", "\u221a": "sqrt", "\u221e": "infty", "{": "(", "}": ")"}
)
ARTICLE = re.compile(r"(?i)^(?:the|an?) (?=\w)")
NAMED = re.compile(r"^[a-z]+'?=")  # "y = 2x" gives the answer "2x".
NUMBER_WORD = re.compile(rf"(?i)(?<![\w-])(?:{'|'.join(NUMBER_WORDS)})(?![\w-])", re.ASCII)
MATHS = re.compile(r"\$\$?([^$]+)\$|\\[(\[](.+?)\\[)\]]")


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
    """Pass the same text, whatever its letter case. JSON is compared by its value."""
    if fold(answer) == fold(as_text(expected)):
        return 1.0
    wanted = cell_value(expected)
    is_json = isinstance(wanted, dict | list)
    return float(is_json and same_json(unpacked(answer), wanted, same_but_for_case))


def loose(answer: str, expected: Any) -> float:
    """Pass the same text, apart from quotes, sentence marks, emphasis and character width."""
    wanted = as_text(expected)
    if isinstance(cell_value(expected), dict | list) and exact(answer, expected):
        return 1.0
    return float(len(answer) < 2 * len(wanted) + 40 and bare(answer) == bare(wanted))


def mentions(text: str, expected: Any) -> bool:
    """Say whether the answer stands anywhere in the text, as whole words, and is not denied."""
    wanted = as_text(expected).strip()
    if exact(text, expected):
        return True
    return has_every_word(text, wanted) and bool(labels_given(text, (wanted,)))


def contains(answer: str, expected: Any) -> float:
    """Pass a reply that has the answer in it, and after the mark if it marks its answer."""
    is_whole = final_answer(as_text(expected)).is_marked  # The answer has the mark in it.
    return float(mentions(answer if is_whole else final_answer(answer).text, expected))


def number(answer: str, expected: Any) -> float | None:
    """Pass a reply whose marked number, or else its last, has the answer's value."""
    given = quantity_given(final_answer(answer))
    wanted = quantity_expected(as_text(expected))
    if given is None or not given.values:
        return None
    return float(wanted is not None and same_quantity(given, wanted))


def regex(answer: str, expected: Any) -> float:
    """Pass a reply in which the answer, as a pattern, is found."""
    return float(is_found(as_text(expected), answer))


def json_value(answer: str, expected: Any) -> float | None:
    """Pass a reply that parses, and has the answer's value."""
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
    """Score the overlap of the reply's words with the answer's."""
    wanted = words_of(as_text(expected))
    return overlap(words_of(answer), wanted) if wanted else exact(answer, expected)


def overlap(given: list[str], wanted: list[str]) -> float:
    """Return the harmonic mean of precision and recall."""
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
    """Compare two leaves of JSON, of which text may differ in letter case."""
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
    """Say whether two values have one shape and the same leaves. The order of keys is no matter."""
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


@dataclass(frozen=True)
class Readout:
    """What was read from a reply, whether that is right, and whether the reader is sure."""

    read: str | None  # None if the reply has nothing of the expected kind.
    is_right: bool = False
    is_sure: bool = True


@dataclass(frozen=True)
class AnswerKey:
    """What is known from the answers of all the cases together."""

    answers: Sequence[str] = ()
    labels: tuple[str, ...] = ()  # The answers, if they are a few labels.
    has_tags: bool = False  # A cell such as "api, bug" is a list.
    has_lists: bool = False

    @cached_property
    def bare_answers(self) -> set[str]:
        return {bare(answer) for answer in set(self.answers) if len(answer) < SHORT}

    @cached_property
    def common_words(self) -> set[str]:
        times = Counter(word for answer in set(self.answers) for word in long_words(answer))
        return {word for word in times if times[word] >= MANY_KEYS}


def read_reply(reply: str, accepted: Sequence[Any], key: AnswerKey) -> Readout:
    """Read a reply against the accepted answers, of which it may give any."""
    answers = [as_text(answer) for answer in accepted]
    lists = [answer for answer in answers if isinstance(cell_value(answer), list)]
    if lists and len(lists) < len(answers) and gives_a_list(reply):
        answers = lists  # One item of a wrong list must not pass for the answer.
    readings = [read_against(reply, answer, answers, key) for answer in answers]
    return max(
        readings, key=lambda reading: (reading.is_right, reading.is_right == reading.is_sure)
    )


def may_give(reply: str, answers: list[str]) -> bool:
    """Say whether a reply is worth reading. Most wrong ones have no word of any answer."""
    plain = without_accents(reply)
    has_escapes = "\\" in plain  # JSON and LaTeX can hide a word.
    return has_escapes or any(stem in plain for answer in answers for stem in stems_of(answer))


@lru_cache(maxsize=1024)
def stems_of(answer: str) -> list[str]:
    """Return the starts of an answer's words. A number or a formula has too many spellings."""
    words = words_of(without_accents(answer))
    if kind_of(answer) in (AnswerKind.LABEL, AnswerKind.TEXT) and "".join(words).isalpha():
        return [word.removesuffix("s") for word in words]
    return [""]  # Every reply has this in it.


def gives_a_list(reply: str) -> bool:
    """Say whether the reply's answer is a list. A citation such as [1] is none."""
    final = find_answers(reply, lambda text: False)[-1]
    is_a_list = isinstance(cell_value(final.text[:10_000]), list)
    return is_a_list or len(last_json(final.text, "[") or []) > 1


def read_against(reply: str, expected: str, accepted: list[str], key: AnswerKey) -> Readout:
    kind, labels = kind_of(expected), key.labels
    if kind is AnswerKind.JSON:
        return compare_json(reply, expected)
    if labels and kind is AnswerKind.TEXT and has_word(expected):
        kind = AnswerKind.LABEL
    if kind is AnswerKind.LABEL and not labels:
        labels = YES_OR_NO if bare(expected) in YES_OR_NO else (plain_answer(expected),)

    def compare(final: Final) -> Readout:
        match kind:
            case AnswerKind.NUMBER:
                return compare_number(final, expected)
            case AnswerKind.DATE:
                return compare_date(final, expected)
            case AnswerKind.LABEL:
                return compare_label(final, accepted, labels)
            case AnswerKind.FORMULA:
                return compare_formula(final, expected)
            case _:
                return compare_text(final, expected, key)

    if fold(reply) == fold(expected):
        return Readout(expected, is_right=True)
    *earlier, final = find_answers(reply, partial(is_of_kind, kind, labels))
    reading = compare(final)
    rivals = [compare(Final(first_clause(mark.text), is_marked=True)) for mark in earlier]
    if kind in (AnswerKind.TEXT, AnswerKind.FORMULA):  # Any words can follow "Answer:".
        rivals = [rival for rival in rivals if rival.is_right]
    if final.is_bold and not reading.is_right:
        rivals.append(compare(Final(reply, is_marked=False)))
    if any(rival.read and rival.is_right != reading.is_right for rival in rivals):
        return replace(reading, is_sure=False)
    return reading


def plain_answer(expected: str) -> str:
    """Return an expected answer without its working, its mark or LaTeX's dollars."""
    return final_answer(without_latex(expected)).text.strip()


def is_of_kind(kind: AnswerKind, labels: tuple[str, ...], text: str) -> bool:
    """Say whether a text is just one label, option, number or date, and nothing else."""
    if len(text) > SHORT:
        return False
    if kind is AnswerKind.LABEL:
        is_option = option_letter(labels[0]) and option_letter(text.rstrip("."))
        return bool(is_option) or bare(text) in by_bare_form(labels)
    return kind in (AnswerKind.NUMBER, AnswerKind.DATE) and kind_of(text) is kind


def compare_number(final: Final, expected: str) -> Readout:
    if not re.search(r"\d", final.text):
        in_digits = NUMBER_WORD.sub(lambda word: str(NUMBER_WORDS[word[0].lower()]), final.text)
        final = replace(final, text=in_digits)
    given, wanted = quantity_given(final), quantity_expected(without_latex(expected))
    assert wanted
    read = given.digits if given and given.values else None
    if given and same_quantity(given, wanted, rounding=True) and not given.is_one_of_several:
        return Readout(read, is_right=True)
    # Of several numbers in a sentence, the last is only a guess.
    is_a_guess = not final.is_marked or not NUMERAL.match(final.text.lstrip("$ "))
    return Readout(read, is_sure=not (is_a_guess and has_quantity(final.text, wanted)))


def compare_date(final: Final, expected: str) -> Readout:
    # "3. April" and "Apr. 3" have stops in them, so a marked date ends with its line.
    dates = dates_in(final.text.partition("\n")[0] if final.is_marked else final.text)
    given = list(dict.fromkeys(dates)) if final.is_marked else dates[-1:]
    wanted = date_expected(without_latex(expected))
    is_right = given == [wanted]
    return Readout(", ".join(given) or None, is_right, is_sure=is_right or wanted not in dates)


def compare_label(final: Final, accepted: list[str], labels: tuple[str, ...]) -> Readout:
    """A reply has to give the label and no other, so that it cannot pass by listing them all."""
    right = {bare(plain_answer(answer)) for answer in accepted}
    named = final_labels(final, labels)
    given = named
    if not final.is_marked and breaks_off(final.text):
        given = labels_given(final.text[-30:], labels)  # It only passed the others on its way.
    is_right = bool(given) and right.issuperset(map(bare, given))
    is_sure = is_right or final.is_marked or right.isdisjoint(map(bare, named))
    return Readout(", ".join(sorted(given)) or None, is_right, is_sure)


def compare_formula(final: Final, expected: str) -> Readout:
    """Formulas are compared as they are spelt. No algebra is done."""
    wanted = squeezed(plain_answer(expected))
    formulas = [inline or displayed for inline, displayed in MATHS.findall(final.text)]
    if final.is_marked:
        candidates = [first_clause(final.text), final.text, *formulas[:1]]
    else:
        candidates = [*formulas[-1:], final.text]
    for candidate in candidates:
        given = squeezed(candidate)
        if NAMED.sub("", given) == wanted or given in (wanted, NAMED.sub("", wanted)):
            return Readout(candidate, is_right=True)
    return Readout(candidates[0], is_sure=final.is_marked or wanted not in squeezed(final.text))


def squeezed(formula: str) -> str:
    """Spell a formula in one way, with no spaces.

    >>> squeezed(r"$\\dfrac{\\pi}{2}$")
    'pi/2'
    """
    formula = fold(formula)
    for pattern, spelling in LATEX:
        formula = re.sub(pattern, spelling, formula)
    return formula.translate(PLAIN_SIGNS)


def compare_text(final: Final, expected: str, key: AnswerKey) -> Readout:
    """A reply passes if it equals the answer, or is a sentence that has the answer in it."""
    wanted = plain_answer(expected)
    said = final.text
    if final.is_marked:  # It ends with its sentence, but the stop in "St. Louis" is no end.
        said = list(openings(said))[: len(list(openings(wanted)))][-1]
    if loose(said, wanted) or loose(final.text, wanted):
        return Readout(said, is_right=True)
    if len(said) < SHORT and bare(said) in key.bare_answers:
        return Readout(said)  # It is simply another case's answer.
    phrase = ARTICLE.sub("", wanted)
    has_its_words = has_word(phrase) and has_every_word(said, phrase)
    if has_its_words and labels_given(as_phrase(said), (as_phrase(phrase),)):
        return Readout(said, is_right=True)
    telling = long_words(wanted) - key.common_words
    plain = without_accents(final.text) if telling else ""
    shares_a_word = any(re.search(rf"\b{word.removesuffix('s')}", plain) for word in telling)
    # The answer's own words in another order are no paraphrase, unless they are a name.
    is_reordered = len(words_of(wanted)) > 3 and len(words_of(said[:2000])) > 3
    is_reordered = is_reordered and has_every_word(wanted, said[:2000])
    return Readout(said, is_sure=is_reordered or not (shares_a_word or has_its_words))


def as_phrase(text: str) -> str:
    """Drop the accents, the sentence marks and the hyphens, but for that of "non-"."""
    return bare(re.sub(r"(?<=\w)(?<!\bnon)[-\u2013](?=\w)", " ", without_accents(text)))


def long_words(text: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]{4,}", without_accents(text)))


def compare_json(reply: str, expected: str) -> Readout:
    wanted = cell_value(expected)
    opening = "{" if isinstance(wanted, dict) else "["
    # An object that was asked for can itself have a field "answer", or a mark in its text.
    field = None if answer_field(expected) else answer_field(reply)
    whole = cell_value((reply if field is None else field)[:100_000])
    given = whole if isinstance(whole, type(wanted)) else None
    for text in (final_answer(reply).text, reply) if field is None else (field,):
        given = last_json(text, opening) if given is None else given
    if given is None:
        return Readout(None)
    return Readout(as_text(given), same_json(given, wanted, same_by_kind))
