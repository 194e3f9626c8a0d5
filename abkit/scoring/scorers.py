"""Every scorer, and what it is given and says. To add one, start at `built_in`."""

import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from abkit.errors import InputError
from abkit.inputs.cases import Case
from abkit.inputs.options import GIVEN, PREFERENCE, VALID_LABEL
from abkit.inputs.tables import cell_value
from abkit.inputs.variants import Variant, tools_for
from abkit.jsondata import Json, fits, json_field, parse_json, unpacked
from abkit.models.own_code import Function, describe_error
from abkit.models.reply import NO_REPLY, Kind, Reply, Usage
from abkit.running.store import Store, own_key
from abkit.scoring.compare import (
    ANY_JSON,
    COMPARERS,
    AnswerKey,
    Readout,
    compare_label,
    json_value,
    read_reply,
    same_but_for_case,
    same_json,
)
from abkit.scoring.expected import (
    FunctionCall,
    all_items,
    alternatives,
    answers_of,
    label_checks,
    listed_items,
    needed_items,
    wanted_calls,
)
from abkit.scoring.find import (
    SCORABLE,
    calls_as_text,
    final_answer,
    is_found,
    pattern_fault,
    readable,
    without_thinking,
)
from abkit.scoring.numbers import quantity_given
from abkit.scoring.words import bare, word_count
from abkit.text import as_text, digest, fold, plain_name

OTHERS = "*"  # As the name of a check: the value of all that are not named.
UNRATED = "unrated"  # A problem: the score is missing, and no call can supply it.
BY_ANSWER, ALL_ITEMS, ANY_ITEM = "--score answer", "--lists all", "--lists any"
LONGEST_READ = 200  # Characters that are kept of what was read.

Checks = Mapping[str, float | None]

INTERNAL = (VALID_LABEL, GIVEN, PREFERENCE)  # Only a log or a table can have these.
Path = tuple[str, ...]  # The keys that lead to a leaf of JSON.

Labels = Mapping[str, str]  # Each by its folded form.

CALL_AS_TEXT = re.compile(r'<tool_call>|\[TOOL_CALLS\]|<function=|"(?:arguments|parameters)"\s*:')

NOT_LOGGED = "the log has no score from"


@dataclass(frozen=True)
class Attempt:
    """One reply to be scored."""

    key: str
    reply: Reply
    case: Case
    variant: Variant
    answer: str | None  # The model's answer: the part of its reply that is scored, if any.
    expected: object
    rival: "Attempt | None" = None  # The baseline's, where replies are scored in pairs.
    is_json_number: bool = False  # The answer is a field that holds a number.


@dataclass(frozen=True)
class Mark:
    """What one scorer says of one reply. No value means that the scorer failed."""

    value: float | None
    problem: str | None = None  # Why it scored 0, or has no value.
    error: str | None = None
    checks: Checks | None = None
    label: str | None = None  # Where the answers are a few labels: the one that it gave.
    read: str | None = None  # What it took for the answer, if that is not the whole reply.
    swing: float = 0.0  # If it is unsure: how the value would change, read the other way.
    calls: Sequence["Score"] = ()  # Those that the scorer made, with what each said as its value.


Marker = Callable[[Attempt], Mark]
PASS, FAIL, NO_ANSWER = Mark(1.0), Mark(0.0), Mark(0.0, "no_answer")


@dataclass(frozen=True, slots=True)
class Score:
    """One call and its marks. The reply's text stays in the log."""

    value: float | None
    kind: Kind = Kind.OK
    problem: str | None = None
    error: str | None = None
    checks: Checks | None = None
    label: str | None = None
    read: str | None = None
    swing: float = 0.0
    calls: Sequence["Score"] = ()
    other_marks: Mapping[str, Mark] | None = None  # Under other flags, where those matter.
    length: int = 0  # In characters, without any thinking.
    start: str = ""  # Its first few words.
    said: int = 0  # A hash of the text, to find replies that say the same.
    spent: Usage = Usage()
    model: str | None = None  # As the server named it.
    fingerprint: str | None = None
    origin: str | None = None

    @property
    def status(self) -> str:
        return self.problem or self.kind.value

    @property
    def missing(self) -> bool:
        return self.value is None and self.problem != UNRATED

    @property
    def is_right_in_another_form(self) -> bool:
        return self.value == 0 and self.under(BY_ANSWER).value == 1

    def under(self, flag: str) -> "Score | Mark":
        """Return what the reply would get with this flag."""
        return (self.other_marks or {}).get(flag, self)


