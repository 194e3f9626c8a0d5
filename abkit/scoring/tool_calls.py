"""Tools that a model is offered, calls in a history, and scoring its calls. None is ever run."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from abkit.errors import InputError
from abkit.inputs.cases import Case
from abkit.inputs.cells import cell_value
from abkit.inputs.conversations import Messages
from abkit.inputs.variants import Variant, read_json
from abkit.jsondata import Json, Record, children, dig, unpacked
from abkit.models.model import Reply
from abkit.schema import fits, schema_fault
from abkit.scoring.compare import same_but_for_case, same_json
from abkit.scoring.labels import validity
from abkit.scoring.score import FAIL, PASS, Attempt, Mark
from abkit.scoring.thinking import SCORABLE
from abkit.text import as_text, fold, listing

EXAMPLE = '[{"name": "f", "parameters": {"type": "object", "properties": {...}}}]'
CALL_KEYS = {"name", "arguments", "id", "type"}
CALLS_ONLY = {"role", "tool_calls"}
ARGUMENTS = ("arguments", "args", "input", "parameters")  # As different tools name them.
PART_TYPES = ("text", "image_url", "file", "input_text", "input_image", "input_file")
SHAPES = '{"name": "f", "arguments": {...}}, a list of those, or [] for no call'

CALL_AS_TEXT = re.compile(r'<tool_call>|\[TOOL_CALLS\]|<function=|"(?:arguments|parameters)"\s*:')


def tools_for(tools: str | list[Json], case: Case) -> list[Json]:
    if not isinstance(tools, str):
        return tools
    return checked_tools(
        cell_value(case.need(tools, "give --tools a column or a file")), case.place
    )


def checked_tools(given: Any, where: str) -> list[Json]:
    """Takes the nested form, the flat form of the Responses API, or bare functions."""
    given = given.get("tools", [given]) if isinstance(given, dict) else given
    if not isinstance(given, list) or not given:
        raise InputError(f"{where}: the tools must be a JSON list, such as {EXAMPLE}")
    functions: dict[str, Json] = {}
    for number, tool in enumerate(given, 1):
        function = dig(tool, "function") or tool
        name = dig(function, "name")
        if not isinstance(name, str) or not re.fullmatch(r"[\w.-]+", name) or name in functions:
            raise InputError(f"{where}: tool {number} needs a name of its own, as in {EXAMPLE}")
        function = {k: v for k, v in function.items() if (k, v) != ("parameters", None)}
        parameters = function.get("parameters", {"type": "object"})
        fault = schema_fault(parameters)
        if not fault and parameters.get("type", "object") != "object":
            fault = 'must have "type": "object"'
        if strays := function.keys() - {"type", "name", "description", "parameters", "strict"}:
            fault = f'belong under "parameters", and {min(strays)!r} is no key of a tool'
        if fault:
            raise InputError(f"{where}: the parameters of tool {name} {fault}; correct its schema")
        functions[name] = {key: value for key, value in function.items() if key != "type"}
    return [{"type": "function", "function": function} for function in functions.values()]


def read_tools(value: Any, name: str, folder: Path) -> str | list[Json]:
    is_name = isinstance(value, str) and not re.search(r"^\s*[\[{]|\.json$", value, re.I)
    if is_name and not os.path.isfile(folder / value):
        return str(value)  # A column.
    where = name if isinstance(value, list | dict) or len(str(value)) > 80 else str(value)
    return checked_tools(read_json(value, name, folder), where)


def names_offered(variants: list[Variant], cases: list[Case]) -> list[str]:
    offered = (tools_for(v.tools, case) for v in variants if v.tools for case in cases)
    return sorted({tool["function"]["name"] for tools in offered for tool in tools})


def name_warnings(variant: Variant, cases: list[Case]) -> Iterator[str]:
    names = names_offered([variant], cases)
    if odd := [name for name in names if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name)]:
        rule = "it takes up to 64 letters, digits, _ and -"
        fix = "If your server does too, rename it before paying for the other calls."
        yield f"OpenAI refuses a tool named {listing(odd, 3)}: {rule}. {fix}"


def with_tools(body: Json, api: str | None) -> Json:
    if api != "responses":
        if any(dig(turn, "type") == "reasoning" for turn in body["messages"]):
            raise InputError("a reasoning item needs --api responses; use that, or remove it")
        return body | {"messages": with_whole_calls(body["messages"])}
    if isinstance(body["input"], list):
        body["input"] = [item for turn in with_whole_calls(body["input"]) for item in items(turn)]
    if isinstance(body.get("tools"), list):
        body["tools"] = [flat(tool, strict=False) for tool in body["tools"]]  # Else it is strict.
    return body | ({"tool_choice": flat(body["tool_choice"])} if "tool_choice" in body else {})


def items(turn: Json) -> Iterator[Json]:
    """A turn's calls, or its result, as items of their own for the Responses API."""
    content = dig(turn, "content")
    if dig(turn, "role") == "tool":
        if isinstance(content, list) and None not in (texts := [p.get("text") for p in content]):
            content = "".join(map(str, texts))
        yield {"type": "function_call_output", "call_id": turn["tool_call_id"], "output": content}
    elif content or not dig(turn, "tool_calls"):
        yield turn
    for call in children(dig(turn, "tool_calls")):
        yield {"type": "function_call", "call_id": call["id"], **call["function"]}


