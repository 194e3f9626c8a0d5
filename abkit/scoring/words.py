"""Split text into words in any script, and find which labels it gives and which it denies."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache

from abkit.scoring.vocabulary import AFTER_AN_OPTION, LETTER_WORDS, SOMETIMES_OR, in_any_language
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

NEAR = 14  # A denial stands within this many tokens of what it denies.
OPTION = re.compile(r"[(\[]?([A-Za-z\u0410-\u0415])[)\].]?")  # B, (B) or B)
SENTENCE_ENDS = {".", "!", "?", ":", "\u3002"}
WRAPPING = set("*\"'`()[]")
JOINING_WORDS = in_any_language(lambda language: f"{language.or_words}, {language.and_words}")


@cache
def script_of(character: str) -> str:
    """Return the first word of its Unicode name, such as LATIN or THAI."""
    name = unicodedata.name(character, "").removeprefix("HALFWIDTH ")
    return re.split("[ -]", name)[0]


def stands_alone(character: str) -> bool:
    """Say whether a word can start or end at this letter. Korean joins its particles to a word."""
    return script_of(character) in UNSPACED or script_of(character) == "HANGUL"


@cache
def spaced(character: str) -> str:
    """Return the character, with spaces around it if it is a token by itself."""
    is_mark = unicodedata.category(character)[0] in "PS" and character != "_"
    if is_mark or stands_alone(character) or character == "\u200b":
        return f" {character} "
    return character


def tokens(text: str) -> list[str]:
    """Return the words, numbers and marks of a text, folded. A single letter keeps its case.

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
    """Say whether there is a letter or a digit in it."""
    return any(map(str.isalnum, text))


@lru_cache(maxsize=256)
def bare(text: str) -> str:
    """Return the text without what a reader passes over: case, width, quotes and sentence marks.

    Brackets go too, unless the text is nothing but marks, where they are what it says.
    """
    decoration = SENTENCE_MARKS | QUOTES_AND_EMPHASIS
    if has_word(text):
        decoration |= BRACKETS
    kept = [token for token in tokens(text) if token not in decoration]
    return fold(" ".join(kept)) or fold(text)


def words_of(text: str) -> list[str]:
    return [fold(token) for token in tokens(text) if has_word(token)]


def word_count(text: str) -> int:
    """Count words by the spaces between them, or in a script that has none, by its letters."""
    count = 0
    for piece in text.split():
        scripts = Counter(map(script_of, piece))
        words = sum(scripts[script] / letters for script, letters in UNSPACED.items())
        count += max(1, math.ceil(words))
    return count


def has_every_word(text: str, answer: str) -> bool:
    """Say whether a text has all the answer's words, whatever their order, case and accents."""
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
    """Return a pattern for any of the phrases, as whole words where their script has spaces."""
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


def as_tokens(phrases: Iterable[str]) -> str:
    """Return a pattern for any of the phrases, among tokens that each have a space after them."""
    spelt = (fold(" ".join(tokens(phrase))) for phrase in phrases)
    return "(?:(?:" + "|".join(map(re.escape, spelt)) + ") )"


FILLER = as_tokens([*in_any_language(lambda language: language.fillers), *WRAPPING])
DENIAL = as_tokens(in_any_language(lambda language: language.denials))
LATE_DENIAL = as_tokens(in_any_language(lambda language: language.late_denials))
JOINT = as_tokens([*JOINING_WORDS, *SOMETIMES_OR, *",/&|\u3001", *WRAPPING, "option"])
DENIED_BEFORE = re.compile(f" {DENIAL}{FILLER}{{0,4}}$")
DENIED_AFTER = re.compile(f" {FILLER}{{0,4}}{LATE_DENIAL}")
JOINED = re.compile(f" {JOINT}*")


@dataclass(frozen=True)
class Mention:
    """One label, or several that are joined as in "A, B or C", between two tokens."""

    labels: frozenset[str]
    start: int
    end: int


@dataclass(frozen=True)
class Index:
    """Labels by their spelling, and by their first token the sizes to try, the longest first."""

    labels: dict[str, str]
    sizes: dict[str, list[int]]


