"""A variant's request: its server, model and key, and its body for both APIs."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, cast
from urllib.parse import unquote, urlsplit

from abkit.errors import InputError, extra
from abkit.inputs.cases import Case
from abkit.inputs.variants import ENDPOINT_SETTINGS, Variant, messages_for
from abkit.jsondata import Json, children, dig
from abkit.redact import KEY_VARIABLES, QUERY_VALUE, public_url, redact, variable
from abkit.schema import is_strict

FAMILIES = [
    ("LLM_ENDPOINT", "LLM_MODEL", "LLM_API_KEY"),
    ("MC_BASE_URL", "MC_MODEL", "MC_API_KEY"),
    ("OPENAI_BASE_URL", "OPENAI_MODEL", "OPENAI_API_KEY"),
]
OPENAI_URL = "https://api.openai.com/v1"
OLLAMA_URL = "http://localhost:11434/v1"
PATHS = {"chat": "/chat/completions", "responses": "/responses"}
# Other hosts at Azure are people's own servers.
AZURE_MODELS = re.compile(r"\.(openai|cognitiveservices|ai)\.azure\.(com|us|cn)$")
TOOL_ROLES = ("tool", "function", None)
RESPONSES_PARTS = ("input_text", "output_text", "input_image", "input_file")


def with_environment(given: Json) -> Json:
    """Fill the endpoint from the first family that is set. A key stays with its family's URL."""
    family = next((f for f in FAMILIES if variable(f[0]) or variable(f[1])), FAMILIES[-1])
    url, model, key = variable(family[0]), variable(family[1]), family[2]
    if "base_url" in given:
        key = "LLM_API_KEY"
    elif url is None:
        if given.get("api_key_env", "OPENAI_API_KEY") != "OPENAI_API_KEY":
            why = "so that the key goes to its own server"
            raise InputError(f"--api-key-env needs --base-url, {why}")
        to_openai = key == "OPENAI_API_KEY" and variable(key)
        url, key = (OPENAI_URL, key) if to_openai else (OLLAMA_URL, "")
    found = {"base_url": url, "model": model, "api_key_env": variable(key) and key}
    return {name: value for name, value in found.items() if value} | given


def is_configured(given: Mapping[str, object]) -> bool:
    """Whether the user has pointed at a model. A key or a URL in the environment does not."""
    in_environment = any(variable(model) for _, model, _ in FAMILIES)
    return in_environment or any(given.get(name) for name in ("model", "models", "base_url"))


def with_defaults(variant: Variant, defaults: Json) -> Variant:
    """A variant's own settings win. One with its own URL gets only the key that it names."""
    if variant.base_url:
        defaults = {key: value for key, value in defaults.items() if key not in ENDPOINT_SETTINGS}
    settings: Json = defaults | variant.settings()
    to_responses = re.search(r"/responses/*(\?|$)", settings.get("base_url", "").strip())
    settings.setdefault("api", "responses" if to_responses else "chat")
    return replace(variant, **settings)


def call_url(variant: Variant) -> str:
    """The base may end in the API's path or not, and keeps its query."""
    base = (variant.base_url or "").strip()
    try:
        parts = urlsplit(base)
        usable = parts.scheme in ("http", "https") and parts.port != 0 and "@" not in parts.netloc
        usable = usable and bool((parts.hostname or "").encode("idna"))
    except ValueError:
        usable = False
    if not usable or not re.fullmatch("[!-~]+", base):
        form = "https://host/v1, with no spaces and no password"
        raise InputError(f"the base URL for {variant.name} must look like {form}")
    path = re.sub("(/chat/completions|/responses)?/*$", "", parts.path, count=1)
    return parts._replace(path=path + PATHS[variant.api or "chat"], fragment="").geturl()


def read_secret(name: str, setting: str, pattern: str) -> str:
    secret = variable(name)
    if secret is None:
        if not re.fullmatch(r"[A-Z][A-Z0-9_]*", name):  # It may be the key itself: do not echo.
            raise InputError(f"{setting} takes the name of a variable that is set, not a key")
        raise InputError(f"the variable {name} is not set; export the key under that name")
    if not re.fullmatch(pattern, secret):
        raise InputError(f"the key in {name} has a space or an invisible character; copy it again")
    return secret