def as_chat(messages: Messages) -> Messages:
    """Items of the Responses API, and the older function_call, as turns of Chat Completions."""
    turns: Messages = []
    for turn in messages:
        kind, call_id = dig(turn, "type"), dig(turn, "call_id")
        if kind == "function_call":
            call = {"id": call_id, "name": turn.get("name"), "arguments": turn.get("arguments")}
            before = turns.pop()["tool_calls"] if turns and turns[-1].keys() == CALLS_ONLY else []
            turn = {"role": "assistant", "tool_calls": [*before, call]}
        elif kind == "function_call_output":
            turn = {"role": "tool", "tool_call_id": call_id, "content": turn.get("output")}
        elif dig(turn, "function_call"):
            turn = dict(turn)
            turn["tool_calls"] = [turn.pop("function_call")]
        turns.append(turn | {"role": "tool"} if dig(turn, "role") == "function" else turn)
    return turns


def flat(tool: Any, **defaults: Any) -> Any:
    nested = dig(tool, "function")
    return {"type": "function", **defaults, **nested} if isinstance(nested, dict) else tool


def with_whole_calls(messages: Messages) -> Messages:
    """In a history each call needs an id that its result repeats, and its arguments as text."""
    turns, unanswered = [], dict[str, Any]()
    for at, turn in enumerate(as_chat(messages)):
        if calls := list(children(dig(turn, "tool_calls"))):
            # Mistral takes only ids of nine letters or digits.
            calls = [whole_call(call, f"c{at:04x}{n:04x}") for n, call in enumerate(calls)]
            turn = turn | {"tool_calls": calls}
            unanswered = {str(call["id"]): call["function"]["name"] for call in calls}
        elif dig(turn, "role") == "tool":
            name, content = turn.get("name") or turn.get("tool_name"), turn.get("content")
            fitting = (key for key in unanswered if name in (None, unanswered[key]))
            if not (call_id := turn.get("tool_call_id") or next(fitting, None)):
                raise InputError("a tool's result answers no call; give it the call's tool_call_id")
            unanswered.pop(str(call_id), None)
            parts = isinstance(content, list) and [dig(p, "type") in PART_TYPES for p in content]
            content = content if parts and all(parts) else as_text(content)
            turn = turn | {"tool_call_id": call_id, "content": content}
        turns.append(turn)
    return turns


