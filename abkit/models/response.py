"""Read a server's response as a reply, or work out whose fault its error is."""

import email.utils
import math
import re
import time
from collections.abc import Container
from dataclasses import dataclass
from typing import Any

from abkit.jsondata import LENIENT, children, dig, parse_json, unpacked
from abkit.models.reply import CallError, Kind, Reply, Response, read_usage, tool_calls
from abkit.text import as_text

# How a provider can say that a reply ended, and the kind that this makes it.
ENDINGS = {
    "refusal$": Kind.REFUSAL,
    "content.filter|safety|prohibited_content|recitation|blocklist|sensitive": Kind.FILTERED,
    ".*(length|max_.*tokens|incomplete)": Kind.CUT_OFF,
}
BROKEN_OFF = re.compile("(?i)error|fail|cancel|abort|queued|in_progress|insufficient|time_?out")

LONGEST_WAIT = 120  # Seconds. A longer hint means "come back another time".
ANY_STATUS = range(1000)
BAD_REQUEST = (400, 403, 413, 422)
NOT_DOWN = set(ANY_STATUS) - {503}  # With 503, a content filter may itself be what is down.
GUARDRAIL_KEYS = ("reasons", "flagged_input", "patterns")
WAIT_IN_WORDS = re.compile(
    r'(?i)(?:"retryDelay":\s*"|(?:try again|retry) (?:in|after) )'
    r"(?:(?P<minutes>\d+)m)?(?P<seconds>[\d.]+) ?s"
)
PROMPT_PARAMETERS = re.compile(r"|messages?\b.*|input.*|prompt|max_\w*tokens")

PROMPT_KINDS = ("filtered", "failed_json", "too_long", "cut_off")
# Servers word this in many ways: something that has a length, and that it is too much.
LENGTH = r"context|prompt|inputs?|conversation|messages?|model length|sequence length|token count"
EXCESS = r"too (?:long|many)|exceed\w*|longer than|overflow\w*|(?:is|are) over"
TOO_LONG = (
    rf"\b(?:{LENGTH})\b[^.]{{0,80}}?\b(?:{EXCESS})|\b(?:{EXCESS})[^.]{{0,60}}?\b(?:{LENGTH})\b"
    rf"|max\w* (?:{LENGTH}) (?:length|size|window)|too many (?:input |prompt )?tokens"
    r"|reduce the length of|tokens[^.]{0,30}must be <= \d+"
)
OTHER_LIMITS = r"per[ _-]?(?:min|sec|hour|day)|rate.?limit|quota|credit|deadline|\bimages?\b|bytes"
FILTERED = (
    "flagged as potentially violating|requires moderation|content exists risk"
    r"|violat\w+ (?:our|the) (?:usage|content|safety) polic|(?:inappropriate|prohibited) content"
    "|blocked by (?:the |our |a )?(?:content|safety) (?:filter|polic)"
)
# Ollama and llama.cpp answer 500 when they cannot parse the tool call that the model wrote.
MALFORMED_CALL = (
    r"error parsing tool call|failed to parse (?:tool call|input at pos)|XML syntax error on line"
    r"|does not match the expected [\w-]+ format"
)
CAP_TOO_HIGH = r"max_\w*tokens\W* (is too large|must be (less|at most))"
LOWER_THE_CAP = "lower --max-tokens"
CHECK_THE_KEY = "check the API key"
CHECK_THE_MODEL = "check the model name and the base URL (most end in /v1)"
NO_CREDIT = "the credit is spent; add some"


@dataclass(frozen=True)
class Said:
    """What the model said, in the same form for both APIs."""

    parts: list[Any]
    calls: list[Any]
    ending: str
    has_thought: bool = False


def read_response(response: Response, max_tokens: int | None, asked: Any = None) -> Reply:
    """Read a reply to score, or raise CallError. An error may echo the prompt, `asked`."""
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
    """Parse the body, or return None if it is not JSON."""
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
    """Turn a provider's or another tool's reason for stopping into a kind of reply."""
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
        cost=usage.billed,
        model=text_of_parts([data], "model") or None,
        fingerprint=text_of_parts([data], "system_fingerprint") or None,
        tool_calls=tool_calls(said.calls),
    )


def text_of_parts(parts: list[Any], key: str) -> str:
    return "".join(as_text(dig(part, key) or "") for part in parts)


@dataclass(frozen=True)
class ErrorRule:
    """An error with one of these statuses, and this code or these words, is of this kind.

    The kinds in PROMPT_KINDS count against the prompt. A status alone never blames it.
    """

    statuses: Container[int]
    kind: str
    advice: str = ""
    code: str = ""
    words: str = ""
    unless: str = ""  # Words that rule it out.


