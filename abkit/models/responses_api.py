"""Requests for the Responses API, and its forms of content to and from those of chat."""

from typing import Any

from abkit.errors import InputError
from abkit.inputs.conversations import Messages
from abkit.inputs.variants import Variant
from abkit.jsondata import Json, dig
from abkit.text import as_text


def own_fields(variant: Variant, messages: Messages, schema: Json | None) -> Json:
    """The fields that chat lacks. A log knows a call by these, so they must not change."""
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
    """A request for the Responses API, with any content parts of chat converted."""
    turns = body["input"]
    return body | {"input": list(map(input_turn, turns))} if isinstance(turns, list) else body


def with_chat_parts(body: Json) -> Json:
    """A request for Chat Completions, with any content parts of the Responses API converted."""
    turns = body["messages"]
    return body | {"messages": list(map(chat_turn, turns))} if isinstance(turns, list) else body


def chat_turn(turn: Any) -> Any:
    content = dig(turn, "content")
    return turn | {"content": list(map(chat_part, content))} if isinstance(content, list) else turn


def chat_part(part: Any) -> Any:
    """A server may know other parts that we do not."""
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
    """It needs no converting, unless it is a tool's result in parts."""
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
