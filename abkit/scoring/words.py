"""Text as words, marks and numbers, and which of some labels it names."""

import re
import unicodedata
from collections.abc import Callable
from functools import cache, lru_cache

from abkit.base.text import fold

# A hyphen after a letter or digit is no minus sign, and the 2 of H2O is no number.
NUMBER = re.compile(
    r"((?:(?<![a-z\d])-[$\u20ac\u00a3\u00a5]?)?(?<![a-z\d_])"
    r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?<!\.)\.\d+)(?:\.\d+)*(?:/\d+|e[-+]?\d{1,3}(?!\d))?)",
    re.IGNORECASE,
)
UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")
# What a reader takes for the same character: curly quotes, dashes, and full-width letters.
LOOKALIKES = str.maketrans("\u2018\u2019\u02bc\u201c\u201d\u2212\u2013\u2010\u2011", "'''\"\"----")
LOOKALIKES |= {0xFEE0 + code: code for code in range(0x21, 0x7F)}
# As tokens, with the marks and small words that can stand between it and what it denies.
NEGATION = r"""(?:not|never|\w+n ' t|non(?: -)?) (?:(?:[*"'`(\[]|an?|the|in) ){0,4}?"""
DECORATION = set(".,;:!?'\"`*_()[]\u3002\u3001\u300c\u300d\u00ab\u00bb\u2026\u200b")


@cache
def spaced(character: str) -> str:
    """Punctuation, and each letter of a script that is written without spaces, stands alone."""
    mark = unicodedata.category(character)[0] in "PS" and character != "_"
    unspaced = any(word in UNSPACED for word in re.split("[ -]", unicodedata.name(character, "")))
    return f" {character} " if mark or unspaced or character == "\u200b" else character


@lru_cache(maxsize=256)  # One reply is often searched for many answers.
def tokens(text: str) -> list[str]:
    """Single letters keep their case. $4,300.00 is 4300, but 007 is not 7, nor 1.10 1.1."""
    found = []
    text = unicodedata.normalize("NFC", text).translate(LOOKALIKES)
    for position, piece in enumerate(NUMBER.split(text)):
        if position % 2:
            found.append(re.sub(r"[^\w./+-]|(?<=\d)\.0+$", "", piece.lower()))
        else:
            words = (word.strip("_") or word for word in "".join(map(spaced, piece)).split())
            found += [word if len(word) == 1 else fold(word) for word in words]
    return found


def bare(text: str) -> str:
    """The text without what a reader passes over: case, width, quotes and sentence marks."""
    return fold(" ".join(token for token in tokens(text) if token not in DECORATION)) or fold(text)


def may_hold(text: str, *answers: str) -> bool:
    """A quick test that spares most long replies from being split up."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return any(not (a.isalpha() and a.isascii()) or a.lower() in folded for a in answers)


@lru_cache(maxsize=256)
def finder(labels: tuple[str, ...]) -> tuple[dict[str, str], dict[str, list[int]]]:
    """Each label by its tokens, and by its first token the numbers of them, the most first."""
    spelt = {spelling(tokens(label)): label for label in reversed(labels)}
    sizes: dict[str, set[int]] = {}
    for words in filter(None, map(tokens, labels)):
        sizes.setdefault(words[0].casefold(), set()).add(len(words))
    return spelt, {first: sorted(some, reverse=True) for first, some in sizes.items()}


def spelling(words: list[str]) -> str:
    return text if len(text := " ".join(words)) == 1 else text.casefold()


def named(text: str, labels: tuple[str, ...]) -> set[str]:
    """The labels in the text: the longest first, and a single letter only in its own case.

    One that is negated is given with its "not", and so equals no answer.
    """
    (spelt, sizes), found, done = finder(labels), set(), 0
    words = tokens(text) if may_hold(text, *sizes) else []
    for at, word in enumerate(words):
        for size in sizes.get(word.casefold(), ()) if at >= done else ():
            if label := spelt.get(spelling(words[at : at + size])):
                before = " ".join(["", *words[max(done, at - 7) : at], ""])
                found.add(f"not {label}" if re.search(f"(?i) {NEGATION}$", before) else label)
                done = at + size
                break
    return found


@lru_cache(maxsize=64)
def by_spelling(labels: tuple[str, ...], spelt: Callable[[str], str]) -> dict[str, str]:
    return {spelt(label): label for label in reversed(labels)}


def words_of(text: str) -> list[str]:
    return [fold(token) for token in tokens(text) if any(map(str.isalnum, token))]
