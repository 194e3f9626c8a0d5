"""Text as words, marks and numbers, in scripts with spaces and without."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import cache

from abkit.text import fold, normalized

# A hyphen after a letter or digit is no minus sign, and the 2 of H2O is no number.
NUMBER = re.compile(
    r"((?:(?<![a-z\d])-[$\u20ac\u00a3\u00a5]?)?(?<![a-z\d_])"
    r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?<!\.)\.\d+)(?:\.\d+)*(?:/\d+|e[-+]?\d{1,3}(?!\d))?)",
    re.IGNORECASE,
)
# Scripts that put no spaces between words, and about how many letters make a word in each.
UNSPACED = {"CJK": 1, "HIRAGANA": 1, "KATAKANA": 1}
UNSPACED |= dict.fromkeys(["THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN"], 4)
# What a reader takes for the same character: curly quotes, dashes, and full-width letters.
LOOKALIKES = str.maketrans("\u2018\u2019\u02bc\u201c\u201d\u2212\u2013\u2010\u2011", "'''\"\"----")
LOOKALIKES |= {0xFEE0 + code: code for code in range(0x21, 0x7F)}
SENTENCE_MARKS = set(".,;:!?\u3002\u3001\u0964\u2026\u200b")
QUOTES_AND_EMPHASIS = set("'\"`*_\u300c\u300d\u00ab\u00bb\u201e")
BRACKETS = set("()[]")


@cache
def script_of(character: str) -> str:
    """The first word of its Unicode name, such as LATIN or THAI."""
    name = unicodedata.name(character, "").removeprefix("HALFWIDTH ")
    return re.split("[ -]", name)[0]


def stands_alone(character: str) -> bool:
    """Whether a word can start or end at this letter. Korean joins its particles to a word."""
    return script_of(character) in UNSPACED or script_of(character) == "HANGUL"


@cache
def spaced(character: str) -> str:
    """The character, with spaces around it if it is a token by itself."""
    is_mark = unicodedata.category(character)[0] in "PS" and character != "_"
    if is_mark or stands_alone(character) or character == "\u200b":
        return f" {character} "
    return character


def tokens(text: str) -> list[str]:
    """The words, numbers and marks of a text, folded. A single letter keeps its case.

    >>> tokens("A: $4,300.00, Agent 007")
    ['A', ':', '$', '4300', ',', 'agent', '007']
    """
    found = []
    text = normalized("NFC", text).translate(LOOKALIKES)
    for position, piece in enumerate(NUMBER.split(text)):
        is_number = position % 2 == 1
        if is_number:
            found.append(re.sub(r"[^\w./+-]|(?<=\d)\.0+$", "", piece.lower()))
            continue
        for word in "".join(map(spaced, piece)).split():
            word = word.strip("_") or word
            found.append(word if len(word) == 1 else fold(word))
    return found


def has_word(text: str) -> bool:
    """Whether there is a letter or a digit in it."""
    return any(map(str.isalnum, text))


def bare(text: str) -> str:
    """The text without what a reader passes over: case, width, quotes and sentence marks.

    Brackets go too, unless the text is nothing but marks, where they are what it says.
    """
    decoration = SENTENCE_MARKS | QUOTES_AND_EMPHASIS
    if has_word(text):
        decoration |= BRACKETS
    kept = [token for token in tokens(text) if token not in decoration]
    return fold(" ".join(kept)) or fold(text)


def words_of(text: str) -> list[str]:
    """The words and numbers of a text, folded."""
    return [fold(token) for token in tokens(text) if has_word(token)]


def word_count(text: str) -> int:
    """What stands between spaces, where a script has them. Else its letters tell."""
    count = 0
    for piece in text.split():
        scripts = Counter(map(script_of, piece))
        words = sum(scripts[script] / letters for script, letters in UNSPACED.items())
        count += max(1, math.ceil(words))
    return count


def has_every_word(text: str, answer: str) -> bool:
    """Whether the text has the answer's words, in any order, whatever their case and accents."""
    text, answer = without_accents(text), without_accents(answer)
    wanted = words_of(answer)
    if not wanted:
        return bool(answer) and set(tokens(answer)) <= set(tokens(text))
    # To split a long reply is slow, and most wrong ones lack a word outright.
    if any(word.isalpha() and word not in text for word in wanted):
        return False
    return set(wanted) <= set(words_of(text))


def without_accents(text: str) -> str:
    text = fold(text).replace("_", " ")
    return re.sub("[\u0300-\u036f]", "", normalized("NFKD", text))


def any_phrase(phrases: Iterable[str], space: str = " ") -> str:
    """A pattern for any of the phrases, as whole words where their script has spaces."""
    patterns = []
    for phrase in phrases:
        pattern = space.join(map(re.escape, phrase.split()))
        if needs_a_gap(phrase[0]):
            # The first letter comes before the look behind it, which makes a search quick.
            pattern = pattern[0] + r"(?<![^\W\d_].)" + pattern[1:]
        if needs_a_gap(phrase[-1]):
            pattern += r"(?![^\W\d_])"
        patterns.append(pattern)
    return "(?:" + "|".join(patterns) + ")"


def needs_a_gap(character: str) -> bool:
    return unicodedata.category(character)[0] in "LM" and not stands_alone(character)
