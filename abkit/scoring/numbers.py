"""Read a number with its unit, or a date, in the many ways that people write them.

The patterns that list words are left as text. They are slow to compile, and most runs need none.
"""

import re
import unicodedata
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Context, Decimal
from fractions import Fraction
from functools import cache, lru_cache

from abkit.scoring.find import Final, final_answer, first_clause
from abkit.scoring.vocabulary import (
    CALCULATIONS,
    LANGUAGES,
    SOMETIMES_OR,
    SYMBOLS,
    UNITS,
    entries,
    in_any_language,
)
from abkit.scoring.words import any_phrase, is_denied, stands_alone
from abkit.text import fold, normalized

CURRENCY_SIGNS = "".join(c for c in map(chr, range(0x2100)) if unicodedata.category(c) == "Sc")
CURRENCY = f"[{CURRENCY_SIGNS}]"
# Accounts in Japan write a loss with a triangle.
TRIANGLES = "\u25b2\u25b3\u25bc\u25bd"
ARABIC_MARKS = {"\u066b": ".", "\u066c": ","}
HAN_DIGITS = "零〇一二三四五六七八九"
LONGEST = 200  # Characters. Nothing longer is one number.

POWERS = {
    normalized("NFKC", word): power
    for language in LANGUAGES.values()
    for power, words in language.scales.items()
    for word in entries(words)
}
MONEY_POWERS = {"k": 3, "m": 6, "b": 9}  # Beside a currency, $5m has no metres.
# The 千 of 千克, a kilogram, is no scale.
UNITS_WITH_A_SCALE = [u for us in UNITS.values() for u in entries(us) if u[0] in POWERS]
SCALE = f"(?!{any_phrase(UNITS_WITH_A_SCALE)}){any_phrase(sorted(POWERS, key=len, reverse=True))}"
DIGITS = r"\d(?:[\d.,]{0,30}\d)?"
SCALED = rf"(?i)(?<![\d.,])(?:{DIGITS}(?:[ -]?{SCALE}){{1,4}}(?: (?=\d))?){{1,8}}\d*"
SCALED_PART = rf"(?i){DIGITS}|{SCALE}"
MINUS = any_phrase(in_any_language(lambda language: language.minus))
BRACKETED = r"\((?P<amount> ?[\d.,]{1,30}(?: ?[a-zA-Z]{1,10})? ?)\)"

# Each pattern and what it becomes, in order.
SPELLINGS = [
    # LaTeX.
    (r"(?<=[\d,}])\\!", ""),
    (r"\\(?:text|textbf|mathrm|mathbf|mbox)\{ ?([^{}]{0,40})\}", r" \1"),
    (r"\\([$%])", r"\1"),
    (r"\^?\{?\\circ\}? ?", "°"),
    (r"(?<=\d)\\[dt]?frac", r" \\frac"),
    (r"\\[dt]?frac *(?:\{ *(-?[\d.,]+) *\}|(\d)) *(?:\{ *(-?[\d.,]+) *\}|(\d))", r"\1\2/\3\4"),
    (r"(?<=\d)\{,\}", ","),
    # Groups of three digits.
    (r"(?<=\d)(?:\\[, ]|['\u2019_])(?=\d{3}(?!\d))", ""),
    (r"\\[, ]", " "),
    # A date is no more one number than a time is.
    (r"(?<!\d)(\d+)-(\d+)-(\d+)", r"\1:\2:\3"),
    (r"(?<=\d) ?[/\u2044] ?(?=\d)", "/"),
    (r"(?<=\d) out of \d+", ""),
    # Powers. The 2 of cm^2 belongs to the unit.
    (r"\^ ?[{(] ?(-?\d+) ?[})]", r"^\1"),
    (r"(?<=\d) ?(?:[x*\u00d7\u00b7]|\\times|\\cdot) ?10\^([-+]?\d+)", r"e\1"),
    (r"(?<=[a-zA-Z}])\^-?\d+", ""),
    # Signs. Accounts put a loss in brackets, but a bare (58) is 58.
    (rf"(?i)(?<![\d)] ){MINUS} ?(?={CURRENCY}?\d)", "-"),
    (rf"[{TRIANGLES}] ?(?={CURRENCY}?\d)", " -"),
    (rf"(?P<sign>{CURRENCY}) ?{BRACKETED}", r" -\g<sign>\g<amount>"),
    (rf"{BRACKETED} ?(?P<sign>{CURRENCY})", r" -\g<sign>\g<amount>"),
    (rf"(^|[:=*] ?|\b(?:is|was|of) )\(({CURRENCY} ?[\d.,]{{1,30}}[ a-zA-Z]{{0,10}})\)", r"\1 -\2"),
    (rf"(^|[:=*] ?|\b(?:is|was|of) )\(([\d.,]{{1,30}} ?{CURRENCY})\)", r"\1 -\2"),
    (rf"-({CURRENCY}) (?=\d)", r"-\1"),
    (r"百分之([\d.]{1,30})", r"\1%"),
]
SPACED_GROUPS = re.compile(r"(?<![\d.,])\d{1,3}(?: \d{3}){1,20}(?![\d/])")
MONEY_SCALE = re.compile(rf"(?i)({CURRENCY} ?)({DIGITS})([kmb])\b")

