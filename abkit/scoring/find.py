"""The first step of scoring: take the thinking out of a reply, and find its answer."""

import json
import re
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from abkit.errors import InputError
from abkit.jsondata import STRICT, children, json_at, json_field, parse_json, unpacked
from abkit.models.reply import Kind, Reply
from abkit.scoring.vocabulary import in_any_language
from abkit.scoring.words import any_phrase
from abkit.text import as_text

# What opens and what closes a model's reasoning, as patterns. A new model's markers go here.
TAG = r"(?:\w+:)?(?:think|thinking|thought|reasoning|scratchpad)(?::\w+)?"
MARKERS = {
    rf"<{TAG}>": rf"</{TAG}>",
    r"\[THINK\]": r"\[/THINK\]",
    r"\u25c1think\u25b7": r"\u25c1/think\u25b7",
    r"<\|think\|>": r"<\|/think\|>",
    r"<\|channel>thought": r"<channel\|>",
    r"<\|begin_of_thought\|>": r"<\|end_of_thought\|>",
    r"<\|start_thinking\|>": r"<\|end_thinking\|>",
    r"<\|inner_prefix\|>": r"<\|inner_suffix\|>",
    r"<unused94>": r"<unused95>",
}
WRAPPED = re.compile(r"(?is)<\|(?:start_response|begin_of_solution)\|>(.*?)(?:<\|end_\w+\|>)?")
OPENS = re.compile(r"(?i)[\s\ufeff]*(?:" + "|".join(f"({start})" for start in MARKERS) + ")")
CLOSINGS = [re.compile(closing, re.IGNORECASE) for closing in MARKERS.values()]
ANY_MARKER = re.compile(f"(?i)(?P<closing>{'|'.join(MARKERS.values())})|{'|'.join(MARKERS)}")
# Channels, with their special tokens or with those stripped out.
CHANNELS = re.compile(r"\s*(?:(?:<\|start\|>assistant)?<\|channel\|>|analysis(?=[A-Z]))")
FINAL = re.compile(r"<\|channel\|>final(?:\s*<\|constrain\|>\w*)?<\|message\|>|assistantfinal")
REFUSAL = re.compile(
    r"\W*((i['’]m|i am) (sorry|afraid)|sorry|i apologi[sz]e|unfortunately|as an ai[^,]{0,30})?"
    r"[ ,.]*(but )?i ?((can|won)['’]t|cannot|will not|refuse|(['’]m|am) (not able|unable))( to)? "
    r"(help(?! but)|assist|answer|comply|provide|fulfil|do that|engage|discuss|generate|create)",
    re.IGNORECASE,
)
SCORABLE = (Kind.OK, Kind.CUT_OFF, Kind.SCORED)  # The others score 0 whatever their text.

MOST_SECONDS = 3  # Of the processor's time, for one reply.

MOST_FALSE_STARTS = 100  # Brackets that open no JSON. Each costs a pass over the reply.
MOST_MARKS = 10  # A reply that loops can have thousands.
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
MARK = "(?im)" + "|".join(MARKS)
SECOND_THOUGHT = re.compile(
    SENTENCE_START + any_phrase(in_any_language(lambda language: language.second_thoughts)),
    re.IGNORECASE | re.MULTILINE,
)
REASON = any_phrase(in_any_language(lambda language: language.reasons))
CLAUSE_END = re.compile(rf"(?i)\n|[.!?](?=[*_\"')]{{0,3}}\s)|[\u3002\u0964]|{REASON}")
ANSWER_FIELD = re.compile(rf'(?i)"(?:(?:final|correct)[ _-]?answer|{HEADING})" ?:\s*')
JSON_STRING = re.compile(r'"((?:[^"\\]|\\.)*+)"', re.DOTALL)
JSON_ESCAPE = re.compile(r'\\(?:["\\/]|u[0-9a-fA-F]{4}|[nt](?![a-z]))')  # But not \nu or \theta.
BOLD = re.compile(r"\*\*([^*\n]{1,100})\*\*")


