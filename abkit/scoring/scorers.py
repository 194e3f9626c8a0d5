"""A scorer's name to the function that marks a reply. To add a scorer, start here."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from abkit.errors import InputError
from abkit.inputs.cells import cell_value
from abkit.inputs.marking import GIVEN, PREFERENCE, VALID_LABEL
from abkit.inputs.tools import tools_for
from abkit.inputs.variants import Variant
from abkit.jsondata import Json, json_field, parse_json, unpacked
from abkit.models.reply import Kind, Reply
from abkit.schema import fits
from abkit.scoring.answer import AnswerKey, Readout, compare_label, read_reply
from abkit.scoring.compare import ANY_JSON, COMPARERS, json_value, same_but_for_case, same_json
from abkit.scoring.expected import answers_of
from abkit.scoring.find import final_answer
from abkit.scoring.lists import all_items, alternatives, label_checks, listed_items, needed_items
from abkit.scoring.numbers import quantity_given
from abkit.scoring.patterns import is_found, pattern_fault
from abkit.scoring.score import FAIL, NO_ANSWER, PASS, Attempt, Mark, Marker
from abkit.scoring.thinking import SCORABLE, readable, without_thinking
from abkit.scoring.tool_calls import calls_made, mark_calls, wanted_calls
from abkit.scoring.words import bare, word_count
from abkit.text import as_text, fold

INTERNAL = (VALID_LABEL, GIVEN, PREFERENCE)  # Only a log or a table can have these.
Path = tuple[str, ...]  # The keys that lead to a leaf of JSON.


def built_in(name: str, key: AnswerKey, lists: str | None = None) -> Marker | None:
    """Every scorer that makes no calls and runs no code of the user's."""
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
        """The label that the whole answer is, if it is one."""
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
    """The share of the answer's leaves that the reply has right. Each is a check."""
    reply, wanted = unpacked(attempt.answer), cell_value(attempt.expected)
    checks = {}
    for path, leaf in leaves(wanted):
        checks[".".join(path)] = float(has_leaf(reply, path, leaf))
    if not isinstance(reply, dict) or reply.keys().isdisjoint(wanted):
        return Mark(0.0, "no_answer", checks=checks)
    return Mark(sum(checks.values()) / len(checks), checks=checks)


def leaves(value: Json, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each value of an object, at any depth, that holds no further keys. A list is one leaf."""
    for key, inner in value.items():
        if isinstance(inner, dict) and inner:
            yield from leaves(inner, (*path, key))
        else:
            yield (*path, key), inner


def leaf_names(value: object) -> set[str]:
    """Those of an object, as in vendor.name. Anything else has none."""
    fields = cell_value(value)
    return {".".join(path) for path, _ in leaves(fields)} if isinstance(fields, dict) else set()


def has_leaf(value: Any, path: Path, leaf: Any) -> bool:
    for key in path:
        if not isinstance(value, dict) or key not in value:
            return False
        value = value[key]
    return same_json(value, leaf, same_but_for_case)


def as_given(attempt: Attempt) -> Mark:
    """Another tool has scored the reply already."""
    if attempt.reply.score is None:
        return Mark(None, "judge_error", "the table has no preference")
    return Mark(attempt.reply.score, checks=attempt.reply.checks)


def mark_form(test: Callable[[str], bool], attempt: Attempt) -> Mark:
    return PASS if attempt.answer and test(attempt.answer) else FAIL


def form_test(name: str) -> Callable[[str], bool] | None:
    """A test of a reply's form, which needs no expected answer."""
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


Labels = Mapping[str, str]  # Each by its folded form.


def read_label(reply: Reply, variant: Variant) -> tuple[str | None, str | None]:
    """The label that a parser would find, or else what stops it. Nothing is repaired."""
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
    """Is the reply valid? Its checks: does its JSON parse, and is it right?"""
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
