"""Reading a number whole: its sign, digit groups, fraction and exponent, but not its unit."""

import re
import unicodedata
from collections import deque
from collections.abc import Callable
from fractions import Fraction

RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
SCALES = {"k": 3, "t": 3, "m": 6, "b": 9, "tr": 12}  # By the start of the word.
# Other ways to write a number, each brought to the plain one.
SPELLINGS: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (r"[\u2212\u2013]", "-"),
    (r"(?<=\d)(?:\{,\}|\\[, ]|[\u00a0\u202f\u2009'\u2019_])(?=\d{3}(?!\d))", ","),
    (r"(?<![\d.,])\d{1,3}(?: \d{3})+(?![\d/])", lambda found: found[0].replace(" ", ",")),
    (r"(\d+)-(\d+)-(\d+)", r"\1:\2:\3"),  # A date or a phone number is no more one than a time is.
    (r"(?<=\d)\\[dt]?frac", r" \\frac"),
    (r"\\[dt]?frac *(?:\{ *(-?[\d.,]+) *\}|(\d)) *(?:\{ *(-?[\d.,]+) *\}|(\d))", r"\1\2/\3\4"),
    (r"(?<=\d) ?[/\u2044] ?(?=\d)", "/"),
    (r"\^ ?[{(] ?(-?\d+) ?[})]", r"^\1"),
    (r"(?<=\d) ?(?:[x*\u00d7\u00b7]|\\times|\\cdot) ?10\^([-+]?\d+)", r"e\1"),
    (r"(?<=\d)[ -](thousand|million|billion|trillion)\b", lambda found: scale(found[1])),
    (r"([$\u20ac\u00a3][\d.,]*\d)(k|m|bn?)\b", lambda found: found[1] + scale(found[2])),
    (r"(?<![\d)] )\b(?:minus|negative) (?=[$\u20ac\u00a3]?\d)", "-"),
    (r"(?<=[a-z}])\^-?\d+", ""),  # The 2 of cm^2 belongs to the unit.
]
# All that hangs together. A hyphen after a letter or digit is no minus, and H2O has no number.
CLUSTER = re.compile(
    r"(?:\\sqrt\{?|sqrt\(|\u221a)?(?:(?<![a-z\d])-[$\u20ac\u00a3\u00a5]?)?(?<![a-z\d_])"
    r"(?:\d+ (?=\d+/\d))?(?:\d+|(?<!\.)\.\d+)(?:(?:[.,:]|[/^]-?|e[-+]?)\d+)*(?: ?(?:\\pi|\u03c0))?"
)
PLAIN = r"(?:(?:\d{1,3}(?:,\d\d)*(?:,\d{3})+|\d+)(?:\.\d+)?|\.\d+)(?:e[-+]?\d{1,3})?"
WHOLE = re.compile(
    rf"(-?)[$\u20ac\u00a3\u00a5]?(?:(\d+) )?({PLAIN})(?:/(-?{PLAIN})|\^(-?\d{{1,2}}))?"
)
CONCLUSION = re.compile(r"(?i)####|=|\n|answer is|answer:")


def scale(word: str) -> str:
    return f"e{SCALES.get(word[:2]) or SCALES[word[0]]}"


def clusters(text: str) -> list[str]:
    if not text.isascii():
        text = re.sub("[⁰¹²³⁴-⁹⁻]+", lambda found: "^" + found[0].translate(RAISED), text)
        text = re.sub("[¼-¾⅐-⅞０-９．－]", plain_character, text)
    text = text.lower()
    for pattern, plain in SPELLINGS:
        text = re.sub(pattern, plain, text)
    return [found[0] for found in deque(CLUSTER.finditer(text), 2)]


def plain_character(found: re.Match[str]) -> str:
    plain = unicodedata.normalize("NFKC", found[0])
    return " " * (len(plain) > 1 and found.string[: found.start()][-1:].isdigit()) + plain


def value_of(cluster: str) -> Fraction | None:
    """None for 2,5, 3:45, 1.2.3 and the like: no one number can be read there."""
    if len(cluster) > 200 or not (parts := WHOLE.fullmatch(cluster)):
        return None
    sign, whole, top, bottom, power = (part and part.replace(",", "") for part in parts.groups())
    try:
        value = Fraction(whole or 0) + Fraction(top) ** int(power or 1) / Fraction(bottom or 1)
    except (ZeroDivisionError, ValueError):
        return None
    return -value if sign else value


def last_number(reply: str) -> Fraction | None:
    return value_of(found[-1]) if (found := clusters(reply)) else None


def only_number(answer: str) -> Fraction | None:
    """An expected answer is one number, or working that concludes with one."""
    found = clusters(CONCLUSION.split(answer.strip())[-1])
    return value_of(found[0]) if len(found) == 1 else None