def without_thinking(text: str) -> str:
    """Take off leading reasoning, whether its block is whole, cut off, or only closed."""
    text = final_channel(text)
    text = text[end_of_thinking(text) :].strip()
    wrapped = WRAPPED.fullmatch(text)
    return wrapped[1].strip() if wrapped else text


def final_channel(text: str) -> str:
    """A model that writes in channels has no answer unless it reached the final one."""
    if not (CHANNELS.match(text) or "assistantfinal" in text or "<|channel|>final" in text):
        return text
    _, *finals = FINAL.split(text)
    return re.split(r"<\|(?:return|end)\|>", finals[-1])[0] if finals else ""


def end_of_thinking(text: str) -> int:
    if not any(mark in text for mark in "<[\u25c1"):  # Every marker starts with one of these.
        return 0
    end = 0
    while opening := OPENS.match(text, end):
        closing = CLOSINGS[(opening.lastindex or 1) - 1].search(text, opening.end())
        end = closing.end() if closing else len(text)
    first = None if end else ANY_MARKER.search(text)
    if first and first["closing"]:  # The server's template opened the block.
        return first.end()
    return end


def calls_as_text(reply: Reply) -> str:
    """Return a reply's tool calls as JSON, or nothing if it has none."""
    calls = [{"name": c.name, "arguments": unpacked(c.arguments)} for c in reply.tool_calls or ()]
    return json.dumps(calls, ensure_ascii=False) if calls else ""


def readable(reply: Reply) -> str:
    """Return what the reply says, or if it only calls tools, those calls as JSON."""
    return without_thinking(reply.text) or calls_as_text(reply)


class SlowPattern(InputError):
    """A pattern ran out of time. Whoever knows the case adds it to the message."""


def pattern_fault(pattern: str) -> str | None:
    """Say why this is no regular expression, if it is none."""
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        return f"is not a regular expression ({error})"
    return None


def is_found(pattern: str, text: str) -> bool:
    with time_limit(pattern):
        return re.search(pattern, text) is not None


def last_match(pattern: str, text: str) -> str | None:
    """Return the first group of the last match, or all of it if the pattern has no group."""
    last = None
    with time_limit(pattern):
        for match in re.finditer(pattern, text):
            if match[0]:  # (.*) also matches the empty end of the text, which nobody means.
                last = match
    if last is None:
        return None
    if not last.groups():
        return last[0]
    return next((group for group in last.groups() if group is not None), None)


@contextmanager
def time_limit(pattern: str) -> Iterator[None]:
    """Stop a search that takes too long.

    Only a signal can stop a search. Windows has no timer, and only the main thread hears one.
    """

    def give_up(*_: object) -> None:
        problem = f"the pattern {pattern!r} took over {MOST_SECONDS} seconds on one reply"
        raise SlowPattern(f"{problem}; rewrite it with no repeat inside another, as (a+)+ has")

    if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
        yield
    else:
        previous = signal.signal(signal.SIGVTALRM, give_up)
        signal.setitimer(signal.ITIMER_VIRTUAL, MOST_SECONDS)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            signal.signal(signal.SIGVTALRM, previous)


@dataclass(frozen=True)
class Final:
    """A reply's final answer, with whatever follows it. If it marks none, the whole reply."""

    text: str
    is_marked: bool
    is_bold: bool = False  # Bold type is a weak mark, since working can be bold too.


@dataclass(frozen=True)
class Part:
    """The part of a reply that the user wants scored."""

    value: Any  # Text, unless it is a field of a JSON reply.


def part_to_score(reply: Reply, pattern: str | None, key: str | None, scorer: str) -> Part | None:
    """Return the reply without its thinking, narrowed by --extract and then by --json-key."""
    text = readable(reply) if reply.kind in SCORABLE else None
    if text is not None and pattern:
        text = last_match(pattern, text)
    if text is None:
        return None
    if not key:
        return Part(text)
    try:
        # Only `answer` looks inside a code fence or prose. The others are as strict as a parser.
        inside = last_json(text, "{") if scorer == "answer" else None
        return Part(json_field(inside or parse_json(text), key))
    except (ValueError, KeyError):
        return None


