"""The many ways to write a number, brought to one, and that one to its value."""

import re
import unicodedata
from decimal import Context, Decimal
from fractions import Fraction
from functools import cache

from abkit.scoring.vocabulary import LANGUAGES, UNITS, entries, in_any_language
from abkit.scoring.words import any_phrase, stands_alone
from abkit.text import normalized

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
SCALED = re.compile(rf"(?i)(?<![\d.,])(?:{DIGITS}(?:[ -]?{SCALE}){{1,4}}(?: (?=\d))?){{1,8}}\d*")
SCALED_PART = re.compile(rf"(?i){DIGITS}|{SCALE}")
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


def plainly(text: str) -> str:
    """The text with each number in ASCII digits, and its sign and scale worked in.

    >>> plainly("▲７万円, or $(1.5M)")
    ' -70000円, or  -$1500000'
    """
    if not text.isascii():
        text = with_ascii_digits(text)
    for pattern, spelling in SPELLINGS:
        text = re.sub(pattern, spelling, text)
    text = SPACED_GROUPS.sub(lambda found: found[0].replace(" ", ""), text)
    text = MONEY_SCALE.sub(money_in_digits, text)
    return SCALED.sub(scaled_in_digits, text)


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
    for part in SCALED_PART.findall(text):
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
    """What digits and their marks can mean, the English way first. 1.250 can mean two things."""
    values = []
    if POINT_DECIMAL.fullmatch(digits):
        values.append(Decimal(digits.replace(",", "")))
    if COMMA_DECIMAL.fullmatch(digits):
        values.append(Decimal(digits.replace(".", "").replace(",", ".")))
    return list(dict.fromkeys(values))


def values_of(numeral: str) -> list[Fraction]:
    """What an unsigned numeral such as 1,250.5, 1 1/2 or 2^10 can mean. 3:45 means no number."""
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
