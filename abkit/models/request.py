"""The body of a variant's request, for both APIs."""

from collections.abc import Collection

from abkit.inputs.cases import Case
from abkit.inputs.tools import tools_for
from abkit.inputs.variants import Variant, messages_for
from abkit.jsondata import Json, children, dig, everything_in
from abkit.models.responses_api import own_fields, with_chat_parts, with_input_parts
from abkit.models.tool_history import for_chat, for_responses, uses_tools
from abkit.schema import is_strict
from abkit.text import as_text


def request_body(variant: Variant, case: Case, refused: Collection[str] = ()) -> Json:
    """Only what was asked for, since servers reject fields that they do not know.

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
    """Tables merge at every depth, unless they are of different types."""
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
    """The same request in the shapes that its API accepts."""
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