RULES = [
    ErrorRule(
        NOT_DOWN,
        "filtered",
        code=r"content_filter|\w+_policy(_violation)?|moderation_blocked|refusal|guardrail"
        "|data_inspection_failed",
    ),
    ErrorRule(NOT_DOWN, "failed_json", code="json_validate_failed|tool_use_failed"),
    ErrorRule(NOT_DOWN, "too_long", code="context_length_exceeded|exceed_context_size_error"),
    ErrorRule(NOT_DOWN, "failed_json", words=MALFORMED_CALL),
    ErrorRule(BAD_REQUEST, "filtered", words=FILTERED),
    ErrorRule(BAD_REQUEST, "cut_off", words=r"(?:output limit|max_\w*tokens)[^.]{0,30} reached"),
    ErrorRule(BAD_REQUEST, "too_long", words=TOO_LONG, unless=OTHER_LIMITS),
    ErrorRule(ANY_STATUS, "settings", LOWER_THE_CAP, words=CAP_TOO_HIGH),
    ErrorRule(range(300, 400), "settings", "if you trust that address, use it as the base URL"),
    ErrorRule([407], "settings", "check the user and password in http_proxy"),
    ErrorRule([403], "settings", "a firewall or CDN blocked it; the key may be fine", "not_json"),
    ErrorRule(
        [403],
        "quota",
        "raise the key's own spending cap; more credit will not help",
        words="limit exceeded",
    ),
    ErrorRule(
        ANY_STATUS,
        "settings",
        "choose a model that is offered in your region; the key is fine",
        words="not available in your (region|country)|unsupported_country"
        "|location is not supported",
    ),
    ErrorRule([402], "quota", f"{LOWER_THE_CAP}, or add credit", words=r"max_\w*tokens"),
    # Never the bare word "quota": some limits for each minute use it too.
    ErrorRule(
        ANY_STATUS,
        "quota",
        NO_CREDIT,
        words="insufficient[_ ](quota|balance|credit|funds)|credit[_ ]balance|billing_not_active"
        "|spend_limit_exceeded|(used all|out of|no)( available| remaining| your)* credits",
    ),
    ErrorRule([401, 403], "settings", CHECK_THE_KEY),
    ErrorRule(
        ANY_STATUS,
        "settings",
        CHECK_THE_KEY,
        words="API_KEY_INVALID|(invalid|incorrect)[_ ]api[_ ]key|API key not valid",
    ),
    ErrorRule([404, 405], "settings", CHECK_THE_MODEL),
    ErrorRule(
        ANY_STATUS,
        "settings",
        CHECK_THE_MODEL,
        words="model_not_found|invalid[_ ]model|not a valid model|model not (exist|found)",
    ),
    ErrorRule(range(300), "settings", CHECK_THE_MODEL, words="endpoint"),
    ErrorRule([413], "rejected", f"waiting will not help; {LOWER_THE_CAP}"),
    ErrorRule(
        ANY_STATUS, "rejected", f"waiting will not help; {LOWER_THE_CAP}", words="request too large"
    ),
    ErrorRule([402], "quota", NO_CREDIT, code="no_wait"),
    ErrorRule(
        [429],
        "quota",
        "the daily quota is spent; wait for it to renew",
        words=r"per[_-]?day|\([RT]PD\)|limit: 0\b",
    ),
    ErrorRule(
        [429],
        "quota",
        "the daily quota is spent; wait for it to renew",
        words="per day",
        unless="per[ _-]?min",
    ),
    ErrorRule(ANY_STATUS, "quota", "the server asks for a wait of {wait:.0f} s", code="long_wait"),
    ErrorRule(ANY_STATUS, "transient", code="should_retry"),
    ErrorRule(ANY_STATUS, "rejected", "check the prompt's settings"),
]


@dataclass(frozen=True)
class Fault:
    """An error as the rules see it. Some of its `codes` are ours, for what only the head shows."""

    status: int
    codes: list[str]
    message: str
    body: str
    parameter: str = ""
    wait: float | None = None


def read_error(response: Response, error: Any, max_tokens: int | None, asked: str) -> Reply:
    """Return a reply that counts against the prompt, if that is at fault, or raise CallError.

    `error` is None if the body is not JSON. `asked` is the prompt, which the error may echo.
    """
    fault = fault_in(response, error)
    rule = next(rule for rule in RULES if rule_fits(rule, fault, asked))
    if rule.kind == "too_long" and cap_fills_the_context(fault.message, max_tokens):
        rule = ErrorRule(ANY_STATUS, "settings", LOWER_THE_CAP)
    if rule.kind in PROMPT_KINDS:
        text = as_text(dig(error, "failed_generation") or "")
        return Reply(text, Kind(rule.kind), fault.message, response.latency)
    cause = f"HTTP {fault.status}: {fault.message}"
    advice = rule.advice.format(wait=fault.wait)
    raise CallError(rule.kind, cause, advice, fault.wait, fault.status, fault.parameter)


