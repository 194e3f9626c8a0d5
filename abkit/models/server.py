"""A prompt, answered by an OpenAI-compatible server."""

import http.client
import json
import re
import ssl
from urllib.request import Request

from abkit import VERSION
from abkit.console import note
from abkit.errors import InputError
from abkit.inputs.cases import Case
from abkit.inputs.variants import Variant
from abkit.jsondata import Json
from abkit.models.endpoint import call_url, public, secret_headers, secrets_of
from abkit.models.http import DROPPED, make_opener, post, proxy_variable
from abkit.models.model import Adaptation, Host, Model
from abkit.models.reply import CallError, Reply
from abkit.models.request import fitted, request_body
from abkit.models.response import read_response

# Some CDNs block urllib's own name.
HEADERS = {"Content-Type": "application/json", "User-Agent": f"prompt-ab/{VERSION}"}
OLD_SPELLING = "max_completion_tokens|^(?=.*max_tokens).*(unsupported|not supported|forbid|unknown)"
STRICT_RULES = range(78, 95)  # OpenSSL's codes for the rules of form that Python 3.13 turned on.


class ServerModel(Model):
    """It learns which of the kit's own settings its server refuses, and stops sending them."""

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
        """A failure to connect has a `reason`; later ones come through raw."""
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
        """A server that has answered before may be back, so then the settings are not at fault."""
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
    """By the parameter that the error names, or else by its words. A tool may have any name."""
    if error.parameter and error.parameter != setting:
        return False
    if not error.parameter and re.search(r"(?i)\b(schema|function|tool)s?\b", error.cause):
        return False
    return re.search(pattern, error.cause, re.IGNORECASE | re.DOTALL) is not None
