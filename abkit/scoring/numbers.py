"""A number with its unit: the one that a reply gives, and the one that an answer is."""

import re
from collections import deque
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

from abkit.scoring.find import Final, final_answer, first_clause
from abkit.scoring.mentions import is_denied
from abkit.scoring.numerals import CURRENCY, CURRENCY_SIGNS, plainly, values_of
from abkit.scoring.vocabulary import (
    CALCULATIONS,
    SOMETIMES_OR,
    SYMBOLS,
    UNITS,
    entries,
    in_any_language,
)
from abkit.scoring.words import any_phrase

UnitNames = frozenset[str]  # The units that a word can mean: a pound is money or a weight.
PERCENT = frozenset("%")
NEARBY = 200  # Characters on each side of a number that can say what it means.

# All that hangs together, so that no part is taken for the whole. A hyphen after a letter or a
# digit is no minus, and H2O has no number.
NUMERAL = re.compile(
    r"(?P<algebra>\\sqrt\{?|sqrt\(|\u221a|(?<=[a-z)])/|\}\{)?"
    rf"(?P<minus>(?<![a-z\d])-{CURRENCY}?)?(?:(?<![a-z\d_])|(?<=\bR[ps])|(?<=\b(?:USD|EUR)))"
    r"(?P<numeral>(?:\d+ (?=\d+/\d))?(?:\d+|(?<!\.)\.\d+)(?:(?:[.,:]|[/^]-?|e[-+]?)\d+)*)"
    r"(?P<more_algebra> ?(?:\\pi|\u03c0|\\sqrt|\u221a)|\}\{)?",
    re.IGNORECASE,
)
LETTER_SCALES = {"k": 10**3, "K": 10**3, "M": 10**6, "B": 10**9}
OR_WORD = any_phrase([*in_any_language(lambda language: language.or_words), *SOMETIMES_OR])
OR_ANOTHER = re.compile(rf"(?i)[^\d.!?\n]{{0,12}}?{OR_WORD}[ ,]*(?:{OR_WORD} )?-?{CURRENCY}?\d")
ANOTHER_OR = re.compile(rf"(?i)\d[^\d.!?\n]{{0,12}}?{OR_WORD}[ ,]*(?:{OR_WORD} )?{CURRENCY}?$")
OPERATOR = re.compile(rf" ?(?:[-+*x×÷/]|\\times|\\cdot|\\div) ?\(?{CURRENCY}?\d|[^\d.]{{0,12}}=")
DECIMAL_COMMA = re.compile(
    "(?i)" + any_phrase(in_any_language(lambda language: language.decimal_comma_signs))
)


def unit_spellings() -> dict[str, UnitNames]:
    spellings = {name: {name} for name in [*CURRENCY_SIGNS, *UNITS, *SYMBOLS.split()]}
    for name, others in UNITS.items():
        for spelling in entries(others):
            spellings.setdefault(spelling, set()).add(name)
    return {spelling: frozenset(names) for spelling, names in spellings.items()}


UNIT_SPELLINGS = unit_spellings()
ANY_UNIT = any_phrase(sorted(UNIT_SPELLINGS, key=len, reverse=True))
UNIT_AFTER = re.compile(rf"(?i)[ *]{{0,3}}({ANY_UNIT})(?:(?: ?/ ?| per )({ANY_UNIT}))?")
UNIT_BEFORE = re.compile(rf"({CURRENCY}|%|\b[A-Z]{{3}}|\bR[ps]\.?) ?$")
MONEY = frozenset([*CURRENCY_SIGNS, "BRL", "IDR", "PLN", "CHF"])


@dataclass(frozen=True)
class Quantity:
    """`values` has the likeliest first, and is empty where no one number can be read."""

    values: tuple[Fraction, ...]
    units: tuple[UnitNames, ...]  # km/h has two.
    digits: str  # With its sign and its marks.
    before: str  # The text on each side.
    after: str

    @property
    def is_percentage(self) -> bool:
        return self.units[:1] == (PERCENT,)

    @property
    def is_one_of_several(self) -> bool:
        """As in "17 or 18"."""
        return bool(OR_ANOTHER.match(self.after) or ANOTHER_OR.search(self.before))


