"""Call an OpenAI-compatible server: find its address and key, and post within a deadline.

Each call has a connection of its own, so no reply can reach another case.
"""

import http.client
import io
import ipaddress
import json
import os
import re
import socket
import ssl
import time
import urllib.parse
import urllib.request
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, cast
from urllib.parse import unquote, urlsplit
from urllib.request import Request

from abkit import VERSION
from abkit.console import note
from abkit.errors import InputError
from abkit.inputs.cases import Case
from abkit.inputs.variants import ENDPOINT_SETTINGS, Variant
from abkit.jsondata import Json
from abkit.models.reply import MAX_REPLY_BYTES, TOO_LARGE, CallError, Reply, Response, ToolCall
from abkit.models.request import fitted, order_in, request_body
from abkit.models.response import read_response
from abkit.redact import KEY_VARIABLES, QUERY_VALUE, TELLING, public_url, redact, variable
from abkit.text import digest, one_line

OPENAI_URL = "https://api.openai.com/v1"
OLLAMA_URL = "http://localhost:11434/v1"
API_PATHS = {"chat": "/chat/completions", "responses": "/responses"}
# Other hosts at Azure are people's own servers.
AZURE_MODELS = re.compile(r"\.(openai|cognitiveservices|ai)\.azure\.(com|us|cn)$")

ADAPTATIONS = {
    "temperature": "refuses temperature 0, so its prompts run at the model's own temperature",
    "max_tokens": "refuses max_tokens, so its prompts send max_completion_tokens",
    "schema": "refuses a JSON schema, so it judges from the prompt's text alone",
}

DROPPED = (ConnectionResetError, ConnectionAbortedError, BrokenPipeError, ssl.SSLEOFError)
HOST = r"\[[\da-f:]+\]|\w[\w-]{0,62}(?:\.[\w-]{1,63})*\.?"
PROXY = re.compile(rf"(?i)(?:http://)?(?:[^/]*@)?(?:{HOST})(?::(?P<port>\d{{1,5}}))?/?")
LAST_LOOK = 0.05  # Seconds.

# Some CDNs block urllib's own name.
HEADERS = {"Content-Type": "application/json", "User-Agent": f"prompt-ab/{VERSION}"}
OLD_SPELLING = "max_completion_tokens|^(?=.*max_tokens).*(unsupported|not supported|forbid|unknown)"
STRICT_RULES = range(78, 95)  # OpenSSL's codes for the rules of form that Python 3.13 turned on.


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
    """Say whether the user has pointed at a model. A key or a URL in the environment does not."""
    in_environment = any(variable(family.model) for family in FAMILIES)
    return in_environment or any(given.get(name) for name in ("model", "models", "base_url"))


def with_defaults(variant: Variant, defaults: Json) -> Variant:
    """Fill in the settings that a variant lacks. One with its own URL gets no default key."""
    if variant.base_url:
        defaults = {key: value for key, value in defaults.items() if key not in ENDPOINT_SETTINGS}
    settings: Json = defaults | variant.settings()
    to_responses = re.search(r"/responses/*(\?|$)", settings.get("base_url", "").strip())
    settings.setdefault("api", "responses" if to_responses else "chat")
    return replace(variant, **settings)


def call_url(variant: Variant) -> str:
    """Return the URL to call. The base may end in the API's path or not, and keeps its query."""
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
    """List a variant's keys and the values in its URL's query, the longest first."""
    in_url = QUERY_VALUE.findall(variant.base_url or "")
    names = [variant.api_key_env or "", *(variant.header or {}).values()]
    KEY_VARIABLES.update(names)
    tokens = [re.sub(r"(?i)^(bearer|basic|token) +", "", variable(name) or "") for name in names]
    found = {*in_url, *map(unquote, in_url), *tokens}
    return sorted(filter(None, found), key=len, reverse=True)


def public(variant: Variant) -> Variant:
    """Return the variant as logs and reports may show it."""
    if variant.base_url is None:
        return variant
    keys = [key for key in secrets_of(variant) if len(key) >= 8]
    return replace(variant, base_url=redact(public_url(variant.base_url), keys))


@dataclass(frozen=True)
class Adaptation:
    """A setting of the kit's own that a model refused, and that is no longer sent to it."""

    model: str
    setting: str

    def __str__(self) -> str:
        return f"{self.model} {ADAPTATIONS[self.setting]}."


