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
from abkit.models.http import DROPPED, make_opener, post, proxy_variable
from abkit.models.model import CallError, Host, Model, Reply
from abkit.models.request import call_url, fitted, public, request_body, secret_headers, secrets_of
from abkit.models.response import read_response

ENCODER = json.JSONEncoder(default=str)
# Some CDNs block urllib's own name.
HEADERS = {"Content-Type": "application/json", "User-Agent": f"prompt-ab/{VERSION}"}
OLD_SPELLING = "max_completion_tokens|^(?=.*max_tokens).*(unsupported|not supported|forbid|unknown)"
STRICT_RULES = range(78, 95)  # OpenSSL's codes for the rules of form that Python 3.13 turned on.


class ServerModel(Model):
    def __init__(self, variant: Variant, host: Host, timeout: float, prefix: str):
        super().__init__(variant, host)
        self.url, self.secrets = call_url(variant), secrets_of(variant)
        self.opener = make_opener(self.url)
        self.timeout, self.prefix, self.headers = timeout, prefix, HEADERS

    def check(self) -> None:
        if not self.variant.model:
            flags, names = "--model NAME (and --base-url URL)", "LLM_MODEL and LLM_ENDPOINT"
            flags = flags.replace("--", self.prefix or "--")
            raise InputError(f"no model is set; pass {flags}, or set {names}")
        self.headers = HEADERS | secret_headers(self.variant)

    def ask(self, case: Case) -> Reply:
        body = fitted(request_body(self.variant, case, set(self.host.refused)), self.variant)
        try:
            reply = self.send(body)
        except CallError as error:
            self.adapt(error, body)
            error.cause = f"{self.variant.model} at {public(self.variant).base_url}: {error.cause}"
            raise
        if not reply.error:
            self.host.accepted.update(body)
        return reply

    def send(self, body: Json) -> Reply:
        request = Request(str(self.url), ENCODER.encode(body).encode(), self.headers)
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
        proxy = proxy_variable(str(self.url))
        if reason and proxy and not isinstance(reason, ssl.SSLError):
            kind = "transient" if self.host.answered and "407" not in cause else "settings"
            fix = f"check the address, user and password in {proxy}"
            return CallError(kind, f"cannot connect through the proxy ({cause})", fix)
        if isinstance(reason, ssl.SSLCertVerificationError):
            fix = "name the CA certificate in SSL_CERT_FILE"
            if getattr(reason, "verify_code", 0) in STRICT_RULES or "not marked critical" in cause:
                fix = "Python 3.13 and later reject a certificate of this form even if it is "
                fix += "trusted: have its owner reissue it, or run the kit on Python 3.11 or 3.12"
            return CallError("settings", cause, fix)
        unreachable = isinstance(reason, OSError) and not isinstance(reason, DROPPED)
        if unreachable and not self.host.answered:
            fix = "check the base URL and that the server is running"
            return CallError("settings", f"cannot connect ({cause})", fix)
        if isinstance(error, TimeoutError):
            return CallError("transient", f"no reply in {self.timeout:g} s", "raise --timeout")
        return CallError("transient", cause)

    def adapt(self, error: CallError, body: Json) -> None:
        """If the model refused a setting that we chose, stop sending it in requests like this."""
        if error.kind != "rejected" or error.status not in (400, 422):
            return
        chosen, untried = self.variant.params or {}, body.keys() - self.host.accepted

        def refuses(setting: str, pattern: str) -> bool:
            return setting in untried and blames(error, setting, pattern)

        if refuses("temperature", r"\btemperature\b"):
            if self.variant.temperature is not None or "temperature" in chosen:
                error.kind, error.fix = "settings", "leave the temperature unset for this model"
                return
            setting = "temperature"
        elif "max_tokens" not in chosen and refuses("max_tokens", OLD_SPELLING):
            setting = "max_tokens"
        elif self.prefix and untried & {"response_format", "text"}:  # The schema is the kit's own.
            setting = "schema"
        else:
            return
        error.kind = "adapted"
        if setting not in self.host.refused:
            self.host.refused.add(setting)
            note(self.host.sentence(setting))


def blames(error: CallError, setting: str, pattern: str) -> bool:
    """By the parameter that the error names, or else by its words. A tool may have any name."""
    if error.parameter and error.parameter != setting:
        return False
    if not error.parameter and re.search(r"(?i)\b(schema|function|tool)s?\b", error.cause):
        return False
    return re.search(pattern, error.cause, re.IGNORECASE | re.DOTALL) is not None