POINT_DECIMAL = re.compile(r"(?:[1-9]\d{0,2}(?:,\d\d)*(?:,\d{3})+|\d+)(?:\.\d+)?|\.\d+")
COMMA_DECIMAL = re.compile(r"(?:[1-9]\d{0,2}(?:\.\d{3})+|\d+)(?:,\d+)?")
WHOLE = re.compile(
    r"(?:(?P<whole>\d+) )?(?P<digits>[\d.,]+)(?:[eE](?P<tens>[-+]?\d{1,3}))?"
    r"(?:/(?P<divisor>-?[\d.,]+)|\^(?P<power>-?\d{1,2}))?"
)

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
OR_ANOTHER = rf"(?i)[^\d.!?\n]{{0,12}}?{OR_WORD}[ ,]*(?:{OR_WORD} )?-?{CURRENCY}?\d"
ANOTHER_OR = rf"(?i)\d[^\d.!?\n]{{0,12}}?{OR_WORD}[ ,]*(?:{OR_WORD} )?{CURRENCY}?$"
OPERATOR = re.compile(rf" ?(?:[-+*x×÷/]|\\times|\\cdot|\\div) ?\(?{CURRENCY}?\d|[^\d.]{{0,12}}=")
DECIMAL_COMMA = "(?i)" + any_phrase(in_any_language(lambda language: language.decimal_comma_signs))
UNIT_BEFORE = re.compile(rf"({CURRENCY}|%|\b[A-Z]{{3}}|\bR[ps]\.?) ?$")
MONEY = frozenset([*CURRENCY_SIGNS, "BRL", "IDR", "PLN", "CHF"])

# What may stand beside the number in an expected answer: nothing that changes its value.
DECORATION = re.compile(r"\\[()\[\]]|[*_`~≈.,:;()\[\]'\"。]")
WORD = re.compile(r"[^\s\d+\-<>=≤≥±×÷√^|\\/!{}]+")
CALCULATION = "(?i)" + any_phrase(
    [*CALCULATIONS.split(), *in_any_language(lambda words: words.or_words)]
)
UNKNOWN_SCALE = re.compile(r"(?i)(?:mil+|bil+|tril+)[ijy]")

DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|er|o|\.)?"
MONTH_NAME = r"(?P<month>[^\s\d.,*()]{2,15})\.?"
YEAR = r"(?P<year>\d{4})"
FORMS = [
    rf"{YEAR}[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    rf"{YEAR} ?[年년] ?(?P<month>\d\d?) ?[月월] ?(?P<day>\d\d?)",
    rf"{DAY}[ -](?:of |de )?{MONTH_NAME},?[ -](?:del? )?{YEAR}",
    rf"(?<!\w){MONTH_NAME} (?:the )?{DAY},? {YEAR}",
    rf"(?P<day>\d\d?) tháng (?P<month>\d\d?),? (?:năm )?{YEAR}",
]
DATES = [re.compile(rf"(?i)(?<!\d){form}(?!\d)") for form in FORMS]
# 03/04/2025 is in March or in April, depending on the country, so it equals only itself.
AMBIGUOUS = re.compile(r"(?<![\d./-])\d\d?([-/.])\d\d?\1\d{4}(?!\d)")


def plainly(text: str) -> str:
    """Return the text with each number in ASCII digits, and its sign and scale worked in.

    >>> plainly("▲７万円, or $(1.5M)")
    ' -70000円, or  -$1500000'
    """
    if not text.isascii():
        text = with_ascii_digits(text)
    for pattern, spelling in SPELLINGS:
        text = re.sub(pattern, spelling, text)
    text = SPACED_GROUPS.sub(lambda found: found[0].replace(" ", ""), text)
    text = MONEY_SCALE.sub(money_in_digits, text)
    return re.sub(SCALED, scaled_in_digits, text)


def with_ascii_digits(text: str) -> str:
    text = re.sub("[⁰¹²³⁴-⁹⁻]+", r"^\g<0>", text)
    text = re.sub(r"(?<=\d)(?=[¼-¾⅐-⅞])", " ", text)  # 1½ is not 11/2.
    text = re.sub(r"\uff0c(?!\d{3}(?!\d))", ", ", text)  # This comma is never a decimal mark.
    text = "".join(map(plain_character, normalized("NFKC", text)))
    if re.search(r"\d", text):
        return text
    # 一 is also in many words, so Chinese numerals count only where there are no digits.
    return re.sub(f"[{HAN_DIGITS}两十][{HAN_DIGITS}两十百千万萬亿億]*", han_in_digits, text)


