"""Earlier calls and their results, in the shapes that each API accepts."""

from collections.abc import Iterator
from typing import Any

from abkit.base.errors import InputError
from abkit.base.records import Json, children, dig
from abkit.base.text import as_text
from abkit.calls.request import input_part
from abkit.inputs.templates import Messages

CALLS_ONLY = {"role", "tool_calls"}
ARGUMENTS = ("arguments", "args", "input", "parameters")  # As different tools name them.
PART_TYPES = ("text", "image_url", "file", "input_text", "input_image", "input_file")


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
        if isinstance(content, list):
            texts = [part.get("text") for part in content]
            content = list(map(input_part, content)) if None in texts else "".join(map(str, texts))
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
