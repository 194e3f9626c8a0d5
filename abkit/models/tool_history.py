"""Earlier tool calls and their results in a conversation, in the form that each API takes."""

from collections.abc import Iterator
from typing import Any

from abkit.errors import InputError
from abkit.inputs.conversations import Messages
from abkit.jsondata import Json, children, dig
from abkit.text import as_text

ARGUMENTS = ("arguments", "args", "input", "parameters")  # As different tools name them.
RESULT_PARTS = ("text", "image_url", "file", "input_text", "input_image", "input_file")


def uses_tools(body: Json, turns: list[Any]) -> bool:
    """Whether a request offers tools, or has calls or their results in its history."""
    for turn in turns:
        has_calls = dig(turn, "tool_calls") or dig(turn, "function_call")
        if has_calls or dig(turn, "role") in ("tool", "function", None):
            return True
    return "tools" in body


def for_chat(body: Json) -> Json:
    """The request with its history as Chat Completions takes it."""
    if any(dig(turn, "type") == "reasoning" for turn in body["messages"]):
        raise InputError("a reasoning item needs --api responses; use that, or remove it")
    return body | {"messages": with_whole_calls(body["messages"])}


def for_responses(body: Json) -> Json:
    """The request with its history and its tools as the Responses API takes them."""
    body = dict(body)
    if isinstance(body["input"], list):
        body["input"] = [item for turn in with_whole_calls(body["input"]) for item in items(turn)]
    if isinstance(body.get("tools"), list):
        body["tools"] = [flat(tool, strict=False) for tool in body["tools"]]  # Else it is strict.
    if "tool_choice" in body:
        body["tool_choice"] = flat(body["tool_choice"])
    return body


def flat(tool: object, **defaults: object) -> object:
    nested = dig(tool, "function")
    return {"type": "function", **defaults, **nested} if isinstance(nested, dict) else tool


def items(turn: Json) -> Iterator[Json]:
    """A turn's calls, or its result, as items of their own."""
    content = dig(turn, "content")
    if dig(turn, "role") == "tool":
        texts = [dig(part, "text") for part in children(content)]
        if isinstance(content, list) and None not in texts:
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
            follows_a_call = turns and turns[-1].keys() == {"role", "tool_calls"}
            before = turns.pop()["tool_calls"] if follows_a_call else []
            turn = {"role": "assistant", "tool_calls": [*before, call]}
        elif kind == "function_call_output":
            turn = {"role": "tool", "tool_call_id": call_id, "content": turn.get("output")}
        elif dig(turn, "function_call"):
            turn = dict(turn)
            turn["tool_calls"] = [turn.pop("function_call")]
        elif dig(turn, "role") == "function":
            turn = turn | {"role": "tool"}
        turns.append(turn)
    return turns


def with_whole_calls(messages: Messages) -> Messages:
    """In a history each call needs an id that its result repeats, and its arguments as text."""
    turns = []
    open_calls: dict[str, object] = {}  # Each one's name, by its id.
    for position, turn in enumerate(as_chat(messages)):
        if calls := list(children(dig(turn, "tool_calls"))):
            # Mistral takes only ids of nine letters or digits.
            calls = [whole_call(call, f"c{position:04x}{n:04x}") for n, call in enumerate(calls)]
            turn = turn | {"tool_calls": calls}
            open_calls = {str(call["id"]): call["function"]["name"] for call in calls}
        elif dig(turn, "role") == "tool":
            turn = whole_result(turn, open_calls)
            open_calls.pop(str(turn["tool_call_id"]), None)
        turns.append(turn)
    return turns


def whole_call(call: Json, spare_id: str) -> Json:
    given = dig(call, "function") or call
    if not dig(given, "name"):
        raise InputError('a tool call has no name; write it as {"name": "f", "arguments": {...}}')
    arguments: object = next((given[key] for key in ARGUMENTS if given.get(key)), {})
    function = {"name": given["name"], "arguments": as_text(arguments)}
    others = {key: value for key, value in call.items() if key not in ("name", *ARGUMENTS)}
    return others | {"id": call.get("id") or spare_id, "type": "function", "function": function}


def whole_result(turn: Json, open_calls: dict[str, object]) -> Json:
    """A result with no id answers the first open call of its name."""
    name, content = turn.get("name") or turn.get("tool_name"), turn.get("content")
    fitting = (call_id for call_id, called in open_calls.items() if name in (None, called))
    call_id = turn.get("tool_call_id") or next(fitting, None)
    if not call_id:
        raise InputError("a tool's result answers no call; give it the call's tool_call_id")
    return turn | {"tool_call_id": call_id, "content": as_content(content)}


def as_content(content: object) -> object:
    parts = content if isinstance(content, list) else []
    is_parts = parts and all(dig(part, "type") in RESULT_PARTS for part in parts)
    return content if is_parts else as_text(content)
