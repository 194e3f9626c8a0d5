"""Where a variant is called: its server, its model and its key."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from urllib.parse import unquote, urlsplit

from abkit.errors import InputError
from abkit.inputs.variants import ENDPOINT_SETTINGS, Variant
from abkit.jsondata import Json
from abkit.redact import KEY_VARIABLES, QUERY_VALUE, public_url, redact, variable


@dataclass(frozen=True)
class Family:
    """The names of three variables that belong together."""

    url: str
    model: str
    key: str


OPENAI = Family("OPENAI_BASE_URL", "OPENAI_MODEL", "OPENAI_API_KEY")
FAMILIES = [
    Family("LLM_ENDPOINT", "LLM_MODEL", "LLM_API_KEY"),
    Family("MC_BASE_URL", "MC_MODEL", "MC_API_KEY"),
    OPENAI,
]
OPENAI_URL = "https://api.openai.com/v1"
OLLAMA_URL = "http://localhost:11434/v1"
API_PATHS = {"chat": "/chat/completions", "responses": "/responses"}
# Other hosts at Azure are people's own servers.
AZURE_MODELS = re.compile(r"\.(openai|cognitiveservices|ai)\.azure\.(com|us|cn)$")


def with_environment(given: Json) -> Json:
    """Fill the endpoint from the first family that is set. A key stays with its family's URL."""
    family = next((one for one in FAMILIES if variable(one.url) or variable(one.model)), OPENAI)
    url, key = url_and_key(family, given)
    found = {"base_url": url, "model": variable(family.model), "api_key_env": variable(key) and key}
    return {name: value for name, value in found.items() if value} | given


def url_and_key(family: Family, given: Json) -> tuple[str | None, str | None]:
    if "base_url" in given:
        return None, "LLM_API_KEY"
    if url := variable(family.url):
        return url, family.key
    if given.get("api_key_env", OPENAI.key) != OPENAI.key:
        raise InputError("--api-key-env needs --base-url, so that the key goes to its own server")
    if family is OPENAI and variable(OPENAI.key):
        return OPENAI_URL, OPENAI.key
    return OLLAMA_URL, None


def is_configured(given: Mapping[str, object]) -> bool:
    """Whether the user has pointed at a model. A key or a URL in the environment does not."""
    in_environment = any(variable(family.model) for family in FAMILIES)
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
    return parts._replace(path=path + API_PATHS[variant.api or "chat"], fragment="").geturl()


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
    """The headers whose values come from the environment."""
    headers = {}
    if variant.api_key_env:
        key = read_secret(variant.api_key_env, "api_key_env", "[!-~]+")
        name = key_header(variant, key)
        headers[name] = f"Bearer {key}" if name.lower() == "authorization" else key
    for name, source in (variant.header or {}).items():
        headers[name] = read_secret(source, "--header", "[ -~]+")
    return headers


def key_header(variant: Variant, key: str) -> str:
    if variant.api_key_header:
        if not re.fullmatch(r"[A-Za-z0-9-]+", variant.api_key_header):
            raise InputError("api_key_header must be a header's name, such as api-key")
        return variant.api_key_header
    url = urlsplit(call_url(variant))
    is_azure = "api-version=" in url.query or AZURE_MODELS.search(url.hostname or "")
    is_entra_token = key.startswith("eyJ")
    return "api-key" if is_azure and not is_entra_token else "Authorization"


def secrets_of(variant: Variant) -> list[str]:
    """Its keys, and the values in its URL's query, the longest first."""
    in_url = QUERY_VALUE.findall(variant.base_url or "")
    names = [variant.api_key_env or "", *(variant.header or {}).values()]
    KEY_VARIABLES.update(names)
    tokens = [re.sub(r"(?i)^(bearer|basic|token) +", "", variable(name) or "") for name in names]
    found = {*in_url, *map(unquote, in_url), *tokens}
    return sorted(filter(None, found), key=len, reverse=True)


def public(variant: Variant) -> Variant:
    """The variant as logs and reports may show it."""
    if variant.base_url is None:
        return variant
    keys = [key for key in secrets_of(variant) if len(key) >= 8]
    return replace(variant, base_url=redact(public_url(variant.base_url), keys))
