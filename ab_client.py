"""One request to one reply: from a server, or from the user's own function."""

import http.client
import json
import random
import re
import ssl
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from ab_console import note, one_line
from ab_endpoint import (
    auth_headers,
    call_url,
    describe_error,
    public,
    redact,
    secrets_of,
    with_defaults,
    with_environment,
)
from ab_http import TooLarge, make_opener, post
from ab_input import InputError, Json, as_text
from ab_prompts import ENDPOINT_SETTINGS, Messages, Variant, checked_settings
from ab_runlog import VERSION
from ab_wire import CallError, Reply, read_response, request_body

__all__ = ["CallError", "Client"]

DEFAULT_TIMEOUT = 120.0
SAMPLING = ("temperature", "max_tokens", "reasoning_effort", "schema", "params")
ADAPTATIONS = {
    "temperature": "refuses temperature 0, so its prompts run at the model's own temperature",
    "max_tokens": "refuses max_tokens, so its prompts send max_completion_tokens",
    "schema": "refuses a JSON schema, so it judges from the prompt's text alone",
}


def adaptation(model: str | None, setting: str) -> str:
    """The sentence that the user is told, and by which a log remembers the change."""
    return f"{model} {ADAPTATIONS[setting]}."


@dataclass
class Host:
    """What has been learnt about one model on one server. All its variants share it."""

    refused: set[str] = field(default_factory=set)
    accepted: set[str] = field(default_factory=set)  # Fields of requests that got a reply.
    answered: bool = False
    lock: threading.Lock = field(default_factory=threading.Lock)

    def adaptations(self, model: str | None) -> list[str]:
        return [adaptation(model, setting) for setting in sorted(self.refused)]

    def recall(self, model: str | None, notes: list[str]) -> None:
        """A resumed run goes on as it began, and does not pay to be refused again."""
        self.refused |= {setting for setting in ADAPTATIONS if adaptation(model, setting) in notes}


class Model(Protocol):
    variant: Variant
    host: Host

    def ask(self, messages: Messages) -> Reply:
        """One attempt. Raises CallError."""


class ServerModel:
    def __init__(self, variant: Variant, host: Host, timeout: float, judging: bool = False):
        if not variant.model:
            raise InputError(
                "no model is set; pass --model NAME (and --base-url URL), or set LLM_MODEL "
                "and LLM_ENDPOINT"
            )
        self.variant, self.host, self.timeout, self.judging = variant, host, timeout, judging
        self.url, self.secrets = call_url(variant), secrets_of(variant)
        # A placeholder key such as "anything" is a word that a model may well say.
        self.keys = [
            key for key in self.secrets if len(key) >= (8 if re.search(r"\d", key) else 16)
        ]
        self.headers = auth_headers(variant) | {
            "Content-Type": "application/json",
            "User-Agent": f"prompt-ab/{VERSION}",  # Some CDNs block urllib's own name.
        }
        self.opener = make_opener(self.url)

    def ask(self, messages: Messages) -> Reply:
        refused = set(self.host.refused)
        variant = self.variant
        if self.judging and "schema" in refused:
            variant = replace(variant, schema=None)
        body = request_body(variant, messages, refused)
        try:
            reply = self.send(body)
        except CallError as error:
            self.adapt(error, body)
            cause = one_line(redact(error.cause, self.secrets), 300)
            error.cause = f"{variant.model} at {public(variant).base_url}: {cause}"
            raise
        if not reply.error:
            self.host.accepted.update(body)
        reply.text = redact(reply.text, self.keys)
        reply.model = reply.model and redact(reply.model, self.keys)
        reply.fingerprint = reply.fingerprint and redact(reply.fingerprint, self.keys)
        reply.error = reply.error and one_line(redact(reply.error, self.secrets), 300)
        return reply

    def send(self, body: Json) -> Reply:
        data, started = json.dumps(body, default=str).encode(), time.monotonic()
        try:
            response = post(self.opener, self.url, self.headers, data, self.timeout)
        except (OSError, http.client.HTTPException, TooLarge) as error:
            failure = self.network_failure(getattr(error, "reason", None), error)
        else:
            latency = time.monotonic() - started
            self.host.answered = True
            reply = read_response(response, self.variant.max_tokens)
            reply.latency = round(latency, 4)
            return reply
        raise failure  # Outside the handler, so that no traceback shows the unredacted cause.

    def network_failure(self, reason: object, error: Exception) -> CallError:
        """urllib gives a `reason` for failures to connect, and lets later ones through raw."""
        cause = str(reason or error) or type(error).__name__
        if isinstance(error, TooLarge):
            return CallError("rejected", cause, "set --max-tokens")
        if isinstance(reason, ssl.SSLCertVerificationError):
            return CallError("settings", cause, "name the CA certificate in SSL_CERT_FILE")
        dropped = isinstance(reason, ConnectionResetError | BrokenPipeError | ssl.SSLEOFError)
        if isinstance(reason, OSError) and not dropped and not self.host.answered:
            fix = "check the base URL and that the server is running"
            return CallError("settings", f"cannot connect ({cause})", fix)
        if isinstance(error, TimeoutError):
            return CallError("transient", f"no reply in {self.timeout:g} s", "raise --timeout")
        return CallError("transient", cause)

    def adapt(self, error: CallError, body: Json) -> None:
        """If the model refused a setting that we chose, stop sending it, for all its variants."""
        if error.kind != "rejected" or error.status not in (400, 422):
            return
        chosen, untried = self.variant.params or {}, body.keys() - self.host.accepted

        def refuses(setting: str, pattern: str) -> bool:
            return setting in untried and re.search(pattern, error.cause, re.I | re.S) is not None

        if refuses("temperature", "temperature"):
            if self.variant.temperature is not None or "temperature" in chosen:
                error.kind, error.fix = "settings", "leave the temperature unset for this model"
                return
            setting = "temperature"
        elif "max_tokens" not in chosen and refuses(
            "max_tokens", "max_completion_tokens|^(?=.*max_tokens).*(support|forbidden|unknown)"
        ):
            setting = "max_tokens"
        elif self.judging and untried & {"response_format", "text"}:
            setting = "schema"
        else:
            return
        error.kind = "adapted"
        with self.host.lock:
            if setting not in self.host.refused:
                self.host.refused.add(setting)
                note(adaptation(self.variant.model, setting))