@cache
def plain_character(character: str) -> str:
    if character.isdecimal():
        return str(unicodedata.decimal(character))
    name = unicodedata.name(character, "")
    if name.endswith(("MINUS SIGN", "HYPHEN", "EN DASH", "FIGURE DASH")) and "PLUS" not in name:
        return "-"
    return ARABIC_MARKS.get(character, character)


def han_in_digits(found: re.Match[str]) -> str:
    numeral = found[0].replace("两", "二")
    if numeral == "一" and found.start() > 0:
        return numeral
    digits = (f"{unicodedata.numeric(c):.0f}" if c in HAN_DIGITS else c for c in numeral)
    return re.sub(r"(?<!\d)十", "1十", "".join(digits))


def money_in_digits(found: re.Match[str]) -> str:
    sign, digits, letter = found.groups()
    values = decimals_in(digits)
    if not values:
        return found[0]
    return f"{sign}{values[0].scaleb(MONEY_POWERS[letter.lower()], Context(LONGEST)):f}"


def scaled_in_digits(found: re.Match[str]) -> str:
    """A scale multiplies all the smaller parts before it, as in 3千5百万 and 2 mil millones."""
    text, rest = found[0], ""
    if tail := re.search(r" \d+$", text):  # Another number, as in "2 million 3 years ago".
        text, rest = text[: tail.start()], tail[0]
    parts: list[tuple[Decimal, int]] = []  # Each with the power of its largest scale.
    for part in re.findall(SCALED_PART, text):
        power = POWERS.get(part.lower())
        if power is None:
            values = decimals_in(part)
            if not values:
                return found[0]
            parts.append((values[0], 0))
            continue
        smaller = parts.pop()[0]
        while parts and parts[-1][1] < power:
            smaller += parts.pop()[0]
        parts.append((smaller * 10**power, power))
    total = sum((value for value, _ in parts), Decimal(0)).normalize()
    gap = "" if stands_alone(text[-1]) or text[-1].isdigit() else " "
    return f"{total:f}{rest or gap}"


def decimals_in(digits: str) -> list[Decimal]:
    """Return what digits and their marks can mean, the English way first.

    1.250 can mean two things.
    """
    values = []
    if POINT_DECIMAL.fullmatch(digits):
        values.append(Decimal(digits.replace(",", "")))
    if COMMA_DECIMAL.fullmatch(digits):
        values.append(Decimal(digits.replace(".", "").replace(",", ".")))
    return list(dict.fromkeys(values))


def values_of(numeral: str) -> list[Fraction]:
    """Return what an unsigned numeral such as 1,250.5, 1 1/2 or 2^10 can mean.

    3:45 means no number.
    """
    parts = WHOLE.fullmatch(numeral) if len(numeral) <= LONGEST else None
    if not parts:
        return []
    divisor = parts["divisor"] or "1"
    divisors = decimals_in(divisor.removeprefix("-"))
    if not divisors or not divisors[0]:
        return []
    below = Fraction(divisors[0]) * (-1 if divisor.startswith("-") else 1)
    tens, power = Fraction(10) ** int(parts["tens"] or 0), int(parts["power"] or 1)
    above = [Fraction(value) * tens for value in decimals_in(parts["digits"])]
    if power < 0 and 0 in above:
        return []
    return [int(parts["whole"] or 0) + value**power / below for value in above]


def unit_spellings() -> dict[str, UnitNames]:
    spellings = {name: {name} for name in [*CURRENCY_SIGNS, *UNITS, *SYMBOLS.split()]}
    for name, others in UNITS.items():
        for spelling in entries(others):
            spellings.setdefault(spelling, set()).add(name)
    return {spelling: frozenset(names) for spelling, names in spellings.items()}


UNIT_SPELLINGS = unit_spellings()
ANY_UNIT = any_phrase(sorted(UNIT_SPELLINGS, key=len, reverse=True))
UNIT_AFTER = rf"(?i)[ *]{{0,3}}({ANY_UNIT})(?:(?: ?/ ?| per )({ANY_UNIT}))?"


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
        """Say whether the number is offered beside another, as in "17 or 18"."""
        return bool(re.match(OR_ANOTHER, self.after) or re.search(ANOTHER_OR, self.before))


