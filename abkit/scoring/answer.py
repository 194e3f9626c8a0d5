"""The scorer `answer`: find the reply's answer, and compare it as the expected one's kind asks.

No reader gets every reply right, so this one also says when it is unsure.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from abkit.inputs.cells import cell_value
from abkit.scoring.compare import (
    YES_OR_NO,
    AnswerKind,
    by_bare_form,
    final_labels,
    kind_of,
    loose,
    same_by_kind,
    same_json,
)
from abkit.scoring.dates import date_expected, dates_in
from abkit.scoring.find import (
    Final,
    answer_field,
    breaks_off,
    final_answer,
    find_answers,
    first_clause,
    last_json,
    openings,
    without_latex,
)
from abkit.scoring.mentions import labels_given, option_letter
from abkit.scoring.numbers import (
    NUMERAL,
    has_quantity,
    quantity_expected,
    quantity_given,
    same_quantity,
)
from abkit.scoring.vocabulary import NUMBER_WORDS
from abkit.scoring.words import bare, has_every_word, has_word, without_accents, words_of
from abkit.text import as_text, fold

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
    """Return the words of over three letters."""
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
