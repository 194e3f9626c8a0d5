"""Which of some labels a text gives, and which it only denies."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from abkit.scoring.vocabulary import AFTER_AN_OPTION, LETTER_WORDS, SOMETIMES_OR, in_any_language
from abkit.scoring.words import tokens
from abkit.text import fold

NEAR = 14  # A denial stands within this many tokens of what it denies.
OPTION = re.compile(r"[(\[]?([A-Za-z\u0410-\u0415])[)\].]?")  # B, (B) or B)
SENTENCE_ENDS = {".", "!", "?", ":", "\u3002"}
WRAPPING = set("*\"'`()[]")


def as_tokens(phrases: Iterable[str]) -> str:
    """A pattern for any of the phrases, among tokens that each have a space after them."""
    spelt = (fold(" ".join(tokens(phrase))) for phrase in phrases)
    return "(?:(?:" + "|".join(map(re.escape, spelt)) + ") )"


FILLER = as_tokens([*in_any_language(lambda language: language.fillers), *WRAPPING])
DENIAL = as_tokens(in_any_language(lambda language: language.denials))
LATE_DENIAL = as_tokens(in_any_language(lambda language: language.late_denials))
JOINING_WORDS = in_any_language(lambda language: f"{language.or_words}, {language.and_words}")
JOINT = as_tokens([*JOINING_WORDS, *SOMETIMES_OR, *",/&|\u3001", *WRAPPING, "option"])
DENIED_BEFORE = re.compile(f" {DENIAL}{FILLER}{{0,4}}$")
DENIED_AFTER = re.compile(f" {FILLER}{{0,4}}{LATE_DENIAL}")
JOINED = re.compile(f" {JOINT}*")


@dataclass(frozen=True)
class Mention:
    """One label, or several that are spaced_out as in "A, B or C", between two tokens."""

    labels: frozenset[str]
    start: int
    end: int


@dataclass(frozen=True)
class Index:
    """Labels by their spelling, and by their first token the sizes to try, the longest first."""

    labels: dict[str, str]
    sizes: dict[str, list[int]]


def option_letter(label: str) -> str | None:
    """The B of "(B)", or None if the label is no option."""
    found = OPTION.fullmatch(label.strip())
    return found[1] if found else None


def labels_given(text: str, labels: tuple[str, ...]) -> set[str]:
    """The labels that a text names and does not deny.

    >>> labels_given("It is not red or green. It is blue.", ("red", "green", "blue"))
    {'blue'}
    """
    words = tokens(text)
    given: set[str] = set()
    for mention in undenied(words, labels):
        given |= mention.labels
    return given


def opening_labels(text: str, labels: tuple[str, ...]) -> set[str]:
    """The labels with which a text opens. What follows them explains them."""
    words = tokens(text)
    first = next(undenied(words, labels), None)
    if first and WRAPPING.issuperset(words[: first.start]):
        return set(first.labels)
    return set()


def is_denied(before: str, after: str) -> bool:
    """Whether whatever stands between these two texts is denied."""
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
    """Whether a letter is a word here, as in "A whale" and "I think", and so no option."""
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
