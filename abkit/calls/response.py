"""A server's response to a reply, for both APIs, or to whose fault it is that there is none."""

import email.utils
import math
import re
import time
from typing import Any

from abkit.base.records import LENIENT, Json, amount, children, dig, parse_json
from abkit.base.text import as_text
from abkit.calls.model import CallError, Reply, Response, Tokens, tool_calls

LONGEST_WAIT = 120  # Seconds. A longer hint means "come back another time".

PROMPT_CODES = {
    "filtered": ("content_filter", "content_policy_violation", "moderation_blocked", "refusal"),
    "failed_json": ("json_validate_failed", "tool_use_failed"),
    "too_long": ("context_length_exceeded", "exceed_context_size_error"),
}
GUARDRAIL_KEYS = ("reasons", "flagged_input", "patterns")
# Some servers have no code for these, so their sentence must do.
PROMPT_WORDS = {
    "flagged as potentially violating|requires moderation": "filtered",
    "maximum context length is|exceeds the (available )?context|prompt is too long": "too_long",
}
CONTEXT = r"(?i)context (?:length|size|window) (?:is |of |\()(\d+)"
CAP_TOO_HIGH = r"max_\w*tokens\W* (is too large|must be (less|at most))"
BAD_KEY = r"API_KEY_INVALID|(invalid|incorrect)[_ ]api[_ ]key|API key not valid"
BAD_MODEL = r"model_not_found|invalid[_ ]model|not a valid model|model not exist"
REGION = r"not available in your (region|country)|unsupported_country|location is not supported"
# Never the bare word "quota": some per-minute limits use it too.
NO_CREDIT = r"insufficient_quota|credit[_ ]balance|billing_not_active|spend_limit_exceeded"
NONE_TODAY = r"per[_-]?day|\([RT]PD\)|limit: 0\b"
BROKEN_OFF = re.compile("(?i)error|fail|cancel|abort|queued|in_progress|insufficient|time_?out")
CUT_OFF = re.compile("(?i)length|max_.*tokens|incomplete")
FILTERED = re.compile("(?i)content_filter|safety|prohibited_content|recitation|blocklist")
CACHE_COUNTS = ("cache_read_input_tokens", "cache_creation_input_tokens")


def read_error(response: Response, data: Any, error: Any, max_tokens: Tokens, asked: str) -> Reply:
    """A reply that counts against the prompt, if that is at fault. Else a CallError."""
    status, code = response.status, dig(error, "code")
    if status < 300 and type(code) is int and 400 <= code < 600:
        status = code
    said = as_text(dig(error, "message") or dig(error, "detail") or error or response.body)
    if param := dig(error, "param"):
        said += f" (parameter {param})"
    wait = wait_hint(response, error)

    def mentions(pattern: str, text: str = response.body) -> bool:
        """Words that the prompt has too may be its echo, and prove nothing."""
        found = re.finditer(pattern, text, re.IGNORECASE)
        return any(words[0].lower() not in asked.lower() for words in found)

    def failure(kind: str, fix: str = "") -> CallError:
        return CallError(kind, f"HTTP {status}: {said.strip()}", fix, wait, status)

    faults = [coded_fault(error, status)]
    if status in (400, 403, 413, 422) and data is not None:
        faults += [kind for words, kind in PROMPT_WORDS.items() if mentions(words, said)]
    fault, context = next(filter(None, faults), None), re.search(CONTEXT, said)
    fills_context = fault == "too_long" and context and (max_tokens or 0) >= float(context[1])
    if fills_context or (not fault and mentions(CAP_TOO_HIGH, said)):
        raise failure("settings", "lower --max-tokens")
    if fault:
        return Reply(as_text(dig(error, "failed_generation") or ""), fault, said, response.latency)
    if 300 <= status < 400:
        said = f"redirect to {response.headers.get('location', '').partition('?')[0]}"
        raise failure("settings", "if you trust that address, use it as the base URL")
    if status == 407:
        raise failure("settings", "check the user and password in http_proxy")
    if status == 403 and data is None:
        raise failure("settings", "a firewall or CDN blocked the request; the key may be fine")
    if status == 403 and mentions("limit exceeded"):
        raise failure("quota", "raise the key's own spending cap; more credit will not help")
    if mentions(REGION):
        raise failure("settings", "choose a model that is offered in your region; the key is fine")
    if status in (401, 403) or mentions(BAD_KEY):
        raise failure("settings", "check the API key")
    if status in (404, 405) or mentions(BAD_MODEL) or (status < 300 and mentions("endpoint")):
        raise failure("settings", "check the model name and the base URL (most end in /v1)")
    if status == 413 or mentions("request too large"):
        raise failure("rejected", "waiting will not help; lower --max-tokens")
    if mentions(NO_CREDIT) or (status == 402 and wait is None):
        raise failure("quota", "the credit is spent; add some")
    daily = mentions(NONE_TODAY) or (mentions("per day") and not mentions("per[ _-]?min"))
    if status == 429 and daily:
        raise failure("quota", "the daily quota is spent; wait for it to renew")
    if (wait or 0) > LONGEST_WAIT:
        raise failure("quota", f"the server asks for a wait of {wait:.0f} s")
    usual = status < 300 or status >= 500 or status in (402, 408, 409, 429)
    retry = {"true": True, "false": False}.get(response.headers.get("x-should-retry", ""), usual)
    raise failure("transient") if retry else failure("rejected", "check the prompt's settings")


