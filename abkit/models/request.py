"""Write the body of a request, in the form that Chat Completions or the Responses API takes."""

from collections.abc import Collection, Iterator
from typing import Any

from abkit.errors import InputError
from abkit.inputs.cases import Case
from abkit.inputs.templates import Messages
from abkit.inputs.variants import Variant, messages_for, tools_for
from abkit.jsondata import Json, children, dig, everything_in, is_strict
from abkit.text import as_text

ARGUMENTS = ("arguments", "args", "input", "parameters")  # As different tools name them.
RESULT_PARTS = ("text", "image_url", "file", "input_text", "input_image", "input_file")


def request_body(variant: Variant, case: Case, refused: Collection[str] = ()) -> Json:
    """Build a request with only what was asked for, since servers reject unknown fields.

    A log knows a call by this, so it must not change. What a server needs goes in `fitted`.
    """
    messages = messages_for(variant, case)
    body: Json = {"model": variant.model, "tools": tools_for(variant, case) or None}
    if variant.temperature is not None or "temperature" not in refused:
        body["temperature"] = float(variant.temperature or 0)
    schema = None if "schema" in refused else schema_of(variant)
    if variant.api == "responses":
        body |= own_fields(variant, messages, schema)
    else:
        # The old spelling first: some servers ignore the new one in silence.
        cap = "max_completion_tokens" if "max_tokens" in refused else "max_tokens"
        body |= {"messages": messages, cap: variant.max_tokens}
        body["reasoning_effort"] = variant.reasoning_effort
        body["response_format"] = schema and {"type": "json_schema", "json_schema": schema}
    given = {key: value for key, value in body.items() if value is not None}
    return merged(given, variant.params or {})


def order_in(body: Json) -> list[str]:
    """Return the parts of a request in which a server acts on the order of keys, as written.

    A model writes a schema's fields in their order, and it reads tools and earlier calls as text.
    """
    turns = list(children(body.get("messages") or body.get("input")))
    parts = [body[key] for key in sorted(body) if key not in ("messages", "input")]
    parts += [turn for turn in turns if uses_tools({}, [turn])]
    return [
        as_text(part)
        for part in parts
        if any(isinstance(inner, dict) and len(inner) > 1 for inner in everything_in(part))
    ]


def schema_of(variant: Variant) -> Json | None:
    return variant.schema and {"name": "reply", "schema": variant.schema, "strict": True}


def merged(base: Json, more: Json) -> Json:
    """Merge two tables at every depth, unless their values are of different types."""
    result = base | more
    for key, new in more.items():
        old = base.get(key)
        if (
            isinstance(old, dict)
            and isinstance(new, dict)
            and new.get("type") in (None, old.get("type"))
        ):
            result[key] = merged(old, new)
    return result


def fitted(body: Json, variant: Variant) -> Json:
    """Return the same request in the shapes that its API accepts."""
    schema = dig(body, "text", "format") or dig(body, "response_format", "json_schema")
    if variant.schema and dig(schema, "schema") is variant.schema:
        schema["strict"] = schema["strict"] and is_strict(variant.schema)
    if variant.api == "responses":
        if uses_tools(body, list(children(body["input"]))):
            body = for_responses(body)
        return with_input_parts(body)
    if uses_tools(body, list(children(body["messages"]))):
        body = for_chat(body)
    return with_chat_parts(body)


def own_fields(variant: Variant, messages: Messages, schema: Json | None) -> Json:
    """Return the fields that chat lacks. A log knows a call by these, so they must not change."""
    body: Json = {}
    if variant.system:
        body["instructions"], messages = messages[0]["content"], messages[1:]
    text = messages[0].get("content")
    is_plain = len(messages) == 1 and messages[0]["role"] == "user" and isinstance(text, str)
    body["input"] = text if is_plain else messages
    body["store"] = False
    body["max_output_tokens"] = variant.max_tokens
    body["reasoning"] = variant.reasoning_effort and {"effort": variant.reasoning_effort}
    body["text"] = schema and {"format": {"type": "json_schema", **schema}}
    return body