def secret_headers(variant: Variant) -> dict[str, str]:
    extra = {k: read_secret(v, "--header", "[ -~]+") for k, v in (variant.header or {}).items()}
    if not variant.api_key_env:
        return extra
    key = read_secret(variant.api_key_env, "api_key_env", "[!-~]+")
    url = urlsplit(call_url(variant))
    azure = "api-version=" in url.query or AZURE_MODELS.search(url.hostname or "")
    entra_token = key.startswith("eyJ")
    header = variant.api_key_header or ("api-key" if azure and not entra_token else "Authorization")
    if not re.fullmatch(r"[A-Za-z0-9-]+", header):
        raise InputError("api_key_header must be a header's name, such as api-key")
    return {header: f"Bearer {key}" if header.lower() == "authorization" else key} | extra


def secrets_of(variant: Variant) -> list[str]:
    in_url = QUERY_VALUE.findall(variant.base_url or "")
    names = [variant.api_key_env or "", *(variant.header or {}).values()]
    KEY_VARIABLES.update(names)
    values = [variable(name) or "" for name in names]
    tokens = (re.sub(r"(?i)^(bearer|basic|token) +", "", value) for value in values)
    found = {*in_url, *map(unquote, in_url), *tokens}
    return sorted(filter(None, found), key=len, reverse=True)


def public(variant: Variant) -> Variant:
    """The variant as logs and reports may show it."""
    if variant.base_url is None:
        return variant
    keys = [key for key in secrets_of(variant) if len(key) >= 8]
    return replace(variant, base_url=redact(public_url(variant.base_url), keys))


def request_body(variant: Variant, case: Case, refused: Collection[str] = ()) -> Json:
    """Only what was asked for, since servers reject fields that they do not know.

    A log knows a call by this, so it must not change. What a server needs goes in `fitted`.
    """
    messages = messages_for(variant, case)
    body: Json = {"model": variant.model}
    if variant.temperature is not None or "temperature" not in refused:
        body["temperature"] = float(variant.temperature or 0)
    if variant.tools:
        body["tools"] = extra("tools", "--tools").tools_for(variant.tools, case)
    schema = variant.schema and {"name": "reply", "schema": variant.schema, "strict": True}
    schema = None if "schema" in refused else schema
    if variant.api == "responses":
        body |= extra("responses", "--api responses").request(variant, messages, schema)
    else:
        # The old spelling first: some servers silently ignore the new one.
        cap = "max_completion_tokens" if "max_tokens" in refused else "max_tokens"
        body |= {"messages": messages, cap: variant.max_tokens}
        body["reasoning_effort"] = variant.reasoning_effort
        body["response_format"] = schema and {"type": "json_schema", "json_schema": schema}
    return merged({k: v for k, v in body.items() if v is not None}, variant.params or {})


def merged(base: Json, extra: Json) -> Json:
    """Tables merge at every depth, unless they are of different types."""
    result = base | extra
    for key, new in extra.items():
        both = isinstance(old := base.get(key), dict) and isinstance(new, dict)
        if both and new.get("type") in (None, dig(old, "type")):
            result[key] = merged(base[key], new)
    return result


def fitted(body: Json, variant: Variant) -> Json:
    """The same request in the shapes that its API accepts."""
    turns = body.get("messages")
    is_plain = isinstance(turns, list) and all(map(is_plain_turn, turns))
    if is_plain and not variant.schema and "tools" not in body:  # The usual, made quick.
        return body
    schema = dig(body, "text", "format") or dig(body, "response_format", "json_schema")
    if variant.schema and dig(schema, "schema") is variant.schema:
        schema["strict"] = schema["strict"] and is_strict(variant.schema)
    key = "input" if variant.api == "responses" else "messages"
    turns = list(children(body[key]))
    calls = (dig(turn, "tool_calls") or dig(turn, "function_call") for turn in turns)
    if "tools" in body or any(calls) or any(dig(t, "role") in TOOL_ROLES for t in turns):
        body = extra("tools", "a history of tool calls").with_tools(body, variant.api)
    kinds = (dig(part, "type") for t in children(body[key]) for part in children(dig(t, "content")))
    if variant.api == "responses" or any(kind in RESPONSES_PARTS for kind in kinds):
        return cast(Json, extra("responses", "the Responses API").converted(body, variant.api))
    return body


def is_plain_turn(turn: Any) -> bool:
    is_text = isinstance(turn, dict) and len(turn) == 2 and isinstance(turn.get("content"), str)
    return is_text and turn.get("role") in ("system", "user", "assistant")
