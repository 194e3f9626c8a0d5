"""The first step of scoring: find the answer in a reply. compare.py has the second."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from abkit.jsondata import STRICT, json_at, json_field, parse_json
from abkit.models.reply import Reply
from abkit.scoring.patterns import last_match
from abkit.scoring.thinking import SCORABLE, readable
from abkit.scoring.vocabulary import in_any_language
from abkit.scoring.words import any_phrase

MOST_FALSE_STARTS = 100  # Brackets that open no JSON. Each costs a pass over the reply.
LONG_REPLY = 500  # Characters.
GAP = "[ *_]{1,9}"  # Between two words, with any emphasis.
EMPHASIS = r"[ \t*_]{0,9}"
COLON = "[:\uff1a]"
HEADINGS = in_any_language(lambda language: language.headings)
HEADING = any_phrase(HEADINGS, GAP)
# "Final answer:" marks an answer wherever it stands. A bare "answer:" has to open a sentence.
LONG_HEADING = any_phrase([heading for heading in HEADINGS if " " in heading], GAP)
ANSWER_IS = any_phrase(in_any_language(lambda language: language.answer_is), GAP)
ASIDE = any_phrase(in_any_language(lambda language: language.asides))
SENTENCE_START = r"(?:^|(?<=[.!?] )|(?<=[\u3002\uff0c]))[ \t>#*_-]{0,9}"
# Each way to mark an answer. The first three hold it, and it follows the others.
MARKS = [
    r"\\(?:boxed|fbox) ?\{(?P<boxed>(?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})++)\}",
    r"<(?:final_)?answer>(?P<tagged>(?:(?!</?(?:final_)?answer>)[\s\S])++)</(?:final_)?answer>",
    # This is also a heading in Markdown, so it has to be a number, or the reply's last line.
    rf"(?<!#)#### ?(?!{HEADING})(?P<hashed>[^\n#]{{1,200}}+(?=\s*+\Z)|[-$\d.,/]{{1,99}}(?= *+$))",
    rf"{ANSWER_IS}(?!{EMPHASIS}{ASIDE}){EMPHASIS}{COLON}?",
    rf"{LONG_HEADING}{EMPHASIS}{COLON}",
    rf"{SENTENCE_START}{HEADING}{EMPHASIS}(?:{COLON}|\r?\n)",
]
MARK = re.compile("|".join(MARKS), re.IGNORECASE | re.MULTILINE)
SECOND_THOUGHT = re.compile(
    SENTENCE_START + any_phrase(in_any_language(lambda language: language.second_thoughts)),
    re.IGNORECASE | re.MULTILINE,
)
REASON = any_phrase(in_any_language(lambda language: language.reasons))
CLAUSE_END = re.compile(rf"(?i)\n|[.!?](?=[*_\"')]{{0,3}}\s)|[\u3002\u0964]|{REASON}")


@dataclass(frozen=True)
class Final:
    """A reply's final answer, with whatever follows it. If it marks none, the whole reply."""

    text: str
    is_marked: bool


@dataclass(frozen=True)
class Part:
    """The part of a reply that the user wants scored."""

    value: Any  # Text, unless it is a field of a JSON reply.


def part_to_score(reply: Reply, pattern: str | None, key: str | None) -> Part | None:
    """The reply without its thinking, narrowed by --extract and then by --json-key."""
    text = readable(reply) if reply.kind in SCORABLE else None
    if text is not None and pattern:
        text = last_match(pattern, text)
    if text is None:
        return None
    if not key:
        return Part(text)
    try:
        return Part(json_field(parse_json(text), key))
    except (ValueError, KeyError):
        return None


def final_answer(reply: str) -> Final:
    """The last answer that the reply marks.

    >>> final_answer("B costs too much. **Final answer:** D")
    Final(text='D', is_marked=True)
    """
    for mark in reversed(deque(MARK.finditer(reply), maxlen=3)):
        following = reply[mark.end() :]
        enclosed = mark["boxed"] or mark["tagged"] or mark["hashed"]
        text = without_latex(enclosed or following).lstrip("*_ \t\r\n").rstrip()
        if not text:  # It ends with "The answer is:", so an earlier mark must do.
            continue
        if not enclosed:
            return Final(text, is_marked=not SECOND_THOUGHT.search(text, 1))
        inner = MARK.search(text)  # As in <answer>The answer is 5</answer>.
        return final_answer(text) if inner and mark["tagged"] else Final(text, is_marked=True)
    return Final(reply, is_marked=False)


def breaks_off(reply: str) -> bool:
    """Whether a long reply stops in the middle of a sentence, before it has marked an answer."""
    last_sentence = CLAUSE_END.split(reply[-LONG_REPLY:])[-1]
    is_open = reply[-1:].isalpha() and len(last_sentence.split()) > 4
    return len(reply) > LONG_REPLY and is_open and not final_answer(reply).is_marked


def without_latex(text: str) -> str:
    text = re.sub(r"\\(?:text|textbf|mathrm|mathbf)\{([^{}]{0,200})\}", r"\1", text)
    return re.sub(r"\A\s*\$([^$]{1,200})\$(?!\d)", r"\1", text)


def first_clause(text: str) -> str:
    """Up to the end of the first sentence or line, or to a word such as "because"."""
    return next(openings(text))


def openings(text: str) -> Iterator[str]:
    """The text up to each place where it could end. The first stop in "St. Louis" is no end."""
    for number, end in enumerate(CLAUSE_END.finditer(text, 1)):
        if number == 10:
            break
        yield text[: end.start()]
    yield text


def last_json(text: str, opening: str) -> Any:
    """The last JSON value in the text that starts with this bracket, or None."""
    found, false_starts = None, 0
    start = text.find(opening)
    while start >= 0 and false_starts < MOST_FALSE_STARTS:
        try:
            found, end = json_at(text, start, STRICT)
        except ValueError:
            end = start + 1
            false_starts += 1
        start = text.find(opening, end)
    return found