def quantity_given(final: Final) -> Quantity | None:
    """The number with which a marked answer opens, or else the last one."""
    text = plainly(final.text)
    first = NUMERAL.search(text)
    if first is None:
        return None
    if final.is_marked and opens_with(text, first):
        if not OPERATOR.match(text, first.end()):
            return quantity_at(first)
        if not re.search(r"=| [^\W\d_]{2}", text):  # It is a sum that is not worked out.
            return None
        clause = first_clause(text)
        if "=" not in text[len(clause) :]:  # The working ends with the sentence.
            text = clause
    last = deque(NUMERAL.finditer(text), maxlen=1)
    return quantity_at(last[0]) if last else None


def opens_with(text: str, number: re.Match[str]) -> bool:
    """One word may come first, as in "about 40". The 1 of a numbered list is no answer."""
    is_listed = re.match(r"1[.)] ", text) and re.search(r"\n *2[.)] ", text)
    return len(re.findall(r"\w+", text[: number.start()])) <= 1 and not is_listed


def quantity_at(found: re.Match[str]) -> Quantity:
    text = found.string
    before = text[max(0, found.start() - NEARBY) : found.start()]
    after = text[found.end() : found.end() + NEARBY]
    units = units_around(before + (found["minus"] or ""), after)
    values = values_of(found["numeral"])
    if found["algebra"] or found["more_algebra"]:
        values = []
    if len(values) > 1:
        values = likely_values(values, units, f"{before} {after}")
    if letter := re.match(r"[kKMB]\b", after):
        scaled = [value * LETTER_SCALES[letter[0]] for value in values]
        values = scaled if letter[0] == "k" else values + scaled  # 300K may be in kelvins.
    if found["minus"]:
        values = [-value for value in values]
    return Quantity(tuple(values), units, found[0], before, after)


def likely_values(
    values: list[Fraction], units: tuple[UnitNames, ...], around: str
) -> list[Fraction]:
    """Whether the mark in 1.250 or 1,250 groups the digits or starts the decimals."""
    english, grouped = values[0], max(values)
    is_round = grouped % 1000 == 0  # Few people write 70 as 70.000.
    if units and units[0] & MONEY:
        # Money seldom has three decimals, though in dollars petrol and shares do.
        return values if "$" in units[0] and english != grouped and not is_round else [grouped]
    if DECIMAL_COMMA.search(around):
        return values
    return values if is_round and english != grouped else [english]


def units_around(before: str, after: str) -> tuple[UnitNames, ...]:
    spellings = []
    if (found := UNIT_BEFORE.search(before)) and unit_named(found[1].rstrip(".")):
        spellings = [found[1].rstrip(".")]
    elif found := UNIT_AFTER.match(after):
        spellings = [spelling for spelling in found.groups() if spelling]
    units: list[UnitNames] = []
    for unit in filter(None, map(unit_named, spellings)):
        if "/" in min(unit):
            units += [frozenset([part]) for part in min(unit).split("/")]
        else:
            units.append(unit)
    return tuple(units)


def unit_named(spelling: str) -> UnitNames | None:
    """Letter case matters only in a symbol of one letter, or one that has a twin, as mW has."""
    if spelling in UNIT_SPELLINGS or len(spelling) == 1:
        return UNIT_SPELLINGS.get(spelling)
    return UNIT_SPELLINGS.get(spelling.lower()) or UNIT_SPELLINGS.get(spelling.upper())


def same_quantity(given: Quantity, wanted: Quantity, rounding: bool = False) -> bool:
    """A unit may be left out, but not replaced. A percentage equals its share too.

    With `rounding`, a number with more decimals than the wanted one passes if it rounds to it.
    """
    if any(ours.isdisjoint(theirs) for ours, theirs in zip(given.units, wanted.units)):  # noqa: B905
        return False
    values = list(given.values)
    if given.is_percentage and not wanted.units:
        values += [value / 100 for value in given.values]
    elif wanted.is_percentage and not given.units:
        values += [value * 100 for value in given.values]
    target = wanted.values[0]
    decimals = re.fullmatch(r"-?\W?[\d,]*\.(\d+)", wanted.digits)
    if rounding and decimals and abs(target) <= abs(Fraction(re.sub(r"[^\d.]", "", decimals[0]))):
        step = Fraction(1, 10 ** len(decimals[1]))
        values += [
            int(value / step + Fraction(1 if value > 0 else -1, 2)) * step for value in values
        ]
    is_equal = any(same_value(value, target) for value in values)
    return is_equal and not is_denied(given.before, given.after)


