"""The body of a request, for both APIs."""

from collections.abc import Collection, Iterator
from typing import Any

from abkit.base.jsontext import Json, children, dig
from abkit.base.text import as_text
from abkit.inputs.cases import Case
from abkit.inputs.templates import Messages
from abkit.inputs.variants import Variant, messages_for


def request_body(variant: Variant, case: Case, refused: Collection[str] = ()) -> Json:
    """Only what was asked for, since servers reject fields that they do not know.

    A log knows a call by this, so it must not change. What a server needs goes in `fitted`.
    """
    messages = messages_for(variant, case)
    body: Json = {"model": variant.model}
    if variant.temperature is not None or "temperature" not in refused:
        body["temperature"] = float(variant.temperature or 0)
    if variant.tools:
        from abkit.extras.tools.offers import tools_for

        body["tools"] = tools_for(variant.tools, case)
    schema = variant.schema and {"name": "reply", "schema": variant.schema, "strict": True}
    schema = None if "schema" in refused else schema
    if variant.api == "responses":
        if variant.system:
            body["instructions"], messages = messages[0]["content"], messages[1:]
        text = messages[0].get("content")
        plain = len(messages) == 1 and messages[0]["role"] == "user" and isinstance(text, str)
        body |= {
            "input": text if plain else messages,
            "store": False,
            "max_output_tokens": variant.max_tokens,
            "reasoning": variant.reasoning_effort and {"effort": variant.reasoning_effort},
            "text": schema and {"format": {"type": "json_schema", **schema}},
        }
    else:
        # The old spelling first: some servers silently ignore the new one.
        cap = "max_completion_tokens" if "max_tokens" in refused else "max_tokens"
        body |= {
            "messages": messages,
            cap: variant.max_tokens,
            "reasoning_effort": variant.reasoning_effort,
            "response_format": schema and {"type": "json_schema", "json_schema": schema},
        }
    return merged(
        {k: value for k, value in body.items() if value is not None}, variant.params or {}
    )


def merged(base: Json, extra: Json) -> Json:
    """Tables merge at every depth, unless they are of different types."""
    result = dict(base)
    for key, value in extra.items():
        old = base.get(key)
        both = isinstance(old, dict) and isinstance(value, dict)
        alike = both and value.get("type") in (None, dig(old, "type"))
        result[key] = merged(base[key], value) if alike else value
    return result


def fitted(body: Json, variant: Variant) -> Json:
    """The same request in the shapes that its API accepts."""
    if variant.schema:
        from abkit.base.schemas import is_strict

        schema = dig(body, "text", "format") or dig(body, "response_format", "json_schema")
        if dig(schema, "schema") is variant.schema and not is_strict(variant.schema):
            schema["strict"] = False
    if variant.api != "responses":
        return body | {"messages": with_whole_calls(body["messages"])}
    if isinstance(body["input"], list):
        body["input"] = [item for turn in with_whole_calls(body["input"]) for item in items(turn)]
    if isinstance(body.get("tools"), list):
        body["tools"] = [flat(tool, strict=False) for tool in body["tools"]]  # Else it is strict.
    return body | ({"tool_choice": flat(body["tool_choice"])} if "tool_choice" in body else {})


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


def items(turn: Json) -> Iterator[Json]:
    """A chat turn as input to the Responses API."""
    role, content = dig(turn, "role"), dig(turn, "content")
    if isinstance(content, list) and role in ("assistant", "tool"):
        content = "".join(as_text(dig(part, "text") or "") for part in content)
    if role is None:  # It is in that form already.
        yield turn
    elif role == "tool":
        call_id = turn.get("tool_call_id")
        yield {"type": "function_call_output", "call_id": call_id, "output": content}
    elif isinstance(content, list):
        yield {"role": role, "content": list(map(input_part, content))}
    elif content or not turn.get("tool_calls"):
        yield {"role": role, "content": content or ""}
    for call in children(dig(turn, "tool_calls")):
        if dig(call, "function"):
            yield {"type": "function_call", "call_id": call["id"], **call["function"]}


def input_part(part: Any) -> Any:
    if dig(part, "type") == "text":
        return {"type": "input_text", "text": part.get("text")}
    if dig(part, "type") == "image_url":
        image = part.get("image_url")
        url, detail = dig(image, "url") or image, dig(image, "detail") or "auto"
        return {"type": "input_image", "image_url": url, "detail": detail}
    return part