def option_letter(label: str) -> str | None:
    """Return the B of "(B)", or None if the label is no option."""
    found = OPTION.fullmatch(label.strip())
    return found[1] if found else None


def labels_given(text: str, labels: tuple[str, ...]) -> set[str]:
    """Return the labels that a text names and does not deny.

    >>> labels_given("It is not red or green. It is blue.", ("red", "green", "blue"))
    {'blue'}
    """
    words = tokens(text)
    given: set[str] = set()
    for mention in undenied(words, labels):
        given |= mention.labels
    return given


def opening_labels(text: str, labels: tuple[str, ...]) -> set[str]:
    """Return the labels with which a text opens. What follows them explains them."""
    words = tokens(text)
    first = next(undenied(words, labels), None)
    if first and WRAPPING.issuperset(words[: first.start]):
        return set(first.labels)
    return set()


def is_denied(before: str, after: str) -> bool:
    """Say whether whatever stands between these two texts is denied."""
    return denies(tokens(before[-100:]), tokens(after[:100]))


def denies(before: list[str], after: list[str]) -> bool:
    return bool(DENIED_BEFORE.search(spaced_out(before)) or DENIED_AFTER.match(spaced_out(after)))


def spaced_out(words: list[str]) -> str:
    return " ".join(["", *words, ""]).casefold()


def undenied(words: list[str], labels: tuple[str, ...]) -> Iterator[Mention]:
    previous_end = 0
    for mention in joined_mentions(words, labels):
        before = words[max(previous_end, mention.start - NEAR) : mention.start]
        if not denies(before, words[mention.end : mention.end + NEAR]):
            yield mention
        previous_end = mention.end


def joined_mentions(words: list[str], labels: tuple[str, ...]) -> Iterator[Mention]:
    """A denial covers a whole list, so the labels of a list are one mention."""
    current = None
    for mention in single_mentions(words, index_of(labels)):
        if current and JOINED.fullmatch(spaced_out(words[current.end : mention.start][:NEAR])):
            current = Mention(current.labels | mention.labels, current.start, mention.end)
            continue
        if current:
            yield current
        current = mention
    if current:
        yield current


def single_mentions(words: list[str], index: Index) -> Iterator[Mention]:
    end = 0
    for start, word in enumerate(words):
        if start < end:
            continue
        for size in index.sizes.get(word.casefold(), ()):
            label = index.labels.get(spelling(words[start : start + size]))
            if label and not (size == 1 and is_a_word(words, start)):
                end = start + size
                yield Mention(frozenset([label]), start, end)
                break


@lru_cache(maxsize=256)
def index_of(labels: tuple[str, ...]) -> Index:
    spelt: dict[str, str] = {}
    sizes: dict[str, set[int]] = {}
    for label in labels:
        words = tokens(option_letter(label) or label)
        if words:
            spelt.setdefault(spelling(words), label)
            sizes.setdefault(words[0].casefold(), set()).add(len(words))
    return Index(spelt, {first: sorted(some, reverse=True) for first, some in sizes.items()})


def spelling(words: list[str]) -> str:
    """A single letter counts only in its own case."""
    text = " ".join(words)
    return text if len(text) == 1 else text.casefold()


def is_a_word(words: list[str], at: int) -> bool:
    """Say whether a letter is a word here, as in "A whale" and "I think", and so no option."""
    letter = words[at]
    following = words[at + 1] if at + 1 < len(words) else ""
    if letter == "no":  # As in "Yes, there is no doubt".
        return at > 0 and following.isalpha() and following not in AFTER_AN_OPTION.split()
    if letter.upper() not in LETTER_WORDS:
        return False
    if letter == "I":
        return following == "'" or (following.isalpha() and following not in ("is", "or", "and"))
    if not following.isalpha() or len(following) == 1 or following in AFTER_AN_OPTION.split():
        return False
    before = [word for word in words[max(0, at - 4) : at] if word not in WRAPPING]
    if letter.isupper() and before and before[-1] not in SENTENCE_ENDS:
        return False  # Within a sentence, the word would be in lower case.
    is_verb = following.endswith("s") and not following.endswith(("ss", "us", "is", "ies"))
    return not is_verb
