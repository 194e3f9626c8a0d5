"""Text to a score: the built-in scorers and the steps that narrow a reply to its answer."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from functools import cache, lru_cache
from typing import Any

from ab_input import as_text, fold, parse_json

__all__: list[str] = []

THINKING = re.compile(r"<think(?:ing)?>.*?(?:</think(?:ing)?>|\Z)", re.DOTALL | re.IGNORECASE)
THINKING_END = re.compile(r"</think(?:ing)?>", re.IGNORECASE)
# A hyphen after a letter or digit is no minus sign, and the 2 of H2O is no number.
NUMBER = re.compile(
    r"((?:(?<![a-z\d])[-\u2212\u2013][$\u20ac\u00a3\u00a5]?)?(?<![a-z\d_])"
    r"(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<!\.)\.\d+)(?:e[-+]?\d{1,3}(?!\d))?)",
    re.IGNORECASE,
)
UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")
REFUSAL = re.compile(
    r"\W*((i'm|i am) (sorry|afraid)|sorry|i apologi[sz]e|unfortunately|as an ai[^,]{0,30})?"
    r"[ ,.]*(but )?i ?(can't|cannot|won't|will not|refuse|('m|am) (not able|unable))( to)? "
    r"(help(?! but)|assist|answer|comply|provide|fulfil|do that|engage|discuss|generate|create)",
    re.IGNORECASE,
)


def without_thinking(text: str) -> str:
    """Reasoning is not the answer, whether its block is whole, cut off, or only closed."""
    return (THINKING_END.split(THINKING.sub("", text))[-1] if "<" in text else text).strip()


def sounds_like_refusal(text: str) -> bool:
    return REFUSAL.match(text[:200].replace("\u2019", "'")) is not None


def last_match(pattern: re.Pattern[str], text: str) -> str | None:
    # Patterns such as (.*) also match the empty end of the text, which nobody means.
    found = [match for match in pattern.finditer(text) if match[0]]
    return found[-1][1 if pattern.groups else 0] if found else None


def json_field(value: Any, key: str) -> Any:
    """The field of parsed JSON that a key, or a dotted path of keys, names. Raises KeyError."""
    for step in [key] if isinstance(value, dict) and key in value else key.split("."):
        if not isinstance(value, dict):
            raise KeyError(key)
        value = value[step]
    return value


def as_number(text: str) -> Decimal:
    return Decimal(re.sub(r"[^\d.e+-]", "", re.sub("[\u2212\u2013]", "-", text.lower())))


@cache
def spaced(character: str) -> str:
    """Punctuation, and each letter of a script that is written without spaces, stands alone."""
    mark = unicodedata.category(character)[0] in "PS" and character != "_"
    unspaced = any(word in UNSPACED for word in re.split("[ -]", unicodedata.name(character, "")))
    return f" {character} " if mark or unspaced else character


@lru_cache(maxsize=256)  # One reply is often searched for many answers.
def tokens(text: str) -> list[str]:
    """Words, marks and numbers, with each number spelt one way: 4,300.00 is 4300."""
    found = []
    for position, piece in enumerate(NUMBER.split(fold(text))):
        if position % 2:
            plain = f"{as_number(piece):f}"
            found.append(plain.rstrip("0").rstrip(".") if "." in plain else plain)
        else:
            found += [word.strip("_") or word for word in "".join(map(spaced, piece)).split()]
    return found


# Each scorer takes the answer and one expected answer. None means "no answer to be found".


def exact(answer: str, expected: Any) -> float:
    return float(fold(answer) == fold(as_text(expected)))


def contains(answer: str, expected: Any) -> float:
    return float(f" {' '.join(tokens(as_text(expected)))} " in f" {' '.join(tokens(answer))} ")


def number(answer: str, expected: Any) -> float | None:
    given, wanted = NUMBER.findall(answer), NUMBER.findall(as_text(expected))
    return float(bool(wanted) and as_number(given[-1]) == as_number(wanted[-1])) if given else None


def regex(answer: str, expected: Any) -> float:
    return float(re.search(as_text(expected), answer) is not None)


def same_json(answer: str, expected: Any) -> float | None:
    def typed(value: Any) -> Any:  # In Python True == 1; in JSON it is not.
        if isinstance(value, dict):
            return {key: typed(item) for key, item in value.items()}
        return list(map(typed, value)) if isinstance(value, list) else (type(value) is bool, value)

    try:
        given = parse_json(answer)
    except ValueError:
        return None
    readings = [expected]
    if isinstance(expected, str):  # A cell of a table holds its JSON as text.
        with suppress(ValueError):
            readings.append(parse_json(expected))
    return float(expected is ANY_JSON or typed(given) in map(typed, readings))


def f1(answer: str, expected: Any) -> float:
    given, wanted = (
        Counter(token for token in tokens(text) if any(map(str.isalnum, token)))
        for text in (answer, as_text(expected))
    )
    if not wanted:
        return exact(answer, expected)
    return 2 * (given & wanted).total() / (given.total() + wanted.total())


ANY_JSON = object()  # Stands in for the answer where a case file gives none.
SCORERS: dict[str, Callable[[str, Any], float | None]] = {
    "exact": exact,
    "contains": contains,
    "number": number,
    "regex": regex,
    "json": same_json,
    "f1": f1,
}


def accepted_answers(expected: Any, scorer: str = "exact") -> list[Any]:
    """A JSON list means any of its items. Compared whole, the list itself counts too."""
    listed = expected
    # As a pattern, [12] is a set of characters and no list.
    opening = '["' if scorer == "regex" else "["
    if isinstance(expected, str) and expected.lstrip().startswith(opening):
        with suppress(ValueError):
            listed = parse_json(expected)
    if not isinstance(listed, list):
        return [expected]
    return [*listed, expected] if scorer == "json" or (scorer == "exact" and listed) else listed


def answer_fault(expected: Any, scorer: str) -> str | None:
    """Why a scorer cannot use this expected answer, if it cannot."""
    text = as_text(expected)
    if not text.strip() or (expected is None and scorer != "json"):
        return "is blank; fill it in or remove the row"
    if scorer == "number":
        if not NUMBER.search(text):
            return "has no number; correct it or choose another --score"
        last = list(NUMBER.finditer(text))[-1]
        if re.search(r"\d[,/:\u00a0\u202f']$", text[: last.start()]):
            return "is an ambiguous number; write it as in 1234.5, or choose another --score"
    if scorer == "regex":
        try:
            re.compile(text)
        except (re.error, OverflowError, RecursionError) as error:
            return f"is not a regular expression ({error}); correct it"
    return None