def final_answer(reply: str) -> Final:
    """Return the last answer that the reply marks, or else the whole reply.

    >>> final_answer("B costs too much. **Final answer:** D")
    Final(text='D', is_marked=True, is_bold=False)
    """
    return marked_answers(reply)[-1]


def marked_answers(reply: str) -> list[Final]:
    """Return the answers that the reply marks, in order. With no mark it is the whole reply."""
    answers = []
    for mark in deque(re.finditer(MARK, reply), maxlen=MOST_MARKS):
        enclosed = mark["boxed"] or mark["tagged"] or mark["hashed"]
        text = without_latex(enclosed or reply[mark.end() :]).lstrip("*_ \t\r\n").rstrip()
        if mark["tagged"] and re.search(MARK, text):  # As in <answer>The answer is 5</answer>.
            answers.append(final_answer(text))
        elif text:
            is_taken_back = not enclosed and SECOND_THOUGHT.search(text, 1)
            answers.append(Final(text, is_marked=not is_taken_back))
    return answers or [Final(reply, is_marked=False)]


def answer_field(reply: str) -> str | None:
    """Return the last JSON field that is named like "answer".

    Models often write JSON that does not parse, with a stray comma or with LaTeX's backslashes,
    so only this one field is read.
    """
    for name in deque(ANSWER_FIELD.finditer(reply), maxlen=1):
        if string := JSON_STRING.match(reply, name.end()):
            return JSON_ESCAPE.sub(lambda escape: parse_json(f'"{escape[0]}"'), string[1])
        try:
            return as_text(json_at(reply, name.end(), STRICT)[0])
        except ValueError:
            return reply[name.end() :].partition("\n")[0].rstrip(",} ")
    return None


def find_answers(reply: str, is_of_kind: Callable[[str], bool]) -> list[Final]:
    """Return the reply's answer, after any earlier ones that it marked.

    `is_of_kind` says whether a text is wholly of the expected answer's kind, such as a number.
    """
    if (field := answer_field(reply)) is not None:
        return [Final(final_answer(without_latex(field)).text, is_marked=True)]
    fields = [as_text(value) for value in children(last_json(reply, "{"))]
    fitting = list(filter(is_of_kind, fields))
    if len(fitting) == 1:
        return [Final(fitting[0], is_marked=True)]
    marked = marked_answers(reply)
    if marked != [Final(reply, is_marked=False)]:
        return marked
    _, colon, value = reply.rstrip().rpartition("\n")[2].replace("\uff1a", ": ").rpartition(":")
    if colon and value[:1] in " *" and is_of_kind(value.strip("* ")):
        return [Final(value.strip("* "), is_marked=True)]
    bold = set(filter(is_of_kind, BOLD.findall(reply)))
    return [Final(bold.pop(), is_marked=True, is_bold=True)] if len(bold) == 1 else marked


def breaks_off(reply: str) -> bool:
    """Say whether a long reply stops in mid-sentence, before it has marked an answer."""
    last_sentence = CLAUSE_END.split(reply[-LONG_REPLY:])[-1]
    is_open = reply[-1:].isalpha() and len(last_sentence.split()) > 4
    return len(reply) > LONG_REPLY and is_open and not final_answer(reply).is_marked


def without_latex(text: str) -> str:
    """Take off LaTeX's type styles, and the dollars or brackets around an opening formula."""
    text = re.sub(r"\\(?:text|textbf|mathrm|mathbf)\{([^{}]{0,200})\}", r"\1", text)
    return re.sub(r"\A\s*(?:\$\$?([^$]{1,200})\$\$?(?!\d)|\\\((.{1,200}?)\\\))", r"\1\2", text)


def first_clause(text: str) -> str:
    """Cut a text at the end of its first sentence or line, or at a word such as "because"."""
    return next(openings(text))


def openings(text: str) -> Iterator[str]:
    """Yield the text up to each place where it could end.

    The first stop in "St. Louis" is no end.
    """
    for number, end in enumerate(CLAUSE_END.finditer(text, 1)):
        if number == 10:
            break
        yield text[: end.start()]
    yield text


def last_json(text: str, opening: str) -> Any:
    """Return the last JSON value in the text that starts with this bracket, or None."""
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