def score_of(
    reply: Reply,
    mark: Mark,
    text: str = "",
    kind: Kind | None = None,
    other_marks: Mapping[str, Mark] | None = None,
) -> Score:
    """Join a mark to the facts of its call. `text` is the reply without its thinking."""
    return Score(
        value=mark.value,
        kind=kind or reply.kind,
        problem=mark.problem,
        error=mark.error or (reply.error if reply.kind == Kind.ERROR else None),
        checks=mark.checks,
        label=mark.label,
        read=mark.read and mark.read[:LONGEST_READ],
        swing=mark.swing,
        calls=mark.calls,
        other_marks=other_marks,
        length=len(text),
        start=sys.intern(text[:30]),  # Many replies share theirs.
        said=0 if reply.kind in NO_REPLY else hash((text, reply.kind, calls_as_text(reply))),
        spent=Usage.on(reply),
        # Nearly every reply of a run has the same three, so they are kept once.
        model=reply.model and sys.intern(reply.model),
        fingerprint=reply.fingerprint and sys.intern(reply.fingerprint),
        origin=reply.origin and sys.intern(reply.origin),
    )


def built_in(name: str, key: AnswerKey, lists: str | None = None) -> Marker | None:
    """Return the scorer of this name, if it makes no calls and runs no code of the user's."""
    if name in COMPARERS or name == "answer":
        return AnswerScorer(name, key, lists)
    if name == "fields":
        return fields
    if name == VALID_LABEL:
        return partial(mark_label, {fold(label): label for label in key.labels})
    if name == "tools":
        return mark_calls
    if name in (GIVEN, PREFERENCE):
        return as_given
    test = form_test(name)
    return partial(mark_form, test) if test else None


@dataclass(frozen=True)
class AnswerScorer:
    """One of the comparers, with what is known of all the answers: their labels and lists."""

    name: str
    key: AnswerKey = AnswerKey()
    lists: str | None = None

    @property
    def labels(self) -> tuple[str, ...]:
        return self.key.labels

    def __call__(self, attempt: Attempt) -> Mark:
        answer, expected = attempt.answer, attempt.expected
        if self.needs_all(expected):
            return self.mark_items(answer, needed_items(expected, self.name))
        if answer is None:
            return NO_ANSWER
        if expected is ANY_JSON:
            return any_json(attempt)
        accepted = alternatives(expected, self.name)
        if self.lists == "any" and self.key.has_tags and listed_items(expected) is None:
            accepted += needed_items(expected, self.name)
        if self.name != "regex" and is_same_json_number(attempt, accepted):
            return Mark(1.0, label=self.label_spelt(as_text(accepted[0])))
        if self.name == "answer":
            return self.mark_reading(read_reply(answer, accepted, self.key), answer)
        if self.name == "contains" and self.labels:
            reading = compare_label(final_answer(answer), list(map(as_text, accepted)), self.labels)
            return (
                self.mark_reading(replace(reading, is_sure=True), answer) if reading.read else FAIL
            )
        scores = [COMPARERS[self.name](answer, one) for one in accepted]
        found = [score for score in scores if score is not None]
        if not found:
            return NO_ANSWER
        number = quantity_given(final_answer(answer)) if self.name == "number" else None
        return Mark(
            max(found), label=self.label_spelt(answer), read=number.digits if number else None
        )

    def needs_all(self, expected: Any) -> bool:
        """An empty list has no alternatives: it can only mean that there is nothing to give."""
        if expected is ANY_JSON or isinstance(cell_value(expected), dict):
            return False
        return self.lists == "all" or listed_items(expected, self.name) == []

    def mark_items(self, answer: str | None, wanted: list[Any]) -> Mark:
        checks = None
        if self.lists == "all" and self.labels:
            checks = label_checks(self.name, answer, wanted, self.labels)
        if answer is None:
            return Mark(0.0, "no_answer", checks=checks)
        return Mark(all_items(self.name, answer, wanted, self.labels), checks=checks)

    def mark_reading(self, reading: Readout, answer: str) -> Mark:
        read, problem = reading.read, None
        label = self.label_spelt(read or "")
        if read is None:
            problem = "no_answer"
        elif not label and not reading.is_right and self.label_spelt(read.partition(", ")[0]):
            problem = "several_labels"
        return Mark(
            value=float(reading.is_right),
            problem=problem,
            label=label,
            read=None if read == answer else read,
            swing=0 if reading.is_sure else -1 if reading.is_right else 1,
        )

    def label_spelt(self, answer: str) -> str | None:
        """Return the label that the whole answer is, if it is one."""
        return self.spellings.get(self.spell(answer)) if len(answer) < 200 else None

    def spell(self, text: str) -> str:
        return bare(text) if self.name == "loose" else fold(text)

    @cached_property
    def spellings(self) -> dict[str, str]:
        return {self.spell(label): label for label in reversed(self.labels)}


