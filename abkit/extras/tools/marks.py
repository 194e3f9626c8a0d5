"""Scoring the tools that a reply calls. The kit never runs one."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from abkit.base.records import Json, frozen, parse_json, unpacked
from abkit.base.schemas import fits
from abkit.base.text import fold
from abkit.calls.model import Reply
from abkit.extras.tools.offers import tools_for
from abkit.scoring.answers import same_value
from abkit.scoring.labels import validity
from abkit.scoring.outcome import FAIL, PASS, SCORABLE, Attempt, Mark

SHAPES = '{"name": "f", "arguments": {...}}, a list of those, or [] for no call'

CALL_AS_TEXT = re.compile(r'<tool_call>|\[TOOL_CALLS\]|<function=|"(?:arguments|parameters)"\s*:')


@frozen
class Wanted:
    """A call that the reply should make."""

    name: str
    arguments: Json
    listed: bool  # Each argument has a list of accepted values; "" means it may be left out.

    def accepts(self, name: str, arguments: Json) -> bool:
        if name != self.name:
            return False
        if self.listed:
            return among(arguments, self.arguments)
        return same_value(arguments, self.arguments, fold)


def among(given: Any, accepted: Any) -> bool:
    if isinstance(accepted, dict) and isinstance(given, dict):
        choices = {key: v if isinstance(v, list) else [v] for key, v in accepted.items()}
        return given.keys() <= accepted.keys() and all(
            any(among(given[key], one) for one in values) if key in given else "" in values
            for key, values in choices.items()
        )
    if isinstance(accepted, list) and isinstance(given, list):
        return len(given) == len(accepted) and all(map(among, given, accepted))
    return same_value(given, accepted, fold)


def wanted_calls(expected: Any) -> list[Wanted] | None:
    """None if the expected answer has none of the shapes."""
    calls, wanted = unpacked(expected), []
    for call in calls if isinstance(calls, list) else [calls]:
        if isinstance(call, dict) and isinstance(call.get("function"), dict) and "type" in call:
            call = call["function"]
        if not isinstance(call, dict):
            return None
        if isinstance(call.get("name"), str) and call.keys() <= {"name", "arguments", "id", "type"}:
            one = Wanted(call["name"], unpacked(call.get("arguments", {})), listed=False)
        elif len(call) == 1:
            one = Wanted(min(call), call[min(call)], listed=True)
        else:
            return None
        if not isinstance(one.arguments, dict):
            return None
        if one.listed and not all(isinstance(v, list) for v in one.arguments.values()):
            return None
        wanted.append(one)
    return wanted


def parsed_calls(reply: Reply) -> list[tuple[str, Json]] | None:
    """None if some call's arguments are not a JSON object."""
    try:
        calls = [(call.name, parse_json(call.arguments)) for call in reply.tool_calls or ()]
    except ValueError:
        return None
    whole = reply.kind != "failed_json" and all(isinstance(given, dict) for _, given in calls)
    return calls if whole else None


def all_match(wanted: list[Wanted], made: list[tuple[str, Json]]) -> bool:
    """Each call answers for a different wanted one, in any order."""
    taken: dict[int, Wanted] = {}

    def place(one: Wanted, tried: set[int]) -> bool:
        for n, call in enumerate(made):
            if n not in tried and one.accepts(*call):
                tried.add(n)
                if n not in taken or place(taken[n], tried):
                    taken[n] = one
                    return True
        return False

    return all(place(one, set()) for one in wanted)


def mark_calls(attempt: Attempt) -> Mark:
    wanted, made = wanted_calls(attempt.expected) or [], parsed_calls(attempt.reply)
    if made is None:
        return Mark(0.0, "unparsed_arguments")
    if attempt.reply.kind not in SCORABLE:
        return FAIL
    if not made:  # A reply that was cut off, or says nothing, has not chosen to make no call.
        chose = attempt.reply.kind == "ok" and bool(attempt.answer)
        chose = chose and not CALL_AS_TEXT.search(attempt.answer or "")  # Nor has one written out.
        return Mark(0.0, "no_call") if wanted else PASS if chose else FAIL
    if Counter(name for name, _ in made) != Counter(one.name for one in wanted):
        return Mark(0.0, "wrong_tool")
    return PASS if all_match(wanted, made) else Mark(0.0, "wrong_arguments")


def call_fault(expected: Any) -> str | None:
    return None if wanted_calls(expected) is not None else f"is not a call; write {SHAPES}"


def read_call(attempt: Attempt) -> tuple[str | None, str | None]:
    """A call is valid if it names a tool on offer, and its arguments fit that tool's schema."""
    if not (calls := parsed_calls(attempt.reply)):
        return None, "json_error" if calls is None else "invalid_label"
    offered = (tool["function"] for tool in tools_for(attempt.variant.tools or [], attempt.case))
    schemas = {tool["name"]: tool.get("parameters") for tool in offered}
    valid = all(name in schemas and fits(given, schemas[name]) for name, given in calls)
    return fold(calls[0][0]), None if valid else "invalid_label"


def mark_validity(labels: Mapping[str, str], attempt: Attempt) -> Mark:
    mark = validity(labels, attempt, *read_call(attempt))
    if wanted_calls(attempt.expected) is None:
        return mark
    right = mark_calls(attempt).score == 1
    if right and not attempt.reply.tool_calls:  # No call was wanted.
        mark = replace(mark, score=1.0, problem=None)
    accuracy = {"accuracy": float(right and mark.score == 1)}
    return replace(mark, checks={**(mark.checks or {}), **accuracy})
