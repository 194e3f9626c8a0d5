"""What answers a case, be it a prompt on a server, a function or a command."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, replace

from abkit.errors import InputError
from abkit.inputs.cases import Case
from abkit.inputs.variants import Variant
from abkit.models.reply import MAX_REPLY_BYTES, TOO_LARGE, CallError, Reply, ToolCall
from abkit.models.request import fitted, order_in, request_body
from abkit.redact import TELLING, redact
from abkit.text import digest, one_line

ADAPTATIONS = {
    "temperature": "refuses temperature 0, so its prompts run at the model's own temperature",
    "max_tokens": "refuses max_tokens, so its prompts send max_completion_tokens",
    "schema": "refuses a JSON schema, so it judges from the prompt's text alone",
}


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
        """Raises InputError if no call could work. A dry run leaves this out."""

    @abstractmethod
    def ask(self, case: Case) -> Reply:
        """One attempt, as it came. Raises CallError."""

    def answer(self, case: Case) -> Reply:
        """The one door by which outside text comes in: keys are hidden, and limits hold."""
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