def whole_call(call: Json, spare_id: str) -> Json:
    if not dig(given := dig(call, "function") or call, "name"):
        raise InputError('a tool call has no name; write it as {"name": "f", "arguments": {...}}')
    arguments = as_text(next((given[key] for key in ARGUMENTS if given.get(key)), {}))
    function = {"name": dig(given, "name"), "arguments": arguments}
    extras = {key: value for key, value in call.items() if key not in ("name", *ARGUMENTS)}
    return extras | {"id": call.get("id") or spare_id, "type": "function", "function": function}


class Wanted(Record):
    """A call that the reply should make."""

    name: str
    arguments: Json
    listed: bool  # Each argument has a list of accepted values; "" means it may be left out.


def among(given: Any, accepted: Any) -> bool:
    if isinstance(accepted, dict) and isinstance(given, dict):
        choices = {key: v if isinstance(v, list) else [v] for key, v in accepted.items()}
        return given.keys() <= accepted.keys() and all(
            any(among(given[key], one) for one in values) if key in given else "" in values
            for key, values in choices.items()
        )
    if isinstance(accepted, list) and isinstance(given, list):
        return len(given) == len(accepted) and all(map(among, given, accepted))
    return same_json(given, accepted, same_but_for_case)


def wanted_calls(expected: Any) -> list[Wanted] | None:
    """None if the expected answer has none of the shapes."""
    calls, wanted = cell_value(expected), []
    for call in calls if isinstance(calls, list) else [calls]:
        if isinstance(dig(call, "function"), dict) and "type" in call:
            call = call["function"]
        if isinstance(dig(call, "name"), str) and call.keys() <= CALL_KEYS:
            one = Wanted(call["name"], unpacked(call.get("arguments", {})), listed=False)
        elif isinstance(call, dict) and len(call) == 1:
            one = Wanted(min(call), call[min(call)], listed=True)
        else:
            return None
        only_lists = all(isinstance(value, list) for value in children(one.arguments))
        if not isinstance(one.arguments, dict) or (one.listed and not only_lists):
            return None
        wanted.append(one)
    return wanted


def parsed_calls(reply: Reply) -> list[tuple[str, Json]] | None:
    """None if some call's arguments are not a JSON object."""
    calls = [(call.name, unpacked(call.arguments)) for call in reply.tool_calls or ()]
    whole = reply.kind != "failed_json" and all(isinstance(given, dict) for _, given in calls)
    return calls if whole else None


def all_match(wanted: list[Wanted], made: list[tuple[str, Json]]) -> bool:
    """Each call answers for a different wanted one, in any order."""
    taken: dict[int, Wanted] = {}

    def place(one: Wanted, tried: set[int]) -> bool:
        alike = among if one.listed else partial(same_json, same=same_but_for_case)
        for n, (name, given) in enumerate(made):
            if n not in tried and name == one.name and alike(given, one.arguments):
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


def mark_validity(labels: Mapping[str, str], attempt: Attempt) -> Mark:
    """A call is valid if it names a tool on offer, and its arguments fit that tool's schema."""
    if calls := parsed_calls(attempt.reply):
        tools = (tool["function"] for tool in tools_for(attempt.variant.tools or [], attempt.case))
        schemas = {tool["name"]: tool.get("parameters") for tool in tools}
        valid = all(name in schemas and fits(given, schemas[name]) for name, given in calls)
        mark = validity(labels, attempt, fold(calls[0][0]), None if valid else "invalid_label")
    else:
        mark = validity(labels, attempt, None, "json_error" if calls is None else "invalid_label")
    if wanted_calls(attempt.expected) is None:
        return mark
    right = mark_calls(attempt).score == 1
    if right and not attempt.reply.tool_calls:  # No call was wanted.
        mark = replace(mark, score=1.0, problem=None)
    accuracy = {"accuracy": float(right and mark.score == 1)}
    return replace(mark, checks={**(mark.checks or {}), **accuracy})