def prompt_fault_in(message: str) -> Kind | None:
    """Return the kind of an error that is known only as text, if the prompt caused it."""
    if re.search(r"\b(429|5\d\d)\b", message[:80]) and not has_words(MALFORMED_CALL, message, ""):
        return None
    fault = Fault(400, re.findall(r"[a-z]+(?:_[a-z]+)+", message), message, message)
    rule = next(rule for rule in RULES if rule_fits(rule, fault, ""))
    return Kind(rule.kind) if rule.kind in PROMPT_KINDS else None


def rule_fits(rule: ErrorRule, fault: Fault, asked: str) -> bool:
    if fault.status not in rule.statuses:
        return False
    if rule.code:
        return any(re.fullmatch(rule.code, code) for code in fault.codes)
    if not rule.words:
        return True
    text = f"{fault.message}\n{fault.body}"
    if rule.kind in PROMPT_KINDS:  # To blame the prompt takes the server's own sentence about it.
        if "not_json" in fault.codes or not PROMPT_PARAMETERS.fullmatch(fault.parameter):
            return False
        text = fault.message
    return has_words(rule.words, text, asked) and not has_words(rule.unless, text, asked)


def has_words(words: str, text: str, asked: str) -> bool:
    """Say whether an error has these words. Any that the prompt has too may be its echo."""
    found = re.finditer(words, text, re.IGNORECASE) if words else ()
    return any(match[0].lower() not in asked.lower() for match in found)


def cap_fills_the_context(message: str, max_tokens: int | None) -> bool:
    context = re.search(r"(?i)context (?:length|size|window) (?:is |of |\()(\d{1,12})", message)
    return context is not None and (max_tokens or 0) >= int(context[1])


def fault_in(response: Response, error: Any) -> Fault:
    status, code = response.status, dig(error, "code")
    if status < 300 and type(code) is int and 400 <= code < 600:
        status = code
    message = message_of(error) or response.body.strip()
    # A gateway puts the provider's own error inside its own.
    raw = unpacked(dig(error, "metadata", "raw"))
    inner = dig(raw, "error") or dig(raw, 0, "error") or raw
    if inner:
        message += f": {message_of(inner)}"
    parameter = as_text(dig(error, "param") or dig(inner, "param") or "")
    if parameter:
        message += f" (parameter {parameter})"
    if 300 <= status < 400:
        message = f"redirect to {response.headers.get('location', '').partition('?')[0]}"
    wait = wait_hint(response, error)
    codes = [*codes_of(error), *codes_of(inner), *own_codes(response, error, status, wait)]
    return Fault(status, codes, message, response.body, parameter, wait)


def message_of(error: Any) -> str:
    return as_text(dig(error, "message") or dig(error, "detail") or error or "").strip()


def codes_of(error: Any) -> list[str]:
    codes = (dig(error, "code"), dig(error, "type"), dig(error, "metadata", "error_type"))
    return [code for code in codes if isinstance(code, str)]


def own_codes(response: Response, error: Any, status: int, wait: float | None) -> list[str]:
    usually_passes = status < 300 or status >= 500 or status in (402, 408, 409, 429)
    told = response.headers.get("x-should-retry")
    facts = {
        "not_json": error is None,
        "guardrail": status == 403 and any(dig(error, "metadata", key) for key in GUARDRAIL_KEYS),
        "no_wait": wait is None,
        "long_wait": wait is not None and wait > LONGEST_WAIT,
        "should_retry": told == "true" or (usually_passes and told != "false"),
    }
    return [code for code, is_so in facts.items() if is_so]


def wait_hint(response: Response, error: Any) -> float | None:
    """Return the first positive wait that the server asks for, in seconds.

    A wait of zero is no hint.
    """
    headers = response.headers
    inner = dig(error, "metadata", "headers")
    if isinstance(inner, dict):
        headers = {name.lower(): str(value) for name, value in inner.items()} | headers
    hints = [
        seconds_in(headers.get("retry-after-ms")) / 1000,
        seconds_in(headers.get("retry-after")),
    ]
    date = email.utils.parsedate_tz(headers.get("retry-after", ""))
    if date and date[0] < 9999:
        hints.append(email.utils.mktime_tz(date) - time.time())
    if delay := WAIT_IN_WORDS.search(response.body):
        hints.append(60 * seconds_in(delay["minutes"]) + seconds_in(delay["seconds"]))
    if response.status in (200, 429):  # In milliseconds since 1970.
        hints.append(seconds_in(headers.get("x-ratelimit-reset")) / 1000 - time.time())
    return next((hint for hint in hints if 0 < hint < math.inf), None)


def seconds_in(text: str | None) -> float:
    return float(text) if text and re.fullmatch(r"\d+(\.\d+)?", text.strip()) else 0.0