def quantity_given(final: Final) -> Quantity | None:
    """Return the number with which a marked answer opens, or else the last one."""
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
    """Say whether a text opens with this number.

    One word may come first, as in "about 40". The 1 of a numbered list is no answer.
    """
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
    """Choose whether the mark in 1.250 or 1,250 groups the digits or starts the decimals."""
    english, grouped = values[0], max(values)
    is_round = grouped % 1000 == 0  # Few people write 70 as 70.000.
    if units and units[0] & MONEY:
        # Money seldom has three decimals, though in dollars petrol and shares do.
        return values if "$" in units[0] and english != grouped and not is_round else [grouped]
    if re.search(DECIMAL_COMMA, around):
        return values
    return values if is_round and english != grouped else [english]


def units_around(before: str, after: str) -> tuple[UnitNames, ...]:
    spellings = []
    if (found := UNIT_BEFORE.search(before)) and unit_named(found[1].rstrip(".")):
        spellings = [found[1].rstrip(".")]
    elif found := re.match(UNIT_AFTER, after):
        spellings = [spelling for spelling in found.groups() if spelling]
    units: list[UnitNames] = []
    for unit in filter(None, map(unit_named, spellings)):
        if "/" in min(unit):
            units += [frozenset([part]) for part in min(unit).split("/")]
        else:
            units.append(unit)
    return tuple(units)


def unit_named(spelling: str) -> UnitNames | None:
    """Return the units that a spelling can mean.

    Letter case matters only in a symbol of one letter, or one that has a twin, as mW has.
    """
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
    """Say whether two numbers are equal.

    0.6666666666666666 is all of 2/3 that a program or a spreadsheet keeps.
    """
    if given.denominator == wanted.denominator == 1:
        return given == wanted
    return abs(given - wanted) * 10**14 <= abs(wanted)


@lru_cache(maxsize=1024)
def quantity_expected(answer: str) -> Quantity | None:
    """Return an expected answer as one number, if all of it can be read so.

    Working may come first.
    """
    text = conclusion_of(answer)
    found = list(NUMERAL.finditer(text)) if len(text) <= NEARBY else []
    if len(found) != 1:
        return None
    quantity = quantity_at(found[0])
    if not quantity.values or re.match(r"[KMB]\b", quantity.after):  # 5M: metres, or millions?
        return None
    after = re.sub(r"^k\b", "", quantity.after)
    if unit := re.match(UNIT_AFTER, after):
        after = after[unit.end() :]
    elif re.match(r"[a-z]\b|[abcxyz]{2,3}\b", after):  # 2x, or 2ab.
        return None
    after = re.sub(r"/(?=[^\W\d_]{2}|[hs]\b)| an? (?=\w\w)", " ", after)  # $5/hour, $5 an hour.
    if re.search(r"\*\s*\w", after) or not only_words(f"{quantity.before} {after}"):
        return None
    return quantity


def conclusion_of(answer: str) -> str:
    """Return what an expected answer marks, or else its last line. Of a sum, take the result."""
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
    if re.search(CALCULATION, text):
        return False
    for word in DECORATION.sub(" ", text).split():
        is_variable = re.fullmatch("[a-z\u03b1-\u03c9]", word)
        has_numeral = any(character.isnumeric() for character in word)
        if is_variable or has_numeral or UNKNOWN_SCALE.match(word) or not WORD.fullmatch(word):
            return False
    return True


@lru_cache(maxsize=1024)
def month_named(name: str) -> int | None:
    """Return the month that a name, or the start of one, means in every language that has it."""
    name = fold(name)
    months = set()
    for language in LANGUAGES.values():
        for number, month in enumerate(entries(language.months), 1):
            if name == fold(month) or (len(name) >= 3 and fold(month).startswith(name)):
                months.add(number)
    return months.pop() if len(months) == 1 else None


def found_dates(text: str) -> Iterator[tuple[re.Match[str], str]]:
    for pattern in DATES:
        for found in pattern.finditer(text):
            name = found["month"]
            month = int(name) if name.isdecimal() else month_named(name)
            if month and month <= 12 and 1 <= int(found["day"]) <= 31:
                yield found, f"{int(found['year'])}-{month:02}-{int(found['day']):02}"
    for found in AMBIGUOUS.finditer(text):
        yield found, found[0]


def dates_in(text: str) -> list[str]:
    """Return the days that a text names, in its order.

    >>> dates_in("From 3. April 2025 to May 1st, 2025")
    ['2025-04-03', '2025-05-01']
    """
    found = sorted(found_dates(normalized("NFKC", text)), key=lambda item: item[0].start())
    return [date for _, date in found]


def date_expected(answer: str) -> str | None:
    """Return the day, if an expected answer is a date and nothing else."""
    text = normalized("NFKC", answer).strip().rstrip(".日일")
    return next((date for found, date in found_dates(text) if found[0] == text), None)
