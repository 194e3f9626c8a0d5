"""What answers a case, be it a prompt, a function or a command, and what a call ends in."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from abkit.errors import InputError
from abkit.inputs.cases import Case
from abkit.inputs.variants import Variant
from abkit.jsondata import Json, Record, compact, dig
from abkit.models.request import fitted, request_body
from abkit.redact import TELLING, redact
from abkit.text import as_text, digest, one_line

Tokens = int | None
NO_REPLY = ("error", "not_called")
MAX_REPLY_BYTES = 8 * 2**20
TOO_LARGE = "the reply is over the limit of 8 MB"
# Errors that the prompt caused. They count against it: leaving them out would flatter it.
PROMPT_FAULTS = ("filtered", "failed_json", "too_long")
ADAPTATIONS = {
    "temperature": "refuses temperature 0, so its prompts run at the model's own temperature",
    "max_tokens": "refuses max_tokens, so its prompts send max_completion_tokens",
    "schema": "refuses a JSON schema, so it judges from the prompt's text alone",
}


class Response(Record):
    """A whole HTTP response, whatever its status."""

    status: int
    headers: dict[str, str]  # Names in lower case.
    body: str
    latency: float | None = None


class ToolCall(Record):
    """A tool that the model asked for."""

    name: str
    arguments: str  # As the model wrote them, since they may not parse.


@compact
class Reply:
    """The end of one call, as a log keeps it."""

    text: str = ""
    kind: str = "ok"  # ok, cut_off, refusal, one of PROMPT_FAULTS or one of NO_REPLY.
    error: str | None = None
    latency: float | None = None
    input_tokens: Tokens = None
    output_tokens: Tokens = None
    cost: float | None = None  # The provider's own figure.
    model: str | None = None
    fingerprint: str | None = None
    tool_calls: Sequence[ToolCall] | None = None
    score: float | None = None  # From another tool, or from the user's own scorer.
    checks: Mapping[str, float | None] | None = None
    origin: str | None = None  # The run that made it: its date, and a mark of its own.
    cached_tokens: Tokens = None
    wasted: float | None = None  # Seconds in tries that failed, and in the waits after them.
    input_characters: int | None = None  # Of another tool's request, which is not at hand.


NOT_CALLED = Reply(kind="not_called")


class CallError(Exception):
    """A call that gave no reply. Its `kind` says what can be done about that.

    transient, adapted: try again. failed: the user's own code did.
    rejected: this request will never work. settings: none will. quota: none will today.
    """

    def __init__(
        self,
        kind: str,
        cause: str,
        fix: str = "",
        wait: float | None = None,
        status: int = 0,
        parameter: str = "",
    ) -> None:
        super().__init__(kind, fix)  # Not the cause: until it is redacted it may echo a key.
        self.kind, self.cause, self.fix = kind, cause, fix
        self.wait, self.status = wait, status
        self.parameter = parameter  # The field of the request that the server blames.

    def __str__(self) -> str:
        return f"{self.cause}; {self.fix}" if self.fix else self.cause


class Host:
    """What has been learnt about one model on one server, for requests of one kind."""

    def __init__(self, variant: Variant) -> None:
        extras = {"reasoning_effort": variant.reasoning_effort, **(variant.params or {})}
        settings = ", ".join(f"{key} {value!s:.40}" for key, value in extras.items() if value)
        self.name = f"{variant.model} with {settings}" if settings else variant.model
        self.refused: set[str] = set()
        self.accepted: set[str] = set()  # Fields of requests that got a reply.
        self.answered = False

    def sentence(self, setting: str) -> str:
        """What the user is told, and by which a log remembers the change."""
        return f"{self.name} {ADAPTATIONS[setting]}."


class Model(ABC):
    url: str | None = None

    def __init__(self, variant: Variant, host: Host | None = None) -> None:
        self.variant, self.host = variant, host or Host(variant)
        self.secrets: Collection[str] = ()  # What its text must not show.

    def identity(self, case: Case) -> str:
        """Names a call by all that could change its reply, and nothing else."""
        version = [self.variant.version] if self.variant.version else []
        identity = digest([self.url, body := request_body(self.variant, case), *version])
        try:  # Every case comes by here before the first call.
            fitted(body, self.variant)
        except InputError as error:
            raise InputError(f"{case.place}: {error}") from None
        return identity

    def check(self) -> None:  # noqa: B027
        """Raises InputError if no call could work. A dry run leaves this out."""

    @abstractmethod
    def ask(self, case: Case) -> Reply:
        """One attempt, as it came. Raises CallError."""

    def answer(self, case: Case) -> Reply:
        """The one door by which outside text comes in: keys are hidden, and limits hold."""
        try:
            reply = self.ask(case)
            calls = reply.tool_calls or ()
            whole = "".join([reply.text, *(call.name + call.arguments for call in calls)])
            if len(whole.encode(errors="replace")) > MAX_REPLY_BYTES:
                raise CallError("failed", TOO_LARGE, "shorten it")
        except CallError as error:
            error.cause = one_line(redact(error.cause, self.secrets), 400)
            raise
        # A placeholder key such as "anything" is a word that a model may well say.
        keys = [s for s in self.secrets if len(s) >= (8 if re.search(r"\d", s) else TELLING)]
        said = {"error": reply.error, "model": reply.model, "fingerprint": reply.fingerprint}
        clean: Json = {}
        for name, text in said.items():
            if text and (keys or name == "error" or len(text) > 300):
                clean[name] = one_line(redact(text, self.secrets if name == "error" else keys), 300)
        if keys:
            calls = [ToolCall(redact(c.name, keys), redact(c.arguments, keys)) for c in calls]
            clean |= {"text": redact(reply.text, keys), "tool_calls": calls or None}
        return replace(reply, **clean) if clean else reply


def tool_calls(calls: Iterable[Any]) -> list[ToolCall] | None:
    made = ((dig(call, "name") or "", dig(call, "arguments") or {}) for call in calls)
    return [ToolCall(as_text(name), as_text(arguments)) for name, arguments in made] or None