def has_quantity(text: str, wanted: Quantity) -> bool:
    """Say whether the number stands anywhere in the text, even before a scale such as "million"."""
    found = [*NUMERAL.finditer(text), *NUMERAL.finditer(plainly(text))]
    different = {number[0]: number for number in found}
    return any(same_quantity(quantity_at(n), wanted, rounding=True) for n in different.values())


def same_value(given: Fraction, wanted: Fraction) -> bool:
    """0.6666666666666666 is all of 2/3 that a program or a spreadsheet keeps."""
    if given.denominator == wanted.denominator == 1:
        return given == wanted
    return abs(given - wanted) * 10**14 <= abs(wanted)


# What may stand beside the number in an expected answer: nothing that changes its value.
DECORATION = re.compile(r"\\[()\[\]]|[*_`~≈.,:;()\[\]'\"。]")
WORD = re.compile(r"[^\s\d+\-<>=≤≥±×÷√^|\\/!{}]+")
CALCULATION = re.compile(
    "(?i)" + any_phrase([*CALCULATIONS.split(), *in_any_language(lambda words: words.or_words)])
)
UNKNOWN_SCALE = re.compile(r"(?i)(?:mil+|bil+|tril+)[ijy]")


@lru_cache(maxsize=1024)
def quantity_expected(answer: str) -> Quantity | None:
    """An expected answer as one number, if all of it can be read so. Working may come first."""
    text = conclusion_of(answer)
    found = list(NUMERAL.finditer(text)) if len(text) <= NEARBY else []
    if len(found) != 1:
        return None
    quantity = quantity_at(found[0])
    if not quantity.values or re.match(r"[KMB]\b", quantity.after):  # 5M: metres, or millions?
        return None
    after = re.sub(r"^k\b", "", quantity.after)
    if unit := UNIT_AFTER.match(after):
        after = after[unit.end() :]
    elif re.match(r"[a-z]\b|[abcxyz]{2,3}\b", after):  # 2x, or 2ab.
        return None
    after = re.sub(r"/(?=[^\W\d_]{2}|[hs]\b)| an? (?=\w\w)", " ", after)  # $5/hour, $5 an hour.
    if re.search(r"\*\s*\w", after) or not only_words(f"{quantity.before} {after}"):
        return None
    return quantity


def conclusion_of(answer: str) -> str:
    """What an expected answer marks, or else its last line; and of that, the result of a sum."""
    final = final_answer(answer)
    lines = final.text.strip().splitlines() or [""]
    if not final.is_marked and len(lines) > 1 and quantity_expected(lines[-2]):
        return answer  # A number on each line is no working.
    *steps, result = plainly(lines[0] if final.is_marked else lines[-1]).split("=")
    # x = 5 and 2 + 3 = 5 conclude. An equation such as 2x - 1 = 5 does not.
    is_equation = any(re.search(r"\d", step) and has_variable(step) for step in steps)
    if is_equation or any(re.search(r"[<>!]$|\b[a-z] ?[-+*/^]", step) for step in steps):
        return answer
    return result.strip().removeprefix("+")


def has_variable(text: str) -> bool:
    without_times = re.sub(r"(?<=\d) ?x ?(?=\d)", "*", text)
    return re.search(r"(?<![a-zA-Z'])[a-z](?![a-zA-Z])", without_times) is not None


def only_words(text: str) -> bool:
    if CALCULATION.search(text):
        return False
    for word in DECORATION.sub(" ", text).split():
        is_variable = re.fullmatch("[a-z\u03b1-\u03c9]", word)
        has_numeral = any(character.isnumeric() for character in word)
        if is_variable or has_numeral or UNKNOWN_SCALE.match(word) or not WORD.fullmatch(word):
            return False
    return True
