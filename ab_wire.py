"""The shapes on the wire: request bodies, replies and errors of both APIs."""

import email.utils
import math
import re
import time
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from ab_http import Response
from ab_input import LENIENT, Json, as_text, parse_json
from ab_prompts import Messages, Variant

__all__: list[str] = []

LONGEST_WAIT = 120  # Seconds. A longer hint means "come back another time".

# Errors that the prompt caused. They count against it: leaving them out would flatter it.
PROMPT_FAULTS = {
    "filtered": r"content_filter|content_policy|moderation",
    "failed_json": r"json_validate_failed",
    "too_long": r"context[_ ](length|size|window)|prompt is too long",
}
BAD_KEY = r"API_KEY_INVALID|(invalid|incorrect)[_ ]api[_ ]key|API key not valid"
BAD_MODEL = r"model_not_found|invalid[_ ]model|not a valid model|model not exist"
# Never the bare word "quota": some per-minute limits use it too.
NO_CREDIT = r"insufficient_quota|credit[_ ]balance|billing_not_active|spend_limit_exceeded"
NONE_TODAY = r"(?s)per[_-]?day|\([RT]PD\)|limit: 0\b|^(?!.*per[ _-]?min).*per day"
NEVER_FITS = r"request too large"


@dataclass(slots=True)
class Reply:
    text: str = ""
    kind: str = "ok"  # ok, cut_off, refusal, one of PROMPT_FAULTS, or error: no usable reply.
    error: str | None = None
    latency: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None  # The provider's own figure.
    model: str | None = None
    fingerprint: str | None = None


class CallError(Exception):
    """A call that gave no reply. Its `kind` says what can be done about that.

    transient, adapted: try again. failed: the user's own function raised.
    rejected: this request will never work. settings: none will. quota: none will today.
    """

    def __init__(
        self, kind: str, cause: str, fix: str = "", wait: float | None = None, status: int = 0
    ) -> None:
        super().__init__(kind, fix)  # Not the cause: until it is redacted it may echo a key.
        self.kind, self.cause, self.fix, self.wait, self.status = kind, cause, fix, wait, status

    def __str__(self) -> str:
        return f"{self.cause}; {self.fix}" if self.fix else self.cause