class Host:
    """What has been learnt about one model on one server, for requests of one kind."""

    def __init__(self, variant: Variant) -> None:
        others = {"reasoning_effort": variant.reasoning_effort, **(variant.params or {})}
        settings = ", ".join(f"{key} {value!s:.40}" for key, value in others.items() if value)
        self.name = f"{variant.model} with {settings}" if settings else str(variant.model)
        self.refused: set[str] = set()
        self.accepted: set[str] = set()  # Fields of requests that got a reply.
        self.answered = False


class Model(ABC):
    """A subclass has to give `ask`. Everyone else calls `answer`."""

    url: str | None = None

    def __init__(self, variant: Variant, host: Host | None = None) -> None:
        self.variant = variant
        self.host = host or Host(variant)
        self.secrets: Collection[str] = ()  # What its text must not show.

    def identity(self, case: Case, with_order: bool = True) -> str:
        """Name a call by all that could change its reply, and by nothing else."""
        body = request_body(self.variant, case)
        version = [self.variant.version] if self.variant.version else []
        identity = digest([self.url, body, *version, *(order_in(body) if with_order else [])])
        try:  # Every case comes by here before the first call.
            fitted(body, self.variant)
        except InputError as error:
            raise InputError(f"{case.place}: {error}") from None
        return identity

    def check(self) -> None:  # noqa: B027
        """Raise InputError if no call could work. A dry run leaves this out."""

    @abstractmethod
    def ask(self, case: Case) -> Reply:
        """Make one attempt, and return the reply as it came, or raise CallError."""

    def answer(self, case: Case) -> Reply:
        """Make one attempt, and hide keys and apply limits. All outside text comes in here."""
        try:
            reply = self.ask(case)
        except CallError as error:
            error.cause = one_line(redact(error.cause, self.secrets), 400)
            raise
        texts = [reply.text, *(call.name + call.arguments for call in reply.tool_calls or ())]
        if len("".join(texts).encode(errors="replace")) > MAX_REPLY_BYTES:
            raise CallError("failed", TOO_LARGE, "shorten it")
        return without_secrets(reply, self.secrets)


def without_secrets(reply: Reply, secrets: Collection[str]) -> Reply:
    # A placeholder key such as "anything" is a word that a model may well say.
    keys = [key for key in secrets if len(key) >= (8 if re.search(r"\d", key) else TELLING)]
    calls = reply.tool_calls or ()
    clean_calls = [
        ToolCall(redact(call.name, keys), redact(call.arguments, keys)) for call in calls
    ]
    return replace(
        reply,
        text=redact(reply.text, keys),
        tool_calls=clean_calls or None,
        error=short_and_clean(reply.error, secrets),
        model=short_and_clean(reply.model, keys),
        fingerprint=short_and_clean(reply.fingerprint, keys),
    )


def short_and_clean(text: str | None, secrets: Collection[str]) -> str | None:
    return one_line(redact(text, secrets), 300) if text else text


class Deadline:
    """A socket's own timeout restarts with every byte, so it is set afresh before each step."""

    def __init__(self, seconds: float) -> None:
        self.end = time.monotonic() + seconds

    def apply_to(self, sock: socket.socket) -> None:
        left = self.end - time.monotonic()
        if left <= 0:
            raise TimeoutError("timed out")
        sock.settimeout(left)


class TimedReader(io.RawIOBase):
    def __init__(self, sock: socket.socket, deadline: Deadline) -> None:
        self.sock, self.deadline = sock, deadline
        self.file = sock.makefile("rb", buffering=0)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        self.deadline.apply_to(self.sock)
        size = self.file.readinto(buffer)
        self.deadline.apply_to(self.sock)  # After a proxy's reply comes the TLS handshake.
        return size

    def close(self) -> None:
        self.file.close()
        super().close()


class TimedResponse(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *details: Any, deadline: Deadline, **named: Any):
        super().__init__(sock, *details, **named)
        self.fp.close()
        self.fp = io.BufferedReader(TimedReader(sock, deadline))

    def begin(self) -> None:
        """Read past every interim reply. The library skips only "100 Continue"."""
        super().begin()
        while self.status < 200:
            self.headers = cast(Any, None)
            super().begin()


