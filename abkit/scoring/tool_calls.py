"""Scoring a reply's tool calls against those that were expected."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

from abkit.inputs.cells import cell_value
from abkit.jsondata import Json, children, dig, unpacked
from abkit.models.reply import Kind, Reply
from abkit.scoring.compare import same_but_for_case, same_json
from abkit.scoring.score import FAIL, PASS, Attempt, Mark
from abkit.scoring.thinking import SCORABLE

CALL_KEYS = {"name", "arguments", "id", "type"}
SHAPES = '{"name": "f", "arguments": {...}}, a list of those, or [] for no call'
CALL_AS_TEXT = re.compile(r'<tool_call>|\[TOOL_CALLS\]|<function=|"(?:arguments|parameters)"\s*:')


@dataclass(frozen=True)
class FunctionCall:
    """A call that a reply made, or should make."""

    name: str
    arguments: Json
    has_choices: bool = False  # Each argument is a list of values; "" means it may be left out.


def wanted_calls(expected: object) -> list[FunctionCall] | None:
    """None if the expected answer has none of the shapes."""
    value = cell_value(expected)
    calls = [wanted_call(one) for one in (value if isinstance(value, list) else [value])]
    return None if None in calls else [call for call in calls if call]


def wanted_call(given: Any) -> FunctionCall | None:
    if isinstance(dig(given, "function"), dict) and "type" in given:
        given = given["function"]
    if isinstance(dig(given, "name"), str) and given.keys() <= CALL_KEYS:
        arguments = unpacked(given.get("arguments", {}))
        return FunctionCall(given["name"], arguments) if isinstance(arguments, dict) else None
    if not isinstance(given, dict) or len(given) != 1:
        return None
    ((name, choices),) = given.items()
    only_lists = all(isinstance(value, list) for value in children(choices))
    return (
        FunctionCall(name, choices, has_choices=True)
        if isinstance(choices, dict) and only_lists
        else None
    )


def call_fault(expected: object) -> str | None:
    """Why this is no expected call, if it is none."""
    return f"is not a call; write {SHAPES}" if wanted_calls(expected) is None else None


def calls_made(reply: Reply) -> list[FunctionCall] | None:
    """None if some call's arguments are not a JSON object."""
    calls = [FunctionCall(call.name, unpacked(call.arguments)) for call in reply.tool_calls or ()]
    all_parse = all(isinstance(call.arguments, dict) for call in calls)
    return calls if all_parse and reply.kind != Kind.FAILED_JSON else None


def mark_calls(attempt: Attempt) -> Mark:
    """The scorer `tools`."""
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
    """Each call answers for a different wanted one, in any order."""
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
