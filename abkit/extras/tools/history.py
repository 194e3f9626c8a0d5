"""Earlier calls and their results, in the shapes that each API accepts."""

from collections.abc import Iterator
from typing import Any

from abkit.base.jsontext import Json, children, dig
from abkit.base.text import as_text
from abkit.inputs.templates import Messages


def with_tools(body: Json, api: str | None) -> Json:
    if api != "responses":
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
            content = "".join(as_text(dig(part, "text") or "") for part in content)
        yield {
            "type": "function_call_output",
            "call_id": turn.get("tool_call_id"),
            "output": content,
        }
    elif content or not dig(turn, "tool_calls"):
        yield turn
    for call in children(dig(turn, "tool_calls")):
        if dig(call, "function"):
            yield {"type": "function_call", "call_id": call["id"], **call["function"]}


def flat(tool: Any, **defaults: Any) -> Any:
    nested = dig(tool, "function")
    return {"type": "function", **defaults, **nested} if isinstance(nested, dict) else tool


def with_whole_calls(messages: Messages) -> Messages:
    """In a history each call needs an id that its result repeats, and its arguments as text."""
    turns, open_ids = [], []
    for at, turn in enumerate(messages):
        if calls := [call for call in children(dig(turn, "tool_calls")) if isinstance(call, dict)]:
            calls = [whole_call(call, f"call_{at}_{n}") for n, call in enumerate(calls)]
            turn, open_ids = turn | {"tool_calls": calls}, [call["id"] for call in calls]
        elif dig(turn, "role") == "tool" and not turn.get("tool_call_id") and open_ids:
            turn = turn | {"tool_call_id": open_ids.pop(0)}
        if dig(turn, "role") == "tool" and not dig(turn, "content", 0, "type"):
            turn = turn | {"content": as_text(turn.get("content"))}
        turns.append(turn)
    return turns


def whole_call(call: Json, spare_id: str) -> Json:
    given = call.get("function") or call
    arguments = as_text(dig(given, "arguments") or {})
    function = {"name": dig(given, "name"), "arguments": arguments}
    extras = {key: value for key, value in call.items() if key not in function}
    return extras | {"id": call.get("id") or spare_id, "type": "function", "function": function}