def with_input_parts(body: Json) -> Json:
    """Return a request for the Responses API, with any content parts of chat converted."""
    turns = body["input"]
    return body | {"input": list(map(input_turn, turns))} if isinstance(turns, list) else body


def with_chat_parts(body: Json) -> Json:
    """Convert any content parts of the Responses API for Chat Completions."""
    turns = body["messages"]
    return body | {"messages": list(map(chat_turn, turns))} if isinstance(turns, list) else body


def chat_turn(turn: Any) -> Any:
    content = dig(turn, "content")
    return turn | {"content": list(map(chat_part, content))} if isinstance(content, list) else turn


def chat_part(part: Any) -> Any:
    """Convert a content part for Chat Completions. One that we do not know stays as it is."""
    if (kind := dig(part, "type")) in ("input_text", "output_text"):
        return {"type": "text", "text": part.get("text")}
    rest = {k: v for k, v in part.items() if k != "type"} if isinstance(part, dict) else {}
    if kind == "input_image":
        if not (url := rest.pop("image_url", None)):
            raise InputError("Chat Completions takes an image only by its URL; use --api responses")
        return {"type": "image_url", "image_url": {"url": url, **rest}}
    return {"type": "file", "file": rest} if kind == "input_file" else part


def input_turn(turn: Any) -> Any:
    role, content = dig(turn, "role"), dig(turn, "content")
    if role is None:
        return input_item(turn)
    if isinstance(content, list):
        content = (
            assistants_text(content) if role == "assistant" else list(map(input_part, content))
        )
    return {"role": role, "content": content or dig(turn, "refusal") or ""}


def input_item(item: Any) -> Any:
    """Convert an item for the Responses API, which only a tool's result in parts needs."""
    parts = dig(item, "output") if dig(item, "type") == "function_call_output" else None
    return item | {"output": list(map(input_part, parts))} if isinstance(parts, list) else item


def assistants_text(parts: list[Any]) -> str:
    texts = [dig(part, "refusal") or dig(part, "text") for part in parts]
    if None in texts:
        raise InputError("the Responses API takes only text from the assistant; use --api chat")
    return "".join(map(as_text, texts))


def input_part(part: Any) -> Any:
    if (kind := dig(part, "type")) == "text":
        return {"type": "input_text", "text": part.get("text")}
    if kind == "image_url":
        url, detail = dig(part, kind, "url") or part.get(kind), dig(part, kind, "detail") or "auto"
        return {"type": "input_image", "image_url": url, "detail": detail}
    if kind == "file" and isinstance(part.get("file"), dict):
        return {"type": "input_file", **part["file"]}
    if not str(kind).startswith("input_"):
        raise InputError(f"the Responses API has no part of the type {kind!r}; use --api chat")
    return part


def uses_tools(body: Json, turns: list[Any]) -> bool:
    """Say whether a request offers tools, or has calls or their results in its history."""
    for turn in turns:
        has_calls = dig(turn, "tool_calls") or dig(turn, "function_call")
        if has_calls or dig(turn, "role") in ("tool", "function", None):
            return True
    return "tools" in body


def for_chat(body: Json) -> Json:
    """Return the request with its history as Chat Completions takes it."""
    if any(dig(turn, "type") == "reasoning" for turn in body["messages"]):
        raise InputError("a reasoning item needs --api responses; use that, or remove it")
    return body | {"messages": with_whole_calls(body["messages"])}


def for_responses(body: Json) -> Json:
    """Return the request with its history and its tools as the Responses API takes them."""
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
    """Yield a turn's calls, or its result, as items of their own."""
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
    """Convert items of the Responses API, and the older function_call, to chat turns."""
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
    """Give each call in a history an id that its result repeats, and arguments as text."""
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
