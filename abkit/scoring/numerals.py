"""Reading a number whole: its sign, digit groups, fraction and exponent, but not its unit."""

import re
import unicodedata
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache

RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
SCALES = {"thousand": "e3", "million": "e6", "billion": "e9", "trillion": "e12"}
SCALES |= {"k": "e3", "m": "e6", "b": "e9", "bn": "e9"}
# Other ways to write a number, each brought to the plain one.
SPELLINGS: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (r"[\u2212\u2013]", "-"),
    (r"(?<=[\d,}])\\!", ""),
    (r"(?<=\d)(?:\{,\}|\\[, ]|[\u00a0\u202f\u2009'\u2019_])(?=\d{3}(?!\d))", ","),
    (r"(?<![\d.,])\d{1,3}(?: \d{3}){1,20}(?![\d/])", lambda found: found[0].replace(" ", ",")),
    (r"(?<!\d)(\d+)-(\d+)-(\d+)", r"\1:\2:\3"),  # A date is no more one number than a time is.
    (r"(?<=\d)\\[dt]?frac", r" \\frac"),
    (r"\\[dt]?frac *(?:\{ *(-?[\d.,]+) *\}|(\d)) *(?:\{ *(-?[\d.,]+) *\}|(\d))", r"\1\2/\3\4"),
    (r"(?<=\d) ?[/\u2044] ?(?=\d)", "/"),
    (r"\^ ?[{(] ?(-?\d+) ?[})]", r"^\1"),
    (r"(?<=\d) ?(?:[x*\u00d7\u00b7]|\\times|\\cdot) ?10\^([-+]?\d+)", r"e\1"),
    (r"(?<=\d)[ -](thousand|million|billion|trillion)\b", lambda found: SCALES[found[1]]),
    (r"([$\u20ac\u00a3][\d.,]*\d)(k|m|bn?)\b", lambda found: found[1] + SCALES[found[2]]),
    (r"(?<![\d)] )\b(?:minus|negative) (?=[$\u20ac\u00a3]?\d)", "-"),
    (r"(?<=[a-z}])\^-?\d+", ""),  # The 2 of cm^2 belongs to the unit.
]
# All that hangs together. A hyphen after a letter or digit is no minus, and H2O has no number.
CLUSTER = re.compile(
    r"(?:\\sqrt\{?|sqrt\(|\u221a|(?<=[a-z)])/|\}\{)?"
    r"(?:(?<![a-z\d])-[$\u20ac\u00a3\u00a5]?)?(?<![a-z\d_])"
    r"(?:\d+ (?=\d+/\d))?(?:\d+|(?<!\.)\.\d+)(?:(?:[.,:]|[/^]-?|e[-+]?)\d+)*"
    r"(?: ?(?:\\pi|\u03c0)|\}\{)?"
)
PLAIN = r"(?:(?:\d{1,3}(?:,\d\d)*(?:,\d{3})+|\d+)(?:\.\d+)?|\.\d+)(?:e[-+]?\d{1,3})?"
WHOLE = rf"(-?)[$\u20ac\u00a3\u00a5]?(?:(\d+) )?({PLAIN})(?:/(-?{PLAIN})|\^(-?\d{{1,2}}))?"
CONCLUSION = re.compile(r"(?i)####|(?<![<>!])=|\n|answer is|answer:")
# The ways in which a reply marks its answer, the strongest first.
UNFINISHED = r" [-+*x×÷\d/]|[^\n]{0,200}="
STATED = rf"(?: is)?[ :*$]{{1,9}}(-?[\d.,/]{{0,99}}\d)[*$%]{{0,3}}(?=[.,]?\s)(?!{UNFINISHED})"
MARKED = [
    r"\\(?:boxed|fbox) ?\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})+)\}",
    r"<answer>([^<]+)</answer>",
    r"(?m)#### ?([-$\d.,/]{1,99}) *$",
    f"final answer{STATED}",
    rf"the answer{STATED}(?=[^\n.!?]{{0,300}}[.!?]?\s*\Z)",  # Not if the reply thinks again.
]
# Beside an expected number may stand words, marks and a unit, but nothing that computes.
WORDS_BEFORE = r"(?:[^\w\\/^|-]|_|\\[$(\[]|\\boxed|[^\W\d_]{2,}(?=[,: $])|[^\0-\u2e7f])*+"
VARIABLE = r"(?:[abdeijkn-rtuxyz]|[abcxyz]{2,3})\b| [abdeipqrxyz]\b|/ ?[a-gi-rt-z]\b"
COMPUTES = (
    r"[<>+=≤≥±×万萬亿億千百]|\A ?(!|[-*^] *\w|\\(?!circ|[%)\]]))"
    r"|\b(sin|cos|tan|log|ln|exp|sqrt|than|least|most|not|or|squared|cubed|pi|dozen|hundred)\b"
)


def plain(text: str) -> str:
    if not text.isascii():
        text = re.sub("[⁰¹²³⁴-⁹⁻]+", lambda found: "^" + found[0].translate(RAISED), text)
        text = re.sub(r"(?<=\d)(?=[¼-¾⅐-⅞])", " ", text)  # 1½ is not 11/2.
        text = re.sub("[¼-¾⅐-⅞０-９．－]", lambda c: unicodedata.normalize("NFKC", c[0]), text)
    text = text.lower()
    for pattern, spelling in SPELLINGS:
        text = re.sub(pattern, spelling, text)
    return text


def value_of(cluster: str) -> Fraction | None:
    """None for 2,5, 3:45, 1.2.3 and the like: no one number can be read there."""
    if len(cluster) > 200 or not (parts := re.fullmatch(WHOLE, cluster)):
        return None
    sign, whole, top, bottom, power = (part and part.replace(",", "") for part in parts.groups())
    try:
        value = Fraction(whole or 0) + Fraction(top) ** int(power or 1) / Fraction(bottom or 1)
    except (ZeroDivisionError, ValueError):
        return None
    return -value if sign else value


def number_given(reply: str) -> Fraction | None:
    """The number that a reply marks as its answer, or else its last."""
    reply = plain(reply)
    marked = (found[-1] for pattern in MARKED if (found := re.findall(pattern, reply)))
    found = CLUSTER.findall(next(marked, reply))
    return value_of(found[-1]) if found else None


@lru_cache(maxsize=1024)
def only_number(answer: str) -> Fraction | None:
    """An expected answer is one whole number, or working that concludes with one."""
    text = CONCLUSION.split(answer.strip())[-1].strip().removeprefix("+")
    if re.fullmatch(r"[\d.,]+M", text):  # Metres, or millions.
        return None
    text = re.sub(r"(?<=\d) ?[AC-JLN-W]\b", " units", text)  # A capital is no variable.
    text = re.sub(r"\\(?:text|mathrm|mbox)\{ ?|\\[, ]", " ", plain(text)).replace("  ", " ")
    if len(text) > 300 or len(found := list(CLUSTER.finditer(text))) != 1:
        return None
    before, after = text[: found[0].start()], text[found[0].end() :]
    is_part = re.match(VARIABLE, after) or re.search(COMPUTES, f"{after}; {before}")
    return value_of(found[0][0]) if re.fullmatch(WORDS_BEFORE, before) and not is_part else None


def same_number(given: Fraction, wanted: Fraction | None) -> bool:
    """0.6666666666666666 is all of 2/3 that a program or a spreadsheet keeps."""
    if wanted is None or given.denominator == wanted.denominator == 1:
        return given == wanted
    return abs(given - wanted) * 10**14 <= abs(wanted)
