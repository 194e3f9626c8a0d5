"""Which server, model and key a variant uses, and keeping that key out of sight."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from urllib.parse import unquote, urlsplit

from ab_console import one_line
from ab_input import InputError, Json
from ab_prompts import ENDPOINT_SETTINGS, Variant

__all__: list[str] = []

FAMILIES = [
    ("LLM_ENDPOINT", "LLM_MODEL", "LLM_API_KEY"),
    ("MC_BASE_URL", "MC_MODEL", "MC_API_KEY"),
    ("OPENAI_BASE_URL", "OPENAI_MODEL", "OPENAI_API_KEY"),
]
OPENAI_URL = "https://api.openai.com/v1"
OLLAMA_URL = "http://localhost:11434/v1"
PATHS = {"chat": "/chat/completions", "responses": "/responses"}
HIDDEN = "[hidden]"
# Any value in a URL's query may be a key, bar the one that Azure needs.
QUERY_VALUE = re.compile(r"(?<=[?&])(?!api-version=)(?:[^&=]*=)?([^&]+)")


def variable(name: str | None) -> str | None:
    return os.environ.get(name or "", "").strip() or None


def with_environment(given: Json) -> Json:
    """Fill the endpoint from the first family that is set. A key stays with its family's URL."""
    family = next((f for f in FAMILIES if variable(f[0]) or variable(f[1])), FAMILIES[-1])
    url, model, key = variable(family[0]), variable(family[1]), family[2]
    if "base_url" in given:
        key = "LLM_API_KEY"
    elif url is None:
        if given.get("api_key_env", "OPENAI_API_KEY") != "OPENAI_API_KEY":
            raise InputError(
                "--api-key-env needs --base-url, so that the key goes to its own server"
            )
        to_openai = key == "OPENAI_API_KEY" and variable(key)
        url, key = (OPENAI_URL, key) if to_openai else (OLLAMA_URL, "")
    found = {"base_url": url, "model": model, "api_key_env": variable(key) and key}
    return {name: value for name, value in found.items() if value} | given


def is_configured(given: Mapping[str, object]) -> bool:
    """Whether the user has pointed at a model. A key alone does not."""
    in_environment = any(variable(name) for family in FAMILIES for name in family[:2])
    return in_environment or any(given.get(name) for name in ("model", "base_url"))


def with_defaults(variant: Variant, defaults: Json) -> Variant:
    """A variant's own settings win. One with its own URL gets only the key that it names."""
    if variant.base_url:
        defaults = {key: value for key, value in defaults.items() if key not in ENDPOINT_SETTINGS}
    settings: Json = {"api": "chat", **defaults, **variant.settings()}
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
        raise InputError(
            f"the base URL for {variant.name} must look like https://host/v1, with no spaces "
            "and no password"
        )
    path = re.sub("(/chat/completions|/responses)?/*$", "", parts.path, count=1)
    return parts._replace(path=path + PATHS[variant.api or "chat"], fragment="").geturl()


def read_key(variant: Variant) -> str | None:
    name, key = variant.api_key_env, variable(variant.api_key_env)
    if name and key is None:
        if not re.fullmatch(r"[A-Z][A-Z0-9_]*", name):  # It may be the key itself: do not echo.
            raise InputError("api_key_env takes the name of a variable that is set, not a key")
        raise InputError(f"the variable {name} is not set; export the API key under that name")
    if key and not re.fullmatch("[!-~]+", key):
        raise InputError(f"the key in {name} has a space or an invisible character; copy it again")
    return key


def auth_headers(variant: Variant) -> dict[str, str]:
    key, url = read_key(variant), urlsplit(call_url(variant))
    if key is None:
        return {}
    azure = "api-version=" in url.query or (url.hostname or "").endswith(".azure.com")
    entra_token = key.startswith("eyJ")
    header = variant.api_key_header or ("api-key" if azure and not entra_token else "Authorization")
    if not re.fullmatch(r"[A-Za-z0-9-]+", header):
        raise InputError("api_key_header must be a header's name, such as api-key")
    return {header: f"Bearer {key}" if header.lower() == "authorization" else key}


def secrets_of(variant: Variant) -> list[str]:
    in_url = QUERY_VALUE.findall(variant.base_url or "")
    found = {*in_url, *map(unquote, in_url), variable(variant.api_key_env) or ""}
    return sorted(filter(None, found), key=len, reverse=True)


def environment_secrets() -> list[str]:
    """For errors from the user's own code, whose key we can only guess at."""
    named = (name for name in os.environ if re.search("(KEY|TOKEN|SECRET|PASSWORD)$", name))
    return [value for value in map(variable, named) if value and len(value) >= 8]


def redact(text: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        # A placeholder key such as "x" must not blank out parts of words.
        edge = "" if len(secret) >= 8 else r"\b"
        text = re.sub(edge + re.escape(secret) + edge, HIDDEN, text)
    return text


def describe_error(error: BaseException) -> str:
    return one_line(redact(f"{type(error).__name__}: {error}", environment_secrets()), 300)


def public_url(url: str) -> str:
    return QUERY_VALUE.sub(lambda found: found[0].removesuffix(found[1]) + HIDDEN, url)


def public(variant: Variant) -> Variant:
    """The variant as logs and reports may show it."""
    if variant.base_url is None:
        return variant
    key = variable(variant.api_key_env) or ""
    return replace(variant, base_url=redact(public_url(variant.base_url), [key] * (len(key) >= 8)))