def coded_fault(error: Any, status: int) -> str | None:
    """The prompt's fault, by the error's fields. A status alone never blames the prompt."""
    if status == 403 and any(dig(error, "metadata", key) for key in GUARDRAIL_KEYS):
        return "filtered"
    if status == 503:  # The filter itself may be what is down.
        return None
    codes = (dig(error, "code"), dig(error, "type"), dig(error, "metadata", "error_type"))
    return next((kind for code in codes for kind, own in PROMPT_CODES.items() if code in own), None)


def wait_hint(response: Response, error: Any) -> float | None:
    """The seconds that the server asks us to wait, in any of the ways that servers say it."""
    headers = response.headers
    if isinstance(inner := dig(error, "metadata", "headers"), dict):
        headers = {name.lower(): str(value) for name, value in inner.items()} | headers

    def number(text: str | None) -> float:
        return float(text) if text and re.fullmatch(r"\d+(\.\d+)?", text.strip()) else math.nan

    date = email.utils.parsedate_tz(headers.get("retry-after", ""))
    delay = re.search(r'"retryDelay":\s*"([\d.]+)s"', response.body)
    reset = number(headers.get("x-ratelimit-reset")) if response.status in (200, 429) else math.nan
    hints = [
        number(headers.get("retry-after-ms")) / 1000,
        number(headers.get("retry-after")),
        email.utils.mktime_tz(date) - time.time() if date and date[0] < 9999 else math.nan,
        number(delay[1] if delay else None),
        reset / 1000 - time.time(),  # Epoch milliseconds.
    ]
    return next((hint for hint in hints if 0 <= hint < math.inf), None)


def read_response(response: Response, max_tokens: Tokens, asked: Any = None) -> Reply:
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
        return read_error(response, data, error or data, max_tokens, as_text(asked))
    message, ending = dig(choice, "message"), str(dig(choice, "finish_reason") or "")
    if isinstance(message, dict) or FILTERED.match(ending):
        parts = parts_of(message)
        calls = [dig(call, "function") for call in children(dig(message, "tool_calls"))]
    elif isinstance(output := dig(data, "output"), list):
        messages = [item for item in output if dig(item, "type") == "message"]
        final = [item for item in messages if item.get("phase") == "final_answer"]
        parts = [part for item in final or messages for part in parts_of(item)]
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
    figures = (response.latency, sent, received, cost)
    return Reply(text, kind, None, *figures, model, mark, tool_calls(calls), cached_tokens=cached)


def parts_of(message: Any) -> list[Any]:
    content = dig(message, "content")
    parts = content if isinstance(content, list) else [{"type": "text", "text": content}]
    return [*parts, {"refusal": dig(message, "refusal")}]


def read_usage(data: Json) -> tuple[Tokens, Tokens, Tokens, float | None]:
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