class Connection(http.client.HTTPConnection):
    def __init__(self, host: str, timeout: float, **options: Any) -> None:
        super().__init__(host, timeout=timeout, **options)
        self.deadline = Deadline(timeout)
        self.response_class = cast(Any, partial(TimedResponse, deadline=self.deadline))

    def send(self, data: Any) -> None:
        """A server may refuse a large request before it has read it. Its reply says why."""
        if self.sock is None:
            self.connect()
        try:
            self.deadline.apply_to(self.sock)
            super().send(data)
        except (TimeoutError, *DROPPED):
            self.deadline.end = max(self.deadline.end, time.monotonic() + LAST_LOOK)


class SecureConnection(Connection, http.client.HTTPSConnection):
    pass


class Handler(urllib.request.AbstractHTTPHandler):
    http_request = https_request = urllib.request.AbstractHTTPHandler.do_request_

    def http_open(self, request: urllib.request.Request) -> http.client.HTTPResponse:
        return self.do_open(cast(Any, Connection), request)

    def https_open(self, request: urllib.request.Request) -> http.client.HTTPResponse:
        return self.do_open(cast(Any, SecureConnection), request, context=tls_context())


@cache
def tls_context() -> ssl.SSLContext:
    return ssl.create_default_context()  # Loading the certificates is slow, so do it once.


def make_opener(url: str) -> urllib.request.OpenerDirector:
    """Return an opener with no redirect handler, since a redirect would carry the key elsewhere."""
    if url.startswith("https"):
        tls_context()  # Now, or each worker's first call would build its own.
    opener = urllib.request.OpenerDirector()
    opener.add_handler(Handler())
    if proxy_variable(url):
        opener.add_handler(urllib.request.ProxyHandler())
    return opener


def post(
    opener: urllib.request.OpenerDirector, request: urllib.request.Request, timeout: float
) -> Response:
    """Return the whole response, whatever its status. The network's own errors come through."""
    started = time.monotonic()
    body = bytearray()
    with opener.open(request, timeout=timeout) as response:
        while chunk := response.read1(2**16):
            body += chunk
            if len(body) + (response.length or 0) > MAX_REPLY_BYTES:
                raise CallError("rejected", TOO_LARGE, "set --max-tokens")
        if response.length:  # read1 ends in silence on a body that was cut short.
            raise ConnectionError("the reply was cut short")
    headers = {name.lower(): value for name, value in reversed(response.headers.items())}
    if body.startswith(b"\x1f\x8b"):
        headers["content-encoding"] = "gzip"
    text = body.decode("utf-8-sig", "replace")
    return Response(response.status, headers, text, round(time.monotonic() - started, 4))


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def proxy_variable(url: str) -> str | None:
    """Return the variable that names this URL's proxy.

    Never show its value: it may hold a password.
    """
    parts = urllib.parse.urlsplit(url)
    proxy = urllib.request.getproxies().get(parts.scheme)
    if not proxy or is_loopback(parts.hostname or "") or urllib.request.proxy_bypass(parts.netloc):
        return None
    name = f"{parts.scheme}_proxy"
    if not os.environ.get(name):
        name = name.upper()
    form = PROXY.fullmatch(proxy)
    if not form or int(form["port"] or 0) > 65535:
        rule = f"{name} must look like http://host:port or http://user:password@host:port"
        fix = "correct it, or name the server in no_proxy"
        raise InputError(f"{rule}, since SOCKS and TLS proxies are not spoken; {fix}")
    return name


