"""Whose fault an error is: the prompt's, the settings', the quota's or the provider's."""

import email.utils
import math
import re
import time
from typing import Any

from abkit.base.records import dig
from abkit.base.text import as_text
from abkit.calls.reply import CallError, Response

LONGEST_WAIT = 120  # Seconds. A longer hint means "come back another time".

PROMPT_CODES = {
    "content_filter": "filtered",
    "content_policy_violation": "filtered",
    "moderation_blocked": "filtered",
    "refusal": "filtered",
    "json_validate_failed": "failed_json",
    "tool_use_failed": "failed_json",
    "context_length_exceeded": "too_long",
    "exceed_context_size_error": "too_long",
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


def read_error(
    response: Response, data: Any, error: Any, max_tokens: int | None, asked: str
) -> tuple[str, str]:
    """The kind of reply and the server's words, if the prompt is at fault. Else a CallError."""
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
    if (fault == "too_long" and context and (max_tokens or 0) >= float(context[1])) or (
        not fault and mentions(CAP_TOO_HIGH, said)
    ):
        raise failure("settings", "lower --max-tokens")
    if fault:
        return fault, said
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
    return next((PROMPT_CODES[code] for code in map(str, codes) if code in PROMPT_CODES), None)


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