@dataclass
class FunctionModel:
    variant: Variant
    host: Host
    function: Callable[[str], Any]

    def ask(self, messages: Messages) -> Reply:
        prompt = "\n\n".join(as_text(message.get("content")) for message in messages)
        started = time.monotonic()
        try:
            text = self.function(prompt)
        except Exception as error:
            raise CallError("failed", describe_error(error)) from None
        if not isinstance(text, str):
            raise CallError("failed", f"the model returned {type(text).__name__}, not text")
        return Reply(text, latency=round(time.monotonic() - started, 4))


class Models:
    """Gives each variant its full settings and something to ask.

    `source` is None or a model's name, a Client, a function, or an object with `generate`.
    """

    def __init__(self, source: Any, defaults: Json, timeout: float | None = None) -> None:
        self.function: Callable[[str], Any] | None = None
        self.hosts: dict[tuple[str | None, str | None], Host] = {}
        defaults = checked_settings(defaults)
        if isinstance(source, Client):
            inherited = with_defaults(Variant("", **defaults), source._models.defaults)
            defaults = {k: v for k, v in inherited.settings().items() if k != "template"}
            timeout = timeout or source._models.timeout
        elif source is None or isinstance(source, str):
            defaults = with_environment(defaults | ({"model": source} if source else {}))
        else:
            self.function = getattr(source, "generate", source)
            if not callable(self.function):
                raise InputError("model must be a name, a function or have generate(prompt)")
            defaults["model"] = getattr(source, "__qualname__", type(source).__qualname__)
        self.defaults: Json = defaults
        self.timeout: float = timeout or DEFAULT_TIMEOUT

    def complete(self, variant: Variant, endpoint_only: bool = False) -> Variant:
        """The variant with the run's settings filled in; for a judge, just where to call."""
        defaults = self.defaults
        if endpoint_only:
            defaults = {k: v for k, v in defaults.items() if k in ("model", *ENDPOINT_SETTINGS)}
            if not variant.model and not variant.base_url:
                defaults |= {k: v for k, v in self.defaults.items() if k in ("api", "price")}
        if self.function and (variant.model or variant.base_url):  # It names a server's model.
            defaults = defaults | with_environment({})
        return with_defaults(variant, defaults)

    def connect(self, variant: Variant, judging: bool = False) -> Model:
        host = self.hosts.setdefault((variant.base_url, variant.model), Host())
        if self.function and not variant.base_url:
            if not judging and (lost := [key for key in SAMPLING if key in variant.settings()]):
                note(
                    f"Warning: a function gets text alone; {variant.name} loses {', '.join(lost)}."
                )
            return FunctionModel(variant, host, self.function)
        return ServerModel(variant, host, self.timeout, judging)


def sleep_before_retry(error: CallError, seconds: float) -> None:
    time.sleep(seconds)


def ask_with_retries(
    model: Model,
    messages: Messages,
    retries: int,
    wait: Callable[[CallError, float], None] = sleep_before_retry,
) -> Reply:
    """Retry what may pass, after the server's own hint or else a doubling wait with jitter."""
    failures = 0
    while True:
        try:
            return model.ask(messages)
        except CallError as error:
            if error.kind == "adapted":
                wait(error, 0)
                continue
            if error.kind != "transient" or failures == retries:
                raise
            backoff = 0.5 * 2 ** min(failures, 6) * random.uniform(0.75, 1)
            failures += 1
            wait(error, backoff if error.wait is None else error.wait)


class Client:
    """The kit's client. It takes the settings of a prompt file; the environment fills the rest."""

    def __init__(
        self,
        model: str | None = None,
        base_url: str | None = None,
        *,
        timeout: float = DEFAULT_TIMEOUT,
        retries: int = 4,
        **settings: Any,
    ) -> None:
        self._models: Models = Models(model, settings | {"base_url": base_url}, timeout)
        self._retries = retries

    def generate(self, prompt: str) -> str:
        """The reply's text. Raises CallError when there is none."""
        variant = self._models.complete(Variant("the client"))
        messages = variant.messages({"input": prompt})
        return ask_with_retries(self._models.connect(variant), messages, self._retries).text