def request_body(variant: Variant, messages: Messages, refused: Collection[str] = ()) -> Json:
    """Only what was asked for, since servers reject fields that they do not know."""
    body: Json = {"model": variant.model}
    if variant.temperature is not None or "temperature" not in refused:
        body["temperature"] = float(variant.temperature or 0)
    schema = variant.schema and {"name": "reply", "schema": variant.schema, "strict": True}
    if variant.api == "responses":
        if variant.system:
            body["instructions"], messages = messages[0]["content"], messages[1:]
        first = messages[0]
        plain = len(messages) == 1 and first["role"] == "user"
        body |= {
            "input": first["content"] if plain and isinstance(first["content"], str) else messages,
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
    return {key: value for key, value in body.items() if value is not None} | (variant.params or {})


def dig(value: Any, *path: str | int) -> Any:
    """The value at this path, or None. Any part of a reply may be absent or oddly typed."""
    for step in path:
        if isinstance(value, dict):
            value = value.get(step)
        else:
            value = value[0] if step == 0 and isinstance(value, list) and value else None
    return value


def read_response(response: Response, max_tokens: int | None) -> Reply:
    """A reply to score, or a CallError."""
    try:
        data = parse_json(response.body, LENIENT)
    except ValueError:
        data = None
    if isinstance(data, list):  # Some servers wrap an error in a list.
        data = dig(data, 0)
    choice = dig(data, "choices", 0)
    error = dig(data, "error") or dig(choice, "error")
    if response.status >= 300 or error:
        return read_error(response, data, error or data)
    ending = dig(choice, "finish_reason")
    if isinstance(dig(choice, "message"), dict) or ending == "content_filter":
        parts = parts_of(choice.get("message"))
    elif isinstance(dig(data, "output"), list):
        parts = responses_parts(data["output"])
        ending = dig(data, "incomplete_details", "reason") or data.get("status")
    else:
        said = response.body.strip() or "empty"
        raise CallError("transient", f"not a model's reply: {said}", "check the base URL")
    if re.search("error|fail|cancel|queued|in_progress|insufficient", str(ending)):
        raise CallError("transient", f"the provider ended the reply with {ending!r}")

    reply = read_usage(data)
    refusal = "".join(as_text(dig(part, "refusal") or "") for part in parts)
    texts = (part for part in parts if dig(part, "type") in ("text", "output_text"))
    reply.text = refusal or "".join(as_text(part.get("text") or "") for part in texts)
    # Local servers call a Responses reply "completed" even when it hit the cap.
    at_cap = ending == "completed" and (reply.output_tokens or 0) >= (max_tokens or math.inf)
    if refusal or ending == "refusal":
        reply.kind = "refusal"
    elif ending == "content_filter":
        reply.kind = "filtered"
    elif at_cap or re.search("length|max_.*tokens|incomplete", str(ending)):
        reply.kind = "cut_off"
    return reply


def parts_of(message: Any) -> list[Any]:
    content = dig(message, "content")
    parts = content if isinstance(content, list) else [{"type": "text", "text": content}]
    return [*parts, {"refusal": dig(message, "refusal")}]


def responses_parts(output: list[Any]) -> list[Any]:
    messages = [item for item in output if dig(item, "type") == "message"]
    final = [item for item in messages if item.get("phase") == "final_answer"]
    return [part for item in final or messages for part in parts_of(item)]


def read_usage(data: Json) -> Reply:
    given = data["usage"].items() if isinstance(data.get("usage"), dict) else ()
    usage = {name: n for name, n in given if type(n) in (int, float) and 0 <= n < 1e12}
    sent, total = usage.get("prompt_tokens", usage.get("input_tokens")), usage.get("total_tokens")
    received = usage.get("completion_tokens", usage.get("output_tokens"))
    if sent is not None and total is not None:  # Some gateways count thinking in the total only.
        received = max(received or 0, total - sent)
    model, fingerprint = data.get("model"), data.get("system_fingerprint")
    return Reply(
        input_tokens=sent,
        output_tokens=received,
        cost=usage.get("cost"),
        model=as_text(model) if model else None,
        fingerprint=as_text(fingerprint) if fingerprint else None,
    )


def read_error(response: Response, data: Any, error: Any) -> Reply:
    status, code = response.status, dig(error, "code")
    if status < 300 and type(code) is int and 400 <= code < 600:
        status = code
    said = as_text(dig(error, "message") or dig(error, "detail") or error or response.body)
    if param := dig(error, "param"):
        said += f" (parameter {param})"
    wait = wait_hint(response, error)

    def mentions(pattern: str) -> bool:
        return re.search(pattern, response.body, re.IGNORECASE) is not None

    def failure(kind: str, fix: str = "") -> CallError:
        return CallError(kind, f"HTTP {status}: {said.strip()}", fix, wait, status)

    if status < 500 and status not in (401, 402, 404, 429) and data is not None:
        # Not the whole body: it may echo a prompt that happens to use these words.
        reason = [dig(error, key) for key in ("code", "type", "message")]
        for kind, pattern in PROMPT_FAULTS.items():
            if any(isinstance(part, str) and re.search(pattern, part, re.I) for part in reason):
                return Reply(as_text(dig(error, "failed_generation") or ""), kind, said)
    if 300 <= status < 400:
        said = f"redirect to {response.headers.get('location', '').partition('?')[0]}"
        raise failure("settings", "if you trust that address, use it as the base URL")
    if status == 403 and data is None:
        raise failure("settings", "a firewall or CDN blocked the request; the key may be fine")
    if status in (401, 403) or mentions(BAD_KEY):
        raise failure("settings", "check the API key")
    if status in (404, 405) or mentions(BAD_MODEL) or (status < 300 and mentions("endpoint")):
        raise failure("settings", "check the model name and the base URL (most end in /v1)")
    if status == 413 or mentions(NEVER_FITS):
        raise failure("rejected", "waiting will not help; lower --max-tokens")
    if mentions(NO_CREDIT) or (status == 402 and wait is None):
        raise failure("quota", "the credit is spent; add some")
    if status == 429 and mentions(NONE_TODAY):
        raise failure("quota", "the daily quota is spent; wait for it to renew")
    if (wait or 0) > LONGEST_WAIT:
        raise failure("quota", f"the server asks for a wait of {wait:.0f} s")
    usual = status < 300 or status >= 500 or status in (402, 408, 409, 429)
    retry = {"true": True, "false": False}.get(response.headers.get("x-should-retry", ""), usual)
    raise failure("transient") if retry else failure("rejected", "check the prompt's settings")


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