class ServerModel(Model):
    """Calls a server, and stops sending any of the kit's own settings that it refuses."""

    url: str

    def __init__(self, variant: Variant, host: Host, timeout: float, is_judge: bool) -> None:
        super().__init__(variant, host)
        self.url = call_url(variant)
        self.secrets = secrets_of(variant)
        self.opener = make_opener(self.url)
        self.timeout = timeout
        self.is_judge = is_judge
        self.headers = HEADERS

    def check(self) -> None:
        if not self.variant.model:
            start = "--judge-" if self.is_judge else "--"
            flags = f"{start}model NAME (and {start}base-url URL)"
            raise InputError(f"no model is set; pass {flags}, or set LLM_MODEL and LLM_ENDPOINT")
        self.headers = HEADERS | secret_headers(self.variant)

    def ask(self, case: Case) -> Reply:
        body = fitted(request_body(self.variant, case, set(self.host.refused)), self.variant)
        try:
            reply = self.send(body)
        except CallError as error:
            if error.kind == "rejected" and error.status in (400, 422):
                self.adapt(error, body)
            error.cause = f"{self.variant.model} at {public(self.variant).base_url}: {error.cause}"
            raise
        if not reply.error:
            self.host.accepted.update(body)
        return reply

    def send(self, body: Json) -> Reply:
        request = Request(self.url, json.dumps(body, default=str).encode(), self.headers)
        try:
            response = post(self.opener, request, self.timeout)
        except (OSError, http.client.HTTPException) as error:
            failure = self.network_failure(error)
        else:
            self.host.answered = True
            asked = [body.get(key) for key in ("messages", "input", "instructions")]
            return read_response(response, self.variant.max_tokens, asked)
        raise failure  # Outside the handler, so that no traceback shows the unredacted cause.

    def network_failure(self, error: Exception) -> CallError:
        """Turn an error of the network into a CallError."""
        reason = getattr(error, "reason", None)
        cause = str(reason or error) or type(error).__name__
        if isinstance(reason, ssl.SSLCertVerificationError):
            return CallError("settings", cause, certificate_advice(reason))
        if isinstance(reason, OSError) and (failure := self.failure_to_connect(reason, cause)):
            return failure
        if isinstance(error, TimeoutError):
            return CallError("transient", f"no reply in {self.timeout:g} s", "raise --timeout")
        return CallError("transient", cause)

    def failure_to_connect(self, reason: OSError, cause: str) -> CallError | None:
        """Blame the settings, unless the server has answered before and may be back."""
        proxy = proxy_variable(self.url)
        if proxy and not isinstance(reason, ssl.SSLError):
            kind = "transient" if self.host.answered and "407" not in cause else "settings"
            fix = f"check the address, user and password in {proxy}"
            return CallError(kind, f"cannot connect through the proxy ({cause})", fix)
        if self.host.answered or isinstance(reason, DROPPED):
            return None
        fix = "check the base URL and that the server is running"
        return CallError("settings", f"cannot connect ({cause})", fix)

    def adapt(self, error: CallError, body: Json) -> None:
        """If the model refused a setting that we chose, stop sending it in requests like this."""
        setting = self.refused_setting(error, body.keys() - self.host.accepted)
        if setting is None:
            return
        is_users = self.variant.temperature is not None or setting in (self.variant.params or {})
        if setting == "temperature" and is_users:
            error.kind, error.fix = "settings", "leave the temperature unset for this model"
            return
        error.kind = "adapted"
        if setting not in self.host.refused:
            self.host.refused.add(setting)
            note(str(Adaptation(self.host.name, setting)))

    def refused_setting(self, error: CallError, untried: set[str]) -> str | None:
        if "temperature" in untried and blames(error, "temperature", r"\btemperature\b"):
            return "temperature"
        is_our_cap = "max_tokens" in untried and "max_tokens" not in (self.variant.params or {})
        if is_our_cap and blames(error, "max_tokens", OLD_SPELLING):
            return "max_tokens"
        if self.is_judge and untried & {"response_format", "text"}:  # The schema is the kit's own.
            return "schema"
        return None


def certificate_advice(reason: ssl.SSLCertVerificationError) -> str:
    if getattr(reason, "verify_code", 0) in STRICT_RULES or "not marked critical" in str(reason):
        fact = "Python 3.13 and later reject a certificate of this form even if it is trusted"
        return f"{fact}: have its owner reissue it, or run the kit on Python 3.11 or 3.12"
    return "name the CA certificate in SSL_CERT_FILE"


def blames(error: CallError, setting: str, pattern: str) -> bool:
    """Say whether an error is about a setting, by the parameter it names or else by its words."""
    if error.parameter and error.parameter != setting:
        return False
    if not error.parameter and re.search(r"(?i)\b(schema|function|tool)s?\b", error.cause):
        return False
    return re.search(pattern, error.cause, re.IGNORECASE | re.DOTALL) is not None
