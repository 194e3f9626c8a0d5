"""A scorer's name to the function that marks a reply. To add a scorer, start here."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

from abkit.base.errors import InputError, extra
from abkit.base.records import unpacked
from abkit.base.schemas import fits
from abkit.base.text import as_text, fold
from abkit.running.spec import GIVEN, PREFERENCE, Marking
from abkit.scoring.expected import ANY_JSON, SCORERS, accepted_answers, pattern_fault, same_value
from abkit.scoring.find import SCORABLE, readable
from abkit.scoring.labels import mark_label
from abkit.scoring.outcome import FAIL, NO_ANSWER, PASS, Attempt, Mark, Part
from abkit.scoring.words import bare, by_spelling, may_hold, named

LABEL = "valid-label"  # The sensitivity tester's.
INTERNAL = (LABEL, GIVEN, PREFERENCE)  # Only a log or a table can have these.
FENCED = r"(?s)```(?:\w*\n)?(.*?)```"
WHOLE_LIST = "the whole list"


def built_in(name: str, labels: Sequence[str] | None) -> Part | None:
    """Every scorer that makes no calls and runs no code of the user's."""
    if name in SCORERS:
        return partial(compare_text, name, tuple(labels or ()))
    if name == LABEL:
        return partial(mark_label, {fold(label): label for label in labels or ()})
    if test := form_test(name):
        return lambda attempt: PASS if attempt.answer and test(attempt.answer) else FAIL
    if name == "tools":
        return cast(Part, extra("tools", "--score tools").mark_calls)
    if name in (GIVEN, PREFERENCE):
        return cast(Part, extra("imports.given", f"--score {name}"))
    return fields if name == "fields" else None


def form_test(name: str) -> Callable[[str], object] | None:
    kind, _, argument = name.partition(":")
    if name == "valid-json":
        return lambda text: SCORERS["json"](text, ANY_JSON)
    if kind == "max-words":
        if not re.fullmatch(r"[0-9]{1,9}", argument):
            raise InputError(f"{name!r} needs a whole number, as in max-words:50")
        return lambda text: len(text.split()) <= int(argument)
    if kind not in ("matches", "lacks"):
        return None
    if fault := pattern_fault(argument) if argument else "needs a pattern":
        raise InputError(f"{name!r} {fault}; write it as in '{kind}:(?i)sorry'")
    return lambda text: bool(re.search(argument, text)) == (kind == "matches")


def compare_text(scorer: str, labels: tuple[str, ...], attempt: Attempt) -> Mark:
    if (answer := attempt.answer) is None:
        return NO_ANSWER
    accepted = accepted_answers(attempt.expected, scorer)
    label = None
    if labels and scorer in ("exact", "loose", "contains") and len(answer) < 200:
        spelling = bare if scorer == "loose" else fold
        label = by_spelling(labels, spelling).get(spelling(answer))
    if labels and scorer == "contains" and not label:
        # A reply that lists the labels contains the right one, and has not chosen it.
        found, right = named(answer, labels), {fold(as_text(one)) for one in accepted}
        passed = bool(found) and right.issuperset(map(fold, found))
        only = min(found) if len(found) == 1 and found.issubset(labels) else None
        several = len(found) > 1 and not passed
        return Mark(float(passed), "several_labels" if several else None, label=only)
    scores = [SCORERS[scorer](answer, expected) for expected in accepted]
    if None in scores:
        return NO_ANSWER
    schema = attempt.variant.schema
    if attempt.expected is ANY_JSON and not fits(unpacked(readable(attempt.reply)), schema):
        return FAIL
    return Mark(max((score or 0.0 for score in scores), default=0.0), label=label)


def fields(attempt: Attempt) -> Mark:
    reply, wanted = unpacked(attempt.answer), unpacked(attempt.expected)
    if not isinstance(reply, dict) or reply.keys().isdisjoint(wanted):
        return Mark(0.0, "no_answer", checks=dict.fromkeys(wanted, 0.0))
    right = {k: float(k in reply and same_value(reply[k], wanted[k], fold)) for k in wanted}
    return Mark(sum(right.values()) / len(right), checks=right)


def flipping(marking: Marking, numeric: bool, attempt: Attempt, passed: bool) -> Iterator[str]:
    """The readings under which this reply would score the other way, the strictest first."""
    scorer, labels, answer = marking.name, tuple(marking.labels or ()), attempt.answer

    def passes(answer: str, how: str = scorer) -> bool:
        return compare_text(how, labels, replace(attempt, answer=answer.strip())).score == 1

    # Each reading is named by what the user would do to get it.
    if passed:
        is_list = scorer == "json" and isinstance(items := unpacked(attempt.expected), list)
        if is_list and not SCORERS["json"](answer or "", items):
            # [["a", "b"]] accepts just that list, and is the way to say so.
            given = unpacked(answer)
            if not (isinstance(given, list) and any(same_value(given, item) for item in items)):
                yield WHOLE_LIST
    elif answer is None:
        if attempt.reply.kind in SCORABLE and passes(readable(attempt.reply)):
            yield "the whole reply, where nothing could be extracted"
    elif scorer in ("exact", "loose", "json"):
        accepted = map(as_text, accepted_answers(attempt.expected))
        if scorer != "json" and not may_hold(answer, *accepted):
            return  # No reading finds a word that is not there.
        if "```" in answer and (fenced := re.search(FENCED, answer)) and passes(fenced[1]):
            yield f"--extract '{FENCED}'"
        if isinstance(fields := unpacked(answer), dict):
            keys = (key for key, value in fields.items() if passes(as_text(value), "exact"))
            yield from (f"--json-key {key}" for key in keys if len(key) < 40)
        for how in ("loose", "number" if numeric else "contains") if scorer != "json" else ():
            if how != scorer and passes(answer, how):
                yield f"--score {how}"
        in_prose = scorer == "json" and not isinstance(fields, dict | list) and "```" not in answer
        if in_prose and passes(answer[answer.find("{") : answer.rfind("}") + 1]):
            yield r"--extract '(?s)\{.*\}'"
