"""A server's response to a reply, with a reader for each API."""

import re
from dataclasses import dataclass
from typing import Any

from abkit.jsondata import LENIENT, children, dig, parse_json
from abkit.models.faults import read_error
from abkit.models.reply import CallError, Kind, Reply, Response, tool_calls
from abkit.models.usage import read_usage
from abkit.text import as_text

# How a provider can say that a reply ended, and the kind that this makes it.
ENDINGS = {
    "refusal$": Kind.REFUSAL,
    "content.filter|safety|prohibited_content|recitation|blocklist|sensitive": Kind.FILTERED,
    ".*(length|max_.*tokens|incomplete)": Kind.CUT_OFF,
}
BROKEN_OFF = re.compile("(?i)error|fail|cancel|abort|queued|in_progress|insufficient|time_?out")


@dataclass(frozen=True)
class Said:
    """What the model said, in the same form for both APIs."""

    parts: list[Any]
    calls: list[Any]
    ending: str
    has_thought: bool = False


def read_response(response: Response, max_tokens: int | None, asked: Any = None) -> Reply:
    """A reply to score, or a CallError. `asked` is the prompt, which an error may echo."""
    data = json_in(response)
    error = dig(data, "error") or dig(data, "choices", 0, "error")
    if response.status >= 300 or error:
        return read_error(response, error or data, max_tokens, as_text(asked))
    said = read_chat_reply(data) or read_responses_reply(data)
    if said is None:
        body = response.body.strip() or "empty"
        raise CallError("transient", f"not a model's reply: {body}", "check the base URL")
    if BROKEN_OFF.search(said.ending):
        raise CallError("transient", f"the provider ended the reply with {said.ending!r}")
    return reply_from(said, data, max_tokens, response.latency)


def json_in(response: Response) -> Any:
    """None if the body is not JSON."""
    try:
        data = parse_json(response.body, LENIENT)
    except ValueError:
        encoding = response.headers.get("content-encoding", "identity")
        if encoding != "identity" and response.status < 300:
            cause = f"the reply is compressed with {encoding}, which was not asked for"
            raise CallError("settings", cause, "turn that off in the server or its proxy") from None
        return None
    return dig(data, 0) if isinstance(data, list) else data  # Some wrap an error in a list.


def read_chat_reply(data: Any) -> Said | None:
    message = dig(data, "choices", 0, "message")
    ending = str(dig(data, "choices", 0, "finish_reason") or "")
    if not isinstance(message, dict) and kind_of_ending(ending) != Kind.FILTERED:
        return None
    calls = [dig(call, "function") for call in children(dig(message, "tool_calls"))]
    has_thought = bool(dig(message, "reasoning") or dig(message, "reasoning_content"))
    return Said(parts_of(message), calls, ending, has_thought)


def read_responses_reply(data: Any) -> Said | None:
    output = dig(data, "output")
    if not isinstance(output, list):
        return None
    messages = [item for item in output if dig(item, "type") == "message"]
    final = [item for item in messages if item.get("phase") == "final_answer"]
    parts = [part for item in final or messages for part in parts_of(item)]
    calls = [item for item in output if dig(item, "type") == "function_call"]
    return Said(parts, calls, str(dig(data, "incomplete_details", "reason") or data.get("status")))


def parts_of(message: Any) -> list[Any]:
    content = dig(message, "content")
    parts = content if isinstance(content, list) else [{"type": "text", "text": content}]
    return [*parts, {"refusal": dig(message, "refusal")}]


def kind_of_ending(ending: str) -> Kind:
    """The kind of reply that a provider's or another tool's reason for stopping stands for."""
    kinds = (kind for words, kind in ENDINGS.items() if re.match(words, ending, re.IGNORECASE))
    return next(kinds, Kind.OK)


def reply_from(said: Said, data: Any, max_tokens: int | None, latency: float | None) -> Reply:
    usage = read_usage(dig(data, "usage"))
    refusal = text_of_parts(said.parts, "refusal")
    texts = [part for part in said.parts if dig(part, "type") in ("text", "output_text")]
    text = refusal or text_of_parts(texts, "text")
    is_silent = not any([text, said.calls, said.has_thought, usage.output_tokens])
    if is_silent and said.ending.lower() in ("", "none", "other", "unknown"):
        raise CallError("transient", "the provider sent no text, no tokens and no reason why")
    kind = Kind.REFUSAL if refusal else kind_of_ending(said.ending)
    # Local servers call a Responses reply "completed" even when it hit the cap.
    at_the_cap = max_tokens is not None and (usage.output_tokens or 0) >= max_tokens
    if kind == Kind.OK and said.ending == "completed" and at_the_cap:
        kind = Kind.CUT_OFF
    return Reply(
        text=text,
        kind=kind,
        latency=latency,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cached_tokens=usage.cached_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        cost=usage.cost,
        model=text_of_parts([data], "model") or None,
        fingerprint=text_of_parts([data], "system_fingerprint") or None,
        tool_calls=tool_calls(said.calls),
    )


def text_of_parts(parts: list[Any], key: str) -> str:
    return "".join(as_text(dig(part, key) or "") for part in parts)
