"""A server's response to a reply, for both APIs."""

import math
import re
from typing import Any

from abkit.base.records import LENIENT, Json, amount, children, dig, parse_json
from abkit.base.text import as_text
from abkit.calls.faults import read_error
from abkit.calls.reply import CallError, Reply, Response, ToolCall

BROKEN_OFF = re.compile("(?i)error|fail|cancel|abort|queued|in_progress|insufficient|time_?out")
CUT_OFF = re.compile("(?i)length|max_.*tokens|incomplete")
FILTERED = re.compile("(?i)content_filter|safety|prohibited_content|recitation|blocklist")
CACHE_COUNTS = ("cache_read_input_tokens", "cache_creation_input_tokens")


def read_response(
    response: Response, max_tokens: int | None, asked: Any = None, latency: float | None = None
) -> Reply:
    """A reply to score, or a CallError. `asked` is the prompt, which an error may echo."""
    try:
        data = parse_json(response.body, LENIENT)
    except ValueError:
        data = None
    if isinstance(data, list):  # Some servers wrap an error in a list.
        data = dig(data, 0)
    choice = dig(data, "choices", 0)
    error = dig(data, "error") or dig(choice, "error")
    if response.status >= 300 or error:
        kind, said = read_error(response, data, error or data, max_tokens, as_text(asked))
        return Reply(as_text(dig(error, "failed_generation") or ""), kind, said, latency)
    message, ending = dig(choice, "message"), str(dig(choice, "finish_reason") or "")
    if isinstance(message, dict) or FILTERED.match(ending):
        parts = parts_of(message)
        calls = [dig(call, "function") for call in children(dig(message, "tool_calls"))]
    elif isinstance(output := dig(data, "output"), list):
        parts = responses_parts(output)
        calls = [item for item in output if dig(item, "type") == "function_call"]
        ending = str(dig(data, "incomplete_details", "reason") or data.get("status") or "")
    else:
        said = response.body.strip() or "empty"
        raise CallError("transient", f"not a model's reply: {said}", "check the base URL")
    if BROKEN_OFF.search(ending):
        raise CallError("transient", f"the provider ended the reply with {ending!r}")

    sent, received, cached, cost = read_usage(data)
    refusal = "".join(as_text(dig(part, "refusal") or "") for part in parts)
    texts = (part for part in parts if dig(part, "type") in ("text", "output_text"))
    text = refusal or "".join(as_text(part.get("text") or "") for part in texts)
    thought = dig(message, "reasoning") or dig(message, "reasoning_content")
    if not (text or calls or thought or received) and ending.lower() in ("", "other", "unknown"):
        raise CallError("transient", "the provider sent no text, no tokens and no reason why")
    # Local servers call a Responses reply "completed" even when it hit the cap.
    at_cap = ending == "completed" and (received or 0) >= (max_tokens or math.inf)
    kind = "cut_off" if at_cap or CUT_OFF.search(ending) else "ok"
    if refusal or ending.lower() == "refusal":
        kind = "refusal"
    elif FILTERED.match(ending):
        kind = "filtered"
    model, mark = (as_text(data.get(key) or "") or None for key in ("model", "system_fingerprint"))
    figures = (latency, sent, received, cost)
    return Reply(text, kind, None, *figures, model, mark, tool_calls(calls), cached_tokens=cached)


def tool_calls(calls: list[Any]) -> list[ToolCall] | None:
    made = [(as_text(dig(call, "name") or ""), dig(call, "arguments") or {}) for call in calls]
    return [ToolCall(name, as_text(arguments)) for name, arguments in made] or None


def parts_of(message: Any) -> list[Any]:
    content = dig(message, "content")
    parts = content if isinstance(content, list) else [{"type": "text", "text": content}]
    return [*parts, {"refusal": dig(message, "refusal")}]


def responses_parts(output: list[Any]) -> list[Any]:
    messages = [item for item in output if dig(item, "type") == "message"]
    final = [item for item in messages if item.get("phase") == "final_answer"]
    return [part for item in final or messages for part in parts_of(item)]


def read_usage(data: Json) -> tuple[int | None, int | None, int | None, float | None]:
    """Tokens in, out and cached, and the cost."""
    usage = data["usage"] if isinstance(data.get("usage"), dict) else {}
    sent = amount(usage.get("prompt_tokens", usage.get("input_tokens")))
    received = amount(usage.get("completion_tokens", usage.get("output_tokens")))
    total, cost = amount(usage.get("total_tokens")), amount(usage.get("cost"))
    details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details")
    cached = sum(amount(usage.get(key)) or 0 for key in CACHE_COUNTS)
    cached = cached or amount(dig(details, "cached_tokens") or usage.get("cached_tokens")) or 0
    if sent is not None and total is not None:
        # Some gateways count thinking in the total only, and some count the cache there only.
        apart = cached > sent or total == sent + (received or 0) + cached
        received = max(received or 0, total - sent - (cached if apart else 0))
    if usage.get("is_byok") is True:  # A gateway bills its fee, and the user's own key the rest.
        upstream = amount(dig(usage, "cost_details", "upstream_inference_cost"))
        cost = None if upstream is None else (cost or 0) + upstream
    return sent, received, cached or None, cost