def is_same_json_number(attempt: Attempt, accepted: list[Any]) -> bool:
    """JSON does not keep how a number was written, so there 10.50 is 10.5."""
    numbers = [one for one in accepted if attempt.is_json_number or isinstance(one, float)]
    return any(json_value(attempt.answer or "", one) for one in numbers)


def any_json(attempt: Attempt) -> Mark:
    """With no answers to compare with, a reply only has to parse, and to fit its schema."""
    if not json_value(attempt.answer or "", ANY_JSON):
        return NO_ANSWER
    return PASS if fits(unpacked(readable(attempt.reply)), attempt.variant.schema) else FAIL


def fields(attempt: Attempt) -> Mark:
    """Return the share of the answer's leaves that the reply has right. Each is a check."""
    reply, wanted = unpacked(attempt.answer), cell_value(attempt.expected)
    checks = {}
    for path, leaf in leaves(wanted):
        checks[".".join(path)] = float(has_leaf(reply, path, leaf))
    if not isinstance(reply, dict) or reply.keys().isdisjoint(wanted):
        return Mark(0.0, "no_answer", checks=checks)
    return Mark(sum(checks.values()) / len(checks), checks=checks)


def leaves(value: Json, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Yield each value of an object, at any depth, that holds no further keys.

    A list is one leaf.
    """
    for key, inner in value.items():
        if isinstance(inner, dict) and inner:
            yield from leaves(inner, (*path, key))
        else:
            yield (*path, key), inner


def leaf_names(value: object) -> set[str]:
    """Name the leaves of an object, as in vendor.name. Anything else has none."""
    fields = cell_value(value)
    return {".".join(path) for path, _ in leaves(fields)} if isinstance(fields, dict) else set()


def has_leaf(value: Any, path: Path, leaf: Any) -> bool:
    for key in path:
        if not isinstance(value, dict) or key not in value:
            return False
        value = value[key]
    return same_json(value, leaf, same_but_for_case)


def as_given(attempt: Attempt) -> Mark:
    """Take the score that another tool has already given."""
    if attempt.reply.score is None:
        return Mark(None, "judge_error", "the table has no preference")
    return Mark(attempt.reply.score, checks=attempt.reply.checks)


def mark_form(test: Callable[[str], bool], attempt: Attempt) -> Mark:
    return PASS if attempt.answer and test(attempt.answer) else FAIL


def form_test(name: str) -> Callable[[str], bool] | None:
    """Return a test of a reply's form, which needs no expected answer."""
    kind, _, argument = name.partition(":")
    if name == "valid-json":
        return lambda text: bool(json_value(text, ANY_JSON))
    if kind == "max-words":
        if not re.fullmatch(r"[0-9]{1,9}", argument):
            raise InputError(f"{name!r} needs a whole number, as in max-words:50")
        return lambda text: word_count(text) <= int(argument)
    if kind not in ("matches", "lacks"):
        return None
    fault = pattern_fault(argument) if argument else "needs a pattern"
    if fault:
        raise InputError(f"{name!r} {fault}; write it as in '{kind}:(?i)sorry'")
    return lambda text: is_found(argument, text) == (kind == "matches")


def read_label(reply: Reply, variant: Variant) -> tuple[str | None, str | None]:
    """Return the label that a parser would find, or else what stops it. Nothing is repaired."""
    text = without_thinking(reply.text)
    if reply.kind not in SCORABLE:
        return None, "json_error" if reply.kind == Kind.FAILED_JSON else "invalid_label"
    if not variant.json_key:
        return fold(text), None
    try:
        value = parse_json(text)
        label = fold(as_text(json_field(value, variant.json_key)))
    except ValueError:
        return None, "json_error"
    except KeyError:
        return None, "invalid_label"
    return label, None if fits(value, variant.schema) else "invalid_label"


def read_tool_name(attempt: Attempt) -> tuple[str | None, str | None]:
    """A call is valid if it names a tool on offer, and its arguments fit that tool's schema."""
    calls = calls_made(attempt.reply)
    if not calls:
        return None, "json_error" if calls is None else "invalid_label"
    tools = [tool["function"] for tool in tools_for(attempt.variant, attempt.case)]
    schemas = {tool["name"]: tool.get("parameters") for tool in tools}
    valid = all(call.name in schemas and fits(call.arguments, schemas[call.name]) for call in calls)
    return fold(calls[0].name), None if valid else "invalid_label"


def mark_label(labels: Labels, attempt: Attempt) -> Mark:
    """Score whether a reply is valid. Its checks say whether its JSON parses and it is right."""
    if not attempt.variant.tools:
        return validity(labels, attempt, *read_label(attempt.reply, attempt.variant))
    mark = validity(labels, attempt, *read_tool_name(attempt))
    if wanted_calls(attempt.expected) is None:
        return mark
    is_right = mark_calls(attempt).value == 1
    if is_right and not attempt.reply.tool_calls:  # No call was wanted.
        mark = replace(mark, value=1.0, problem=None)
    accuracy = float(is_right and mark.value == 1)
    return replace(mark, checks={**(mark.checks or {}), "accuracy": accuracy})


def validity(labels: Labels, attempt: Attempt, label: str | None, problem: str | None) -> Mark:
    is_valid = label in labels and not problem
    checks = {}
    if attempt.variant.json_key or attempt.variant.tools:
        checks["json"] = float(problem != "json_error")
    if answers := answers_of(attempt.expected):
        checks["accuracy"] = float(is_valid and label in [fold(answer) for answer in answers])
    return Mark(
        value=float(is_valid),
        problem=None if is_valid else problem or "invalid_label",
        checks=checks,
        label=label and labels.get(label, label[:100]),
    )


def calls_made(reply: Reply) -> list[FunctionCall] | None:
    """Read a reply's tool calls, or return None if some arguments are not a JSON object."""
    calls = [FunctionCall(call.name, unpacked(call.arguments)) for call in reply.tool_calls or ()]
    all_parse = all(isinstance(call.arguments, dict) for call in calls)
    return calls if all_parse and reply.kind != Kind.FAILED_JSON else None


def mark_calls(attempt: Attempt) -> Mark:
    wanted, made = wanted_calls(attempt.expected) or [], calls_made(attempt.reply)
    if made is None:
        return Mark(0.0, "unparsed_arguments")
    if attempt.reply.kind not in SCORABLE:
        return FAIL
    if not made:
        return Mark(0.0, "no_call") if wanted else mark_no_call(attempt)
    if Counter(call.name for call in made) != Counter(call.name for call in wanted):
        return Mark(0.0, "wrong_tool")
    return PASS if all_match(wanted, made) else Mark(0.0, "wrong_arguments")


def mark_no_call(attempt: Attempt) -> Mark:
    """A reply that was cut off, says nothing or writes a call out has not chosen to make none."""
    text = attempt.answer or ""
    chose = attempt.reply.kind == Kind.OK and text and not CALL_AS_TEXT.search(text)
    return PASS if chose else FAIL


def all_match(wanted: list[FunctionCall], made: list[FunctionCall]) -> bool:
    """Say whether each call matches a different wanted one, in any order."""
    taken: dict[int, FunctionCall] = {}

    def place(one: FunctionCall, tried: set[int]) -> bool:
        """Find it a call, if need be by moving the one that has taken that call."""
        for position, call in enumerate(made):
            if position not in tried and matches(call, one):
                tried.add(position)
                if position not in taken or place(taken[position], tried):
                    taken[position] = one
                    return True
        return False

    return all(place(one, set()) for one in wanted)


def matches(call: FunctionCall, wanted: FunctionCall) -> bool:
    if call.name != wanted.name:
        return False
    if wanted.has_choices:
        return is_accepted(call.arguments, wanted.arguments)
    return same_json(call.arguments, wanted.arguments, same_but_for_case)


def is_accepted(given: object, accepted: object) -> bool:
    if isinstance(accepted, dict) and isinstance(given, dict):
        is_known = given.keys() <= accepted.keys()
        return is_known and all(has_a_choice(given, key, accepted[key]) for key in accepted)
    if isinstance(accepted, list) and isinstance(given, list):
        return len(given) == len(accepted) and all(map(is_accepted, given, accepted))
    return same_json(given, accepted, same_but_for_case)


def has_a_choice(given: Json, key: str, accepted: object) -> bool:
    choices = accepted if isinstance(accepted, list) else [accepted]
    if key not in given:
        return "" in choices
    return any(is_accepted(given[key], choice) for choice in choices)


@dataclass(frozen=True)
class OwnScorer:
    """There is no `function` unless the user has named it in person. A log never runs code."""

    name: str
    function: Function | None
    store: Store

    def __call__(self, attempt: Attempt) -> Mark:
        if attempt.answer is None:
            return Mark(0.0, "no_answer", checks={OTHERS: 0.0})
        key = digest([self.name, own_key(attempt.key), attempt.case.fields, attempt.answer])
        result = logged = replace(self.store.reply(key), origin=None)
        if self.function:
            result = run_scorer(self.function, attempt)
            if result != logged:
                self.store.keep_score(key, result)
        if result.score is None:
            unnamed = f"{NOT_LOGGED} {self.name}; name it again, as in the run"
            return Mark(None, "scorer_error", result.error or unnamed, {OTHERS: None})
        return Mark(result.score, checks=result.checks)


def run_scorer(function: Function, attempt: Attempt) -> Reply:
    # Columns also go by their plain names, so that `Expected` is found as case["expected"].
    case = {plain_name(name): value for name, value in attempt.case.fields.items()}
    try:
        checks = as_checks(function(attempt.answer or "", case | attempt.case.fields))
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        return Reply(error=describe_error(error))
    return Reply(score=next(iter(checks.values())), checks=None if OTHERS in checks else checks)


def as_checks(result: Any) -> dict[str, float]:
    scores = dict(result) if isinstance(result, Mapping) and result else {OTHERS: result}
    for score in scores.values():
        if isinstance(score, str | None) or not 0 <= score <= 1:
            raise ValueError(f"the scorer returned {result!r}, not a bool or a number from 0 to 1")
    return {str(name): float(score) for name, score in scores.items()}
